import json
import threading
from decimal import Decimal

import pytest

from ezai_lite import (
    Agent,
    Cancelled,
    ConfigError,
    Handoff,
    ProviderError,
    Result,
    RunConflict,
    RunContext,
    tool,
)
from ezai_lite.testing import call
from tests.agents import add, assert_valid, ids, kinds, scripted, sent, texts


class Killed(BaseException):
    """Stands for the death of the process inside a tool."""


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(needs_approval=lambda amount: amount > 10)
    def refund(amount: Decimal):
        paid.append(amount)
        return "paid"

    return refund


def test_a_call_waits_for_approval_while_its_free_siblings_run(store, refund, paid):
    calls = [call("refund", amount="50"), call("refund", amount=5)]
    result = scripted(calls, tools=[refund], store=store).run("x")
    assert (result.status, result.text, result.output, paid) == ("paused", "", None, [5])
    assert [(p.name, p.args, p.reason) for p in result.pending] == [("refund", {"amount": "50"}, "approval")]
    assert [(r.run_id, r.pending) for r in store.runs(status="paused")] == [(result.run_id, result.pending)]

    other = scripted("Both paid.", tools=[refund], store=store)
    done = other.resume(result.run_id, approve=ids(result))
    assert (done.status, done.text, paid, done.usage.total) == ("done", "Both paid.", [5, 50], 30)
    assert store.runs(status="paused") == [] and len(store.runs(status="done")) == 1
    assert_valid(sent(other))


def test_a_decision_is_spent_once(store, refund, paid):
    agent = scripted(call("refund", amount=50), "ok", tools=[refund], store=store)
    result = agent.run("x")
    for _ in range(2):
        assert agent.resume(result, approve=ids(result)).text == "ok"
    with pytest.raises(RunConflict, match="too late"):
        agent.resume(result, deny=ids(result))
    assert paid == [50]


def test_a_denial_goes_to_the_model_and_is_final(store, refund, paid):
    agent = scripted([call("refund", amount=50)] * 2, "Sorry.", tools=[refund], store=store)
    result = agent.run("x")
    first, second = ids(result)
    assert ids(agent.resume(result, deny={first: "over the limit"})) == [second]
    with pytest.raises(RunConflict, match="too late"):
        agent.resume(result, approve=[first])
    assert agent.resume(result, deny=[second]).text == "Sorry." and paid == []
    assert texts(sent(agent)[-2:]) == [
        "Denied: it did not run. Reason: over the limit",
        "Denied: it did not run.",
    ]


def test_what_runs_is_what_was_shown(refund, paid):
    agent = scripted(call("refund", amount=50), "ok", tools=[refund])
    result = agent.run("x")
    result.pending[0].args["amount"] = 5_000
    result.to_dict()["journal"][result.run_id][2]["message"]["tool_calls"][0]["args"]["amount"] = 5_000
    with pytest.raises(ConfigError, match="were changed"):  # the approver does not mean the model's 50
        agent.resume(result, approve=result.pending)
    assert paid == []
    agent.resume(result, approve=ids(result))
    assert paid == [50]


def test_a_held_call_still_needs_its_approval_if_the_tool_no_longer_asks(store, refund, paid):
    result = scripted(call("refund", amount=50), tools=[refund], store=store).run("x")
    relaxed = scripted(tools=[tool(refund, needs_approval=False)], store=store)
    assert relaxed.resume(result).status == "paused" and paid == []


def test_invalid_arguments_are_never_put_up_for_approval(refund):
    assert scripted(call("refund", amount="lots"), "ok", tools=[refund]).run("x").status == "done"


def test_without_a_store_a_paused_result_travels_as_json(refund, paid):
    first = scripted("Hello.", call("refund", amount=50), tools=[refund])
    saved = json.dumps(first.run("Refund me", history=first.run("Hi").messages, deps="secret deps").to_dict())
    assert "secret deps" not in saved
    result, second = Result.from_dict(json.loads(saved)), scripted("Paid.", tools=[refund])
    events = list(second.resume_stream(result, approve=ids(result)))
    assert kinds(events)[:3] == ["run_start", "tool_start", "tool_done"] and events[-1].result.text == "Paid."
    assert paid == [50] and texts(sent(second)) == ["Hi", "Hello.", "Refund me", "", "paid"]
    assert result.status == "paused"


@pytest.mark.parametrize("mode", ["fresh", "forked", "shared"])
@pytest.mark.parametrize("stored", [True, False])
def test_a_pause_deep_in_a_team_surfaces_and_resumes_in_place(store, refund, paid, mode, stored):
    def team(clerk_steps, billing_steps, top_steps):
        clerk = scripted(*clerk_steps, name="clerk", tools=[refund])
        billing = scripted(*billing_steps, name="billing", tools=[clerk.as_tool()])
        return scripted(*top_steps, handoffs=[Handoff(billing, mode)], store=store if stored else None)

    hand_over = call("handoff_billing", **({} if mode == "shared" else {"task": "Refund"}))
    result = team([call("refund", amount=50)], [call("clerk", task="Pay")], [hand_over]).run("x")
    assert [(p.name, p.agent) for p in result.pending] == [("refund", "clerk")] and paid == []
    result = Result.from_dict(json.loads(json.dumps(result.to_dict())))
    done = team(["paid"], ["settled"], ["settled"]).resume(result, approve=ids(result))
    assert (done.text, paid, done.usage.total) == ("settled", [50], 15 * (5 if mode == "shared" else 6))


def test_parallel_delegates_with_the_same_call_ids_are_decided_apart(store, refund, paid):
    clerks = [scripted(call("refund", amount=n), "ok", name=f"c{n}", tools=[refund]) for n in (20, 30)]
    calls = [call(clerk.name, task="Pay") for clerk in clerks]
    agent = scripted(calls, "ok", tools=[clerk.as_tool() for clerk in clerks], store=store)
    result = agent.run("x")
    first, second = ids(result)
    assert ids(agent.resume(result, approve=[second])) == [first] and paid == [30]
    assert agent.resume(result, deny=[first]).status == "done" and paid == [30]
    assert len(store.runs()) == 1


@pytest.mark.parametrize(
    ("decisions", "words"),
    [
        (lambda id: {"approve": [id, "typo"]}, "'typo' is not pending"),
        (lambda id: {"approve": [id], "deny": [id]}, "both"),
        (lambda id: {"retry": [id]}, "nothing to retry"),
        (lambda id: {"approve": {id: False}}, "does not take a dict"),
        (lambda id: {"approve": True}, "does not take a bool"),
        (lambda id: {"approve": [id], "user_id": "bob"}, "no run"),
        (lambda id: {"approve": [id], "user_id": None}, "no run"),
    ],
)
def test_a_wrong_decision_changes_nothing(store, refund, paid, decisions, words):
    agent = scripted(call("refund", amount=50), tools=[refund], store=store)
    result = agent.run("x", user_id="alice")
    with pytest.raises(ConfigError, match=words):
        agent.resume(result.run_id, **decisions(ids(result)[0]))
    assert store.result(result.run_id).to_dict() == result.to_dict() and paid == []


def test_a_run_is_resumed_only_by_its_own_agent_and_store(store, refund):
    agent = scripted(call("refund", amount=50), tools=[refund], store=store)
    result = agent.run("x")
    for other, run, words in [
        (agent.replace(name="other"), result, "belongs to agent"),
        (agent.replace(store=None), result, "lives in a store"),
        (agent.replace(store=None), result.run_id, "the Result itself"),
        (agent, "unknown", "no run"),
    ]:
        with pytest.raises(ConfigError, match=words):
            other.resume(run, approve=ids(result))


def test_a_new_message_supersedes_the_sessions_paused_run(store, refund, paid):
    agent = scripted(call("refund", amount=50), "Fine.", tools=[refund], store=store)
    paused = agent.run("Refund me", session_id="s", run_id="first")
    assert agent.run("Never mind", session_id="s").text == "Fine."
    assert_valid(sent(agent))
    assert "It did not run" in sent(agent)[2].text
    with pytest.raises(RunConflict, match="superseded"):
        agent.resume(paused, approve=ids(paused))
    assert agent.run("Refund me", session_id="s", run_id="first").status == "stopped"
    assert paid == [] and store.runs(status="paused") == []


def flaky(keys, deaths, **options):
    @tool(**options)
    def pay(ctx: RunContext):
        keys.append(ctx.idempotency_key)
        if len(keys) <= deaths:
            raise Killed
        return "paid"

    return pay


def killed_run(store, pay):
    agent = scripted(
        [call("add", a=1, b=1), call("pay")], "ok", tools=[add, pay], store=store, parallel_tools=False
    )
    with pytest.raises(Killed):
        agent.run("x", run_id="r")
    return agent


def test_a_call_in_doubt_reruns_only_on_a_fresh_retry(store):
    keys = []
    agent = killed_run(store, flaky(keys, deaths=2))
    first = agent.resume("r")
    assert [(p.name, p.reason, p.idempotency_key) for p in first.pending] == [("pay", "in_doubt", keys[0])]
    with pytest.raises(ConfigError, match="use retry"):
        agent.resume("r", approve=ids(first))
    with pytest.raises(Killed):
        agent.resume("r", retry=ids(first))
    second = agent.resume("r", retry=ids(first))
    assert second.status == "paused" and ids(second) != ids(first) and len(keys) == 2
    assert agent.resume("r", retry=ids(second)).text == "ok" and keys == [keys[0]] * 3


@pytest.mark.parametrize(
    ("decide", "heard"),
    [(lambda id: {"results": {id: {"id": 7}}}, '"id"'), (lambda id: {"deny": [id]}, "may or may not")],
)
def test_a_call_in_doubt_can_be_settled_or_given_up(store, decide, heard):
    keys = []
    agent = killed_run(store, flaky(keys, deaths=1))
    assert heard in agent.resume("r", **decide(ids(agent.resume("r"))[0])).calls[1].output and len(keys) == 1


def test_an_idempotent_call_reruns_unasked_with_the_same_key(store):
    keys = []
    assert killed_run(store, flaky(keys, deaths=1, idempotent=True)).resume("r").text == "ok"
    assert keys == [keys[0]] * 2


def test_leaving_a_stream_at_tool_start_leaves_nothing_in_doubt(store):
    agent = scripted(call("add", a=1, b=1), "2", tools=[add], store=store)
    assert any(event.kind == "tool_start" for event in agent.stream("x", run_id="r"))
    assert agent.resume("r").text == "2"


def test_a_redelivered_run_continues_or_returns_its_result(store):
    agent = scripted(call("add", a=1, b=1), ProviderError("down", status=503), "2", tools=[add], store=store)
    with pytest.raises(ProviderError):
        agent.run("1 + 1?", run_id="job", session_id="s")
    results = [agent.run("1 + 1?", run_id="job", session_id="s") for _ in range(2)]
    assert results[0].to_dict() == results[1].to_dict() and texts(results[1].messages) == [
        "1 + 1?",
        "",
        "2",
        "2",
    ]
    assert Agent(store=store).run("1 + 1?", run_id="job", session_id="s").text == "2"  # it needs no key
    for input, keywords in [
        ("2 + 2?", {"session_id": "s"}),
        ("1 + 1?", {"session_id": "s", "user_id": "bob"}),
    ]:
        with pytest.raises(ConfigError, match="another input"):
            agent.run(input, run_id="job", **keywords)


def test_looking_at_a_live_run_does_not_disturb_it(store):
    entered, released, results = threading.Event(), threading.Event(), []

    def slow():
        entered.set()
        released.wait(30)

    agent = scripted(call("slow"), "ok", tools=[slow], store=store)
    driver = threading.Thread(target=lambda: results.append(agent.run("x", run_id="r", session_id="s")))
    driver.start()
    assert entered.wait(30)
    assert [(r.status, r.pending) for r in store.runs()] == [("running", [])]
    scripted("Later.", store=store).run("y", session_id="s")
    for intrude in (
        lambda: agent.resume("r"),
        lambda: agent.run("x", run_id="r", session_id="s"),
        store.session("s").clear,
    ):
        with pytest.raises(RunConflict):
            intrude()
    released.set()
    driver.join()
    assert results[0].text == "ok" and len(store.session("s").messages) == 6


def test_a_hook_may_resume_the_run_that_just_paused(store, refund, paid):
    def approve_all(event):
        if event.kind == "run_done" and event.result.pending:
            agent.resume(event.run_id, approve=ids(event.result))

    agent = scripted(call("refund", amount=50), "ok", tools=[refund], store=store, hooks=[approve_all])
    assert store.result(agent.run("x").run_id).status == "done" and paid == [50]


def approved_but_not_started(agent):
    paused, cancel = agent.run("Refund me", session_id="s"), threading.Event()
    cancel.set()
    with pytest.raises(Cancelled):
        agent.resume(paused, approve=ids(paused), cancel=cancel)
    return paused


def test_an_approval_can_be_taken_back_until_its_call_starts(store, refund, paid):
    agent = scripted(call("refund", amount=50), "Sorry.", tools=[refund], store=store)
    paused = approved_but_not_started(agent)
    assert agent.resume(paused, deny=ids(paused)).text == "Sorry." and paid == []


def test_a_new_message_supersedes_every_unfinished_run_that_nobody_drives(store, refund, paid):
    down = ProviderError("down", status=503)
    agent = scripted(call("refund", amount=50), down, "Fine.", tools=[refund], store=store)
    paused = approved_but_not_started(agent)
    with pytest.raises(ProviderError):
        agent.run("Refund me!", session_id="s")
    agent.run("Never mind", session_id="s")
    for run in (paused, down.result):
        with pytest.raises(RunConflict, match="superseded"):
            agent.resume(run)
    assert paid == [] and [run.status for run in store.runs()] == ["done", "failed", "stopped"]


def test_an_approval_does_not_fit_a_later_run_of_the_same_id(store, refund, paid):
    agent = scripted(call("refund", amount=50), call("refund", amount=9_000), tools=[refund], store=store)
    shown = agent.run("x", session_id="s", run_id="r")
    store.session("s").clear()
    assert agent.run("x", session_id="s", run_id="r").pending[0].call_id == shown.pending[0].call_id
    with pytest.raises(ConfigError, match="not pending"):
        agent.resume(shown, approve=ids(shown))
    assert paid == []


def test_a_resumed_stream_that_is_left_at_once_leaves_the_run_paused(store, refund):
    agent = scripted(call("refund", amount=50), tools=[refund], store=store)
    paused = agent.run("x")
    assert next(agent.resume_stream(paused, approve=ids(paused))).kind == "run_start"
    assert [run.pending for run in store.runs(status="paused")] == [paused.pending]


def test_an_approval_is_not_spent_by_an_agent_that_lacks_the_tool(store, refund, paid):
    result = scripted(call("refund", amount=50), tools=[refund], store=store).run("x")
    with pytest.raises(ConfigError, match="has no tool 'refund'"):
        scripted(store=store).resume(result.run_id, approve=ids(result))
    scripted("Paid.", tools=[refund], store=store).resume(result.run_id, approve=ids(result))
    assert paid == [50]
