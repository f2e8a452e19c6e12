import itertools
import json
import random
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, suppress

import pytest

from ezai_lite import Agent, RunConflict, SQLiteStore, StoreError, tool
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import add, assert_valid, ids, scripted, sent
from tests.runtime.bank import AMOUNTS, ANSWER, Ledger, settle, team
from tests.stores import forked, open_store, wait_until_free, writer_blocked

MODEL_CALLS = 11


class Died(BaseException):
    pass


class Mortal:
    """A store as seen by a process that dies at its nth commit, just before it lands or just after."""

    def __init__(self, store, nth, lands):
        self.store, self.left, self.lands, self.lock = store, nth, lands, threading.Lock()

    def __getattr__(self, name):
        return getattr(self.store, name)

    def append(self, *arguments):
        with self.lock:
            self.left -= 1
            if self.left > 0 or (self.left == 0 and self.lands):
                self.store.append(*arguments)
            if self.left <= 0:
                raise Died


@pytest.mark.slow
@pytest.mark.timeout(900)  # on DynamoDB it takes minutes
@pytest.mark.parametrize("lands", [False, True])
@pytest.mark.long_beyond_sqlite
def test_a_team_cut_at_every_commit_gives_the_same_answer_and_repeats_no_effect(store, tmp_path, lands):
    for nth in itertools.count(1):
        ledger, mortal = Ledger(tmp_path / str(nth)), Mortal(store, nth, lands)
        with suppress(Died):  # on one thread, so that nothing of the dead run lives on
            settle(team(mortal, ledger).replace(parallel_tools=False), ledger, nth)
        result = settle(team(store, ledger), ledger, nth)
        assert (result.text, result.agent, ledger.amounts()) == (ANSWER, "closer", AMOUNTS), nth
        assert result.usage.total == 5_005 + 15 * (MODEL_CALLS - 1)
        # Only a reply whose own commit was lost is bought again.
        assert len(ledger.lines("asked")) - MODEL_CALLS in ([0] if lands else [0, 1])
        assert_valid(store.session(nth).messages)
        if mortal.left > 0:
            break
    assert nth > 45 and len(store.runs(status="done")) == len(store.runs()) == nth


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.long_beyond_sqlite
def test_sigkill_at_200_random_instants_repeats_no_effect_and_loses_no_record(store_url, store, tmp_path):
    chance, kills = random.Random(5), 0
    for job in itertools.count():
        ledger = Ledger(tmp_path / f"job{job}")

        def work(pipe, job=job, ledger=ledger):
            own, lock = open_store(store_url), threading.Lock()
            append = own.append

            def witnessed(log, position, records, puts=()):
                append(log, position, records, puts)
                ledger.add("stored", log.encode().hex(), position + len(records))
                with lock:
                    pipe.send("committed")

            own.append = witnessed
            while True:
                with suppress(RunConflict):  # the last worker's claim may outlive it by a moment
                    pipe.send(settle(team(own, ledger, pause_s=0.001), ledger, job).status)
                    return

        finished = False
        while not finished:
            with forked(work) as pipe:
                commits, delay_s = chance.randrange(16), chance.random() * 0.004
                finished = any(pipe.recv() == "done" for _ in range(commits))
                time.sleep(delay_s)
            amounts = ledger.amounts()
            assert len(set(amounts)) == len(amounts)
            stored = {bytes.fromhex(name).decode(): int(size) for name, size in ledger.lines("stored")}
            assert all(store.size(name) >= size for name, size in stored.items())
            finished = finished or getattr(store.result(job), "status", "") == "done"
            kills += not finished
        assert (store.result(job).text, ledger.amounts()) == (ANSWER, AMOUNTS)
        if kills >= 200:
            break
    if "://" not in store_url:
        with closing(sqlite3.connect(store_url)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def cashier(store, ledger, after_paying=lambda: time.sleep(0.3)):
    @tool(needs_approval=True)
    def refund(amount: int):
        ledger.add("paid", amount, "-")
        after_paying()
        return "paid"

    def model(request):
        return call("refund", amount=50) if request.messages[-1].role == "user" else "Refunded."

    return Agent(provider=ScriptedProvider(model), tools=[refund], store=store)


@pytest.mark.slow
@pytest.mark.parametrize("stagger_s", [0, 0.03])
def test_sixteen_processes_approving_one_refund_pay_once(store_url, store, tmp_path, stagger_s):
    ledger = Ledger(tmp_path / "ledger")
    paused = cashier(store, ledger).run("Refund me")

    def approve(pipe):
        agent = cashier(open_store(store_url), ledger)
        pipe.send("ready")
        pipe.recv()
        try:
            pipe.send(agent.resume(paused.run_id, approve=ids(paused)).text)
        except RunConflict:
            pipe.send("conflict")

    with ExitStack() as stack:
        pipes = [stack.enter_context(forked(approve)) for _ in range(16)]
        assert [pipe.recv() for pipe in pipes] == ["ready"] * 16
        for pipe in pipes:
            pipe.send("go")
            time.sleep(stagger_s)
        outcomes = {pipe.recv() for pipe in pipes}
    assert "Refunded." in outcomes and outcomes <= {"Refunded.", "conflict"} and ledger.amounts() == [50]


def test_an_approval_redelivered_after_a_kill_pays_once(store_url, store, tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    agent = cashier(store, ledger)
    paused = agent.run("Refund me")

    def approve(pipe):
        stuck = cashier(open_store(store_url), ledger, lambda: pipe.send("paid") or time.sleep(600))
        stuck.resume(paused.run_id, approve=ids(paused))

    with forked(approve) as pipe:
        assert pipe.recv() == "paid"
    wait_until_free(store_url, f"run:{paused.run_id}")
    assert [run.run_id for run in store.runs(status="running")] == [paused.run_id]
    for _ in range(2):
        result = agent.resume(paused.run_id, approve=ids(paused))
        assert [item.reason for item in result.pending] == ["in_doubt"] and ledger.amounts() == [50]


def test_a_chat_goes_on_after_its_process_died_in_a_call(store_url, store):
    def chat(pipe):
        def hang():
            pipe.send("running")
            time.sleep(600)

        agent = scripted([call("add", a=1, b=1), call("hang")], tools=[add, hang], parallel_tools=False)
        agent.replace(store=open_store(store_url)).run("Hi", session_id="s")

    with forked(chat) as pipe:
        assert pipe.recv() == "running"
    agent = scripted("Still here.", "And now.", store=store)
    for text in ("Hello?", "And?"):
        agent.run(text, session_id="s")
        assert_valid(sent(agent))
        assert sent(agent)[2].text == "2" and "interrupted" in sent(agent)[3].text


def test_a_finished_call_is_journaled_while_the_driving_thread_is_still_busy(store):
    def wait_for_sibling():
        for _ in range(3_000):
            if store.result("r").calls:
                return "seen"
            time.sleep(0.01)
        return "never stored"

    calls = [call("wait_for_sibling"), call("add", a=1, b=1)]
    agent = scripted(calls, "ok", tools=[tool(wait_for_sibling, parallel=False), add], store=store)
    assert agent.run("x", run_id="r").calls[0].output == "seen"


@pytest.mark.slow
@pytest.mark.parametrize("failures", [1, 1_000])
def test_a_write_that_fails_at_any_commit_is_a_store_error_and_the_run_can_go_on(tmp_path, failures):
    class Failing(Mortal):
        def append(self, *arguments):
            self.left -= 1
            if -failures < self.left <= 0:
                raise StoreError("the disk is full")
            self.store.append(*arguments)

    with SQLiteStore(":memory:") as store:
        for nth in itertools.count(1):
            ledger, failing = Ledger(tmp_path / str(nth)), Failing(store, nth, False)
            try:
                settle(team(failing, ledger).replace(parallel_tools=False), ledger, nth)
            except StoreError as error:
                assert error.result.status == "failed"
            else:
                assert failing.left > 0, "a failed write was hidden"
                break
            assert settle(team(store, ledger), ledger, nth).text == ANSWER and ledger.amounts() == AMOUNTS
            if failures == 1:  # what was paid for went along with the next write
                assert len(ledger.lines("asked")) == MODEL_CALLS


def test_a_locked_database_is_not_hidden_and_the_unsaved_result_is_on_the_error(store_url):
    with open_store(store_url, timeout_s=0.3) as store, ExitStack() as lock:

        def pay():
            lock.enter_context(writer_blocked(store_url))
            return "receipt 7"

        agent = scripted(call("pay"), "ok", tools=[pay], store=store)
        with pytest.raises(StoreError) as caught:
            agent.run("x", run_id="r")
        lock.close()
        assert caught.value.result.calls[0].output == "receipt 7"
        result = agent.resume("r")
        result = agent.resume("r", results=dict.fromkeys(ids(result), "receipt 7"))
        assert result.text == "ok" and result.calls[0].output == "receipt 7"


def test_a_full_database_ends_the_run_with_a_store_error_and_loses_nothing(tmp_path):
    def pad():
        return "x" * 50_000

    with SQLiteStore(tmp_path / "full.db") as store:
        agent = scripted(*[call("pad")] * 6, "ok", tools=[tool(pad, idempotent=True)], store=store)
        store.size("open it")
        store._db.execute("PRAGMA max_page_count = 50")  # SQLite's own "disk is full", until it is reopened
        with pytest.raises(StoreError, match="full"):
            agent.run("x", run_id="r")
        assert 0 < len(store.result("r").calls) < 6 and len(agent.resume("r").calls) == 6


def test_deps_are_never_stored(tmp_path):
    with SQLiteStore(tmp_path / "a.db") as store:
        result = scripted(call("add", a=1, b=1), "2", tools=[add], store=store).run("x", deps="s3cret-deps")
    assert "s3cret-deps" not in json.dumps(result.to_dict())
    assert not any(b"s3cret-deps" in file.read_bytes() for file in tmp_path.iterdir())
