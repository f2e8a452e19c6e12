"""Whatever happens to a conversation, every vendor must accept what is sent next."""

import json
import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite import (
    Agent,
    Compaction,
    ContextBuilder,
    EzaiError,
    Handoff,
    ProviderError,
    SQLiteStore,
    ToolCall,
    Usage,
    tool,
)
from ezai_lite.testing import ScriptedProvider
from tests.agents import assert_valid, ids, reply
from tests.providers.dialects import DIALECTS, ask
from tests.server import Server


def steps_of(name, body):
    """A request body as ("call", id), ("result", id) and ("text", role) steps. It fails on anything empty."""
    for turn in body.get("messages") or body.get("input") or body["contents"]:
        role = turn.get("role")
        if name in ("anthropic", "gemini"):
            parts = turn.get("content") or turn["parts"]
            for part in parts:
                if use := part.get("functionCall") or (part.get("type") == "tool_use" and part):
                    yield "call", use["name"] if name == "gemini" else use["id"]
                elif result := part.get("functionResponse"):
                    yield "result", result["name"]
                elif part.get("type") == "tool_result":
                    yield "result", part["tool_use_id"]
                else:
                    assert part["text"].strip()
                    yield "text", role
        elif turn.get("type") in ("function_call", "function_call_output"):
            yield "call" if turn["type"] == "function_call" else "result", turn["call_id"]
        elif role == "tool":
            yield "result", turn["tool_name" if name == "ollama" else "tool_call_id"]
        else:
            assert turn.get("content") or turn["tool_calls"]
            yield "text", role
            for call in turn.get("tool_calls", ()):
                yield "call", call["function"]["name"] if name == "ollama" else call["id"]


def assert_accepted(name, body):
    waiting, seen, answering = [], [], False
    for kind, value in steps_of(name, body):
        if kind == "result":
            assert waiting.pop(0) == value, json.dumps(body)
            answering = bool(waiting)
        elif kind == "call":
            assert not answering and value, json.dumps(body)
            waiting.append(value)
            seen.append(value)
        else:
            assert not waiting, json.dumps(body)
    assert not waiting and (kind == "result" or value == "user"), json.dumps(body)
    assert name in ("gemini", "ollama") or len(set(seen)) == len(seen)  # those two pair by name and order


@pytest.fixture(scope="module")
def vendors():
    with Server(then=lambda request: DIALECTS[request.path.split("/")[1]].turn(request)) as server:
        yield (
            server,
            {name: d.provider(server, base_url=f"{server.url}/{name}") for name, d in DIALECTS.items()},
        )


class Died(BaseException):
    pass


def unruly_team(seed):
    chance = random.Random(seed)

    def work(task: str = ""):
        if chance.random() < 0.15:
            raise Died
        return chance.choice(["", "done"])

    def model(request):
        roll, usage = chance.random(), Usage(chance.choice([10, 5_000]), 5)
        if not request.tools:
            return "A summary."
        if roll < 0.08:
            return ProviderError("down", status=503)
        if roll < 0.5:
            return reply(chance.choice(["", " ", "Done."]), usage=usage)
        names = chance.choices([spec.name for spec in request.tools] + ["missing"], k=chance.randint(1, 3))
        calls = [ToolCall(chance.choice(["", "call_0", "x.y:1"]), name, {"task": "go"}) for name in names]
        return reply(
            chance.choice(["", "Wait."]), *calls, finish="length" if roll > 0.93 else "stop", usage=usage
        )

    common = {
        "tools": [work, tool(work, name="risky", needs_approval=True)],
        "context": ContextBuilder(compaction=Compaction(at_tokens=1_000, keep_messages=chance.randrange(8))),
    }
    handoffs = [Handoff(Agent(name=mode, **common), mode) for mode in ("shared", "fresh", "forked")]
    return Agent(provider=ScriptedProvider(model), handoffs=handoffs, parallel_tools=False, **common)


@pytest.mark.slow
@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    moves=st.lists(
        st.sampled_from(["say", "say", "pop", "trim", "leave", "resume"]), min_size=4, max_size=12
    ),
)
def test_any_mix_of_trimming_compaction_handoff_and_interruption_suits_every_codec(vendors, seed, moves):
    server, providers = vendors
    chance, store = random.Random(seed), SQLiteStore(":memory:")
    agent = unruly_team(seed).replace(store=store)
    for move in ["say", *moves, "say"]:
        with suppress(Died, EzaiError):
            if move == "say":
                agent.run("Go on.", session_id="s")
            elif move == "pop":
                store.session("s").pop()
            elif move == "trim":
                history = store.session("s").messages
                start, stop = sorted(chance.randint(0, len(history)) for _ in range(2))
                agent.run("Go on.", history=history[start:stop])
            elif move == "leave":
                any(chance.random() < 0.25 for _ in agent.stream("Go on.", session_id="s"))
            elif unfinished := [run for run in store.runs() if run.status != "done"]:
                run = chance.choice(unfinished)
                agent.resume(run, approve=[p.id for p in run.pending if p.reason == "approval"])
                agent.resume(run, deny=ids(store.result(run.run_id)))
    requests = agent.provider.requests
    for request in requests:
        assert_valid(request.messages)
    for request in [requests[-1], *chance.sample(requests, 2)]:
        for name, provider in providers.items():
            ask(provider, request.messages, tools=request.tools)
            assert_accepted(name, server.requests.pop().json)
