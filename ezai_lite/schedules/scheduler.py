"""Fires schedules as they fall due, each run on its own thread.

A job never overlaps itself: a tick that finds it running is skipped. With a store, this holds across
processes, and a tick is marked there before its run starts, so it fires at most once however the run ends.
"""

from __future__ import annotations

import contextvars
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError, EzaiError, RunConflict
from ..core.ids import to_id
from ..core.log import log
from ..core.stop import Flag, Stop
from .delivery import report_of, send
from .schedule import Schedule

if TYPE_CHECKING:
    from ..agent import Agent
    from ..journal.result import Result
    from ..store.store import Store

_POLL_S = 0.1  # one long wait would not notice the machine sleeping or its clock being set
_CORRECTION_S = 3 * 3600  # a clock set back by more was wrong; by less, we wait for it to catch up
_CANCEL_S = 5  # for a stopped run to record that
_TICKS = "schedule-ticks"  # the store's space for each schedule's latest tick


class Scheduler:
    """Runs an agent on schedules. It is also a channel.

    `on_result(schedule, outcome)` gets each run's Result or exception, on the run's thread. A tick noticed
    more than `grace_s` late is skipped. On stopping, runs get `drain_s` to finish and are then stopped.
    `clock` gives seconds since the epoch. `undelivered` counts the outcomes whose delivery was given up.
    """

    name = "schedules"

    def __init__(
        self,
        agent: Agent,
        schedules: Iterable[Schedule],
        *,
        on_result: Callable[[Schedule, Result | Exception], object] | None = None,
        grace_s: float = 600,
        drain_s: float = 20,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.agent = agent
        self.schedules = tuple(schedules) if isinstance(schedules, Iterable) else (schedules,)
        self._running: dict[str, threading.Lock] = {}
        for schedule in self.schedules:
            if not isinstance(schedule, Schedule):
                raise ConfigError(f"schedules holds {schedule!r:.80}; use Schedule(name=, cron=, input=)")
            if schedule.name in self._running:
                raise ConfigError(f"two schedules are named {schedule.name!r}; rename one")
            to_id(
                f"the run id made of the agent's name and {schedule.name!r:.80}", _run_id(agent, schedule, 0)
            )
            self._running[schedule.name] = threading.Lock()
        for key, seconds, least in (("grace_s", grace_s, 1), ("drain_s", drain_s, 0)):
            if not isinstance(seconds, (int, float)) or not seconds >= least:
                raise ConfigError(f"{key} is {seconds!r}; give a number of seconds, {least} or more")
        self.undelivered = 0
        self._counting = threading.Lock()
        self._on_result = on_result
        self._grace_s = grace_s
        self._drain_s = drain_s
        self._clock = clock

    def upcoming(self) -> list[tuple[Schedule, datetime]]:
        """Each schedule with its next tick, in its own zone, soonest first."""
        now = _utc(self._clock())
        ticks = [(schedule, schedule.next_after(now)) for schedule in self.schedules]
        return sorted(ticks, key=lambda pair: pair[1].timestamp())

    def fire(self, name: str) -> Result:
        """Run one schedule now, on this thread, besides its ticks. `RunConflict` if it is running."""
        schedule = self._named(name)
        run_id = f"{_key(self.agent, schedule)}:now-{os.urandom(5).hex()}"  # as long as a tick's
        with self._alone(self.agent, schedule):
            return self._run(self.agent, schedule, run_id, None)

    def tick(self, name: str, at: datetime, **keywords: Any) -> Result | None:
        """Fire the tick that another clock says is due `at`, on this thread; `keywords` go to `agent.run`.

        None if that tick has fired already, or the schedule is running. A stored run that runs out of time is
        returned and not reported, since `agent.recover` finishes it; pass what that returns to `deliver`.
        """
        agent, schedule = self.agent, self._named(name)
        if at.utcoffset() is None:
            raise ConfigError(f"the tick's time {at.isoformat()} needs a zone, such as Z for UTC")
        tick = at.timestamp() // 60 * 60
        with ExitStack() as held:
            if not self._take(agent, schedule, tick, held):
                return None
            return self._run(agent, schedule, _run_id(agent, schedule, tick), recovers=True, **keywords)

    def _named(self, name: str) -> Schedule:
        for schedule in self.schedules:
            if schedule.name == name:
                return schedule
        raise ConfigError(f"no schedule {name!r}; there are: {', '.join(self._running) or 'none'}")

    def deliver(self, result: Result) -> bool:
        """Report a run that went on elsewhere, as after `agent.resume`, if one of these schedules began it.

        It is logged, passed to `on_result` and sent to `deliver`, like a run that ended here. For any other
        run nothing happens, and this is False.
        """
        if result.trigger != "schedule":
            return False
        for schedule in self.schedules:
            if result.run_id.rpartition(":")[0] == _key(self.agent, schedule):
                self._report(schedule, _outcome(result))
                return True
        return False

    def run(self, stop: threading.Event | None = None) -> None:
        """Fire ticks until `stop` is set or, on the main thread, SIGTERM or SIGINT comes.

        A second signal stops the runs in progress without waiting for `drain_s`.
        """
        with _counting_signals() as signals:
            self._serve(self.agent, stop or threading.Event(), signals)

    def serve(self, agent: Agent, stop: threading.Event) -> None:
        """Fire ticks on `agent` until `stop` is set, leaving signals to the caller."""
        self._serve(agent, stop, [])

    def _serve(self, agent: Agent, stop: threading.Event, signals: list[int]) -> None:
        cancel = Stop()
        jobs: list[threading.Thread] = []
        try:
            for schedule, tick in self._ticks(lambda: bool(signals) or stop.wait(_POLL_S)):
                arguments = (self._job, agent, schedule, tick, cancel)
                job = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
                try:
                    job.start()
                except RuntimeError as error:  # out of threads
                    self._report(schedule, error)
                jobs = [thread for thread in (*jobs, job) if thread.is_alive()]
            _join(jobs, self._drain_s, lambda: len(signals) > 1)
        finally:
            cancel.expire()  # nobody cancelled these runs, so `recover` may go on with them
            _join(jobs, _CANCEL_S, lambda: len(signals) > 2)

    def _ticks(self, wait: Callable[[], bool]) -> Iterator[tuple[Schedule, float]]:
        """Each tick as it falls due, until `wait` is true. Of several missed at once, only the last."""
        latest = self._clock()
        due = {schedule: _next(schedule, latest) for schedule in self.schedules}
        while not wait():
            now = self._clock()
            if now < latest - _CORRECTION_S:
                latest, due = now, {schedule: _next(schedule, now) for schedule in due}
            latest = max(latest, now)
            for schedule, tick in due.items():
                if tick < now - self._grace_s:
                    log.warning("schedule %r missed its tick of %s", schedule.name, _stamp(tick))
                    tick = due[schedule] = _next(schedule, now - self._grace_s)
                if tick <= now:
                    while (following := _next(schedule, tick)) <= now:
                        tick = following
                    due[schedule] = following
                    yield schedule, tick

    def _job(self, agent: Agent, schedule: Schedule, tick: float, cancel: Flag) -> None:
        with ExitStack() as held:
            try:
                is_ours = self._take(agent, schedule, tick, held)
            except Exception as error:
                self._report(schedule, error)
                return
            if is_ours:
                with suppress(Exception):  # reported, and there is no caller to raise it to
                    self._run(agent, schedule, _run_id(agent, schedule, tick), cancel)

    def _take(self, agent: Agent, schedule: Schedule, tick: float, held: ExitStack) -> bool:
        """Whether this tick is ours to fire. Until `held` is closed, nobody else starts the schedule."""
        try:
            held.enter_context(self._alone(agent, schedule))
        except RunConflict:
            log.info("schedule %r is running already; not starting it for %s", schedule.name, _stamp(tick))
            return False
        return agent.store is None or self._mark(agent.store, _key(agent, schedule), tick)

    def _mark(self, store: Store, key: str, tick: float) -> bool:
        """False if this tick or a later one has fired. One far ahead came from a clock that was wrong."""
        latest = float(dict(store.items(_TICKS, key)).get(key, "-inf"))
        if tick <= latest <= tick + self._grace_s + _CORRECTION_S:
            return False
        store.put(_TICKS, key, str(tick))
        return True

    @contextmanager
    def _alone(self, agent: Agent, schedule: Schedule) -> Iterator[None]:
        running = self._running[schedule.name]
        if not running.acquire(blocking=False):
            raise RunConflict(
                f"schedule {schedule.name!r} is running; try again when it is done", reason="in_use"
            )
        try:
            with nullcontext() if agent.store is None else agent.store.claim(_key(agent, schedule)):
                yield
        finally:
            running.release()

    def _run(
        self,
        agent: Agent,
        schedule: Schedule,
        run_id: str,
        cancel: Flag | None = None,
        *,
        recovers: bool = False,
        **keywords: Any,
    ) -> Result:
        try:
            result = agent.run(
                schedule.input,
                session_id=schedule.session_id,
                user_id=schedule.user_id,
                run_id=run_id,
                trigger="schedule",
                cancel=cancel,
                **keywords,
            )
        except Exception as error:
            stopped: Result | None = error.result if isinstance(error, EzaiError) else None
            if recovers and agent.store is not None and stopped and stopped.stop_reason == "deadline":
                return stopped
            self._report(schedule, error, cancel)
            raise
        self._report(schedule, result, cancel)
        return result

    def _report(self, schedule: Schedule, outcome: Result | Exception, cancel: Flag | None = None) -> None:
        if isinstance(outcome, Exception):
            trace = None if isinstance(outcome, EzaiError) else outcome
            log.error("schedule %r failed: %s", schedule.name, outcome, exc_info=trace)
        else:
            log.info("schedule %r: run %s is %s", schedule.name, outcome.run_id, outcome.status)
        if self._on_result is not None:
            try:
                self._on_result(schedule, outcome)
            except Exception:
                log.exception("on_result failed for schedule %r", schedule.name)
        if schedule.deliver is None:
            return
        if isinstance(outcome, Exception):
            result = outcome.result if isinstance(outcome, EzaiError) else None
            report = report_of(schedule.name, self.agent.name, result, outcome)
        else:
            report = report_of(schedule.name, self.agent.name, outcome, None)
        if problem := send(schedule.deliver, report, cancel):
            log.error("schedule %r was not delivered: %s", schedule.name, problem)
            with self._counting:
                self.undelivered += 1


def _outcome(result: Result) -> Result | Exception:
    """What `agent.run` would have returned or raised."""
    if result.status in ("done", "paused"):
        return result
    error = EzaiError(result.error or f"the run is {result.status}")
    error.result = result
    return error


@contextmanager
def _counting_signals() -> Iterator[list[int]]:
    """The handler only appends to a list: setting an Event there can deadlock with the wait it interrupts."""
    received: list[int] = []
    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                previous = signal.signal(number, lambda number, _: received.append(number))
                handlers.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)
        yield received


def _join(jobs: list[threading.Thread], seconds: float, give_up: Callable[[], bool]) -> None:
    deadline = time.monotonic() + seconds
    for job in jobs:
        while job.is_alive() and time.monotonic() < deadline and not give_up():
            job.join(_POLL_S)


def _key(agent: Agent, schedule: Schedule) -> str:
    return f"schedule:{agent.name}:{schedule.name}"


def _run_id(agent: Agent, schedule: Schedule, tick: float) -> str:
    return f"{_key(agent, schedule)}:{_stamp(tick)}"


def _next(schedule: Schedule, after: float) -> float:
    return schedule.next_after(_utc(after)).timestamp()


def _stamp(tick: float) -> str:
    return _utc(tick).strftime("%Y%m%dT%H%MZ")


def _utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)
