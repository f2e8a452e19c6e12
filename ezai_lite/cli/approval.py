"""Asking the person at the terminal to decide a paused run's calls."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TextIO

from .arguments import command
from .calls import show_call
from .stored import GET_A_STORE, is_durable
from .terminal import Terminal, brief

if TYPE_CHECKING:
    from ..journal.calls import Pending
    from ..journal.result import Result
    from ..store.store import Store

# For each reason to pause, the keyword of `resume` that lets the call run, which is also its flag.
_VERBS = {"approval": "approve", "in_doubt": "retry"}


class Approver:
    """In a chat, it also offers to approve a tool for the rest of that chat."""

    def __init__(self, terminal: Terminal, *, in_chat: bool = False) -> None:
        self._terminal = terminal
        self._in_chat = in_chat
        self._always: set[tuple[str, str]] = set()  # an agent and its tool; another's namesake is not covered

    def decide(self, pending: list[Pending]) -> dict[str, Any]:
        """Show the calls, and return the decisions as `resume` takes them.

        There are none if one is put off, or if nobody is there to ask.
        """
        verdicts: dict[str, Any] = {"approve": [], "retry": [], "deny": {}}
        with _keyboard(self._terminal) as keyboard:
            if keyboard is None or any(item.reason not in _VERBS for item in pending):
                for item in pending:
                    show_call(item, self._terminal)
                return {}
            for item in pending:
                word, reason = self._ask(item, keyboard)
                if word == "later":
                    return {}
                if word == "no":
                    verdicts["deny"][item.id] = reason
                else:
                    verdicts[_VERBS[item.reason]].append(item.id)
        return verdicts

    def _ask(self, item: Pending, keyboard: TextIO) -> tuple[str, str]:
        # A call that may have run already is asked about each time, whatever was said of its tool.
        may_stand = self._in_chat and item.reason == "approval"
        if may_stand and (item.agent, item.name) in self._always:
            self._terminal.note(f"  {brief(item.name)} is approved for this chat", "dim")
            return "yes", ""
        show_call(item, self._terminal)
        choices = {"yes": "[y]es", "no": "[n]o (and why)", "later": "[l]ater"}
        if may_stand:
            choices["always"] = "[a]lways in this chat"
        question = f"{_VERBS[item.reason].capitalize()}? {', '.join(choices.values())}: "
        word, reason = self._answer(question, list(choices), keyboard)
        if word == "always":
            self._always.add((item.agent, item.name))
        return word, reason

    def _answer(self, question: str, words: list[str], keyboard: TextIO) -> tuple[str, str]:
        """One of `words`, and the reason that may follow a no. Ctrl-C and Ctrl-D mean later."""
        _drop_typed_keys(keyboard)
        with suppress(KeyboardInterrupt):
            while True:
                self._terminal.note(question, end="")
                if not (line := keyboard.readline()):
                    break
                typed, rest = [*line.replace(",", " ", 1).split(None, 1), "", ""][:2]
                for word in words:
                    # "yes but only half" is not a yes.
                    if typed.lower() in (word, word[0]) and (word == "no" or not rest):
                        return word, rest.strip()
        self._terminal.note("")
        return "later", ""


@contextmanager
def _keyboard(terminal: Terminal) -> Iterator[TextIO | None]:
    """The terminal that questions appear on. What is piped in is the prompt, and never an answer."""
    if terminal.interactive:
        yield sys.stdin
    elif (descriptor := _open_terminal(terminal)) is None:
        yield None
    else:
        with open(descriptor, encoding=terminal.err.encoding, errors="replace") as keyboard:
            yield keyboard


def _open_terminal(terminal: Terminal) -> int | None:
    if not terminal.err.isatty():
        return None
    if sys.platform == "win32":
        with suppress(OSError):
            return os.open("CONIN$", os.O_RDONLY)
    else:
        with suppress(OSError):
            if os.tcgetpgrp(terminal.err.fileno()) != os.getpgrp():
                return None  # a job in the background would be suspended for reading
        with suppress(OSError):
            return os.open(os.ttyname(terminal.err.fileno()), os.O_RDONLY | os.O_NOCTTY)
        with suppress(OSError):  # after `su`, the device itself is still the first user's
            return os.open("/dev/tty", os.O_RDONLY)
    return None


def _drop_typed_keys(keyboard: TextIO) -> None:
    """Keys typed before a question are no answer to it."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        with suppress(ImportError):
            import termios

            with suppress(termios.error, OSError):
                termios.tcflush(keyboard, termios.TCIFLUSH)


def explain_pause(result: Result, store: Store | None, args: Namespace, terminal: Terminal) -> None:
    """Give the command that decides the calls later."""
    if not is_durable(store):
        terminal.note(f"The run is paused, and without a store it cannot be resumed; {GET_A_STORE}.", "red")
        return
    decidable = [item for item in result.pending if item.reason in _VERBS]
    flags = [word for item in decidable for word in (f"--{_VERBS[item.reason]}", item.id)]
    terminal.note("The run is paused. To go on (or with --deny ID to refuse a call):")
    terminal.note(f"  {command(args, 'resume', result.run_id, *flags)}")
