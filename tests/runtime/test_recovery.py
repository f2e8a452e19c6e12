"""Waits, deliveries, timers, steers, cancels and changed arguments under kills and races.

Here nobody calls `resume` but to decide something. Whatever else moves a run is `recover`.
"""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from ezai_lite import Agent, RunConflict, RunContext, Wait, tool
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import assert_valid, texts
from tests.runtime.bank import Ledger, results
from tests.runtime.test_crashes import Died, Mortal
from tests.stores import forked, only_on, open_store

ANSWER = "812 rows | timed out | paid 100 | March only"


def office(store, ledger):
    """A desk that has a clerk export, sleeps, and refunds; or, for the input `doomed`, only refunds."""

    def export(ctx: RunContext):
        ledger.add("exported", ctx.callback_id, ctx.idempotency_key)
        raise Wait("Started.")

    def sleep(ctx: RunContext):
        ledger.add("slept", "-", ctx.idempotency_key)
        raise Wait(timeout_s=0)

    @tool(needs_approval=True)
    def refund(amount: int, ctx: RunContext):
        ledger.add("paid", amount, ctx.idempotency_key)
        return f"paid {amount}"

    def desk(request):
        if request.messages[0].text == "doomed":
            return call("refund", amount=1)
        if not results(request):
            return [call("clerk", task="Export."), call("sleep"), call("refund", amount=250)]
        heard = ["timed out" if "timed out" in text else text for text in results(request)]
        return " | ".join(
            [*heard, *{message.text for message in request.messages[1:] if message.role == "user"}]
        )

    model = ScriptedProvider(lambda request: next(iter(results(request)), None) or call("export"))
    clerk = Agent(name="clerk", provider=model, tools=[export])
    tools = [clerk.as_tool(), sleep, refund]
    return Agent(provider=ScriptedProvider(desk), tools=tools, store=store, parallel_tools=False)


def outside_world(agent, ledger, job):
    """Each party repeats its request until it has been acknowledged, and never after that."""
    store, doomed = agent.store, f"{job}-doomed"

    def once(what, act):
        if [what] not in ledger.lines("acked"):
            act()
            ledger.add("acked", what)

    if not store.result(doomed):
        agent.run("doomed", run_id=doomed)
    once("cancel", lambda: agent.cancel(doomed))
    if not store.result(job):
        agent.run("Work.", run_id=job, session_id=job)
    once("steer", lambda: agent.steer(job, "March only"))
    for _ in range(10):
        for callback_id, _ in ledger.lines("exported"):
            once("delivery", lambda id=callback_id: agent.deliver(id, "812 rows", resume=False))
        agent.recover()
        result = store.result(job)
        if result.status == "done":
            return result
        decide(agent, ledger, result)
    raise AssertionError(f"the run is stranded: {result} {result.pending}")


def decide(agent, ledger, result):
    """What a person does: approve less than was asked, and look up whatever is in doubt."""
    done = {key for kind in ("paid", "slept", "exported") for _, key in ledger.lines(kind)}
    outcomes = {"refund": "paid 100", "sleep": "timed out"}
    for item in result.pending:
        if item.reason == "approval":
            return agent.resume(result, approve={item.id: {"amount": 100}}, by="lee")
        if item.reason == "in_doubt" and item.idempotency_key not in done:
            return agent.resume(result, retry=[item.id])
        if item.reason == "in_doubt" and item.name in outcomes:
            return agent.resume(result, results={item.id: outcomes[item.name]})
    return None


def assert_all_went_well(store, ledger, job):
    assert (store.result(job).text, ledger.amounts()) == (ANSWER, [100]), job
    assert len(ledger.lines("exported")) == len(ledger.lines("slept")) == 1
    assert store.result(f"{job}-doomed").stop_reason == "cancelled"
    assert_valid(store.session(job).messages)


@only_on("sqlite", "plain", "postgres")
@pytest.mark.parametrize("lands", [False, True])
@pytest.mark.long_beyond_sqlite
def test_cut_at_every_commit_recover_alone_finishes_it_all(store, tmp_path, lands):
    for nth in itertools.count(1):
        ledger, mortal = Ledger(tmp_path / str(nth)), Mortal(store, nth, lands)
        with suppress(Died):
            outside_world(office(mortal, ledger), ledger, nth)
        agent = office(store, ledger)
        outside_world(agent, ledger, nth)
        assert_all_went_well(store, ledger, nth)
        assert agent.recover() == [] and store.items("due:agent") == store.runs(status="running") == [], nth
        if mortal.left > 0:
            break
    assert nth > 30


@pytest.mark.slow
@pytest.mark.timeout(400)
@only_on("sqlite", "postgres")
@pytest.mark.long_beyond_sqlite
def test_sigkill_at_100_random_instants_recover_alone_finishes_it_all(store_url, store, tmp_path):
    chance, kills = random.Random(7), 0
    for job in itertools.count():
        ledger = Ledger(tmp_path / f"job{job}")

        def work(pipe, job=job, ledger=ledger):
            own = open_store(store_url)
            append = own.append
            own.append = lambda *arguments: append(*arguments) or pipe.send("committed")
            while True:
                with suppress(
                    RunConflict, AssertionError
                ):  # the last worker's claim may outlive it by a moment
                    outside_world(office(own, ledger), ledger, job)
                    pipe.send("done")
                    return

        finished = False
        while not finished:
            with forked(work) as pipe:
                # At least three commits, or the run would rightly be given up for making no progress.
                finished = any(pipe.recv() == "done" for _ in range(chance.randrange(6, 20)))
                time.sleep(chance.random() * 0.004)
            kills += not finished
        assert_all_went_well(store, ledger, job)
        if kills >= 100:
            break


def race(store, other, number, chance):
    """Deliver to a run that is pausing, or steer one that is finishing. Tell whether it was acknowledged."""
    callbacks, is_near = [], threading.Event()

    def export(ctx: RunContext):
        callbacks.append(ctx.callback_id)
        is_near.set()
        raise Wait

    def model(request):
        if len(request.messages) == 1 and number % 2:
            return call("export")
        is_near.set()
        return "ok"

    agent = Agent(provider=ScriptedProvider(model), tools=[export], store=store)
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(agent.run, "x", run_id=number)
        is_near.wait(60)
        time.sleep(chance.random() ** 3 * 0.006)
        try:
            sender = agent.replace(store=other)
            sender.deliver(callbacks[0], "news") if number % 2 else sender.steer(number, "news")
        except RunConflict:
            return False
        finally:
            run.result()
    return True


@pytest.mark.slow
@pytest.mark.timeout(400)
@only_on("sqlite", "postgres")
@pytest.mark.long_beyond_sqlite
def test_1000_raced_deliveries_and_steers_are_each_taken_once_or_refused(store_url, store):
    chance, refused = random.Random(3), 0
    with open_store(store_url) as other:
        for number in range(1, 1_001):
            is_acknowledged = race(store, other, number, chance)
            result = store.result(number)  # with no help from `recover`
            assert (result.status, texts(result.messages).count("news")) == ("done", is_acknowledged), number
            assert is_acknowledged or number % 2 == 0  # only a steer can come too late
            refused += not is_acknowledged
    assert store.items("due:agent") == []
    print(f"{refused} of 500 steers came too late")


@pytest.mark.slow
@only_on("sqlite", "postgres", "dynamodb")
def test_eight_processes_that_recover_at_once_move_each_run_once(store_url, store, tmp_path):
    ledger = Ledger(tmp_path / "ledger")

    def agent_on(store):
        def sleep():
            raise Wait(timeout_s=0)

        def model(request):
            if request.messages[-1].text == "sleep":
                return call("sleep")
            ledger.add("answered")
            return "ok"

        return Agent(provider=ScriptedProvider(model), tools=[sleep], store=store)

    count = 4 if store_url.startswith("dynamodb") else 20
    for number in range(count):
        agent_on(store).run("sleep", run_id=f"timer {number}")
        with suppress(Died):
            agent_on(Mortal(store, 1, True)).run("x", run_id=f"dead {number}")

    def recover(pipe):
        agent = agent_on(open_store(store_url))
        pipe.recv()
        pipe.send([result.run_id for result in agent.recover()])

    with ExitStack() as stack:
        pipes = [stack.enter_context(forked(recover)) for _ in range(8)]
        for pipe in pipes:
            pipe.send("go")
        moved = [run_id for pipe in pipes for run_id in pipe.recv()]
    assert len(moved) == len(set(moved)) == len(ledger.lines("answered")) == 2 * count
