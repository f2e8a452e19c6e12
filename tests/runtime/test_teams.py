import threading
from dataclasses import dataclass

import pytest

from ezai_lite import (
    Agent,
    Cancelled,
    ConfigError,
    Handoff,
    LimitExceeded,
    Limits,
    Model,
    ProviderError,
    RunContext,
)
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import add, assert_valid, kinds, reply, scripted, sent, texts


def test_a_shared_handoff_gives_the_live_history_and_keeps_control():
    billing = scripted(call("add", a=1, b=1), "You owe 2.", name="billing", instructions="Bill.", tools=[add])
    agent = scripted(call("handoff_billing"), instructions="Triage.", handoffs=[billing])
    events = list(agent.stream("My bill?"))
    result = events[-1].result
    assert (result.text, result.agent, result.usage.total) == ("You owe 2.", "billing", 45)
    assert texts(sent(billing, 0))[:2] == ["Bill.", "My bill?"]
    assert [(e.agent, e.target, e.mode) for e in events if e.kind == "handoff"] == [
        ("agent", "billing", "shared")
    ]
    assert [e.agent for e in events if e.kind == "llm_start"] == ["agent", "billing", "billing"]
    assert "handoff" in [span.name for span in result.spans]


@pytest.mark.parametrize(("mode", "sees"), [("fresh", ["Look it up"]), ("forked", ["Why?", "Look it up"])])
def test_a_delegates_answer_is_all_that_the_parent_gains(mode, sees):
    helper = scripted(call("add", a=1, b=1), "Found it.", name="helper", tools=[add])
    agent = scripted(call("handoff_helper", task="Look it up"), "Because.", handoffs=[Handoff(helper, mode)])
    result = agent.run("Why?")
    assert texts(sent(helper, 0)) == sees and texts(result.messages) == ["Why?", "", "Found it.", "Because."]
    assert (result.agent, result.usage.total) == ("agent", 60)


def test_one_handoff_happens_and_every_call_gets_a_result():
    billing, sales = scripted("Billing here.", name="billing"), scripted(name="sales")
    calls = [call("add", a=1, b=1), call("handoff_billing"), call("handoff_sales")]
    result = scripted(calls, tools=[add], handoffs=[billing, sales]).run("x")
    assert result.agent == "billing" and [bool(each.error) for each in result.calls] == [False, False, True]
    assert_valid(sent(billing))


def test_a_subagents_name_becomes_a_valid_tool_name():
    agent = Agent(handoffs=[Agent(name="Billing Team", description="Knows invoices.")])
    (handoff,) = agent.toolbox.values()
    assert handoff.name.startswith("handoff_Billing_Team") and "Knows invoices." in handoff.description


def test_a_subagent_without_a_model_takes_its_parents():
    small = Model("small", input_cost=1, output_cost=1)
    helpers = [Agent(name="same").as_tool(), Agent(name="cheap", model=small).as_tool()]
    steps = [call("same", task="x"), "a", call("cheap", task="x"), "b", "done"]
    agent = scripted(*steps, tools=helpers, model=Model("big", input_cost=10, output_cost=10))
    assert agent.run("x").cost == pytest.approx((4 * 150 + 15) / 1e6)
    assert [request.model.id for request in agent.provider.requests] == ["big", "big", "big", "small", "big"]


def test_delegates_run_in_parallel_and_roll_up_once():
    together, heard = threading.Barrier(3), []

    def meet(request):
        together.wait(30)
        return "met"

    helper = Agent(name="helper", provider=ScriptedProvider(meet), hooks=[heard.append])
    agent = scripted([call("helper", task="x")] * 3, "done", tools=[helper.as_tool()], hooks=[heard.append])
    events = list(agent.stream("x"))
    result = events[-1].result
    assert {e.agent for e in events} == {"agent"} and result.usage.total == 75
    assert sum(e.usage.total for e in heard if e.kind == "llm_done") == 75
    assert [e.parent_run_id for e in heard if e.kind == "run_done"] == [result.run_id] * 3 + [None]
    names = [(span.depth, span.name) for span in result.spans]
    assert names[3:7] == [(2, "tool.execute"), (3, "agent.run"), (4, "turn"), (5, "llm.complete")]
    assert names.count((3, "agent.run")) == 3


@pytest.mark.parametrize("parallel", [True, False])
def test_a_nested_stream_has_the_delegates_events_in_order(parallel):
    helper = scripted("inner", name="helper")
    agent = scripted(call("helper", task="x"), "outer", tools=[helper.as_tool()], parallel_tools=parallel)
    events = list(agent.stream("x", nested=True))
    assert [(e.agent, e.text) for e in events if e.kind == "text_delta"] == [
        ("helper", "inner"),
        ("agent", "outer"),
    ]
    assert kinds(events)[3:10] == [
        *["tool_start", "run_start", "llm_start", "text_delta", "llm_done", "run_done", "tool_done"]
    ]


def test_a_parents_thread_rule_around_tool_and_deps_hold_in_its_delegates():
    seen = []

    def where(ctx: RunContext):
        return threading.get_ident() == ctx.deps

    def around(call, ctx, proceed):
        seen.append((ctx.agent, call.name))
        return proceed()

    helper = scripted([call("where")] * 2, "ok", name="helper", tools=[where])
    agent = scripted(call("helper", task="x"), "ok", tools=[helper.as_tool()], around_tool=around)
    agent.replace(parallel_tools=False).run("x", deps=threading.get_ident(), cancel=threading.Event())
    assert texts(sent(helper)[-2:]) == ["true", "true"]
    assert seen == [("agent", "helper"), ("helper", "where"), ("helper", "where")]


def test_depth_is_bounded():
    def go_deeper(request):
        return call("sub", task="x") if request.messages[-1].role == "user" else request.messages[-1].text

    agent = Agent(name="sub")
    for _ in range(12):
        agent = Agent(name="sub", tools=[agent.as_tool()])
    assert "only 8 deep" in agent.replace(provider=ScriptedProvider(go_deeper)).run("x").text


@pytest.mark.parametrize(
    ("step", "keywords", "words"),
    [
        (reply(finish="refusal"), {}, "Refused"),
        (call("add", a=1, b=1), {"limits": Limits(max_turns=1), "tools": [add]}, "max_turns=1"),
        (ProviderError("bad request", status=400), {}, "bad request"),
    ],
)
def test_a_delegates_own_failure_is_a_tool_error(step, keywords, words):
    helper = scripted(step, name="helper", **keywords)
    result = scripted(call("helper", task="x"), "I did it myself.", tools=[helper.as_tool()]).run("x")
    assert words in result.calls[0].error and result.status == "done"


def test_an_outage_in_a_delegate_ends_the_run_and_resumes_in_place():
    def swallow(call, ctx, proceed):
        try:
            return proceed()
        except Exception:
            return "swallowed"

    helper = scripted(
        call("add", a=1, b=1), ProviderError("down", status=503), "2", name="helper", tools=[add]
    )
    calls = [call("helper", task="x"), call("add", a=2, b=2)]
    agent = scripted(calls, "ok", tools=[helper.as_tool(), add], around_tool=swallow)
    with pytest.raises(ProviderError, match="down") as caught:
        agent.run("x")
    assert caught.value.result.agent == "agent" and caught.value.result.pending == []
    assert [each.output for each in agent.resume(caught.value.result).calls] == ["2", "4"]


def test_a_tool_of_a_delegate_can_cancel_the_whole_run():
    def hang_up():
        raise Cancelled("bye")

    helper = scripted(call("hang_up"), name="helper", tools=[hang_up])
    with pytest.raises(Cancelled, match="bye") as caught:
        scripted(call("helper", task="x"), tools=[helper.as_tool()]).run("x")
    assert caught.value.result.agent == "agent"


def test_the_limits_of_an_agent_that_took_over_hold_too():
    billing = scripted(call("add", a=1, b=1), name="billing", tools=[add], limits=Limits(max_turns=2))
    with pytest.raises(LimitExceeded, match="max_turns=2"):
        scripted(call("handoff_billing"), handoffs=[billing]).run("x")


def test_an_unknown_mode_is_refused():
    with pytest.raises(ConfigError, match="shared, fresh, forked"):
        Handoff(Agent(), "fork")


def test_a_call_that_a_delegates_own_deadline_left_in_doubt_surfaces():
    released = threading.Event()

    def pay():
        released.wait(60)

    helper = scripted(call("pay"), name="helper", tools=[pay], limits=Limits(timeout_s=0.5))
    with pytest.raises(LimitExceeded) as caught:
        scripted(call("helper", task="x"), tools=[helper.as_tool()]).run("x")
    released.set()
    assert [(item.name, item.reason) for item in caught.value.result.pending] == [("pay", "in_doubt")]


def test_a_failed_delegates_parent_hears_what_it_had_done():
    helper = scripted(call("add", a=1, b=1), reply(finish="refusal"), name="helper", tools=[add])
    result = scripted(call("helper", task="x"), "ok", tools=[helper.as_tool()]).run("x")
    assert "already called add({'a': 1, 'b': 1}): 2" in result.calls[0].error


def test_a_callable_that_cannot_be_hashed_serves_a_whole_team_once():
    @dataclass
    class Counter:
        calls: int = 0

        def __call__(self, text):
            self.calls += 1

    counter = Counter()
    billing = scripted("ok", name="billing", output_guardrails=[counter])
    scripted(call("handoff_billing"), handoffs=[billing], output_guardrails=[counter]).run("x")
    assert counter.calls == 1
