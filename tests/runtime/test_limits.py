import json
import random
import threading
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite import (
    Agent,
    Cancelled,
    Compaction,
    ConfigError,
    ContextBuilder,
    LimitExceeded,
    Limits,
    Model,
    ProviderError,
    Settings,
    Usage,
    tool,
)
from ezai_lite.providers import Fallback, OpenAI
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import add, ids, reply, scripted
from tests.server import CUT, HANG, Server, chat, chunk, error, sse

PRICED = Model("m", input_cost=3, output_cost=15, cache_write_cost=3.75, max_output=2_000)


class Meter:
    """A vendor that honours the output cap, bills up to a token a byte, and loses some billed replies."""

    def __init__(self, seed, bytes_per_token):
        self.random, self.bytes_per_token = random.Random(seed), bytes_per_token
        self.lock, self.tokens, self.usd = threading.Lock(), 0, 0.0

    def complete(self, request):
        text = "".join(m.text + json.dumps([c.args for c in m.tool_calls]) for m in request.messages)
        text += "".join(json.dumps(spec.parameters) for spec in request.tools)
        read = len(text.encode()) // self.bytes_per_token
        while True:
            with self.lock:
                wanted, lost, choice = (
                    self.random.randrange(40, 3_000),
                    self.random.random(),
                    self.random.random(),
                )
                wrote = min(wanted, request.settings.max_tokens)
                usage = Usage(read, wrote, cache_write=read)
                self.tokens += usage.total
                self.usd += PRICED.cost(usage)
            if lost > 0.15:
                break
            request.on_retry(ProviderError("cut", retryable=True, billed=True), 0)
        if wrote < wanted:
            return reply("x" * wrote, finish="length", usage=usage)
        calls = [call(spec.name, task="é" * 5) for spec in request.tools] * 2 if choice < 0.7 else []
        return reply("x" * (wrote // 4), *calls, usage=usage)


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    bytes_per_token=st.sampled_from([1, 4]),
    field=st.sampled_from(["max_usd", "max_total_tokens"]),
    size=st.integers(1, 300),
    max_tokens=st.sampled_from([None, 100, 1_500]),
    compacts=st.booleans(),
)
def test_no_run_spends_more_than_its_budget(seed, bytes_per_token, field, size, max_tokens, compacts):
    def fetch(task: str):
        return "ü" * 400

    meter = Meter(seed, bytes_per_token)
    common = {
        "settings": Settings(max_tokens=max_tokens),
        "context": ContextBuilder(compaction=Compaction(at_tokens=1_500) if compacts else None),
    }
    helper = Agent(name="helper", tools=[fetch], **common)
    agent = Agent(model=PRICED, provider=meter, tools=[helper.as_tool(), fetch], **common)
    result = None
    for factor in (1, 2, 3):
        limit = factor * size * (0.001 if field == "max_usd" else 200)
        limits = Limits(**{field: limit})
        try:
            result = agent.resume(result, limits=limits) if result else agent.run("Go", limits=limits)
        except LimitExceeded as stopped:
            result = stopped.result
        assert (meter.usd if field == "max_usd" else meter.tokens) <= limit
        assert result.usage.total <= meter.tokens


def test_the_output_cap_is_clamped_to_what_is_left():
    agent = scripted("ok", "ok", "ok", model=PRICED, settings=Settings(max_tokens=1_000))
    for limits in (Limits(max_usd=0.003), Limits(max_total_tokens=500), Limits(max_usd=5)):
        agent.run("Hi", limits=limits)
    by_money, by_tokens, ample = (request.settings.max_tokens for request in agent.provider.requests)
    assert 150 < by_money < 200 and 400 < by_tokens < 500 and ample == 1_000


def test_a_budget_that_cannot_pay_for_the_input_buys_nothing():
    agent = scripted("ok", model=PRICED, limits=Limits(max_usd=Decimal("0.01")))
    with pytest.raises(LimitExceeded, match=r"max_usd=0\.01") as caught:
        agent.run("word " * 2_000)
    assert (agent.provider.requests, caught.value.limit, caught.value.result.cost) == ([], "max_usd", 0)
    assert agent.resume(caught.value.result, limits=Limits(max_usd=1)).text == "ok"


@pytest.mark.parametrize("in_delegate", [False, True])
def test_max_usd_on_an_unpriced_model_is_a_config_error(in_delegate):
    agent = scripted(name="helper", model="openai:not-a-model")
    if in_delegate:
        agent = scripted(call("helper", task="x"), model=PRICED, tools=[agent.as_tool()])
    with pytest.raises(ConfigError, match="not-a-model"):
        agent.run("x", limits=Limits(max_usd=1))


def test_a_budget_reserves_for_the_dearest_model_that_might_answer():
    cheap = ScriptedProvider(["ok"])
    provider = Fallback(
        (cheap, Model("cheap", input_cost=0.1, output_cost=0.1)), (ScriptedProvider([]), PRICED)
    )
    Agent(provider=provider).run("Hi", limits=Limits(max_usd=0.003))
    assert cheap.requests[0].settings.max_tokens < 200


def test_a_runs_limits_override_the_agents_field_by_field_and_outlast_a_pause():
    agent = Agent(
        provider=ScriptedProvider(lambda request: call("add", a=1, b=1)),
        tools=[tool(add, needs_approval=True)],
        limits=Limits(max_turns=30, max_total_tokens=10),
    )
    result = agent.run("x", limits=Limits(max_total_tokens=100_000))
    with pytest.raises(LimitExceeded, match="max_turns=30"):
        while True:
            result = agent.resume(result, approve=ids(result))


def test_max_turns_covers_parallel_delegates():
    provider = ScriptedProvider(lambda request: [call(request.tools[0].name, task="x")] * 4)
    helper = Agent(name="helper", tools=[tool(lambda task: "", name="noop")])
    with pytest.raises(LimitExceeded, match="max_turns=7"):
        Agent(provider=provider, tools=[helper.as_tool()], limits=Limits(max_turns=7)).run("x")
    assert len(provider.requests) == 7


def test_the_default_turns_are_each_delegates_own():
    helper = Agent(name="helper", provider=ScriptedProvider(lambda request: "ok"))
    assert scripted([call("helper", task="x")] * 30, "ok", tools=[helper.as_tool()]).run("x").status == "done"


def test_an_outage_costs_no_budget_but_a_cut_reply_does():
    quick = {"retry-after-ms": "1"}
    with Server(*[error(503, headers=quick)] * 3, sse(chunk("Hel"), CUT), then=chat("ok")) as server:
        agent = Agent(
            model=PRICED,
            provider=OpenAI(base_url=server.url),
            limits=Limits(max_total_tokens=1_000),
            settings=Settings(max_tokens=1_000),
        )
        with pytest.raises(ProviderError) as outage:
            agent.run("Hi")
        with pytest.raises(ProviderError) as cut:
            list(agent.resume_stream(outage.value.result))
        with pytest.raises(LimitExceeded):
            agent.resume(cut.value.result)
        assert agent.resume(cut.value.result, limits=Limits(max_total_tokens=2_000)).text == "ok"


def test_a_reply_that_reports_no_usage_is_not_free():
    agent = Agent(provider=ScriptedProvider(lambda request: reply("", call("add", a=1, b=1), usage=Usage())))
    with pytest.raises(LimitExceeded, match="max_usd") as caught:
        agent.replace(model=PRICED, tools=[add]).run("x", limits=Limits(max_usd=0.1))
    assert caught.value.result.cost is None


@pytest.mark.parametrize(
    "step",
    [HANG, sse(*[": waiting\n\n", 0.02] * 5_000), error(429, headers={"retry-after": "100"})],
    ids=["silence", "keep-alives", "retry wait"],
)
@pytest.mark.parametrize("by", ["deadline", "cancel"])
def test_a_deadline_or_a_cancel_stops_a_waiting_run_which_can_then_be_resumed(step, by):
    cancel = threading.Event()

    def stall(request):
        cancel.set()
        return step

    controls = {"cancel": cancel} if by == "cancel" else {"limits": Limits(timeout_s=0.3)}
    with Server(stall, then=chat("ok")) as server:
        agent = Agent(model="m", provider=OpenAI(base_url=server.url))
        with pytest.raises(Cancelled if by == "cancel" else LimitExceeded) as caught:
            list(agent.stream("Hi", **controls))
        server.steps.clear()
        assert caught.value.result.status == "stopped" and agent.resume(caught.value.result).text == "ok"


def test_a_cancel_reaches_a_delegate_that_waits_for_its_model():
    cancel, heard = threading.Event(), []
    with Server(lambda request: cancel.set() or HANG) as server:
        helper = Agent(name="helper", model="m", provider=OpenAI(base_url=server.url))
        with pytest.raises(Cancelled):
            scripted(call("helper", task="x"), tools=[helper.as_tool()]).run(
                "x", cancel=cancel, hooks=[heard.append]
            )
        assert server.requests[0].left.wait(30)
    assert heard[-1].kind == "run_done" and heard[-1].agent == "agent"


@pytest.mark.parametrize(
    "fields",
    [{"max_turns": 0}, {"max_turns": 1.5}, {"max_usd": -1}, {"max_usd": "1"}, {"max_usd": float("nan")}],
)
def test_a_limit_that_could_not_hold_is_refused(fields):
    with pytest.raises(ConfigError, match=next(iter(fields))):
        Limits(**fields)


@pytest.mark.parametrize("parallel", [True, False])
def test_a_tool_that_gives_up_at_the_cancel_is_in_doubt_and_the_run_raises(parallel):
    cancel = threading.Event()

    def heed():
        cancel.set()
        raise Cancelled("stopped halfway")

    with pytest.raises(Cancelled) as caught:
        scripted(call("heed"), tools=[heed], parallel_tools=parallel).run("x", cancel=cancel)
    assert [item.reason for item in caught.value.result.pending] == ["in_doubt"]


def test_a_cancel_stops_the_stream_of_a_provider_that_does_not_watch_it():
    cancel, seen = threading.Event(), []
    with pytest.raises(Cancelled):
        for event in scripted("one two three").stream("x", cancel=cancel):
            if event.kind == "text_delta":
                seen.append(event.text)
                cancel.set()
    assert seen == ["one "]


def test_one_vendors_token_count_is_not_trusted_for_the_next():
    first = ScriptedProvider([call("add", a=1, b=1), ProviderError("down", status=503)])
    second = ScriptedProvider(["ok"])
    agent = Agent(provider=Fallback((first, PRICED), (second, PRICED._replace(id="n"))), tools=[add])
    agent.run("x" * 3_000, limits=Limits(max_total_tokens=4_000))
    assert second.requests[0].settings.max_tokens < 1_000


def test_limits_cannot_be_changed_behind_the_agents_back():
    with pytest.raises(AttributeError, match="immutable"):
        Limits().max_usd = 1
    assert (Limits().max_turns, Limits(max_usd=1).max_usd) == (20, 1)


@pytest.mark.parametrize(
    "extra", [{"max_completion_tokens": 9_000}, {"n": 3}, {"generationConfig": {"maxOutputTokens": None}}]
)
def test_extra_cannot_undo_a_budgets_cap(extra):
    agent = scripted("ok", model=PRICED, settings=Settings(extra=extra))
    with pytest.raises(ConfigError, match=r"use Settings\.max_tokens"):
        agent.run("x", limits=Limits(max_usd=0.02))
    assert agent.run("x").text == "ok"


def test_a_limit_says_when_lost_or_cut_replies_used_it_up():
    agent = scripted(ProviderError("cut", billed=True), model=PRICED, limits=Limits(max_usd=0.02))
    agent = agent.replace(settings=Settings(max_tokens=5_000))
    with pytest.raises(ProviderError) as lost:
        agent.run("x")
    with pytest.raises(LimitExceeded, match=r"1 call\(s\) that reported no usage"):
        agent.resume(lost.value.result)
    with pytest.raises(LimitExceeded, match="cut at max_tokens"):
        scripted(reply("a", finish="length")).run("x", limits=Limits(max_turns=1))
