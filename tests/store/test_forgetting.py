"""Deleting a run, a session, a user, and all that is old."""

import json
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from ezai_lite import (
    Agent,
    Budget,
    Cancelled,
    Compaction,
    ConfigError,
    ContextBuilder,
    ProviderError,
    RunConflict,
    RunContext,
    SQLiteStore,
    StoreError,
    Wait,
)
from ezai_lite.store.user_memory import notes_space
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import assert_valid, ids, scripted, sent, texts
from tests.dynamo import Dynamo
from tests.runtime.bank import Ledger, settle, team
from tests.store.history import OlderWorker, Through, at_time, desk, killed_at_each_write, run_ids
from tests.stores import EVERY_KIND, only_on, sql

NOW, MONTH = timedelta(0), timedelta(days=30)
BUDGETS = [
    Budget("daily", max_total_tokens=10**9, per="user", period="day"),
    Budget("chat", max_total_tokens=10**9, per="session"),
]


def raw(url):
    """Every byte that the back end holds, read from outside the store."""
    if url.startswith("postgresql://"):
        tables = sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        cells = [cell for (table,) in tables for row in sql(url, f"SELECT * FROM {table}") for cell in row]
        return b"\n".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells)
    if url.startswith("dynamodb://"):
        items = Dynamo.serving[url].items()
        blobs = [cell["B"] for item in items for cell in item.values() if "B" in cell]
        return b"\n".join([repr(items).encode(), *map(unpacked, blobs)])
    if url.endswith(".plain"):  # without `scrub`, its files are its own affair
        with SQLiteStore(url) as file:
            file.size("this opens it")
            return "".join(rows(file)).encode()
    # Through another process: closing a file here would drop this one's SQLite locks on it.
    source = "import sys\nfor path in sys.argv[1:]: sys.stdout.buffer.write(open(path, 'rb').read())"
    files = Path(url).parent.glob(Path(url).name + "*")
    return subprocess.run(
        [sys.executable, "-S", "-c", source, *files], capture_output=True, check=True
    ).stdout


def unpacked(blob):
    with suppress(zlib.error):
        return zlib.decompress(blob)
    return blob


def rows(store):
    """The rows of an open SQLiteStore, as text."""
    asked = "SELECT * FROM ezai_records UNION ALL SELECT * FROM ezai_values"
    return sorted(repr(row) for row in store._db.execute(asked))


def copy_of(original):
    store = SQLiteStore(":memory:")
    store.size("this opens it")
    original._db.backup(store._db)
    return store


def live_a_life(store, name):
    """Leave a user's name in all that a run can write. Returns the agent and a callback id."""
    callbacks = []

    def export(what: str, ctx: RunContext):
        callbacks.append(ctx.callback_id)
        raise Wait(f"exporting {what}", timeout_s=3600)

    def model(request):
        verb, _, rest = request.messages[-1].text.partition(" ")
        steps = {"ask": call("clerk", task=rest), "export": call("export", what=rest)}
        return steps.get(verb, f"answer for {name}")

    def instructions(ctx):
        return f"You serve {ctx.user_id}. " + "Be kind. " * 600

    clerk = Agent(name="clerk", instructions=lambda ctx: f"Look up {ctx.user_id}.")
    agent = Agent(
        instructions=instructions,
        provider=ScriptedProvider(model),
        tools=[clerk.as_tool(), export],
        budgets=BUDGETS,
        store=store,
    )
    store.memory(name)[f"{name}'s key"] = f"{name}'s fact"
    store.put(notes_space(name), "last session", f"{name}-chat")
    chat = {"user_id": name, "session_id": f"{name}-chat"}
    agent.run(f"export {name}", **chat)  # its wait outlives it
    first = agent.run(f"ask {name}", **chat, run_id=f"{name}-1")
    agent.deliver(callbacks[0], f"{name}'s rows", resume=False)
    agent.fork(first, 2)
    list(agent.map([f"hello {name}"], batch_id=f"{name}-batch", user_id=name))
    waiting = agent.run(f"export {name}", user_id=name)
    agent.steer(waiting, f"{name} adds this")
    return agent, callbacks[-1]


@only_on(*EVERY_KIND)
def test_none_of_a_deleted_users_text_is_left_anywhere(store, store_url):
    agent, callback = live_a_life(store, "zelda")
    desk(store).run("Keep this.", user_id="bob", session_id="zel")
    assert b"zelda adds this" in raw(store_url) and b"Look up zelda" in raw(store_url)
    spent = BUDGETS[0].spent(store, user_id="zelda")
    preview = store.delete_user("zelda", dry_run=True)
    assert preview == (run_ids(store.runs(user_id="zelda")), ["zelda-chat"], ["zelda's key"])
    assert store.delete_user("zelda") == preview and len(preview.runs) == 5

    left = raw(store_url)
    assert b"zelda" not in left and b"Be kind" not in left and b"Keep this." in left
    assert spent.tokens and BUDGETS[0].spent(store, user_id="zelda") == spent
    assert agent.recover() == [] and store.delete_user("zelda") == ([], [], [])
    with pytest.raises(ConfigError, match="no such callback"):
        agent.deliver(callback, "late")
    with pytest.raises(RunConflict, match="was deleted"):
        agent.run("ask zelda", user_id="zelda", session_id="zelda-chat", run_id="zelda-1")


def test_deleting_a_user_leaves_only_tombstones_and_accounts_and_all_of_anothers(memory):
    live_a_life(memory, "bob")
    memory.reindex()
    before = rows(memory)
    live_a_life(memory, "zelda")
    memory.delete_user("zelda")
    after = rows(memory)
    added = [row for row in set(after) - set(before) if not row.startswith(KEPT)]
    assert added == [] and set(before) <= set(after)


KEPT = ("(b'erased'", "(b'account", "(b'settled:")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["delete_user", "prune", "delete_run", "clear"])
def test_deleting_can_be_killed_at_any_write_and_run_again(how, monkeypatch):
    work = {
        "delete_user": lambda store: store.delete_user("zelda"),
        "prune": lambda store: store.prune(NOW),
        "delete_run": lambda store: store.delete_run("zelda-1"),
        "clear": lambda store: store.session("zelda-chat", user_id="zelda").clear(),
    }[how]
    live_a_life(original := SQLiteStore(":memory:"), "zelda")

    monkeypatch.setattr("ezai_lite.store.values._PUTS_PER_COMMIT", 8)
    work(uncut := copy_of(original))
    assert uncut.result("zelda-1") is None
    for store in killed_at_each_write(lambda: copy_of(original), work):
        store.runs()
        work(store)
        uncut.runs()
        assert rows(store) == rows(uncut)


@pytest.mark.slow
def test_a_paused_run_whose_deletion_was_killed_never_repeats_a_delegates_calls(tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    team(original := SQLiteStore(":memory:"), ledger).run("Settle it.", run_id="r", session_id="r")

    for store in killed_at_each_write(lambda: copy_of(original), lambda store: store.delete_run("r")):
        with suppress(RunConflict, Cancelled):
            settle(team(store, ledger), ledger, "r")
        assert ledger.amounts().count(1) == 1


@only_on("sqlite", "postgres")
def test_deleting_a_user_first_stops_a_run_that_is_under_way(store, store_url):
    started = threading.Event()

    def work(ctx: RunContext):
        started.set()
        while not ctx.stop.due:
            time.sleep(0.01)
        ctx.memory["last"] = "zelda's last word"

    agent = scripted(call("work"), "never", tools=[work], store=store)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(agent.run, "x", user_id="zelda", run_id="r")
        assert started.wait(30)
        with pytest.raises(RunConflict):
            store.delete_run("r")
        assert store.prune(NOW).runs == [] and store.delete_user("zelda").runs == ["r"]
    assert isinstance(running.exception(), Cancelled) and b"zelda" not in raw(store_url)


def test_a_run_that_will_not_stop_keeps_its_user_from_being_deleted(memory):
    def work():
        with pytest.raises(RunConflict, match="nothing was deleted") as caught:
            memory.delete_user("ada", timeout_s=0)
        assert caught.value.reason == "in_use"

    desk(memory).run("hi", user_id="ada")
    with pytest.raises(Cancelled):
        scripted(call("work"), tools=[work], store=memory).run("x", user_id="ada")
    assert len(memory.delete_user("ada").runs) == 2


def test_deleting_misses_nothing_that_an_older_worker_wrote_or_left_behind(memory):
    live_a_life(memory, "zelda")
    memory.runs()
    older = desk(OlderWorker(memory))
    older.run("zelda again", user_id="zelda", session_id="later")
    older.run("anonymous")
    for run_id in ("zelda-1", *delegates_of(memory, "zelda-1")):
        memory.erase(f"run:{run_id}", [("runs:done", run_id, None)])  # as its `clear` does
    memory.delete_user("zelda")
    assert [row for row in rows(memory) if "zelda" in row] == []
    older.run("anonymous too")
    assert len(memory.prune(NOW).runs) == 2


def delegates_of(store, run_id):
    return [each for each in store.result(run_id).to_dict()["journal"] if each != run_id]


def test_a_damaged_run_is_deleted_and_a_newer_one_is_reported(memory):
    live_a_life(memory, "zelda")
    first, *rest = memory.read("run:zelda-1")
    memory.erase("run:zelda-1")
    memory.append("run:zelda-1", 0, [first, "{cut", *rest])  # before it names its delegate
    memory.delete_user("zelda")
    assert [row for row in rows(memory) if "zelda" in row] == []

    for run_id in "ab":
        desk(memory).run("hi", run_id=run_id, user_id="ada")
    memory.append("run:b", memory.size("run:b"), [json.dumps({"type": "resume", "version": 99})])
    with pytest.raises(StoreError, match="newer release"):
        memory.delete_user("ada")
    assert memory.result("a") is None and memory.prune(NOW).runs == []


def test_a_run_is_deleted_only_whole_and_by_its_user(memory):
    live_a_life(memory, "ada")
    delegate = delegates_of(memory, "ada-1")[0]
    with pytest.raises(ConfigError, match="delegate of run 'ada-1'"):
        memory.delete_run(delegate)
    assert not memory.delete_run("ada-1", user_id="bob") and not memory.delete_run("unknown")
    assert memory.delete_run("ada-1", user_id="ada") and not memory.delete_run("ada-1")
    assert memory.result(delegate) is None and desk(memory).run("x", run_id="unknown").text == "re x"
    assert [memory.request(run).missing for run in memory.runs()] == [()] * 5  # they shared its prompt


def test_pruning_takes_old_runs_and_leaves_their_sessions_valid(store, monkeypatch):
    agent = desk(store)
    with at_time(monkeypatch, time.time() - 40 * 86_400):
        paid = agent.run("pay", run_id="old", session_id="chat")
        agent.resume(paid, approve=ids(paid))
        agent.run("hi", run_id="alone", session_id="gone")
        desk(store, name="sales").run("hi", run_id="theirs")
        agent.run("pay", run_id="paused")
        late = agent.run("pay", run_id="ended today")
    agent.resume(late, approve=ids(late))
    agent.run("new", session_id="chat")

    preview = store.prune(MONTH, agent="desk", dry_run=True)
    assert preview == (["alone", "old"], ["gone"], []) and len(store.runs()) == 6
    assert store.prune(MONTH, agent="desk") == preview and store.prune(MONTH).runs == ["theirs"]
    assert [each.id for each in store.sessions()] == ["chat"] and len(store.runs()) == 3
    agent.run("next", session_id="chat")
    assert texts(sent(agent)) == ["new", "re new", "next"]
    with pytest.raises(RunConflict, match="was deleted"):
        agent.run("pay", run_id="old", session_id="chat")


def test_pruning_any_run_of_a_compacted_session_leaves_it_valid():
    context = ContextBuilder(compaction=Compaction(at_tokens=150, keep_messages=3))
    for gone in range(4):
        agent = desk(SQLiteStore(":memory:"), context=context)
        for number in range(4):
            paused = agent.run("pay", run_id=number, session_id="s")
            agent.provider.usage = agent.provider.usage._replace(input=200 * (number == 1))
            agent.resume(paused, approve=ids(paused))
        assert agent.store.delete_run(gone)
        agent.run("next", session_id="s")
        assert_valid(sent(agent))


def test_pruning_keeps_a_run_that_is_owed_a_decision_or_a_delivery(memory):
    def wire():
        raise KeyboardInterrupt

    agent, _ = live_a_life(memory, "ada")
    with pytest.raises(KeyboardInterrupt):
        scripted(call("wire"), tools=[wire], store=memory).run("x", run_id="in doubt")
    with pytest.raises(ProviderError):
        scripted(ProviderError("down"), store=memory).run("x", run_id="failed")
    assert "failed" in memory.prune(NOW).runs
    assert [run.status for run in memory.runs()] == ["stopped", "paused", "stopped"]
    [follow_up] = agent.recover()
    assert follow_up.trigger == "delivery" and len(memory.prune(NOW).runs) == 2


def test_pruning_drops_the_accounts_of_past_periods_only(memory, monkeypatch):
    agent = desk(memory, budgets=BUDGETS[:1])
    with at_time(monkeypatch, time.time() - 40 * 86_400):
        agent.run("old")
    agent.run("new")
    memory.prune(NOW)
    assert len(memory.items("accounts")) == 1 and BUDGETS[0].spent(memory).tokens == 15
    assert sum(row.startswith("(b'account:") for row in rows(memory)) == 1


@pytest.mark.parametrize(
    "mistake", [lambda s: s.prune(30), lambda s: s.prune(-MONTH), lambda s: s.delete_user(None)]
)
def test_a_likely_mistake_deletes_nothing(memory, mistake):
    desk(memory).run("hi")
    with pytest.raises(ConfigError):
        mistake(memory)
    assert len(memory.runs()) == 1


@only_on("sqlite")
def test_a_cleared_session_or_deleted_run_is_gone_from_the_files_of_an_open_store(store, store_url):
    agent = desk(store, instructions=lambda ctx: f"about {ctx.run_id}")
    agent.run("alpha " * 50, session_id="s", run_id="alpha")
    agent.run("omega " * 50, run_id="omega")
    store.session("s").clear()
    assert b"alpha" not in raw(store_url) and b"omega" in raw(store_url)
    store.delete_run("omega")
    assert b"omega" not in raw(store_url)


class Interrupted(Through):
    """Lets something else happen just before its nth use of the store."""

    def __init__(self, store, nth, action):
        super().__init__(store)
        self.left, self.action = nth, action

    def step(self, passed):
        self.left -= 1
        if not self.left:
            self.action()
        return passed

    reading = writing = step


@pytest.mark.parametrize("outer", ["clear", "message"])
def test_a_message_that_meets_a_clear_at_any_point_is_in_the_session_or_refused_or_erased(outer):
    def message(store):
        with suppress(RunConflict):
            desk(store).run("new", session_id="s", run_id="new")

    def clear(store):
        with suppress(RunConflict):
            store.session("s", user_id=None).clear()

    first, second = (clear, message) if outer == "clear" else (message, clear)
    outcomes = set()
    for nth in count(1):
        store = SQLiteStore(":memory:")
        desk(store).run("old", session_id="s")
        first(handle := Interrupted(store, nth, lambda store=store: second(store)))
        if handle.left > 0:
            break
        is_stored = store.result("new") is not None
        assert is_stored == ("new" in texts(store.session("s").messages))
        outcomes.add(is_stored)
    assert True in outcomes


def test_a_session_whose_clear_was_killed_takes_messages():
    def new_store():
        desk(store := SQLiteStore(":memory:")).run("old", session_id="s")
        return store

    for store in killed_at_each_write(new_store, lambda store: store.session("s").clear()):
        desk(store).run("new", session_id="s")
        assert texts(store.session("s").messages)[-2:] == ["new", "re new"]


def test_a_fork_from_after_a_handoff_leaves_no_prompt_behind(store, store_url):
    store.memory("zelda")["fact"] = "zelda's fact"
    second = Agent(name="second", instructions="Second.")
    agent = scripted(call("handoff_second"), "1", "2", instructions="First.", handoffs=[second], store=store)
    fork = agent.fork(agent.run("Go.", user_id="zelda"), turn=2)
    assert store.request(fork, turn=1).messages[0].text.startswith("Second.")
    store.delete_user("zelda")
    assert b"zelda" not in raw(store_url)


def test_a_tool_that_outlives_its_deleted_user_cannot_write_memory(store):
    contexts = []

    def keep(ctx: RunContext):
        contexts.append(ctx)

    scripted(call("keep"), "ok", tools=[keep], store=store).run("Go.", user_id="zelda")
    contexts[0].memory["early"] = 1
    store.delete_user("zelda")
    with pytest.raises(RunConflict, match="erased"):
        contexts[0].memory["late"] = 2
    assert dict(store.memory("zelda")) == {}


@pytest.mark.parametrize("lands", ["after the erasing", "in the middle of it"])
def test_a_delivery_that_races_the_deletion_leaves_nothing(memory, lands):
    callbacks, late = [], []

    def export(ctx: RunContext):
        callbacks.append(ctx.callback_id)
        raise Wait

    class Sender(Through):
        def append(self, log, *rest):
            if log.startswith("inbox:"):
                late.append(lambda: memory.append(log, *rest))
                Eraser(memory).delete_user("zelda")
            if late or not log.startswith("inbox:"):
                memory.append(log, *rest)

    class Eraser(Through):
        def erase(self, log, puts=()):
            if log.startswith("run:") and lands == "in the middle of it":
                late.pop()()
                assert "812 rows" in "".join(rows(memory))
            memory.erase(log, puts)
            if log.startswith("inbox:") and not late:
                erased_again.append(log)

    erased_again = []
    agent = scripted(call("export"), tools=[export], store=memory)
    agent.run("Go.", user_id="zelda")
    with pytest.raises(RunConflict, match="erased"):
        agent.replace(store=Sender(memory)).deliver(callbacks[0], "812 rows for zelda", resume=False)
    assert "zelda" not in "".join(rows(memory)) and bool(erased_again) == (lands == "in the middle of it")
