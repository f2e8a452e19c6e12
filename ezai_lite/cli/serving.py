"""`schedules`, `serve`, `dev` and `mcp`: commands that wait for work until they are stopped."""

from __future__ import annotations

import os
import threading
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .. import channels
from ..channels.channel import interruptible
from ..core.errors import ConfigError, RunConflict
from ..core.spelling import suggest
from ..journal.result import Result
from ..loader import Directory
from ..loader.channels import TOKEN_VARIABLE, http_channel
from ..schedules import Schedule, Scheduler
from .approval import explain_pause
from .arguments import FAILED, PAUSED, UsageError
from .calls import show_call
from .directory import load_with_flags, opened
from .recovery import delivering, recovering
from .terminal import Terminal, brief
from .watching import sources, spend


def schedules(args: Namespace, terminal: Terminal) -> int:
    if args.list and args.run is not None:
        raise UsageError("give --list or --run, not both")
    with opened(args, terminal, offline=args.list, deliveries=True) as loaded:
        names = [schedule.name for schedule in loaded.schedules]
        if args.run not in (None, *names):
            raise UsageError(f"no schedule {args.run!r}; {suggest(args.run, names)}")
        if not names and args.list:
            terminal.note("No schedules.")
            return 0
        if not names:
            raise ConfigError("there are no schedules; add schedules/NAME.yaml with a cron and an input")
        scheduler = _scheduler(loaded, args, terminal)
        if args.run is not None:
            return _fire(scheduler, args.run)
        rows = [
            [each.name, each.cron, f"{tick:%a %Y-%m-%d %H:%M %Z}", brief(each.input, 40)]
            for each, tick in scheduler.upcoming()
        ]
        terminal.show_table([["NAME", "CRON", "NEXT", "INPUT"], *rows])
        if not args.list:
            loaded.agent.choose_model()  # a missing key should show now, not at the first tick
            agent = delivering(loaded.agent, scheduler)
            # Ctrl-C may come before the scheduler takes over the signals.
            with suppress(KeyboardInterrupt), recovering(agent, None, terminal):
                terminal.note("Waiting for the next one. Ctrl-C stops.", "dim")
                scheduler.run()
    return FAILED if scheduler.undelivered else 0


def _fire(scheduler: Scheduler, name: str) -> int:
    try:
        result = scheduler.fire(name)
    except RunConflict:
        raise
    except Exception:
        return FAILED  # it began, so the scheduler has logged why it failed
    if scheduler.undelivered:
        return FAILED
    return PAUSED if result.status == "paused" else 0


def _scheduler(loaded: Directory, args: Namespace, terminal: Terminal) -> Scheduler:
    def report(schedule: Schedule, outcome: Result | Exception) -> None:
        if isinstance(outcome, Result):
            terminal.note(
                f"{schedule.name}: run {outcome.run_id} is {outcome.status}; {spend(outcome)}", "dim"
            )
            for item in outcome.pending:
                show_call(item, terminal)
            if outcome.pending:
                explain_pause(outcome, loaded.agent.store, args, terminal)
            else:
                terminal.show("\n".join([outcome.text, *sources(outcome)]))

    return Scheduler(loaded.agent, loaded.schedules, on_result=report)


def serve(args: Namespace, terminal: Terminal) -> int:
    with opened(args, terminal, channels=True, deliveries=True) as loaded:
        loaded.agent.choose_model()  # a missing key should show now, not at the first request
        own = next((each for each in loaded.channels if isinstance(each, channels.HttpChannel)), None)
        served = [each for each in loaded.channels if each is not own]
        scheduler = _scheduler(loaded, args, terminal)
        if loaded.schedules:
            served.append(scheduler)
        takes_webhooks = any(hasattr(each, "http_routes") for each in served)
        if own or takes_webhooks or not loaded.channels or (args.host, args.port) != (None, None):
            http = http_channel(own, host=args.host, port=args.port)
            served.append(http)

            def announce() -> None:
                http.ready.wait()
                terminal.note(f"Serving {loaded.agent.name} at {http.url} (Ctrl-C stops)")

            threading.Thread(target=announce, daemon=True).start()
        agent = delivering(loaded.agent, scheduler)
        deps_for = _deps_for(own, served)
        with suppress(KeyboardInterrupt), recovering(agent, deps_for, terminal) as stop:
            terminal.note(f"Starting {', '.join(each.name for each in served)}")
            channels.serve(agent, served, stop)
    return FAILED if scheduler.undelivered else 0


def _deps_for(http: channels.HttpChannel | None, served: list[Any]) -> Callable[[Result], Any] | None:
    """Slack's deps for a run that began there, and the HTTP channel's for any other: their users differ."""
    for_http = http.deps_for if http else None
    slack = next((each for each in served if isinstance(each, channels.SlackChannel)), None)
    if for_http is None and (slack is None or slack.deps is None):
        return None

    def deps_for(result: Result) -> Any:
        if slack and slack.began(result):
            return slack.deps_for(result)
        if for_http is None:
            raise ConfigError("it had deps that no channel here gives; call recover(deps_for=...) yourself")
        return for_http(result)

    return deps_for


def dev(args: Namespace, terminal: Terminal) -> None:
    from ..channels.dev import serve_dev

    token = os.environ.get(TOKEN_VARIABLE) or None

    def load() -> Directory:
        args.env_files.reload()
        return load_with_flags(args, terminal, channels=True)

    serve_dev(args.directory, load, host=args.host, port=args.port, token=token, watch=args.env_file)


def mcp(args: Namespace, terminal: Terminal) -> None:
    with load_with_flags(args, terminal).agent as agent, interruptible():
        channels.serve_stdio(agent, user_id=args.user)
