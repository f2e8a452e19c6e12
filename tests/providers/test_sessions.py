"""No session can be poisoned: whatever has happened in it, the next plain message is answered."""

import contextlib
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite import Agent, Compaction, ContextBuilder, EzaiError, File, SQLiteStore, tool
from ezai_lite.providers import Bedrock
from tests.providers.dialects import DIALECTS, KEY, PDF, PNG
from tests.providers.strict import FORMATS, POISON, WINDOW_CHARS, Strict
from tests.server import CUT, HANG, error

LONG = "word " * (WINDOW_CHARS // 4)
THINGS = {
    "text": "Some text.",
    "too long": LONG,
    "half the window": LONG[: WINDOW_CHARS // 2],
    "flagged": f"Some {POISON}.",
    "image": File(data=PNG),
    "misnamed image": File(data=b"\xff\xd8\xff\xe0 0000", name="shot.png"),
    "broken image": File(data=b"<html>", name="shot.png"),
    "large image": File(data=PNG + bytes(4_000_000)),
    "pdf": File(data=PDF),
}
THING = st.sampled_from(list(THINGS))
CALL = st.one_of(
    THING.map(lambda thing: ("fetch", {"thing": thing})),
    st.sampled_from([("refund", {}), ("functions.fetch", {}), ("fetch", {"no such": 1})]),
)
FORMAT = st.sampled_from([*FORMATS, "converse"])
MISHAP = st.sampled_from([None, None, None, "outage", "bad key", "cut", "cancel"])
# The format in use, what the user sends, what the model calls, what goes wrong, and at which request.
TURN = st.tuples(FORMAT, st.just("text") | THING, st.lists(CALL, max_size=2), MISHAP, st.integers(0, 1))


class Chat:
    def __init__(self, server, store, compacts):
        self.server, self.store, self.ran = server, store, []
        self.context = ContextBuilder(compaction=Compaction(at_tokens=9000) if compacts else None)
        self.providers = {format: DIALECTS[format].provider(server, max_retries=0) for format in FORMATS}
        self.providers["converse"] = Bedrock(base_url=server.url, api_key=KEY, max_retries=0)

    def say(self, format, content, calls=(), mishap=None, at=0):
        def fetch(thing: str):
            self.ran.append(thing)
            return THINGS[thing]

        @tool(needs_approval=True)
        def refund():
            raise AssertionError("nobody approved it")

        cancel = threading.Event()
        self.strict = self.server.then = Strict(format, list(calls))
        failure = {"outage": error(503), "bad key": error(401), "cut": CUT}.get(mishap)
        self.server.steps[:] = (
            [self.strict] * at + [failure or (lambda _: cancel.set() or HANG)] if mishap else []
        )
        self.server.requests.clear()
        agent = Agent(
            model="m",
            provider=self.providers[format],
            tools=[fetch, refund],
            store=self.store,
            context=self.context,
        )
        return agent.run(content, session_id="chat", cancel=cancel)

    def close(self):
        for provider in self.providers.values():
            provider.close()


@contextlib.contextmanager
def chatting(server, compacts=False):
    with SQLiteStore(":memory:") as store, contextlib.closing(Chat(server, store, compacts)) as chat:
        yield chat


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(TURN, min_size=1, max_size=4), FORMAT, st.booleans())
def test_the_next_plain_message_is_always_answered(server, turns, last_format, compacts):
    with chatting(server, compacts) as chat:
        for format, thing, *rest in turns:
            with contextlib.suppress(EzaiError):
                chat.say(format, ["Look:", THINGS[thing]], *rest)
        assert chat.say(last_format, "Still there?").text == "ok"
    heard = chat.strict.heard[-1]
    assert "Still there?" in heard[-1].value
    if not compacts:  # the model still knows of every call that ran
        calls = [item for item in heard if item.kind == "call" and item.value[0] == "fetch"]
        noted = sum(item.value.count("It ran: fetch") for item in heard if item.kind == "text")
        assert len(calls) + noted >= len(chat.ran)


@pytest.mark.parametrize("mishap", ["outage", "bad key", "cancel"])
def test_an_outage_or_a_bad_key_drops_nothing(server, mishap):
    with chatting(server) as chat:
        with pytest.raises(EzaiError):
            chat.say("chat", ["Look:", THINGS["image"]], [("fetch", {"thing": "text"})], mishap, 1)
        assert chat.say("chat", "Still there?").text == "ok"
    heard = chat.strict.heard[-1]
    assert [item.kind for item in heard[:4]] == ["text", "file", "call", "result"]
    assert heard[3].value == THINGS["text"]
