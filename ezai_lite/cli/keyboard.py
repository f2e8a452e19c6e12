"""Where a person's answers are read from."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from .terminal import Terminal


def ask(question: str, keyboard: TextIO, terminal: Terminal) -> str | None:
    """The line that is typed in answer, or None for Ctrl-C and Ctrl-D."""
    _drop_typed_keys(keyboard)
    with suppress(KeyboardInterrupt):
        terminal.note(question, end="")
        if line := keyboard.readline():
            return line.strip()
    terminal.note("")
    return None


@contextmanager
def open_keyboard(terminal: Terminal) -> Iterator[TextIO | None]:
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
