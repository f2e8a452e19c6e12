"""Finishing the runs that nobody will resume: once for `recover`, and regularly while a command serves."""

from __future__ import annotations

import signal
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..agent import Agent
from ..channels.activity import Activity
from ..channels.channel import interruptible
from ..core.errors import ConfigError
from ..core.log import log
from ..core.stop import Stop
from .approval import explain_pause
from .arguments import FAILED, INTERRUPTED
from .directory import opened
from .stored import GET_A_STORE, exists, is_durable
from .terminal import Terminal, brief
from .watching import as_json, spend

if TYPE_CHECKING:
    from ..core.events import Event
    from ..journal.result import Result
    from ..runtime.outside import DepsFor
    from ..schedules import Scheduler

EVERY_S = 5
MAX_PASSES = 4  # at once, so that one slow run does not hold up every timer
DRAIN_S = 20
_STOP_S = 5  # for a stopped run to record that
_POLL_S = 0.05


def recover(args: Namespace, terminal: Terminal) -> int:
    """With nothing to do it prints nothing, since cron mails whatever is printed."""
    from ..schedules import Scheduler

    with opened(args, terminal, deliveries=True) as loaded:
        if not is_durable(loaded.agent.store):
            raise ConfigError(f"this agent has no store, so it keeps no runs; {GET_A_STORE}")
        if not exists(loaded.agent.store):
            if args.store is not None:
                raise ConfigError(f"there is no store {args.store!r:.200}, and so no run to recover")
            if args.json:  # agent.yaml's own is made by its first run
                terminal.show_json([])
            return 0
        scheduler = Scheduler(loaded.agent, [each for each in loaded.schedules if each.deliver])
        with _expiring_on_sigterm() as stop:
            results = delivering(loaded.agent, scheduler).recover(max_age=args.max_age, cancel=stop)
    if args.json:
        terminal.show_json([as_json(result) for result in results])
    else:
        for result in results:
            terminal.show(_outcome(result))
            if result.status == "paused":
                explain_pause(result, loaded.agent.store, args, terminal)
    if stop.has_expired:
        return INTERRUPTED
    has_failures = any(each.status == "failed" or each.stop_reason == "limit" for each in results)
    return FAILED if has_failures or scheduler.undelivered else 0


@contextmanager
def _expiring_on_sigterm() -> Iterator[Stop]:
    """Ctrl-C means that the run should stop. SIGTERM only ends this process, and the next one goes on."""
    stop = Stop()
    with interruptible():  # which puts the earlier handler back
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: stop.expire())
        yield stop


def _outcome(result: Result) -> str:
    status = result.status
    if result.status == "paused":
        calls = [f"{brief(item.name)} ({item.reason.replace('_', ' ')})" for item in result.pending]
        status = f"paused for {', '.join(calls)}"
    elif result.error:
        status = f"{status}: {brief(result.error)}"
    return f"run {brief(result.run_id, 256)} is {status}; {spend(result)}"


def has_news(before: Result, after: Result) -> bool:
    """Whether a run now stands elsewhere, so that its schedule should hear of it."""
    newly_cancelled = after.stop_reason == "cancelled" != before.stop_reason
    return newly_cancelled or (after.status, after.pending) != (before.status, before.pending)


def delivering(agent: Agent, scheduler: Scheduler) -> Agent:
    """`agent`, which now also reports each scheduled run that it goes on with.

    That may be by `recover`, or because an approval or a wait's result came in through a channel.
    """
    store = agent.store
    if store is None or not scheduler.schedules:
        return agent
    before: dict[tuple[str, int], Result | None] = {}

    def deliver(event: Event) -> None:
        if event.parent_run_id is not None:
            return
        key = event.run_id, threading.get_ident()
        if event.kind == "run_start" and event.trigger == "schedule" and event.input is None:
            before[key] = store.result(event.run_id)
        elif event.kind == "run_done":
            earlier = before.pop(key, None)
            if earlier and has_news(earlier, event.result):
                scheduler.deliver(event.result)

    return agent.replace(hooks=[*agent.hooks, deliver])


@contextmanager
def recovering(agent: Agent, deps_for: DepsFor | None, terminal: Terminal) -> Iterator[threading.Event]:
    """Call `recover` now and every few seconds, until the block ends or the event that this gives is set.

    Runs then get `DRAIN_S`. One that takes longer is stopped, and the next process recovers it.
    """
    stop, activity = threading.Event(), Activity()

    def one_pass() -> None:
        try:
            with activity.track() as time_is_up:
                for result in agent.recover(deps_for=deps_for, cancel=time_is_up):
                    terminal.note(f"recovered: {_outcome(result)}", "dim")
        except Exception as error:  # the store may be back by the next time
            log.warning("could not look for runs to recover: %s", error)

    def keep_time() -> None:
        passes: list[threading.Thread] = []
        while not stop.is_set():
            passes = [each for each in passes if each.is_alive()]
            if len(passes) < MAX_PASSES:
                passes.append(threading.Thread(target=one_pass, name="recover", daemon=True))
                passes[-1].start()
            stop.wait(EVERY_S)
        activity.wind_down(DRAIN_S, _STOP_S)

    clock = threading.Thread(target=keep_time, name="recover", daemon=True)
    if is_durable(agent.store):
        clock.start()
    try:
        yield stop
    finally:
        stop.set()
    while clock.is_alive():
        time.sleep(_POLL_S)  # unlike `join`, a second Ctrl-C can cut this short on any system
