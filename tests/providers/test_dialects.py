"""What must hold in every wire format."""

import copy
import gc
import json
import random
import threading
from types import SimpleNamespace

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite.core.completion import Request, Settings
from ezai_lite.core.content import File
from ezai_lite.core.errors import ConfigError, ProviderError, RateLimitError
from ezai_lite.core.messages import Message, ToolCall
from ezai_lite.core.usage import Usage
from tests.providers.dialects import (
    ARGS,
    DIALECTS,
    KEY,
    NOW,
    OLLAMA,
    OPAQUE,
    PNG,
    TEXT,
    THOUGHT,
    TOOLS,
    answered,
    ask,
)
from tests.server import CUT, HANG, Reply, Server, error


class Canned(requests.Session):
    """Delivers exactly these blocks, which a socket would be free to join."""

    def __init__(self, blocks, content_type):
        super().__init__()
        self.trust_env, self.blocks, self.content_type = False, blocks, content_type

    def send(self, request, **_):
        response, blocks = requests.Response(), iter(self.blocks)
        response.status_code, response.headers["content-type"] = 200, self.content_type
        response.raw = SimpleNamespace(read=lambda _: next(blocks, b""), close=lambda: None)
        return response


def canned(dialect, blocks, content_type):
    nowhere = SimpleNamespace(url="http://127.0.0.1:9")
    return dialect.provider(nowhere, session=Canned(blocks, content_type), max_retries=0)


def stream_bytes(dialect, events=None):
    reply = dialect.reply(events)
    return "".join(reply.body).encode(), reply.headers["Content-Type"]


def test_a_turn_reads_the_same_in_every_format(dialect, stream):
    with Server(dialect.turn) as server:
        completion = ask(dialect.provider(server), stream=stream, tools=TOOLS)
    assert (completion.text, completion.message.reasoning) == (TEXT, THOUGHT)
    assert [(call.name, call.args) for call in completion.tool_calls] == list(zip(["weather", "clock"], ARGS))
    assert len({call.id for call in completion.tool_calls} - {""}) == 2
    assert (completion.finish, completion.usage, completion.cost) == ("tool_calls", Usage(40, 12), None)


def test_a_server_may_ignore_whether_a_stream_was_asked_for(dialect):
    with Server(dialect.whole, dialect.reply()) as server:
        provider = dialect.provider(server)
        assert ask(provider, stream=True) == ask(provider, stream=False)


def test_state_survives_a_save_and_renamed_calls(dialect, stream):
    with Server(then=dialect.turn) as server:
        reply = ask(dialect.provider(server), stream=stream, tools=TOOLS).message
        renamed = reply.replace(
            tool_calls=[call._replace(id=f"new_{call.name}") for call in reply.tool_calls]
        )
        loaded = Message.from_dict(json.loads(json.dumps(renamed.to_dict())))
        results = [Message.tool(call, "ok") for call in loaded.tool_calls]
        ask(dialect.provider(server), [Message.user("Hi"), loaded, *results], tools=TOOLS)
    sent = server.requests[1].body.decode()
    assert (sent.count(dialect.opaque), sent.count("new_weather"), sent.count(TEXT)) == (1, 2, 1)
    assert "next" not in str(reply.state) and "Åre" not in str(reply.state)


@pytest.mark.slow
@pytest.mark.parametrize("first", DIALECTS)
def test_a_conversation_begun_anywhere_goes_on_without_foreign_state(first, dialect):
    with Server(DIALECTS[first].turn, dialect.turn) as server:
        completion = ask(DIALECTS[first].provider(server), tools=TOOLS)
        ask(dialect.provider(server), answered(completion), tools=TOOLS)
    sent = server.requests[1].body.decode()
    assert TEXT in sent and "Åre" in sent and sent.count("sunny") == 2
    assert (OPAQUE in sent or THOUGHT in sent) == (DIALECTS[first] is dialect)


def test_state_does_not_go_to_another_host_of_the_same_format(dialect):
    with Server(then=dialect.turn) as server:
        history = answered(ask(dialect.provider(server)))
        ask(dialect.provider(server, base_url=server.url.replace("127.0.0.1", "localhost")), history)
    assert dialect.opaque.encode() not in server.requests[1].body


def test_each_request_begins_with_the_bytes_of_the_one_before(dialect):
    with Server(then=dialect.turn) as server:
        provider, history = dialect.provider(server), [Message.system("Be brief."), Message.user("Hi")]
        for _ in range(3):
            history += answered(ask(provider, history, tools=TOOLS))[1:]
    for earlier, later in zip(server.requests, server.requests[1:]):
        assert later.body.startswith(earlier.body[:-2])


def test_nothing_is_sent_that_the_caller_did_not_set(dialect):
    sent = json.dumps(dialect.sent())
    for word in ("temperature", "top_p", "topP", "effort", "think", "tool", "null"):
        assert word not in sent


def test_extra_merges_removes_and_adds_hosted_tools(dialect):
    extra = {"seed": 7, "temperature": None, "options": {"top_k": 3}, "tools": [{"type": "web_search"}]}
    before = copy.deepcopy(extra)
    sent = dialect.sent(tools=TOOLS, settings=Settings(temperature=0.5, extra=extra))
    assert sent["seed"] == 7 and "temperature" not in sent and extra == before
    assert sent["options"]["top_k"] == 3 and ("num_ctx" in sent["options"]) == (dialect is OLLAMA)
    assert sent["tools"][-1] == {"type": "web_search"} and "weather" in str(sent["tools"][0])


@pytest.mark.parametrize("extra", [{"when": object()}, ["seed"], {"tools": 3}])
def test_extra_that_is_not_json_is_a_config_error(dialect, extra):
    with pytest.raises(ConfigError, match="JSON"):
        dialect.sent(settings=Settings(extra=extra))


def test_an_image_from_a_tool_comes_after_every_result_or_inside_its_own(dialect):
    calls = [ToolCall("a", "shot", {}), ToolCall("b", "clock", {})]
    image = File(data=PNG)
    results = [Message.tool(calls[0], image), Message.tool(calls[1], "noon")]
    sent = json.dumps(dialect.sent([Message.user("Hi"), Message.assistant("", calls), *results]))
    assert sent.count(image.base64) == 1
    inside = "tool_result" in sent or "function_call_output" in sent
    assert (sent.index(image.base64) < sent.index("noon")) == inside


def test_a_file_that_a_vendor_cannot_read_is_refused_when_new_and_noted_when_old(dialect):
    asked = [Message.user(["What is this?", File(data=b"PK", media_type="application/zip", name="a.zip")])]
    with pytest.raises(ConfigError, match=r"a\.zip \(application/zip\)"):
        dialect.sent(asked)
    assert "[a.zip cannot be shown]" in str(
        dialect.sent([*asked, Message.assistant("Hm"), Message.user("So?")])
    )


def test_a_cut_call_is_replayed_with_empty_arguments(dialect):
    call = ToolCall("a", "write", None, '{"text": "hel')
    sent = json.dumps(dialect.sent([Message.user("Hi"), Message.assistant("", [call])]))
    assert "hel" not in sent and "{}" in sent and "interrupted" in sent


def test_half_a_surrogate_pair_is_not_sent(dialect):
    assert "a?b" in str(dialect.sent("a\ud83db"))


@pytest.mark.parametrize("chunked", [True, False])
def test_text_sent_a_byte_at_a_time_arrives_intact(dialect, chunked):
    data, kind = stream_bytes(dialect)
    with Server(Reply([bytes([byte]) for byte in data], content_type=kind, chunked=chunked)) as server:
        assert ask(dialect.provider(server), stream=True).text == TEXT


@pytest.mark.slow
@pytest.mark.parametrize("name", DIALECTS)
@settings(max_examples=15)
@given(cuts=st.lists(st.floats(0, 1), max_size=30), newline=st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_a_stream_reads_the_same_however_its_bytes_are_split(name, cuts, newline):
    data, kind = stream_bytes(DIALECTS[name])
    whole = ask(canned(DIALECTS[name], [data], kind), stream=True)
    data = data.replace(b"\n", newline)
    edges = sorted({0, len(data), *(int(cut * len(data)) for cut in cuts)})
    blocks = [data[start:end] for start, end in zip(edges, edges[1:])]
    assert ask(canned(DIALECTS[name], blocks, kind), stream=True) == whole


def test_comments_between_events_and_data_without_its_space_change_nothing(dialect):
    data, kind = stream_bytes(dialect)
    end, padding = (b"\n", b"\n") if dialect is OLLAMA else (b"\n\n", b": waiting\n\n:\n\n")
    padded = data.replace(end, end + padding).replace(b"data: ", b"data:")
    assert ask(canned(dialect, [padded], kind), stream=True) == ask(
        canned(dialect, [data], kind), stream=True
    )


@pytest.mark.parametrize("chunked", [True, False])
def test_text_is_handed_over_before_the_stream_ends(dialect, chunked):
    seen = threading.Event()
    reply = dialect.reply([*dialect.events[:3], seen, *dialect.events[3:]])
    reply.chunked = chunked
    with Server(reply) as server:
        pieces = dialect.provider(server, timeout_s=20).stream(Request("m", [Message.user("Hi")]))
        assert next(pieces).text == THOUGHT
        seen.set()
        assert list(pieces)[-1].text == TEXT


@pytest.mark.parametrize("ending", [[], [CUT]], ids=["clean", "cut"])
def test_a_stream_without_an_ending_is_an_error_and_is_not_repeated(dialect, ending):
    with Server(then=dialect.reply([*dialect.events[:4], *ending])) as server:
        with pytest.raises(ProviderError) as raised:
            ask(dialect.provider(server), stream=True)
        assert raised.value.billed and len(server.requests) == 1


def test_a_stream_that_fails_before_any_output_is_tried_again(dialect):
    with Server(dialect.reply([]), error(503, headers=NOW), dialect.turn) as server:
        heard = []
        completion = ask(dialect.provider(server), stream=True, on_retry=lambda e, _: heard.append(e.billed))
    assert (completion.text, heard) == (TEXT, [True, False])


def test_an_error_inside_a_stream_has_its_own_type(dialect):
    failure = {"type": "error", "error": {"type": "rate_limit_error", "message": f"slow down, {KEY}"}}
    with Server(dialect.reply([*dialect.events[:4], failure, HANG])) as server:
        with pytest.raises(RateLimitError, match=r"slow down, \[redacted\]") as raised:
            ask(dialect.provider(server), stream=True)
        assert raised.value.billed and server.requests[0].left.wait(30)


def test_an_error_in_the_body_of_a_200_is_an_error(dialect):
    with (
        Server({"error": {"message": "no such model"}}) as server,
        pytest.raises(ProviderError, match="such"),
    ):
        ask(dialect.provider(server))


@pytest.mark.parametrize("body", ["{}", "[]", "null", "", "<html>", '{"status": "ok"}'])
def test_a_200_that_is_no_reply_is_an_error(dialect, body):
    with pytest.raises(ProviderError) as raised:
        ask(canned(dialect, [body.encode()], "application/json"))
    assert raised.value.billed


def test_a_reply_nested_without_end_is_an_error():
    gc.collect()  # a finalizer that ran at the bottom of the stack would fail, too
    with pytest.raises(ProviderError, match="cannot be read"):
        ask(canned(OLLAMA, [b"[" * 1_000_000], "application/json"))


JUNK = [None, True, -1, 1e999, 10**30, "", "x", "call", [], [None], ["x"], [[]], {}, {"type": "text"}, [{}]]


def mutated(value, chance):
    if chance.random() < 0.04:
        return chance.choice(JUNK)
    if isinstance(value, dict):
        return {key: mutated(inner, chance) for key, inner in value.items() if chance.random() > 0.02}
    return [mutated(inner, chance) for inner in value] if isinstance(value, list) else value


def test_garbled_replies_give_a_usable_completion_or_our_error(dialect, stream):
    chance, outcomes = random.Random(7), set()
    follower = canned(dialect, [json.dumps(dialect.whole).encode()], "application/json")
    blocks = []
    provider = canned(dialect, blocks, stream_bytes(dialect)[1] if stream else "application/json")
    for _ in range(60):
        if stream:
            events = [mutated(event, chance) for event in dialect.events]
            data = stream_bytes(dialect, [e for e in events if isinstance(e, dict) or e == "[DONE]"])[0]
        else:
            data = json.dumps(mutated(dialect.whole, chance)).encode()
        if chance.random() < 0.2:
            place = chance.randrange(len(data))
            data = data[:place] + chance.randbytes(2) + data[place + chance.randrange(9) :]
        blocks[:] = [data]
        try:
            completion = ask(provider, stream=stream)
        except ProviderError:
            outcomes.add("error")
            continue
        outcomes.add("reply")
        assert all(type(count) is int and count >= 0 for count in completion.usage)
        assert all(isinstance(call.id + call.name, str) for call in completion.tool_calls)
        saved = json.loads(json.dumps([message.to_dict() for message in answered(completion)]))
        assert ask(follower, [Message.from_dict(message) for message in saved]).text == TEXT
    assert outcomes == {"error", "reply"}
