"""Token counters. The real llama-server is in tests/live."""

import threading
import time

import pytest

from ezai_lite import Cancelled, File, LimitExceeded, Message, Settings
from ezai_lite.providers import Fallback, FullProvider, Request
from ezai_lite.testing import ScriptedProvider
from tests.providers.dialects import ANTHROPIC, CHAT, GEMINI, OLLAMA, OPENROUTER, PNG, RESPONSES, TOOLS
from tests.server import CUT, HANG, Reply, Server, error

REQUEST = Request("m", [Message.system("Be brief."), Message.user("Hi")], TOOLS, Settings(max_tokens=99))


@pytest.mark.parametrize(
    ("dialect", "path", "fields", "answer", "tokens"),
    [
        (
            ANTHROPIC,
            "/v1/messages/count_tokens",
            "model messages system tools cache_control",
            "input_tokens",
            1082,
        ),
        (RESPONSES, "/responses/input_tokens", "model input tools", "input_tokens", 1000),
        (GEMINI, "/models/m:countTokens", "generateContentRequest", "totalTokens", 1000),
        (CHAT, "/tokenize", "model messages tools", "count", 1000),
    ],
    ids=["anthropic, with a margin", "responses", "gemini", "vllm"],
)
def test_each_counter_gets_the_whole_prompt_and_nothing_else(server, dialect, path, fields, answer, tokens):
    server.steps[:] = [{answer: 1000}]
    assert dialect.provider(server).count_tokens(REQUEST) == tokens
    asked = server.requests[-1]
    assert (asked.path, set(asked.json)) == (path, set(fields.split()))
    assert all(words in asked.body for words in (b"Be brief.", b"Hi", b"The weather."))


def llama_server(request):
    if request.path == "/llm/apply-template":
        return {"prompt": "one two three"}
    assert request.path == "/llm/tokenize"
    return {"tokens": request.json.get("content", "").split()}


def test_llama_server_is_told_from_vllm_once_and_counts_no_file():
    with Server(then=llama_server) as server:
        provider = CHAT.provider(server, base_url=f"{server.url}/llm/v1/")
        assert [provider.count_tokens(REQUEST) for _ in range(2)] == [3, 3]
        assert provider.count_tokens(Request("m", [Message.user(File(data=PNG))])) is None
    assert [request.path[5:10] for request in server.requests] == ["token", *["apply", "token"] * 2]


@pytest.mark.parametrize(
    ("step", "remembered"),
    [
        (error(404), True),
        (Reply("<html>", content_type="text/html"), True),
        ({"input_tokens": 0}, True),
        ({"input_tokens": "9"}, True),
        (error(400), False),
        (error(429), False),
        (error(500), False),
        (CUT, False),
    ],
)
def test_a_counter_that_fails_gives_none_and_only_its_absence_is_remembered(server, step, remembered):
    server.steps[:] = [step, {"input_tokens": 7}]
    provider = RESPONSES.provider(server)
    assert [provider.count_tokens(REQUEST) for _ in range(2)] == [None, None if remembered else 7]


@pytest.mark.parametrize("dialect", [OLLAMA, OPENROUTER], ids=["ollama", "openrouter"])
def test_a_vendor_without_a_counter_is_not_asked(server, dialect):
    server.requests.clear()
    assert dialect.provider(server).count_tokens(REQUEST) is None and not server.requests


def test_counting_ends_with_the_deadline_or_a_cancel(server):
    cancel, provider = threading.Event(), RESPONSES.provider(server)
    server.steps[:] = [lambda _: cancel.set() or HANG, HANG]
    with pytest.raises(Cancelled):
        provider.count_tokens(REQUEST._replace(cancel=cancel))
    with pytest.raises(LimitExceeded):
        provider.count_tokens(REQUEST._replace(deadline=time.monotonic() + 0.05))


def test_a_fallback_gives_the_largest_count_or_none(server):
    server.steps[:] = [{"input_tokens": 7}, {"totalTokens": 9}, {"input_tokens": 7}]
    first = (RESPONSES.provider(server), "m")
    assert Fallback(first, (GEMINI.provider(server), "m")).count_tokens(REQUEST) == 9
    assert Fallback(first, ScriptedProvider([])).count_tokens(REQUEST) is None


def test_a_provider_with_only_complete_gets_every_default():
    class Bare:
        complete = ScriptedProvider(["Hello"]).complete

    full = FullProvider(Bare())
    delta, completion = full.stream(REQUEST)
    assert (delta.text, completion.text, full.name, full.can_stream) == ("Hello", "Hello", "", False)
    assert (full.count_tokens(REQUEST), full.native_output(None, False), full.close()) == (None, False, None)
    assert full.possible_models("m") == ["m"]
