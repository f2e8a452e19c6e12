"""A run as it happens: the answer on stdout, the activity on stderr, and the questions that it pauses for."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

from ..channels.replies import summary
from ..core.events import Event
from ..journal.result import Result
from ..journal.state import Pending
from ..store.store import Store
from .directory import GET_A_STORE, command, is_durable
from .terminal import Terminal, brief, exact

_VERBS = {"approval": "approve", "in_doubt": "retry"}


def watch(events: Generator[Event, None, None], terminal: Terminal, *, answer: bool = True) -> Result:
    """Show a stream to its end. Without `answer`, stdout is left alone."""
    asked = False
    terminal.watching = True
    try:
        with closing(events):
            for event in events:
                if event.parent_run_id is None and answer:
                    asked = asked or event.kind == "llm_start"
                    if event.kind == "text_delta":
                        terminal.write(event.text)
                    elif event.kind == "llm_done" and event.finish != "length":
                        terminal.end_line()
                if line := _activity(event):
                    indent = "  " if event.parent_run_id is None else f"    {brief(event.agent)}: "
                    terminal.note(indent + line, "yellow" if getattr(event, "error", None) else "dim")
        result: Result = event.result
        if answer and not asked:  # a finished run that was resumed streams nothing
            terminal.write(result.text)
        return result
    finally:
        terminal.watching = False
        terminal.end_line()


def _activity(event: Event) -> str:
    if event.kind == "tool_start":
        return f"-> {brief(event.name)} {brief(json.dumps(event.args, ensure_ascii=False))}"
    if event.kind == "tool_done":
        return f"<- {brief(event.name)}{' failed' if event.error else ''}: {brief(event.output)}"
    if event.kind == "retry":
        return f"trying again in {event.delay_s:.1f} s: {brief(event.error)}"
    if event.kind == "compact":
        return f"summarised {event.summarised} earlier messages"
    if event.kind == "guardrail" and event.outcome == "rewrote":
        return f"{brief(event.name)} rewrote the {event.stage}"
    return ""


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}" if cost >= 0.01 else f"${cost:.6f}"


def spend(result: Result) -> str:
    return f"{result.usage.input:,} tokens in, {result.usage.output:,} out, cost {dollars(result.cost)}"


def as_json(result: Result) -> dict[str, Any]:
    """What a served agent tells a client, and what only its operator sees."""
    return {
        **summary(result),
        **{key: getattr(result, key) for key in ("user_id", "trigger", "text", "error")},
        **{key: [each._asdict() for each in getattr(result, key)] for key in ("calls", "pending", "spans")},
    }


def describe(item: Pending) -> str:
    why = "needs approval" if item.reason == "approval" else "was cut off, and may have run already"
    return f"{brief(item.name)} (agent {brief(item.agent)}) {why}:\n{exact(item.args)}"


def ask(pending: list[Pending], terminal: Terminal) -> dict[str, Any]:
    """The decisions that were made, as `resume` takes them. There are none if one is put off."""
    verdicts: dict[str, Any] = {"approve": [], "retry": [], "deny": {}}
    for item in pending:
        terminal.note(describe(item), "yellow")
        verb = _VERBS[item.reason]
        word, reason = _answer(f"{verb.capitalize()}? [y]es, [n]o (and why), [l]ater: ", terminal)
        if word == "l":
            return {}
        if word == "y":
            verdicts[verb].append(item.id)
        else:
            verdicts["deny"][item.id] = reason
    return verdicts


def _drop_typed_keys() -> None:
    """Keys typed before a question are no answer to it."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        with suppress(ImportError):
            import termios

            with suppress(termios.error, OSError):
                termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _answer(question: str, terminal: Terminal) -> tuple[str, str]:
    _drop_typed_keys()
    with suppress(KeyboardInterrupt):
        while True:
            terminal.note(question, end="")
            if not (line := sys.stdin.readline()):
                break
            word, rest = [*line.replace(",", " ", 1).split(None, 1), "", ""][:2]
            # "yes but only half" is not a yes.
            if word.lower() in ("n", "no") or (word.lower() in ("y", "yes", "l", "later") and not rest):
                return word[0].lower(), rest.strip()
    terminal.note("")
    return "l", ""


def explain_pause(result: Result, store: Store | None, args: Namespace, terminal: Terminal) -> None:
    if not is_durable(store):
        terminal.note(f"The run is paused, and without a store it cannot be resumed; {GET_A_STORE}.", "red")
        return
    flags = [word for item in result.pending for word in (f"--{_VERBS[item.reason]}", item.id)]
    terminal.note("The run is paused. To go on (or with --deny ID to refuse a call):")
    terminal.note(f"  {command(args, 'resume', result.run_id, *flags)}")
