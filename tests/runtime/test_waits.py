"""Runs that wait for a webhook, a timer or an answer."""

import json
import logging
import threading
import time
from contextlib import suppress

import pytest

from ezai_lite import (
    Agent,
    ConfigError,
    InDoubt,
    LimitExceeded,
    Limits,
    Result,
    RunConflict,
    RunContext,
    Wait,
    tool,
)
from ezai_lite.testing import ScriptedProvider, call
from ezai_lite.tools.builtin import ask_user
from ezai_lite.tracing import LogTracer, Recorder
from tests.agents import assert_valid, ids, scripted, sent, texts
from tests.support import wait_until


class Desk:
    """An agent whose tool waits, `depth` delegates down. It answers with the last thing that it heard."""

    def __init__(self, store, depth=0, timeout_s=None, then=None, **keywords):
        self.callbacks, self.paid = [], []

        def export(month: str, ctx: RunContext):
            self.callbacks.append(ctx.callback_id)
            if then:
                return then(self, ctx)
            raise Wait("The export has started.", timeout_s=timeout_s)

        tools = [export, tool(lambda: self.paid.append(1), name="refund", needs_approval=True)]
        wanted = call("export", month="March")
        for _ in range(depth):
            tools = [Agent(provider=self.model(wanted), tools=tools).as_tool(), tools[-1]]
            wanted = call("agent", task="Export.")
        self.agent = Agent(provider=self.model(wanted), tools=tools, store=store, **keywords)

    @staticmethod
    def model(wanted):
        def answer(request):
            last = request.messages[-1].text
            return {"Export.": wanted, "Refund.": call("refund")}.get(last, last)

        return ScriptedProvider(answer)


@pytest.fixture(params=[0, 2], ids=["top", "two deep"])
def depth(request):
    return request.param


def test_a_delivery_finishes_the_wait_once(store, depth):
    desk = Desk(store, depth, timeout_s=3600)
    paused = desk.agent.run("Export.")
    [item] = paused.pending
    assert (item.reason, item.name, item.note) == ("waiting", "export", "The export has started.")
    assert item.until == pytest.approx(time.time() + 3600, abs=120) and desk.agent.recover() == []

    result = Desk(store, depth).agent.deliver(desk.callbacks[0], {"rows": 812})
    assert (result.run_id, result.status, result.text) == (paused.run_id, "done", '{"rows": 812}')
    assert [(each.id, each.verdict) for each in result.decisions] == [(item.id, "delivery")]
    asked = len(desk.agent.provider.requests)
    assert desk.agent.deliver(desk.callbacks[0], {"rows": 812}).text == result.text
    with pytest.raises(RunConflict):
        desk.agent.deliver(desk.callbacks[0], {"rows": 0})
    assert len(desk.agent.provider.requests) == asked and len(desk.callbacks) == 1
    assert store.items("due:agent") == []


def test_a_delivery_may_only_be_recorded(store, depth):
    desk = Desk(store, depth)
    paused = desk.agent.run("Export.")
    assert desk.agent.deliver(desk.callbacks[0], "812", resume=False).status == "paused"
    with pytest.raises(RunConflict, match="delivery"):
        desk.agent.resume(paused, deny=ids(paused))
    assert [result.text for result in desk.agent.recover()] == ["812"] and desk.agent.recover() == []


def test_a_delivery_that_comes_before_the_tool_has_paused_is_taken(store, depth):
    def fast_webhook(desk, ctx):
        assert desk.agent.deliver(ctx.callback_id, "812").status == "running"
        raise Wait

    assert Desk(store, depth, then=fast_webhook).agent.run("Export.").text == "812"


def test_a_delivery_whose_call_then_ends_by_itself_still_reaches_the_model(store):
    def both(desk, ctx):
        desk.agent.deliver(ctx.callback_id, "812")
        return "done at once"

    desk = Desk(store, then=both)
    desk.agent.run("Export.")
    result, late = texts(sent(desk.agent))[-2:]
    assert result == "done at once" and late.endswith("812") and "Not from the user" in late


def test_a_delivery_after_its_call_has_ended_is_refused(store, depth):
    desk = Desk(store, depth)
    paused = desk.agent.run("Export.")
    assert desk.agent.resume(paused, results={ids(paused)[0]: "by hand"}).text == "by hand"
    with pytest.raises(RunConflict, match="too late"):
        desk.agent.deliver(desk.callbacks[0], "812")


def test_a_wait_times_out_when_recover_is_called(store, depth):
    desk = Desk(store, depth, timeout_s=0.05)
    desk.agent.run("Export.")
    [result] = wait_until(desk.agent.recover)
    assert "timed out" in result.text and result.decisions[0].verdict == "timeout"
    with pytest.raises(RunConflict):
        desk.agent.deliver(desk.callbacks[0], "812")
    assert store.items("due:agent") == []


@pytest.mark.parametrize("verdict", ["approve", "retry"])
def test_a_waiting_call_cannot_be_run_again(store, verdict):
    desk = Desk(store)
    paused = desk.agent.run("Export.")
    with pytest.raises(ConfigError, match="waits for its result"):
        desk.agent.resume(paused, **{verdict: ids(paused)})
    assert desk.agent.resume(paused).pending == paused.pending and len(desk.callbacks) == 1


def test_a_callback_id_survives_a_retry_and_settles_a_call_in_doubt(store, depth):
    def unsure(desk, ctx):
        raise InDoubt("The service hung up.")

    desk = Desk(store, depth, then=unsure)
    paused = desk.agent.run("Export.")
    assert [(item.reason, item.note) for item in paused.pending] == [("in_doubt", "The service hung up.")]
    assert desk.agent.recover() == []
    again = desk.agent.resume(paused, retry=ids(paused))
    assert ids(again) != ids(paused) and desk.callbacks[0] == desk.callbacks[1]
    assert desk.agent.deliver(desk.callbacks[0], "812").text == "812"


def test_a_callback_id_shows_nowhere_and_cannot_be_guessed(store, caplog):
    recorder = Recorder()
    desk = Desk(store, hooks=[recorder, LogTracer(content=True)])
    with caplog.at_level(logging.DEBUG):
        paused = desk.agent.run("Export.")
    secret, _, address = desk.callbacks[0].partition("-")
    assert secret not in json.dumps(paused.to_dict()) + caplog.text + str([vars(e) for e in recorder.events])
    item = paused.pending[0]
    for wrong in [
        item.id,
        item.idempotency_key,
        f"{'0' * 32}-{address}",
        f"-{address}",
        "",
        "é-é",
        "a-a",
        None,
    ]:
        with pytest.raises(ConfigError, match="no such callback"):
            desk.agent.deliver(wrong, "812")
    with pytest.raises(ConfigError, match="belongs to agent"):
        desk.agent.replace(name="other").deliver(desk.callbacks[0], "812")


def test_a_chat_message_does_not_lose_a_wait(store, depth):
    desk = Desk(store, depth, guardrails=[lambda text: text[:12]])
    agent = desk.agent
    first = agent.run("Export.", session_id="s", user_id="ada")
    agent.run("Any news?", session_id="s", user_id="ada")
    assert "under way" in sent(agent)[2].text and "The export has started." in sent(agent)[2].text

    result = agent.deliver(desk.callbacks[0], "812 rows, more than a user may type")
    assert (result.trigger, result.session_id, result.user_id) == ("delivery", "s", "ada")
    assert result.run_id != first.run_id and result.text.endswith("812 rows, more than a user may type")
    assert "Any news?" in texts(sent(agent)) and "export(" in result.input
    assert agent.deliver(desk.callbacks[0], "812 rows, more than a user may type").run_id == result.run_id
    assert agent.recover() == [] and len(store.runs()) == 3 and store.items("due:agent") == []
    assert_valid(store.session("s").messages)


def test_the_timer_of_a_wait_that_outlived_its_run_starts_one_run(store, depth):
    desk = Desk(store, depth, timeout_s=0.05)
    desk.agent.run("Export.", session_id="s")
    desk.agent.run("Any news?", session_id="s")
    [result] = wait_until(desk.agent.recover)
    assert result.trigger == "delivery" and "timed out" in result.text
    with pytest.raises(RunConflict):
        desk.agent.deliver(desk.callbacks[0], "812")
    assert desk.agent.recover() == [] and store.items("due:agent") == []


def test_a_late_delivery_waits_for_a_paused_approval(store):
    desk = Desk(store)
    desk.agent.run("Export.", session_id="s")
    approval = desk.agent.run("Refund.", session_id="s")
    desk.agent.deliver(desk.callbacks[0], "812")
    assert desk.agent.recover() == [] and store.result(approval.run_id).status == "paused"
    desk.agent.resume(approval, approve=ids(approval))
    assert [result.trigger for result in desk.agent.recover()] == ["delivery"] and desk.paid == [1]


def test_a_recorded_delivery_is_heard_with_the_next_message(store, depth):
    desk = Desk(store, depth)
    desk.agent.run("Export.", session_id="s")
    desk.agent.deliver(desk.callbacks[0], "812", resume=False)
    desk.agent.run("Any news?", session_id="s")
    assert sent(desk.agent)[2].text.endswith("812") and desk.agent.recover() == []


def test_cancelling_a_superseded_run_ends_its_waits(store):
    desk = Desk(store, timeout_s=0)
    first = desk.agent.run("Export.", session_id="s")
    desk.agent.run("Never mind.", session_id="s")
    desk.agent.cancel(first)
    with pytest.raises(RunConflict, match="cancelled"):
        desk.agent.deliver(desk.callbacks[0], "812")
    assert desk.agent.recover() == [] and store.items("due:agent") == []


def test_a_run_that_had_deps_goes_on_only_with_deps_for(store, caplog):
    seen = []
    desk = Desk(store, instructions=lambda ctx: seen.append(ctx.deps) or "Help.")
    desk.agent.run("Export.", user_id="ada", deps="ada's")
    assert desk.agent.deliver(desk.callbacks[0], "812").status == "paused" and desk.agent.recover() == []
    assert caplog.text.count("has its delivery, but needs deps_for=") == 1
    [result] = desk.agent.recover(deps_for=lambda result: f"{result.user_id}'s, again")
    assert result.text == "812" and seen == ["ada's", "ada's, again"]


def test_without_a_store_a_wait_takes_a_result_and_the_rest_says_what_it_needs():
    def wait():
        raise Wait("Later.", timeout_s=3600)

    agent = scripted(call("wait"), "ok", tools=[wait])
    paused = Result.from_dict(json.loads(json.dumps(agent.run("x").to_dict())))
    assert agent.resume(paused, results={ids(paused)[0]: 812}).calls[0].output == "812"
    assert "give the agent a store" in Desk(None).agent.run("Export.").calls[0].error
    needing = [
        agent.recover,
        lambda: agent.deliver("id", 1),
        lambda: agent.cancel("r"),
        lambda: agent.steer("r", "x"),
    ]
    for verb in [*needing, lambda: agent.fork("r"), lambda: agent.run("x", session_id="s", if_busy="wait")]:
        with pytest.raises(ConfigError, match="needs a store"):
            verb()


def test_a_wait_passes_code_that_catches_every_exception(store):
    def swallow(call, ctx, proceed):
        try:
            return proceed()
        except Exception:
            return "it failed"

    assert Desk(store, around_tool=swallow).agent.run("Export.").status == "paused"


def test_a_question_is_answered_in_place(store, depth):
    agent = asker = scripted(call("ask_user", question="Which month?"), "March it is.", tools=[ask_user])
    for _ in range(depth):
        agent = scripted(call("agent", task="Ask."), "Done.", tools=[agent.as_tool()])
    agent = agent.replace(store=store)
    [item] = agent.run("x", run_id="r").pending
    assert (item.reason, item.note, item.args) == ("question", "Which month?", {"question": "Which month?"})
    assert agent.resume("r", results={item.id: "March"}).status == "done" and sent(asker)[-1].text == "March"


def test_a_new_message_takes_the_place_of_an_answer(store):
    agent = scripted(call("ask_user", question="Which month?"), "ok", tools=[ask_user], store=store)
    agent.run("x", session_id="s")
    agent.run("March.", session_id="s")
    assert "not answered" in sent(agent)[2].text and agent.recover() == []


def test_a_tool_that_overruns_can_be_left_in_doubt(store):
    has_paused = threading.Event()

    @tool(timeout_s=0.05, on_timeout="pause")
    def wire(ctx: RunContext):
        has_paused.wait(30)
        return "too late"

    agent = scripted(call("wire"), "ok", tools=[wire], store=store)
    [item] = agent.run("x", run_id="r").pending
    has_paused.set()
    assert item.reason == "in_doubt" and "Timed out" in item.note
    assert agent.resume("r", results={item.id: "sent"}).calls[0].output == "sent"


@pytest.mark.parametrize(("doubts", "status"), [(2, "done"), (9, "paused")])
def test_an_idempotent_call_in_doubt_runs_again_but_not_for_ever(doubts, status):
    keys = []

    @tool(idempotent=True)
    def wire(ctx: RunContext):
        keys.append(ctx.idempotency_key)
        if len(keys) <= doubts:
            raise InDoubt

    assert scripted(call("wire"), "ok", tools=[wire]).run("x").status == status and keys == [keys[0]] * 3


@pytest.mark.parametrize("has_died", [False, True], ids=["paused", "dead"])
def test_a_worker_that_cannot_run_the_agent_leaves_a_delivery_for_one_that_can(store, has_died):
    def die(desk, ctx):
        raise SystemExit

    def unreachable(ctx):
        raise ConnectionError("the prompt's database is down")

    desk = Desk(store, then=die if has_died else None)
    with suppress(SystemExit):
        desk.agent.run("Export.")
    desk.agent.deliver(desk.callbacks[0], "812 rows", resume=False)
    assert [each.error for each in desk.agent.replace(instructions=unreachable).recover()] == [
        "ConnectionError"
    ]
    assert [each.text for each in desk.agent.recover()] == ["812 rows"]


def test_a_late_delivery_that_its_limit_cannot_afford_stays_in_the_session(store):
    desk = Desk(store)
    desk.agent.run("Export.", session_id="chat", limits=Limits(max_total_tokens=3000))
    desk.agent.run("word " * 1000, session_id="chat")
    with pytest.raises(LimitExceeded):
        desk.agent.deliver(desk.callbacks[0], "812 rows")
    desk.agent.run("Any news?", session_id="chat")
    assert any("812 rows" in text for text in texts(sent(desk.agent)))


def test_a_second_and_different_result_is_refused(store):
    desk = Desk(store)
    paused = desk.agent.run("Export.")
    for _ in range(2):
        assert desk.agent.resume(paused, results={ids(paused)[0]: "paid"}).text == "paid"
    with pytest.raises(RunConflict, match="another result") as caught:
        desk.agent.resume(paused, results={ids(paused)[0]: "not paid"})
    assert caught.value.reason == "decided"


def test_a_foreign_error_in_a_delegate_that_has_acted_is_resumed_from_and_not_worked_around(store):
    paid = []
    pay = tool(lambda: paid.append(1), name="pay")
    clerk = scripted(call("pay"), ConnectionError("reset"), "Paid.", name="clerk", tools=[pay])
    agent = scripted(call("clerk", task="Pay."), "Done.", tools=[clerk.as_tool()], store=store)
    with pytest.raises(ConnectionError):
        agent.run("Pay.", run_id="job")
    assert agent.resume("job").calls[0].output == "Paid." and paid == [1]
