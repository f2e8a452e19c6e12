import threading

import pytest

from ezai_lite.core.errors import ConfigError
from ezai_lite.providers import OpenAI
from ezai_lite.testing import record, replay
from tests.providers.dialects import CHAT, DIALECTS, KEY, NOW, TOOLS, answered, ask
from tests.server import Server, chat, error


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tapes" / "chat.json"


@pytest.fixture
def two_questions(path):
    with Server(chat("1"), chat("2")) as server:
        provider = CHAT.provider(server, session=record(path))
        ask(provider, "one")
        ask(provider, "two")
    return path


@pytest.mark.parametrize("name", DIALECTS)
def test_a_tool_loop_replays_without_server_or_key(name, path):
    def converse(provider):
        first = ask(provider, tools=TOOLS, stream=True, cancel=threading.Event())
        return first, ask(provider, answered(first), tools=TOOLS)

    dialect = DIALECTS[name]
    with Server(
        error(429, f"{KEY} is busy", {**NOW, "Set-Cookie": "id=private"}), then=dialect.turn
    ) as server:
        live = converse(dialect.provider(server, session=record(path)))
    session = replay(path)
    assert converse(dialect.provider(server, api_key=None, session=session)) == live and not session.unused
    assert not any(secret in path.read_text() for secret in (KEY, "private", "127.0.0.1"))


def test_requests_may_come_in_any_order_but_only_once(two_questions):
    provider = OpenAI(base_url="https://api.openai.com", api="chat", session=replay(two_questions))
    assert [ask(provider, question).text for question in ("two", "one")] == ["2", "1"]
    with pytest.raises(ConfigError, match="used up"):
        ask(provider, "one")


def test_a_mismatch_says_where_and_how(two_questions):
    provider = OpenAI(base_url="http://127.0.0.1:9", session=replay(two_questions))
    with pytest.raises(ConfigError, match=r"request.body.messages\[0\].content was 'one' and is now 'won'"):
        ask(provider, "won")
    with pytest.raises(ConfigError, match=r"request.body.tools was absent"):
        ask(provider, "one", tools=TOOLS)


def test_matching_can_be_turned_off(two_questions):
    assert ask(OpenAI(api="chat", session=replay(two_questions, match=False)), "anything").text == "1"


@pytest.mark.parametrize("text", [None, "", "[]", '{"interactions": [{}]}'])
def test_a_missing_or_broken_recording_is_named(tmp_path, text):
    if text is not None:
        (tmp_path / "tape.json").write_text(text)
    with pytest.raises(ConfigError, match=r"cannot replay .*tape\.json"):
        replay(tmp_path / "tape.json")
