"""`Budget`: one cap over many runs, on every kind of store and with none."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime

import pytest

from ezai_lite import (
    Agent,
    Budget,
    ConfigError,
    LimitExceeded,
    Limits,
    Model,
    ProviderError,
    Result,
    RunContext,
    Settings,
    SQLiteStore,
    Usage,
    Wait,
    tool,
)
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import add, ids, texts
from tests.stores import EVERY_KIND, kinds, open_store

MODEL = Model("m", input_cost=0, output_cost=1_000)  # a tenth of a cent for each token
DIME = Usage(10, 100)


@pytest.fixture(params=["none", *kinds("sqlite", "plain", "postgres")])
def place(request):
    """Where the accounts are kept: a store, or None."""
    if request.param == "none":
        yield None
    elif request.param == "sqlite":
        with SQLiteStore(":memory:") as store:
            yield store
    else:
        with open_store(request.getfixturevalue(f"{request.param}_url")) as store:
            yield store


@pytest.fixture
def memory():
    with SQLiteStore(":memory:") as store:
        yield store


@pytest.fixture
def clock(monkeypatch):
    """Sets the wall clock, from a time with its offset."""
    return lambda when: monkeypatch.setattr(time, "time", datetime.fromisoformat(when).timestamp)


def spender(store=None, steps=lambda request: "ok", **keywords):
    """Each reply costs ten cents."""
    provider = ScriptedProvider(steps, usage=DIME)
    return Agent(model=MODEL, provider=provider, store=store, settings=Settings(max_tokens=100), **keywords)


def dimes(count, name="cap", **keywords):
    return Budget(name, max_usd=count / 10 + 0.001, **keywords)


def runs_until_refused(agent, **keywords):
    for count in range(50):
        try:
            agent.run("Go", **keywords)
        except LimitExceeded as refusal:
            assert refusal.limit == "budget"
            return count
    raise AssertionError("nothing was refused")


def refusal_of(agent, **keywords):
    with pytest.raises(LimitExceeded) as stopped:
        agent.run("Go", **keywords)
    return stopped.value


@pytest.mark.parametrize("place", ["none", *kinds(*EVERY_KIND)], indirect=True)
@pytest.mark.parametrize("amount", [{"max_usd": 0.301}, {"max_total_tokens": 360}])
def test_a_budget_spans_runs_and_says_what_it_has_spent(place, amount):
    budget = Budget("cap", **amount)
    agent = spender(place, budgets=[budget])
    assert budget.spent(place) == (0, 0)
    assert runs_until_refused(agent) == len(agent.provider.requests) == 3
    assert (budget.spent(place).usd, budget.spent(place).tokens) == (0.3, 330)


def test_parallel_runs_spend_all_of_it_and_no_more(place):
    agent = spender(place, lambda request: time.sleep(0.005) or "ok", budgets=[dimes(12)])
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(runs_until_refused, [agent] * 8)) == len(agent.provider.requests) == 12


def test_each_user_has_an_account_and_anonymous_callers_share_one(place):
    budget = dimes(1, per="user")
    agent = spender(place, budgets=[budget])
    assert [runs_until_refused(agent, user_id=user) for user in ("ada", "None", None, "ada", None)] == [
        1,
        1,
        1,
        0,
        0,
    ]
    assert [budget.spent(place, user_id=user).usd for user in ("ada", None, "eve")] == [0.1, 0.1, 0]


def test_each_users_session_has_an_account_and_so_has_a_run_without_one(place):
    budget = dimes(1, per="session")
    agent = spender(place, budgets=[budget])
    callers = [("ada", "a"), ("ada", "b"), ("bob", "a"), ("ada", "a")]
    assert [runs_until_refused(agent, user_id=user, session_id=id) for user, id in callers] == [1, 1, 1, 0]
    assert budget.spent(place, user_id="ada", session_id="b").usd == 0.1
    assert [agent.run("Go").text for _ in range(2)] == ["ok", "ok"]


def test_budgets_add_up_and_a_repeated_name_is_charged_once(place):
    wide, narrow = dimes(3, "wide"), dimes(1, "narrow")
    agent = spender(place, budgets=[wide])
    assert runs_until_refused(agent, budgets=[narrow, wide, narrow]) == 1
    assert runs_until_refused(agent, budgets=[dimes(99, "wide")]) == 2
    assert (wide.spent(place).usd, narrow.spent(place).usd) == (0.3, 0.1)


def test_changing_the_amount_keeps_what_was_spent(store):
    assert [runs_until_refused(spender(store, budgets=[dimes(count)])) for count in (2, 3, 1)] == [2, 1, 0]


def test_without_a_store_each_object_has_its_own_account():
    first, second = dimes(2), dimes(3)
    assert runs_until_refused(spender(budgets=[first, second])) == 2
    assert runs_until_refused(spender(budgets=[second])) == 1


def test_a_runs_own_budgets_stay_with_it_when_it_is_resumed(place):
    budgets = [dimes(1, period="day"), dimes(9, period="month")]
    agent = spender(place, [call("add", a=1, b=1)], tools=[tool(add, needs_approval=True)])
    paused = agent.run("Go", budgets=budgets)
    with pytest.raises(LimitExceeded, match="budget 'cap'"):
        agent.resume(paused.run_id if place else paused, approve=ids(paused))


def test_a_refused_run_goes_on_under_a_larger_amount(store):
    agent = spender(store, [call("add", a=1, b=1), "ok"], tools=[add])
    stopped = refusal_of(agent, budgets=[dimes(1)]).result
    assert (stopped.status, stopped.stop_reason) == ("stopped", "limit")
    assert agent.resume(stopped.run_id, budgets=[dimes(2)]).text == "ok"
    assert dimes(2).spent(store).usd == 0.2


def test_a_run_that_travelled_as_json_cannot_shed_its_budget():
    agent = spender(None, [call("add", a=1, b=1)], tools=[add])
    saved = refusal_of(agent, budgets=[dimes(1)]).result.to_dict()
    with pytest.raises(ConfigError, match="pass it again in budgets="):
        agent.resume(Result.from_dict(saved))


@pytest.mark.parametrize("owner", ["top", "deepest"])
def test_a_refusal_at_any_depth_stops_the_top_run(place, owner):
    budgets = {"top": [], "deepest": [], owner: [dimes(2 if owner == "top" else 0)]}
    deepest = spender(name="deepest", budgets=budgets["deepest"])
    middle = spender(None, [call("deepest", task="x")], name="middle", tools=[deepest.as_tool()])
    top = spender(place, [call("middle", task="x")], tools=[middle.as_tool()], budgets=budgets["top"])
    refusal = refusal_of(top, run_id="top")
    assert (refusal.limit, refusal.budget, refusal.result.run_id) == ("budget", "cap", "top")
    assert refusal.result.cost == 0.2 and not deepest.provider.requests


def test_a_refused_message_neither_joins_its_session_nor_ends_a_paused_run(store):
    steps = [call("add", a=1, b=1), "two", "ok"]
    agent = spender(store, steps, tools=[tool(add, needs_approval=True)], budgets=[dimes(1)])
    paused = agent.run("Add", session_id="chat")
    refusal_of(agent, session_id="chat")
    richer = agent.replace(budgets=[dimes(3)])
    assert richer.resume(paused.run_id, approve=ids(paused)).text == "two"
    assert "Go" not in texts(richer.run("More", session_id="chat").messages)
    assert len(store.runs()) == 2


def test_what_one_cap_refuses_costs_the_others_nothing(place):
    wide = dimes(1, "wide")
    agent = spender(place, budgets=[wide])
    for session_id in (None, "chat"):
        assert refusal_of(agent, session_id=session_id, budgets=[dimes(0)]).budget == "cap"
        assert refusal_of(agent, session_id=session_id, limits=Limits(max_usd=0.001)).limit == "max_usd"
    assert runs_until_refused(agent, limits=Limits(timeout_s=20)) == 1


@pytest.mark.parametrize(("billed", "usd"), [(True, 0.1), (False, 0)])
def test_a_lost_reply_is_spent_and_a_refused_request_is_not(place, billed, usd):
    budget = dimes(5)
    with pytest.raises(ProviderError) as failed:
        spender(place, [ProviderError("down", billed=billed)], budgets=[budget]).run("Go")
    assert budget.spent(place).usd == failed.value.result.unconfirmed_cost == usd


def test_a_refusal_names_the_lost_replies_that_used_the_budget_up(place, clock):
    budget = dimes(2)
    clock("2026-06-01T12:00:00+00:00")
    with pytest.raises(ProviderError):
        spender(place, [ProviderError("down", billed=True)], budgets=[budget]).run("Go")
    with Stuck(place, budget):
        clock("2026-06-01T12:00:31+00:00")
        assert "2 call(s) never reported" in str(refusal_of(spender(place, budgets=[budget])))
    spender(place, budgets=[budget]).run("Go")  # the late one has given most of its hold back
    assert "1 call(s) never reported" in str(refusal_of(spender(place, budgets=[budget])))


def test_asking_what_is_spent_without_the_store_is_an_error_and_not_zero(memory):
    budget = dimes(1)
    spender(memory, budgets=[budget]).run("Go")
    with pytest.raises(ConfigError, match="kept in a store"):
        budget.spent()


@pytest.mark.parametrize("is_superseded", [False, True])
def test_recover_goes_on_with_a_webhooks_run_once_its_budget_renews(memory, clock, is_superseded):
    callbacks = []

    def export(ctx: RunContext):
        callbacks.append(ctx.callback_id)
        raise Wait("Started.")

    clock("2026-06-01T12:00:00+00:00")
    steps = [call("export"), "Hello.", "Exported."]
    agent = spender(memory, steps, tools=[export], budgets=[dimes(2, period="day")])
    agent.run("Export.", session_id="chat")
    agent.run("Hi.", session_id="chat" if is_superseded else None)
    with pytest.raises(LimitExceeded):
        agent.deliver(callbacks[0], "812 rows")
    refusal_of(agent)  # its caller has heard, so this run is not for `recover`
    assert not any(result.status == "done" for result in agent.recover())
    clock("2026-06-02T00:00:01+00:00")
    assert [result.text for result in agent.recover()] == ["Exported."]
    assert agent.recover() == []


class Stuck:
    """A run that holds ten cents of `budget` until the block ends, and then spends two."""

    def __init__(self, store, budget):
        self.entered, self.release = threading.Event(), threading.Event()
        agent = spender(store, self.answer, budgets=[budget])
        agent.provider.usage = Usage(10, 20)
        self.thread = threading.Thread(target=agent.run, args=["Go"])

    def answer(self, request):
        self.entered.set()
        self.release.wait(30)
        return "ok"

    def __enter__(self):
        self.thread.start()
        assert self.entered.wait(30)
        return self

    def __exit__(self, *_):
        self.release.set()
        self.thread.join()


@pytest.mark.parametrize("place", ["none", *kinds(*EVERY_KIND)], indirect=True)
def test_a_hold_expires_into_spent_and_a_late_settlement_refunds_it(place, clock):
    budget = dimes(5)
    clock("2026-06-01T12:00:00+00:00")
    with Stuck(place, budget):
        assert budget.spent(place).usd == 0
        clock("2026-06-01T12:00:31+00:00")
        assert budget.spent(place).usd == 0.1
        spender(place, budgets=[budget]).run("Go")
    assert budget.spent(place) == (0.12, 140)


def test_a_run_waits_for_room_and_holds_nothing_elsewhere_meanwhile(place):
    tight, other = Budget("tight", max_usd=0.121), dimes(1, "other")
    with ThreadPoolExecutor(1) as pool:
        with Stuck(place, tight):
            waiting = pool.submit(spender(place, budgets=[other, tight]).run, "Go")
            time.sleep(0.05)
            free = spender(place, budgets=[other])
            free.provider.usage = Usage(10, 0)
            assert free.run("Go").text == "ok" and not waiting.done()
        assert waiting.result().text == "ok"


@pytest.mark.slow
def test_the_wait_for_room_ends_in_time_to_say_who_holds_it(memory):
    with Stuck(memory, dimes(1)):
        refusal = refusal_of(spender(memory, budgets=[dimes(1)]), limits=Limits(timeout_s=1))
    assert refusal.limit == "budget" and "under way or were killed hold $0.100000" in str(refusal)


@pytest.mark.parametrize(("usd", "offer"), [(1_000, 15_624), (100, 4_096), (2, 999), (10_000, 32_768)])
def test_a_call_is_offered_a_64th_of_what_is_left_but_enough_to_be_useful(usd, offer):
    agent = Agent(model=MODEL._replace(max_output=64_000), provider=ScriptedProvider(["ok"]))
    agent.run("Go", budgets=[Budget("cap", max_usd=usd)])
    assert agent.provider.requests[0].settings.max_tokens == offer


@pytest.mark.parametrize(
    ("zone", "period", "first", "renews"),
    [
        (None, "day", "2026-06-01T00:00:00+00:00", "2026-06-02T00:00:00+00:00"),
        ("Europe/Berlin", "day", "2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00"),
        ("America/New_York", "day", "2026-11-01T00:00:00-04:00", "2026-11-02T00:00:00-05:00"),
        ("America/Santiago", "day", "2024-09-07T00:00:00-04:00", "2024-09-08T01:00:00-03:00"),
        ("America/Havana", "day", "2024-11-02T00:00:00-04:00", "2024-11-03T00:00:00-04:00"),
        ("Europe/Berlin", "month", "2026-03-01T00:00:00+01:00", "2026-04-01T00:00:00+02:00"),
        ("Asia/Kolkata", "month", "2026-12-01T00:00:00+05:30", "2027-01-01T00:00:00+05:30"),
    ],
    ids=["utc", "23 hours", "25 hours", "no midnight", "two midnights", "a month", "a year's end"],
)
def test_a_budget_renews_at_midnight_in_its_zone(memory, clock, monkeypatch, zone, period, first, renews):
    budget = dimes(1, period=period, timezone=zone)
    agent, end = spender(memory, budgets=[budget]), datetime.fromisoformat(renews)
    clock(first)
    assert runs_until_refused(agent) == 1
    monkeypatch.setattr(time, "time", lambda: end.timestamp() - 1)
    refusal = refusal_of(agent)
    assert refusal.renews_at == end.timestamp()
    assert f"renews at {end:%Y-%m-%d %H:%M} {zone or 'UTC'}" in str(refusal)
    clock(renews)
    assert budget.spent(memory).usd == 0
    assert agent.resume(refusal.result.run_id).text == "ok" and runs_until_refused(agent) == 0


def test_a_call_that_spans_midnight_is_charged_to_the_day_that_let_it_in(place, clock):
    budget = dimes(1, period="day")
    clock("2026-06-01T23:59:59+00:00")
    with Stuck(place, budget):
        clock("2026-06-02T00:00:01+00:00")
    assert budget.spent(place).usd == 0
    clock("2026-06-01T23:59:59+00:00")
    assert budget.spent(place).usd == 0.02


class Watched(SQLiteStore):
    commits = claims = records_read = 0

    def append(self, *arguments):
        self.commits += 1
        super().append(*arguments)

    def put(self, *arguments):
        self.commits += 1
        super().put(*arguments)

    def claim(self, name):
        self.claims += 1
        return super().claim(name)

    def read(self, *arguments):
        records = super().read(*arguments)
        self.records_read += len(records)
        return records


@pytest.mark.parametrize("session_id", [None, "chat"])
def test_a_stored_budget_costs_a_call_one_commit_one_record_and_no_claim(session_id):
    def counts(**keywords):
        with Watched(":memory:") as store:
            agent = spender(store, [*[call("add", a=1, b=1)] * 9, "ok"], tools=[add], **keywords)
            agent.run("Go", session_id=session_id)
            return store.commits, store.records_read, store.claims

    commits, records, claims = (ours - plain for ours, plain in zip(counts(budgets=[dimes(99)]), counts()))
    assert (commits, claims) == (10, 0) and records <= 10


@pytest.mark.parametrize("fails_at", range(1, 8))
def test_a_store_that_fails_at_any_commit_counts_too_much_and_never_too_little(fails_at, clock):
    class Failing(Watched):
        def append(self, *arguments):
            if self.commits + 1 >= fails_at:
                raise OSError("the disk is gone")
            super().append(*arguments)

    clock("2026-06-01T12:00:00+00:00")
    with Failing(":memory:") as store:
        agent = spender(store, [call("add", a=1, b=1), "ok"], tools=[add], budgets=[dimes(9)])
        with suppress(OSError):
            agent.run("Go")
        clock("2026-06-01T12:01:00+00:00")
        assert dimes(9).spent(store).usd >= len(agent.provider.requests) / 10


def test_dollars_need_a_price_and_tokens_do_not():
    agent = spender().replace(model=Model("unpriced"))
    with pytest.raises(ConfigError, match="'unpriced'"):
        agent.run("Go", budgets=[dimes(1)])
    assert runs_until_refused(agent, budgets=[Budget("cap", max_total_tokens=250)]) == 2


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"max_usd": None}, "needs max_usd"),
        ({"max_usd": -1}, "max_usd"),
        ({"max_usd": float("nan")}, "max_usd"),
        ({"name": ""}, "name"),
        ({"per": "tenant"}, "'user', 'session'"),
        ({"period": "week"}, "'day', 'month'"),
        ({"timezone": "UTC"}, "give it a period"),
        ({"period": "day", "timezone": "Berlin"}, "no time zone 'Berlin'"),
    ],
)
def test_a_budget_that_could_not_hold_is_refused(keywords, words):
    with pytest.raises(ConfigError, match=words):
        Budget(**{"name": "cap", "max_usd": 1, **keywords})


def pauser(store):
    """It pauses for an approval, and then spends ten cents a turn for as long as it may."""
    pay = tool(lambda: "paid", name="pay", needs_approval=True)
    steps = [call("pay"), *[call("add", a=1, b=2)] * 10]
    return spender(store, steps, tools=[pay, add])


@pytest.mark.parametrize("cap", [{"budgets": [dimes(3)]}, {"limits": Limits(max_usd=0.301)}])
@pytest.mark.parametrize("door", ["resume", "redelivery"])
def test_a_cap_given_to_a_run_that_stays_paused_is_kept(memory, door, cap):
    agent = pauser(memory)
    agent.run("Go", run_id="r", budgets=[dimes(50)], limits=Limits(max_usd=5))
    for _ in range(2):
        paused = agent.resume("r", **cap) if door == "resume" else agent.run("Go", run_id="r", **cap)
    assert paused.status == "paused" and str(paused.to_dict()).count("'type': 'resume'") == 1
    with pytest.raises(LimitExceeded) as refused:
        agent.resume("r", approve=ids(paused))
    assert refused.value.result.cost == pytest.approx(0.3)


def test_giving_a_budget_a_cap_on_tokens_keeps_its_cap_on_dollars(place):
    agent = pauser(place)
    paused = agent.run("Go", budgets=[dimes(3)])
    paused = agent.resume(paused, budgets=[Budget("cap", max_total_tokens=10**6)])
    with pytest.raises(LimitExceeded) as refused:
        agent.resume(paused, approve=ids(paused))
    assert refused.value.result.cost == pytest.approx(0.3)
