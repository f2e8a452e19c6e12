import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime, timezone
from pathlib import Path

import pytest

from ezai_lite import (
    Agent,
    ConfigError,
    ProviderError,
    RunConflict,
    RunContext,
    SQLiteStore,
    StoreError,
)
from ezai_lite.schedules import Schedule, Scheduler
from ezai_lite.testing import ScriptedProvider
from tests.stores import open_store

START = datetime(2026, 1, 5, 8, 59, 30, tzinfo=timezone.utc).timestamp()
MINUTE, HOUR = 60, 3600


def every_minute(name="job", **options):
    return Schedule(name=name, cron="* * * * *", input=name, **options)


def agent_that(work=lambda ctx: None, **options):
    """An agent that calls `work(ctx)` at the start of each run, and then answers."""

    def instructions(ctx: RunContext):
        work(ctx)
        return "Be brief."

    return Agent(name="bot", provider=ScriptedProvider(lambda _: "ok"), instructions=instructions, **options)


class Running:
    """A scheduler on a thread, with a clock that the test sets."""

    def __init__(self, agent, schedules, **options):
        self.now, self.looked = START, threading.Semaphore(0)
        self.stop, self.outcomes = threading.Event(), queue.Queue()
        options.setdefault("on_result", lambda schedule, outcome: self.outcomes.put((schedule.name, outcome)))
        self.scheduler = Scheduler(agent, schedules, clock=self.clock, **options)
        self.thread = threading.Thread(target=self.scheduler.run, args=(self.stop,))

    def clock(self):
        now = self.now
        self.looked.release()
        return now

    def __enter__(self):
        self.thread.start()
        assert self.looked.acquire(timeout=30)
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.thread.join()

    def move(self, seconds, *, settle=True):
        """Move the clock, and wait until the ticks have started or, with `settle`, ended."""
        before = set(threading.enumerate())
        self.now += seconds
        while self.looked.acquire(blocking=False):
            pass
        for _ in range(3):  # a look that had begun, one at the new time, and the one after it
            assert self.looked.acquire(timeout=30)
        for thread in set(threading.enumerate()) - before if settle else ():
            if thread.is_alive():  # a test server may be just about to start one
                thread.join(30)

    def ticks(self):
        return [outcome.run_id[-5:] for _, outcome in self.outcomes.queue]


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr("ezai_lite.schedules.scheduler._POLL_S", 0.005)


def test_a_tick_runs_the_agent_with_the_schedules_input_ids_and_trigger():
    seen, store = [], SQLiteStore(":memory:")
    agent = agent_that(lambda ctx: seen.append((ctx.trigger, ctx.session_id, ctx.user_id)), store=store)
    with Running(agent, [every_minute(session_id="s", user_id="u")]) as running:
        running.move(29)
        assert seen == []
        running.move(1)
    assert seen == [("schedule", "s", "u")]
    assert [run.run_id for run in store.runs("done")] == ["schedule:bot:job:20260105T0900Z"]
    assert [message.text for message in store.session("s").messages] == ["job", "ok"]


def test_after_a_sleep_only_the_last_tick_fires_and_only_within_the_grace(caplog):
    schedules = [every_minute(), Schedule(name="nine", cron="0 9 * * *", input="x")]
    with Running(agent_that(), schedules) as running:
        running.move(3 * HOUR)
    assert running.ticks() == ["1159Z"]
    assert "'nine' missed its tick of 20260105T0900Z" in caplog.text
    with Running(agent_that(), schedules[1:], grace_s=4 * HOUR) as running:
        running.move(3 * HOUR)
    assert running.ticks() == ["0900Z"]


def test_a_clock_set_back_repeats_no_tick_and_a_corrected_one_goes_on():
    with Running(agent_that(), [every_minute()]) as running:
        for step in (MINUTE, -MINUTE, MINUTE, 3650 * 24 * HOUR + HOUR, -3650 * 24 * HOUR, MINUTE):
            running.move(step)
    assert running.ticks() == ["0900Z", "1000Z", "1001Z"]


class Gate:
    """Work that holds up the job named `slow` until it is opened or the run is cancelled."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, ctx):
        if ":slow:" in ctx.run_id:
            self.reached.set()
            while not (self.opened.wait(0.005) or ctx.cancelled):
                pass


def test_a_job_never_overlaps_itself_nor_delays_another():
    gate = Gate()
    with Running(agent_that(gate), [every_minute("slow"), every_minute("quick")]) as running:
        running.move(MINUTE, settle=False)
        assert gate.reached.wait(30)
        assert running.outcomes.get(timeout=30)[0] == "quick"
        with pytest.raises(RunConflict, match="'slow' is running") as caught:
            running.scheduler.fire("slow")
        assert caught.value.reason == "in_use"
        running.move(MINUTE)
        gate.opened.set()
    assert [run.run_id for name, run in running.outcomes.queue if name == "slow"] == [
        "schedule:bot:slow:20260105T0900Z"
    ]


def test_a_job_does_not_overlap_itself_on_another_scheduler(store, store_url):
    gate = Gate()
    with open_store(store_url) as other, ExitStack() as stack:
        one = stack.enter_context(Running(agent_that(gate, store=store), [every_minute("slow")]))
        two = stack.enter_context(Running(agent_that(store=other), [every_minute("slow")]))
        one.move(MINUTE, settle=False)
        assert gate.reached.wait(30)
        two.move(2 * MINUTE)
        gate.opened.set()
    assert (one.ticks(), two.ticks()) == (["0900Z"], [])


@pytest.mark.parametrize("reply", ["ok", ProviderError("down", retryable=False)])
def test_a_tick_that_ended_well_or_badly_is_not_fired_by_a_second_scheduler(store, reply):
    outcomes = []
    for provider in (ScriptedProvider([reply]), ScriptedProvider(["again"])):
        with Running(Agent(provider=provider, store=store), [every_minute()]) as running:
            running.move(MINUTE)
        outcomes.append(running.outcomes.qsize())
    assert outcomes == [1, 0]
    assert [run.status for run in store.runs()] == ["done" if reply == "ok" else "failed"]


def test_a_store_keeps_one_mark_for_a_schedule_and_a_wrong_clocks_mark_blocks_nothing(store):
    fired = []
    for ahead in (1000 * HOUR, 0, 0):
        running = Running(agent_that(store=store), [every_minute()])
        running.now += ahead
        with running:
            running.move(MINUTE)
            running.move(MINUTE)
        fired.append(running.outcomes.qsize())
    assert (fired, len(store.items("schedule-ticks"))) == ([2, 2, 0], 1)


def test_a_failure_in_a_run_or_in_on_result_stops_nothing(caplog):
    seen = []

    def on_result(schedule, outcome):
        seen.append((schedule.name, isinstance(outcome, Exception)))
        raise OSError("no mail server")

    agent = agent_that(lambda ctx: ":bad:" in ctx.run_id and 1 / 0)
    with Running(agent, [every_minute("bad"), every_minute("good")], on_result=on_result) as running:
        running.move(MINUTE)
        running.move(MINUTE)
    assert sorted(seen) == [("bad", True)] * 2 + [("good", False)] * 2
    assert "schedule 'bad' failed" in caplog.text
    assert "no mail server" in caplog.text


def test_a_broken_store_is_reported_and_the_next_tick_fires(tmp_path):
    (tmp_path / "a.db").write_text("not a database")
    with Running(agent_that(store=SQLiteStore(tmp_path / "a.db")), [every_minute()]) as running:
        running.move(MINUTE)
        assert isinstance(running.outcomes.get_nowait()[1], StoreError)
        (tmp_path / "a.db").unlink()
        running.move(MINUTE)
    assert running.ticks() == ["0901Z"]


def test_a_run_that_outlasts_the_drain_is_stopped_and_then_recovered():
    gate = Gate()
    agent = agent_that(gate, store=SQLiteStore(":memory:"))
    with Running(agent, [every_minute("slow")], drain_s=0) as running:
        running.move(MINUTE, settle=False)
        assert gate.reached.wait(30)
    _, error = running.outcomes.get(timeout=30)
    assert error.result.stop_reason == "deadline"
    gate.opened.set()
    assert [result.text for result in agent.recover()] == ["ok"]


def test_fire_runs_now_each_time_and_raises_what_the_run_raises():
    outcomes = []
    provider = ScriptedProvider(["one", "two", ProviderError("down", retryable=False)])
    agent = Agent(provider=provider, store=SQLiteStore(":memory:"))
    scheduler = Scheduler(agent, [every_minute()], on_result=lambda _, outcome: outcomes.append(outcome))
    results = [scheduler.fire("job"), scheduler.fire("job")]
    with pytest.raises(ProviderError) as failure:
        scheduler.fire("job")
    assert [result.text for result in results] == ["one", "two"]
    assert outcomes == [*results, failure.value]
    with pytest.raises(ConfigError, match="no schedule 'jb'; there are: job"):
        scheduler.fire("jb")


def test_upcoming_is_soonest_first_each_in_its_zone():
    paris = Schedule(name="paris", cron="30 10 * * *", input="x", timezone="Europe/Paris")
    utc = Schedule(name="utc", cron="0 10 * * *", input="x")
    upcoming = Scheduler(agent_that(), [utc, paris], clock=lambda: START).upcoming()
    assert [(schedule, at.isoformat()) for schedule, at in upcoming] == [
        (paris, "2026-01-05T10:30:00+01:00"),
        (utc, "2026-01-05T10:00:00+00:00"),
    ]


def test_as_a_channel_it_runs_the_agent_it_is_given():
    stop, clock = threading.Event(), iter(range(int(START), int(START) + HOUR))
    scheduler = Scheduler(agent_that(), [every_minute()], clock=lambda: next(clock))
    scheduler.serve(agent_that(lambda ctx: stop.set()), stop)
    assert (scheduler.name, stop.is_set()) == ("schedules", True)


def test_run_puts_the_hosts_signal_handlers_back():
    stop = threading.Event()
    stop.set()
    before = [signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)]
    Scheduler(agent_that(), []).run(stop)
    assert [signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)] == before


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: every_minute(" "), "name is ' '"),
        (lambda: Schedule(name="a", cron="@daily", input=None), "'a': input is None"),
        (lambda: Schedule(name="a", cron="0 25 * * *", input="x"), "'a': cron .* hour '25'"),
        (lambda: Schedule(name="a", cron="@daily", input=7), "'a': .*int"),
        (lambda: Scheduler(agent_that(), [every_minute("x" * 229)]), "256 characters, not 257"),
        (lambda: every_minute(timezone="Mars"), "'job': no time zone 'Mars'"),
        (lambda: every_minute(user_id=""), "user_id"),
        (lambda: Scheduler(agent_that(), [every_minute(), every_minute()]), "two schedules are named 'job'"),
        (lambda: Scheduler(agent_that(), [{"name": "a"}]), "use Schedule"),
        (lambda: Scheduler(agent_that(), [], grace_s=0), "grace_s is 0"),
    ],
)
def test_a_mistake_is_named_when_it_is_made(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


PROGRAM = """
import sys, time
from pathlib import Path
from ezai_lite import Agent
from ezai_lite.schedules import Schedule, Scheduler
from ezai_lite.testing import ScriptedProvider
from tests.stores import open_store

def say(word):
    print(word, flush=True)

def instructions(ctx):
    say("started")
    while Path(sys.argv[2], "hold").exists() and not ctx.cancelled:
        time.sleep(0.01)
    return "Be brief."

def clock(first=["ready"]):
    now = 60.0 * Path(sys.argv[2], "minutes").stat().st_size
    if first:
        say(first.pop())
    return now

store = open_store(sys.argv[1])
agent = Agent(provider=ScriptedProvider(lambda _: "ok"), instructions=instructions, store=store)
Scheduler(agent, [Schedule(name="job", cron="* * * * *", input="x")], clock=clock, drain_s=100).run()
"""


@contextmanager
def process(url, folder):
    (folder / "minutes").touch()
    command = [sys.executable, "-c", PROGRAM, url, str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            yield child
        finally:
            child.kill()


def pass_a_minute(folder):
    with open(folder / "minutes", "a") as minutes:
        minutes.write(".")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to send")
@pytest.mark.parametrize(
    ("signals", "status"),
    [([signal.SIGTERM], "done"), ([signal.SIGINT], "done"), ([signal.SIGTERM, signal.SIGINT], "stopped")],
)
def test_a_signal_lets_the_run_finish_and_a_second_cancels_it(tmp_path, signals, status):
    (tmp_path / "hold").touch()
    with process(str(tmp_path / "a.db"), tmp_path) as child:
        pass_a_minute(tmp_path)
        assert child.stdout.readline() == "started\n"
        for number in signals:
            child.send_signal(number)
        if status == "done":
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.5)
            (tmp_path / "hold").unlink()
        assert child.wait(60) == 0
    with SQLiteStore(tmp_path / "a.db") as store:
        assert [run.status for run in store.runs()] == [status]


@pytest.mark.slow
def test_two_scheduler_processes_fire_each_tick_once(store, store_url, tmp_path):
    with process(store_url, tmp_path) as one, process(store_url, tmp_path) as two:
        deadline = time.monotonic() + 60
        while len(store.runs("done")) < 5:
            assert time.monotonic() < deadline
            pass_a_minute(tmp_path)
            time.sleep(0.3)
        one.terminate()
        two.terminate()
        started = (one.communicate()[0] + two.communicate()[0]).count("started")
    assert started == len(store.runs())
