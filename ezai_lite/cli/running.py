"""`run` and `resume`."""

from __future__ import annotations

import os
from argparse import Namespace
from typing import Any

from ..agent import Agent
from ..core.errors import ConfigError
from ..journal.result import Result
from ..loader import Directory
from ..loader.folder import is_agent
from .approval import with_changes
from .arguments import FAILED, UsageError
from .chat import chat
from .directory import opened
from .driver import Driver
from .inputs import attach, read_prompt
from .recovery import has_news
from .sessions import last_run, last_session, new_session
from .stored import GET_A_STORE, is_durable, stored
from .terminal import Terminal, brief
from .watching import as_json


def run(args: Namespace, terminal: Terminal) -> int:
    if args.go_on and args.session is not None:
        raise UsageError("give --continue or --session, not both")
    if not os.path.exists(os.path.expanduser(args.directory)) and is_agent("."):
        advice = "to ask the agent here, put the prompt in quotes, or put . before it"
        raise ConfigError(f"{args.directory!r:.200}: no such directory; {advice}")
    chats = terminal.interactive and not (args.prompt or args.json)
    text = "" if chats else read_prompt(args.prompt, terminal)
    files = [part for path in args.file for part in attach(path)]
    if not (chats or text or files) and os.path.isdir(args.directory):  # else that was the prompt
        raise UsageError("there is no prompt; give one, pipe one in, or run on a terminal to chat")
    with opened(args, terminal) as loaded:
        agent = loaded.agent
        session_id = _earlier_session(agent, args, terminal)
        if chats:
            return chat(agent, args, terminal, session_id, files)
        if session_id is not None:
            _warn_of_pause(agent, session_id, args, terminal)
        elif is_durable(agent.store):
            session_id = new_session()  # so that --continue can follow it up
        return Driver(agent, args, terminal, args.user).send([text, *files], session_id)


def _earlier_session(agent: Agent, args: Namespace, terminal: Terminal) -> str | None:
    session_id: str | None = args.session
    if session_id is None and not args.go_on:
        return None
    if agent.store is None or not is_durable(agent.store):
        flag = "--continue" if args.go_on else "--session"
        raise UsageError(f"{flag} needs a store to keep the conversation in; {GET_A_STORE}")
    if args.go_on:
        session_id = last_session(agent.store, agent.name, args.user)
        if session_id is None:
            terminal.warn("there is no conversation to continue, so this is a new one")
    return session_id


def _warn_of_pause(agent: Agent, session_id: str, args: Namespace, terminal: Terminal) -> None:
    last = last_run(agent.store, session_id, args.user) if agent.store else None
    if last is None or last.status != "paused":
        return
    if names := ", ".join(brief(item.name) for item in last.pending if item.reason != "waiting"):
        terminal.warn(f"this conversation was paused for {names}; a new message drops what awaits you")


def resume(args: Namespace, terminal: Terminal) -> int:
    with stored(args) as runs:
        found = runs.find(args.run_id)
    verdicts = {
        "approve": _approvals(args, found),
        "retry": args.retry,
        "deny": dict.fromkeys(args.deny, args.reason),
        "results": dict(args.answer + args.result),
    }
    is_unfinished_tick = found.trigger == "schedule" and found.status != "done"
    with opened(args, terminal, deliveries=is_unfinished_tick) as loaded:
        driver = Driver(loaded.agent, args, terminal, found.user_id)
        try:
            code = driver.resume(found, verdicts)
        finally:
            undelivered = is_unfinished_tick and _deliver(loaded, found, driver.latest)
    if found.status == "done":
        terminal.note(
            f"Run {brief(found.run_id, 256)} was done already, so nothing ran; that is its stored answer."
        )
    return FAILED if undelivered else code


def _approvals(args: Namespace, run: Result) -> Any:
    if not args.set:
        return args.approve
    if len(args.approve) != 1:
        raise UsageError("--set changes the arguments of one call; name it with a single --approve ID")
    # With the decided ones too, the same command given twice asks for the same thing.
    known = {each.id: each.args for each in run.decisions} | {each.id: each.args for each in run.pending}
    return {id: with_changes(known.get(id) or {}, args.set) for id in args.approve}


def _deliver(loaded: Directory, before: Result, after: Result | None) -> int:
    """Send a scheduled run's outcome where its schedule says, if it has a new one. Counts the failures."""
    from ..schedules import Scheduler

    if after is None or not has_news(before, after):
        return 0
    scheduler = Scheduler(loaded.agent, [each for each in loaded.schedules if each.deliver])
    scheduler.deliver(after)
    return scheduler.undelivered


def cancel(args: Namespace, terminal: Terminal) -> int:
    with stored(args) as runs:
        found = runs.find(args.run_id)
        # Cancelling only writes to the store, so an agent of the right name will do.
        result = Agent(name=runs.agent, store=runs.store).cancel(found)
    if args.json:
        terminal.show_json(as_json(result))
    elif result.stop_reason == "cancelled":
        terminal.show(f"Run {brief(result.run_id, 256)} is cancelled.")
    elif result.status == "running":
        terminal.show(f"Run {brief(result.run_id, 256)} is told to stop, and will in a moment.")
    else:
        terminal.show(f"Run {brief(result.run_id, 256)} had ended already: it is {result.status}.")
    # A run that is under way is reported by the process that runs it.
    if result.trigger != "schedule" or result.stop_reason != "cancelled" or not has_news(found, result):
        return 0
    try:
        with opened(args, terminal, deliveries=True, offline=True) as loaded:
            for line in loaded.unchecked:
                if line.lower().startswith("schedules"):
                    terminal.warn(f"{line}, so that schedule is told nothing")
            return FAILED if _deliver(loaded, found, result) else 0
    except ConfigError as error:
        terminal.error(f"the run is cancelled, but its schedule could not be told:\n{error}")
        return FAILED
