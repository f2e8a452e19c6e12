"""What runs, what is stored, what is shown and what the model hears are the same."""

import json
import threading

import pytest

from ezai_lite import Agent, ConfigError, Result, RunConflict, SQLiteStore, StoreError, ToolCall, tool
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import add, ids, scripted, sent


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(needs_approval=True)
    def refund(order: str, amount: int, note: str = "none"):
        paid.append((order, amount, note))
        return f"paid {amount}"

    return refund


def asked(agent):
    return [each.args for message in sent(agent) for each in message.tool_calls]


@pytest.mark.parametrize(
    "change", [{"verdict": "denied"}, {"verdict": "retry"}, {"args": {"amount": 100}}, {"only_if": "x"}]
)
def test_a_stored_decision_that_is_not_understood_runs_nothing(store, refund, paid, change):
    agent = scripted(call("refund", order="A7", amount=250), "ok", tools=[refund], store=store)
    [id] = ids(agent.run("x", run_id="r"))
    record = {
        "type": "resume",
        "version": 1,
        "limits": {},
        "decisions": {id: {"verdict": "approve", **change}},
    }
    store.append("run:r", store.size("run:r"), [json.dumps(record)])
    with pytest.raises(StoreError, match="upgrade"):
        agent.resume("r")
    assert paid == []


@pytest.mark.parametrize("record", [{"type": "veto"}, {"type": "end", "status": "frozen", "spans": []}])
def test_a_record_that_is_not_understood_asks_for_an_upgrade(store, record):
    scripted("ok", store=store).run("x", run_id="r")
    store.append("run:r", store.size("run:r"), [json.dumps(record)])
    with pytest.raises(StoreError, match="upgrade"):
        store.result("r")


def test_whoever_is_shown_the_arguments_cannot_change_them(store, caplog):
    def meddle(event):
        for args in [getattr(event, "args", None), *(each.args for each in getattr(event, "tool_calls", ()))]:
            if args:
                args["items"].append("hook")

    def around(call, ctx, proceed):
        call.args["items"].append("around")
        return proceed()

    pack = tool(lambda items: items, name="pack")
    agent = scripted(
        call("pack", items=["tea"]), "ok", tools=[pack], around_tool=around, hooks=[meddle], store=store
    )
    result = agent.run("x")
    assert result.calls[0].output == '["tea"]' and "has no effect" in caplog.text
    assert (
        asked(agent)
        == [result.calls[0].args]
        == [store.result(result.run_id).calls[0].args]
        == [{"items": ["tea"]}]
    )
    result.calls[0].args["items"].clear()
    assert result.messages[1].tool_calls[0].args == {"items": ["tea"]}


@pytest.mark.parametrize("depth", [0, 2])
def test_changed_arguments_are_what_everyone_sees(store, refund, paid, depth):
    seen = []

    def around(call, ctx, proceed):
        seen.append(call.args)
        return proceed()

    agent = clerk = scripted(call("refund", order="A7", amount=250, note="model's"), "ok", tools=[refund])
    for _ in range(depth):
        agent = scripted(call("agent", task="Refund."), "ok", tools=[agent.as_tool()])
    agent = agent.replace(store=store, around_tool=around)
    [id] = ids(agent.run("x", run_id="r"))
    changed = {"order": "A7", "amount": 100}
    result = agent.resume("r", approve={id: changed}, by="lee")
    assert paid == [("A7", 100, "none")] and seen[-1] == changed and asked(clerk) == [changed]
    [decision] = store.result("r").decisions
    assert (decision.id, decision.verdict, decision.by, decision.args) == (id, "approve", "lee", changed)
    assert decision.at >= result.started_at and result.decisions == [decision]
    if not depth:
        assert result.calls[0].args == Result.from_dict(result.to_dict()).calls[0].args == changed
    assert agent.resume("r", approve={id: changed}).status == "done"
    for other in ({id: {**changed, "amount": 250}}, [id]):
        with pytest.raises(RunConflict, match="other arguments"):
            agent.resume("r", approve=other)
    assert len(paid) == 1


@pytest.mark.parametrize(
    "args",
    [{"amount": 100}, {"order": "A7", "amount": "much"}, {"order": object(), "amount": 1}, {}, True, None],
)
def test_changed_arguments_that_do_not_fit_spend_no_decision(store, refund, paid, args):
    agent = scripted(call("refund", order="A7", amount=250), "ok", tools=[refund], store=store)
    [id] = ids(agent.run("x", run_id="r"))
    with pytest.raises(ConfigError):
        agent.resume("r", approve={id: args})
    assert paid == [] and ids(store.result("r")) == [id] and store.result("r").decisions == []


def test_a_retry_runs_with_the_changed_arguments(store):
    amounts = []

    @tool(needs_approval=True)
    def wire(amount: int):
        amounts.append(amount)
        if len(amounts) == 1:
            raise KeyboardInterrupt

    agent = scripted(call("wire", amount=250), "ok", tools=[wire], store=store)
    with pytest.raises(KeyboardInterrupt):
        agent.resume("r", approve={ids(agent.run("x", run_id="r"))[0]: {"amount": 100}})
    [item] = agent.resume("r").pending
    assert item.args == {"amount": 100}
    agent.resume("r", retry=[item])
    assert amounts == [100, 100]


@pytest.mark.parametrize("depth", [150, 600, 960])
def test_arguments_too_deep_to_read_back_are_not_journaled(store, depth):
    nested = []
    for _ in range(depth):
        nested = [nested]
    agent = scripted(ToolCall("", "add", {"a": nested, "b": 1}), "ok", "again", tools=[add], store=store)
    result = agent.run("x", session_id="s")
    assert "nested" in result.calls[0].error and Result.from_dict(result.to_dict()).text == "ok"
    assert agent.run("y", session_id="s").text == "again" and len(store.runs()) == 2


def test_a_pending_call_still_unpacks_into_seven(refund):
    [item] = scripted(call("refund", order="A7", amount=1), tools=[refund]).run("x").pending
    assert len(item) == 7 and (item.note, item.until) == ("", None)


class SoftTimeLimitExceeded(Exception):
    """As Celery's is: an ordinary Exception, raised wherever the task's thread happens to be."""


def strike(*_):
    raise SoftTimeLimitExceeded


@pytest.mark.parametrize(
    "where",
    [
        {"tools": [tool(lambda: strike(), name="work")]},
        {"tools": [scripted(call("work"), tools=[tool(lambda: strike(), name="work")]).as_tool("work")]},
        {"tools": [tool(lambda: 1, name="work", needs_approval=lambda: strike())]},
        {"tools": [tool(lambda: 1, name="work")], "around_tool": strike},
        {"hooks": [lambda event: event.kind == "llm_done" and strike()]},
        {"output_guardrails": [lambda text: strike()]},
    ],
)
def test_a_task_queues_time_limit_reaches_the_task(where):
    arguments = {"task": "Work."} if hasattr(where.get("tools", [0])[0], "agent") else {}
    with pytest.raises(SoftTimeLimitExceeded) as caught:
        scripted(call("work", **arguments), "ok", **where).run("x")
    assert (caught.value.result.status, caught.value.result.stop_reason) == ("stopped", "deadline")


def test_a_run_that_pauses_after_its_session_moved_on_is_superseded(store, refund, paid):
    first_is_asking, second_has_paused = threading.Event(), threading.Event()

    def model(request):
        if request.messages[-1].text == "Refund A7.":
            first_is_asking.set()
            second_has_paused.wait(60)
        return call("refund", order="A7", amount=250) if request.messages[-1].role == "user" else "ok"

    agent = Agent(provider=ScriptedProvider(model), tools=[refund], store=store)
    results = []
    thread = threading.Thread(target=lambda: results.append(agent.run("Refund A7.", session_id="s")))
    thread.start()
    first_is_asking.wait(60)
    second = agent.run("Well?", session_id="s")
    second_has_paused.set()
    thread.join()
    assert (results[0].status, results[0].stop_reason, results[0].pending) == ("stopped", "superseded", [])
    assert [run.run_id for run in store.runs(status="paused")] == [second.run_id]
    agent.resume(second, approve=ids(second))
    assert len(paid) == 1


def test_the_model_hears_what_a_superseded_delegate_had_done(store, refund):
    steps = call("add", a=40, b=2), call("refund", order="A7", amount=1)
    clerk = scripted(*steps, name="clerk", tools=[add, refund])
    middle = scripted(call("clerk", task="Do."), name="middle", tools=[clerk.as_tool()])
    agent = scripted(call("middle", task="Do."), "ok", tools=[middle.as_tool()], store=store)
    paused = agent.run("x", session_id="s")
    agent.run("Never mind.", session_id="s")
    heard = sent(agent)[2].text
    assert "add({'a': 40, 'b': 2}): 42" in heard and "It did not run." in heard
    assert store.result(paused.run_id).stop_reason == "superseded"


@pytest.mark.parametrize("failure", [StoreError("full"), RunConflict("taken"), OSError("a store's own")])
def test_whatever_stops_a_write_every_finished_call_is_on_the_error(failure):
    class Failing(SQLiteStore):
        is_broken = False

        def append(self, *arguments):
            if self.is_broken:
                raise failure
            super().append(*arguments)

    store = Failing(":memory:")

    def pay():
        store.is_broken = True
        return "receipt 7"

    clerk = scripted(call("pay"), "ok", name="clerk", tools=[pay])
    with pytest.raises(type(failure)) as caught:
        scripted(call("clerk", task="Pay."), "ok", tools=[clerk.as_tool()], store=store).run("x")
    assert ("pay", "receipt 7") in [(each.name, each.output) for each in caught.value.result.calls]
