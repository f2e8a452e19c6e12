"""Cancelling, steering and recovering a run from outside, and messages that meet a busy session."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

from ezai_lite import (
    Agent,
    Cancelled,
    ConfigError,
    GuardrailTripped,
    LimitExceeded,
    Limits,
    ProviderError,
    RunConflict,
    RunContext,
    tool,
)
from ezai_lite.guardrails import blocklist, redact
from ezai_lite.providers import OpenAI
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import add, assert_valid, ids, scripted, sent, texts
from tests.runtime.test_crashes import Died, Mortal
from tests.server import HANG, Server
from tests.stores import forked, open_store
from tests.support import wait_until

held = tool(add, name="held", needs_approval=True)


def nest(agent, depth):
    for _ in range(depth):
        agent = scripted(call("agent", task="Do."), "Done.", tools=[agent.as_tool()])
    return agent


def die(agent, run_id, at_commit, **keywords):
    with suppress(Died):
        agent.replace(store=Mortal(agent.store, at_commit, True)).run("x", run_id=run_id, **keywords)


@pytest.mark.parametrize("depth", [0, 2])
def test_a_cancel_is_final(store, depth):
    agent = nest(scripted(call("held", a=1, b=1), tools=[held]), depth).replace(store=store)
    paused = agent.run("x", run_id="r", user_id="ada")
    with pytest.raises(ConfigError, match="no run"):
        agent.cancel("r", user_id="bob")
    result = agent.cancel("r", user_id="ada")
    assert (result.status, result.stop_reason, result.pending) == ("stopped", "cancelled", [])
    with pytest.raises(RunConflict, match="cancelled"):
        agent.resume("r", approve=ids(paused))
    with pytest.raises(RunConflict):
        agent.steer("r", "Go on.")
    assert (
        agent.run("x", run_id="r", user_id="ada").stop_reason == agent.cancel("r").stop_reason == "cancelled"
    )
    assert agent.recover() == [] and store.items("due:agent") == []


def test_a_finished_run_stays_done(store):
    agent = scripted("ok", store=store)
    assert agent.cancel(agent.run("x")).status == "done"


@pytest.mark.parametrize("depth", [0, 2])
def test_no_call_starts_after_a_cancel(store, depth):
    paid = []

    def think(request):
        assert agent.cancel("r").status == "running"
        return call("pay")

    clerk = Agent(provider=ScriptedProvider(think), tools=[tool(lambda: paid.append(1), name="pay")])
    agent = nest(clerk, depth).replace(store=store)
    with pytest.raises(Cancelled) as caught:
        agent.run("x", run_id="r", session_id="s")
    assert paid == [] and caught.value.result.stop_reason == "cancelled"
    with pytest.raises(RunConflict):
        agent.resume("r")
    assert_valid(store.session("s").messages)


@pytest.mark.slow
@pytest.mark.parametrize("depth", [0, 1])
def test_a_cancel_from_another_process_ends_a_run_whose_model_hangs(store_url, store, depth):
    def cancel(pipe):
        pipe.recv()
        Agent(store=open_store(store_url)).cancel("r")

    with forked(cancel) as pipe, Server(HANG) as server, ThreadPoolExecutor() as pool:
        agent = nest(Agent(model="m", provider=OpenAI(base_url=server.url)), depth).replace(store=store)
        run = pool.submit(agent.run, "x", run_id="r")
        request = server.wait_for()
        pipe.send("now")
        assert isinstance(run.exception(60), Cancelled) and request.left.wait(60)
    assert store.result("r").stop_reason == "cancelled"


def test_a_slow_tool_sees_the_cancel_and_stays_on_the_callers_thread(store):
    def work(ctx: RunContext):
        agent.cancel("r")
        wait_until(lambda: ctx.cancelled)
        return threading.current_thread().name

    agent = scripted(call("work"), tools=[work], store=store)
    with pytest.raises(Cancelled) as caught:
        agent.run("x", run_id="r")
    assert caught.value.result.calls[0].output == threading.current_thread().name


@pytest.mark.parametrize("depth", [0, 1])
def test_a_steer_is_read_after_the_results_of_the_turn_under_way(store, depth):
    def work():
        agent.steer("r", "Only March; mail ada@example.com.")
        return "worked"

    agent = nest(scripted(call("work"), "Done.", tools=[work]), depth).replace(
        store=store, guardrails=[redact()]
    )
    agent.run("x", run_id="r")
    assert [message.role for message in sent(agent)] == ["user", "assistant", "tool", "user"]
    assert "Only March" in sent(agent)[-1].text and "ada@" not in sent(agent)[-1].text


def test_a_steer_during_the_answer_gets_another_turn(store):
    agent = scripted(lambda request: agent.steer("r", "In French.") or "Hello.", "Bonjour.", store=store)
    assert texts(agent.run("x", run_id="r").messages) == ["x", "Hello.", "In French.", "Bonjour."]
    with pytest.raises(RunConflict, match="has ended"):
        agent.steer("r", "In German.")


@pytest.mark.parametrize("then", ["approve", "recover and approve", "new message"])
def test_a_steer_to_a_paused_run_is_kept(store, then):
    agent = scripted(
        call("held", a=1, b=1), "ok", tools=[held], store=store, guardrails=[blocklist("secret")]
    )
    paused = agent.run("x", session_id="s")
    agent.steer(paused, "Be brief.")
    with pytest.raises(GuardrailTripped):
        agent.steer(paused, "The secret.")
    if then.startswith("recover"):
        assert agent.recover() == [] and store.result(paused.run_id).pending == paused.pending
    if then == "new message":
        agent.run("And?", session_id="s")
    else:
        agent.resume(paused, approve=ids(paused))
    assert texts(sent(agent))[3] == "Be brief." and store.items("due:agent") == []
    assert_valid(sent(agent))


def test_recover_takes_only_its_own_recent_dead_runs(store, monkeypatch):
    agent = Agent(provider=ScriptedProvider(lambda request: "ok"), store=store)
    with monkeypatch.context() as last_month:
        now = time.time()
        last_month.setattr(time, "time", lambda: now - 30 * 86_400)
        die(agent, "old", 1)
    die(agent, "dead", 1)
    die(agent, "with deps", 1, deps="a connection")
    die(agent.replace(name="other"), "other's", 1)
    with pytest.raises(ProviderError):
        scripted(ProviderError("down", status=503), store=store).run("x")
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(Cancelled):
        agent.run("x", cancel=cancel)
    live = scripted(lambda request: str([result.run_id for result in agent.recover()]), store=store)
    assert live.run("x").text == "['dead']"
    assert [result.run_id for result in agent.recover(max_age=timedelta(days=60))] == ["old"]
    assert [result.run_id for result in agent.recover(deps_for=lambda result: "another")] == ["with deps"]


def test_recover_goes_on_with_a_run_that_ran_out_of_time_or_whose_process_was_told_to_exit(store):
    agent = scripted(SystemExit(), "one", "two", store=store)
    with pytest.raises(SystemExit):
        agent.run("x")
    with pytest.raises(LimitExceeded) as caught:
        agent.run("x", limits=Limits(timeout_s=0))
    with pytest.raises(LimitExceeded) as limited:
        agent.run("x", limits=Limits(max_total_tokens=1))
    assert (caught.value.result.stop_reason, limited.value.result.stop_reason) == ("deadline", "limit")
    assert [result.text for result in agent.recover()] == ["one", "two"] and store.items("due:agent") == []


def test_one_runs_failure_does_not_stop_recover(store):
    agent = scripted(RuntimeError("a bug"), "ok", store=store)
    for run_id in "abcd":
        die(agent, run_id, 1, deps="deps" if run_id == "a" else None)
    store.append("run:b", 1, ["{}"])
    results = agent.recover(deps_for=lambda result: 1 / 0)
    assert [(result.run_id, result.status) for result in results] == [("c", "failed"), ("d", "done")]


def test_three_recoveries_without_progress_fail_a_run(store):
    agent = Agent(provider=ScriptedProvider(lambda request: "ok"), store=store)
    die(agent, "r", 1)
    for _ in range(3):
        with suppress(Died):
            agent.replace(store=Mortal(store, 1, True)).recover()
    [result] = agent.recover()
    assert result.status == "failed" and "3 times" in result.error and agent.recover() == []
    assert agent.resume("r").text == "ok"


def test_a_process_without_the_key_leaves_a_run_for_one_that_has_it(store):
    die(scripted(store=store), "r", 1)
    for _ in range(4):
        assert "OPENAI_API_KEY" in Agent(model="openai:gpt-6-luna", store=store).recover()[0].error
    assert scripted("ok", store=store).recover()[0].text == "ok"


class Chat:
    """The first message is answered only when the test says so."""

    def __init__(self, store):
        self.asked, self.may_answer = threading.Event(), threading.Event()
        self.agent = Agent(provider=ScriptedProvider(self.model), store=store)

    def model(self, request):
        if request.messages[-1].text == "first":
            self.asked.set()
            wait_until(lambda: self.may_answer.is_set() or request.cancel.check())
        return "|".join(texts(request.messages))

    def begin(self, pool):
        first = pool.submit(self.agent.run, "first", session_id="s", run_id="first")
        assert self.asked.wait(60)
        return first


def test_a_message_can_be_rejected_while_the_session_is_busy(store):
    with ThreadPoolExecutor() as pool:
        chat = Chat(store)
        first = chat.begin(pool)
        with pytest.raises(RunConflict, match="still answering") as caught:
            chat.agent.run("second", session_id="s", run_id="second", if_busy="reject")
        assert caught.value.reason == "session_busy"
        assert chat.agent.run("other", session_id="t", if_busy="reject").text == "other"
        chat.may_answer.set()
        first.result()
    assert (
        chat.agent.run("second", session_id="s", run_id="second", if_busy="reject").text
        == "first|first|second"
    )


def test_messages_can_wait_their_turn(store):
    with ThreadPoolExecutor() as pool:
        chat = Chat(store)
        chat.begin(pool)
        later = []
        for text in ("b", "c"):
            later.append(pool.submit(chat.agent.run, text, session_id="s", run_id=text, if_busy="wait"))
            wait_until(lambda text=text: store.result(text))
        with pytest.raises(LimitExceeded):
            chat.agent.run("d", session_id="s", if_busy="wait", limits=Limits(timeout_s=0.05))
        chat.may_answer.set()
        assert [each.result().text for each in later] == ["first|first|b", "first|first|b|first|first|b|c"]


def test_a_message_can_interrupt(store):
    with ThreadPoolExecutor() as pool:
        chat = Chat(store)
        first = chat.begin(pool)
        assert chat.agent.run("second", session_id="s", if_busy="interrupt").text == "first|second"
        assert isinstance(first.exception(), Cancelled)
    assert store.result("first").stop_reason == "superseded" and chat.agent.recover() == []


@pytest.mark.parametrize("if_busy", ["wait", "reject", "interrupt"])
def test_a_paused_or_dead_run_is_not_busy(store, if_busy):
    agent = scripted(call("held", a=1, b=1), "one", "two", tools=[held], store=store)
    agent.run("x", session_id="s")
    assert agent.run("y", session_id="s", if_busy=if_busy).text == "one"
    die(agent, "dead", 2, session_id="s")
    assert agent.run("z", session_id="s", if_busy=if_busy).text == "two"
