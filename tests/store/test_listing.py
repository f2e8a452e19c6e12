"""Listing runs and sessions, and adding up what they spent."""

import json
import time
from datetime import date, datetime, timedelta, timezone

import pytest

from ezai_lite import Agent, ConfigError, Limits, Model, ProviderError, SQLiteStore, StoreError, Usage
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import ids, reply, scripted
from tests.store.history import OlderWorker, Through, at_time, desk, killed_at_each_write, run_ids
from tests.stores import EVERY_KIND, only_on

NOON = datetime(2026, 3, 1, 12, tzinfo=timezone.utc).timestamp()
DAY = 86_400


def fill(store):
    desk(store).run("hi", run_id="a", user_id="ada", session_id="chat")
    desk(store).run("pay", run_id="b", user_id="bob", session_id="chat")
    desk(store, name="sales").run("pay", run_id="c", user_id="ada")
    desk(store, name="sales").run("hi", run_id="d")


def assert_filled(store):
    def listed(*status, **filters):
        return "".join(run_ids(store.runs(*status, **filters)))

    assert (listed(), listed("paused"), listed("done"), listed("failed")) == ("dcba", "cb", "da", "")
    assert (listed(user_id="ada"), listed(user_id=None), listed(user_id="eve")) == ("ca", "d", "")
    assert (listed(agent="sales"), listed(session_id="chat")) == ("dc", "ba")
    assert listed("paused", user_id="ada") == listed(user_id="ada", agent="sales") == "c"
    assert listed("paused", agent="desk") == listed("paused", session_id="chat") == "b"
    assert [(each.id, each.user_id) for each in store.sessions(user_id="bob")] == [("chat", "bob")]


@only_on(*EVERY_KIND)
def test_runs_are_listed_by_status_user_agent_and_session(store):
    fill(store)
    assert_filled(store)
    assert run_ids(store.runs(before="c", limit=1)) == ["b"]
    desk(store).resume("b", approve=ids(store.result("b")))
    assert run_ids(store.runs("paused")) == ["c"] and run_ids(store.runs("done", user_id="bob")) == ["b"]


def test_pages_miss_and_repeat_nothing_when_runs_began_at_once_or_are_deleted(memory, monkeypatch):
    for number in range(7):
        with at_time(monkeypatch, NOON + number // 3):
            desk(memory).run("hi", run_id=f"r:{number}")
    whole, seen = run_ids(memory.runs()), []
    page = memory.runs(limit=2)
    while page:
        seen += run_ids(page)
        memory.delete_run(page[-1])
        desk(memory).run("a newer one")
        page = memory.runs(before=page[-1], limit=2)
    assert seen == whole and len(set(seen)) == 7


def test_since_takes_in_its_moment_and_before_does_not(memory, monkeypatch):
    for name, at in [("a", NOON - DAY), ("b", NOON), ("c", time.time() - 60)]:
        with at_time(monkeypatch, at):
            desk(memory).run("hi", run_id=name)
    for when in (
        NOON,
        datetime.fromtimestamp(NOON),
        datetime.fromtimestamp(NOON, timezone.utc),
        date(2026, 3, 1),
    ):
        assert run_ids(memory.runs(since=when, before=timedelta(minutes=2))) == ["b"]
        assert run_ids(memory.runs(before=when)) == ["a"]
    assert len(memory.runs(since=datetime.min, before=datetime.max)) == 3 and memory.runs(limit=0) == []


@pytest.mark.parametrize(
    "wrong",
    [
        {"status": "pending"},
        {"limit": -1},
        {"limit": "5"},
        {"since": "yesterday"},
        {"since": timedelta(days=-1)},
        {"before": "unknown"},
        {"before": "a", "user_id": "bob"},
    ],
)
def test_a_filter_that_makes_no_sense_is_refused(memory, wrong):
    desk(memory).run("hi", run_id="a", user_id="ada")
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        memory.runs(**wrong)


def test_a_listing_reads_no_more_in_a_larger_store(memory):
    def rows_read():
        memory.runs(limit=1)
        counted = Through(memory)
        assert len(counted.runs(limit=2)) == len(counted.runs(user_id="ada")) == 2
        assert len(counted.runs("paused", limit=2)) == len(counted.runs(agent="sales")) == 2
        assert len(counted.runs("paused", user_id="ada")) == len(counted.sessions(user_id="ada")) == 1
        return counted.rows_read

    def add(count):
        for number in range(count):
            desk(memory).run("pay" if number % 2 else "hi", user_id=number, session_id=f"{count} {number}")

    fill(memory)
    add(4)
    few = rows_read()
    add(40)
    assert rows_read() == few


def test_an_older_workers_runs_are_indexed_at_first_and_then_on_request(store):
    older = OlderWorker(store)
    fill(older)
    assert_filled(store)
    desk(older).run("pay", run_id="e", user_id="eve", session_id="new")
    desk(older).resume("b", approve=ids(store.result("b")))
    older.session("chat", user_id="ada").clear()
    assert run_ids(store.runs("paused")) == ["c"] and store.sessions(user_id="ada") == []
    store.reindex()
    assert run_ids(store.runs("paused")) == ["e", "c"] and run_ids(store.runs()) == [*"edcb"]
    assert [each.id for each in store.sessions(user_id="eve")] == ["new"]
    counted = Through(store)
    counted.reindex()
    assert counted.writes == 1  # the mark alone: nothing was missing or stale


def test_indexing_can_be_killed_at_any_write(monkeypatch):
    def older_store():
        fill(OlderWorker(store := SQLiteStore(":memory:")))
        return store

    monkeypatch.setattr("ezai_lite.store.values._PUTS_PER_COMMIT", 3)
    for store in killed_at_each_write(older_store, lambda store: store.runs()):
        assert_filled(store)


def test_a_store_that_cannot_be_written_is_still_listed(memory, caplog):
    class Replica(Through):
        def writing(self, puts):
            raise StoreError("read-only")

    fill(OlderWorker(memory))
    assert_filled(Replica(memory))
    assert "could not be indexed" in caplog.text


@pytest.mark.parametrize("line", ["{cut", json.dumps({"type": "resume", "version": 99})])
def test_a_damaged_or_newer_run_is_reported_and_the_page_is_still_full(memory, caplog, line):
    fill(memory)
    memory.append("run:c", memory.size("run:c"), [line])
    assert run_ids(memory.runs(limit=2)) == ["d", "b"] and "run 'c' is left out of the list" in caplog.text
    assert memory.spending("user")["ada"].runs == 1 and "left out of the spending" in caplog.text


def test_an_outage_is_an_error_and_not_a_short_list(memory):
    class Failing(Through):
        def read(self, *arguments):
            raise StoreError("the server is away")

    fill(memory)
    with pytest.raises(StoreError, match="away"):
        Failing(memory).runs()


def priced(name, *steps, **keywords):
    """Each reply has 15 tokens, and costs $15."""
    model = Model(f"{name}-model", input_cost=1e6, output_cost=1e6)
    return Agent(name=name, model=model, provider=ScriptedProvider(steps), **keywords)


def test_spending_adds_up_delegates_and_handoffs_by_each_key(store, monkeypatch):
    clerk, closer = priced("clerk", "found"), priced("closer", "closed")
    steps = [call("clerk", task="look"), call("handoff_closer"), "hello"]
    agent = priced("desk", *steps, tools=[clerk.as_tool()], handoffs=[closer], store=store)
    with at_time(monkeypatch, NOON):
        assert agent.run("x", user_id="ada").cost == 60
    with at_time(monkeypatch, NOON + DAY):
        agent.run("y")

    def totals(by, **filters):
        return {key: each[:3] for key, each in store.spending(by, **filters).items()}

    assert totals("user") == {"ada": (60, 60, 1), None: (15, 15, 1)}
    assert totals("agent") == {"clerk": (15, 15, 1), "closer": (15, 15, 1), "desk": (45, 45, 2)}
    assert totals("model") == {f"{name}-model": each for name, each in totals("agent").items()}
    assert totals("day") == {"2026-03-01": (60, 60, 1), "2026-03-02": (15, 15, 1)}
    assert list(totals("day", timezone="Pacific/Auckland")) == ["2026-03-02", "2026-03-03"]
    assert totals("user", since=date(2026, 3, 2)) == totals("user", user_id=None) == {None: (15, 15, 1)}
    assert list(totals("user", before=date(2026, 3, 2))) == ["ada"] and totals("user", agent="clerk") == {}


def test_a_call_counts_on_the_day_it_was_made_however_old_its_run(memory, monkeypatch):
    with at_time(monkeypatch, NOON):
        paused = desk(memory).run("pay")
    with at_time(monkeypatch, NOON + 40 * DAY):
        desk(memory).resume(paused, approve=ids(paused))
    assert [each.tokens for each in memory.spending("day").values()] == [15, 15]
    assert list(memory.spending("day", since=NOON + DAY)) == ["2026-04-10"]


def test_an_unknown_price_is_not_zero_and_a_lost_reply_is_told_apart(memory):
    priced("desk", "ok", store=memory).run("x")
    scripted(reply("ok", usage=Usage(1, 1)), store=memory).run("x")
    lost = 0
    for limits in (Limits(), Limits(max_usd=1e6)):
        with pytest.raises(ProviderError) as failure:
            priced("desk", ProviderError("cut", billed=True), store=memory).run("x", limits=limits)
        lost += failure.value.result.unconfirmed_cost
    assert lost and memory.spending("user") == {None: (None, 17, 4, 15, pytest.approx(lost))}
    with pytest.raises(ConfigError, match="user, agent, model, day"):
        memory.spending("users")
