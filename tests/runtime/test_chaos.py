"""The whole agent against a service that fails at random, with a key planted to see where it ends up."""

import io
import json
import logging
import random
import traceback

import pytest

from ezai_lite import Agent, EzaiError, LimitExceeded, Limits, SQLiteStore, ToolError
from ezai_lite.testing import record
from ezai_lite.tracing import ConsoleTracer, LogTracer, Recorder
from tests.agents import assert_valid
from tests.providers.dialects import DIALECTS, KEY, NOW
from tests.server import CUT, HANG, RESET, Reply, Server, error


def fickle(dialect, chance):
    def step(request):
        reply = dialect.turn(request)
        reply = Reply(reply) if isinstance(reply, dict) else reply
        body = reply.body if isinstance(reply.body, str) else "".join(reply.body)
        at, kind = chance.randrange(len(body) - 20), reply.headers["Content-Type"]
        failures = [
            error(429, f"slow down, {KEY}", NOW),
            error(chance.choice([500, 502, 529]), headers=NOW),
            error(401, f"Incorrect API key provided: {KEY}"),
            Reply(f"<html>{KEY}</html>", 504, NOW, "text/html"),
            Reply(f"{KEY} is not JSON"),
            RESET,
            CUT,
            HANG,
            Reply([body[:at], chance.choice([CUT, RESET, HANG])], content_type=kind),
            Reply([body[:at], b"\xff\x00}{", body[at + 3 :]], content_type=kind),
        ]
        return chance.choice(failures) if chance.random() < 0.5 else reply

    return step


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n == "chat" else pytest.mark.slow) for n in DIALECTS]
)
def test_every_run_ends_in_a_typed_error_that_resumes_and_no_key_gets_out(name, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    chance, ran, said = random.Random(name), [], []
    console, recorder = io.StringIO(), Recorder()

    def weather(city: str = ""):
        ran.append(city)
        raise ToolError("no forecast")

    with Server(then=fickle(DIALECTS[name], chance)) as server, SQLiteStore(tmp_path / "runs.db") as store:
        session = record(tmp_path / "tape.json") if name in ("chat", "gemini") else None
        provider = DIALECTS[name].provider(server, timeout_s=0.5, max_retries=1, session=session)
        hooks = [ConsoleTracer(console), LogTracer(content=True), recorder]
        agent = Agent(model="m", provider=provider, tools=[weather], store=store, hooks=hooks)
        for attempt in range(100):
            keywords = {"run_id": "r", "session_id": "s", "limits": Limits(max_turns=8)}
            with pytest.raises(EzaiError) as caught:  # this model never stops calling tools
                list(agent.stream("Go", **keywords)) if attempt % 2 else agent.run("Go", **keywords)
            failure, result = caught.value, caught.value.result
            said += [*traceback.format_exception(type(failure), failure, None), repr(vars(failure))]
            said += [json.dumps(result.to_dict()), repr(vars(result))]
            assert store.result("r").to_dict()["journal"] == result.to_dict()["journal"]
            if isinstance(failure, LimitExceeded) and failure.limit == "max_turns":
                break
        said += [repr(each) for each in (agent, provider, store, *recorder.events)]
        assert failure.limit == "max_turns" and len(server.requests) > 8
        assert len(ran) == sum(each.error == "no forecast" for each in result.calls) > 0
        assert_valid(result.messages)
    assert KEY not in "".join([*said, caplog.text, console.getvalue(), *map(repr, map(vars, caplog.records))])
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())
