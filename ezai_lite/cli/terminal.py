"""The one way to the screen. All text passes through `plain`, so only our own colours command a terminal."""

from __future__ import annotations

import json
import logging
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from ..core.log import log
from ..tracing import plain
from .wording import reword

_STYLES = {"dim": "2", "red": "31", "green": "32", "yellow": "33"}
_LEVELS = ("debug", "info", "warning", "error")


class Terminal:
    """It keeps the streams that it was made with, so that others' `print` can be sent elsewhere."""

    def __init__(self, *, wants_json: bool = False) -> None:
        self.out, self.err = sys.stdout, sys.stderr
        self.verbose = self.traces = False
        self.is_watching = False
        self.way_on = ""  # the command that goes on with a run, for after the error that ended it
        self._owes_json = wants_json
        self._mid_line = False
        self._lock = threading.RLock()
        for stream in self.out, self.err:
            with suppress(AttributeError):
                stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    @property
    def interactive(self) -> bool:
        return sys.stdin is not None and sys.stdin.isatty() and self.err.isatty()

    def write(self, text: str) -> None:
        """A piece of an answer."""
        if text := plain(text):
            with self._lock:
                print(text, end="", file=self.out, flush=True)
                self._mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        with self._lock:
            if self._mid_line:
                self.write("\n")

    def show(self, text: str) -> None:
        self.write(text + "\n")

    def show_json(self, value: Any) -> None:
        self.show(json.dumps(value, indent=2))  # in ASCII, so that `plain` takes nothing from it
        self._owes_json = False

    def show_json_error(self, problem: str) -> None:
        """A program that asked for JSON gets some, even if the command failed before it had any."""
        if self._owes_json:
            self.show_json({"status": "failed", "error": problem})

    def show_table(self, rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> None:
        """`right` lists the columns of numbers."""
        widths = [max(map(len, column)) for column in zip(*rows)]
        for row in rows:
            cells = [f"{cell:{'>' if at in right else '<'}{widths[at]}}" for at, cell in enumerate(row)]
            self.show("  ".join(cells).rstrip())

    def note(self, text: str, style: str = "", end: str = "\n") -> None:
        """A line on stderr."""
        with self._lock:
            if self.out.isatty():
                self.end_line()
            print(_paint(plain(text), style, self.err), end=end, file=self.err, flush=True)

    def warn(self, problem: str) -> None:
        self.note(f"warning: {problem}", "yellow")

    def error(self, problem: object) -> None:
        for line in reword(str(problem)).splitlines() or [type(problem).__name__]:
            self.note(f"error: {line}", "red")

    def fail(self, problem: object) -> None:
        """The error that ends the command."""
        self.error(problem)
        self.show_json_error(reword(str(problem)))

    def suggest_next(self, command: str) -> None:
        """Have this command offered at the very end, below any error."""
        self.way_on = command

    @contextmanager
    def watching(self) -> Iterator[None]:
        """While a run's activity is on show, its failed calls are not logged as well."""
        self.is_watching = True
        try:
            yield
        finally:
            self.is_watching = False
            self.end_line()

    @contextmanager
    def listening(self, verbose: bool) -> Iterator[None]:
        """Show the library's log meanwhile: warnings, or as much as `-v` or the environment asks for."""
        level = "debug" if verbose else _variable("LOG") or "warning"
        if level not in _LEVELS:
            self.warn(f"EZAI_LOG takes {', '.join(_LEVELS)}, not {level!r:.40}")
            level = "warning"
        self.verbose = level in ("debug", "info")
        self.traces = verbose or _variable("TRACE") not in ("", "0", "false", "no", "off")
        handler, before = _Handler(self), (log.level, log.propagate)
        log.addHandler(handler)
        log.setLevel(level.upper())
        log.propagate = False  # a tool's `basicConfig` would print each record again, unfiltered
        try:
            yield
        finally:
            log.removeHandler(handler)
            log.setLevel(before[0])
            log.propagate = before[1]


class _Handler(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self.terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        if self.terminal.verbose:
            text = self.format(record)
        elif self.terminal.is_watching and hasattr(record, "tool"):
            return
        else:
            cause = record.exc_info and record.exc_info[1]
            text = record.getMessage() + (f": {type(cause).__name__}: {brief(cause)}" if cause else "")
        style = {"WARNING": "yellow", "ERROR": "red"}.get(record.levelname, "dim")
        self.terminal.note(f"{record.levelname.lower()}: {reword(text)}", style)


def _variable(name: str) -> str:
    return (os.environ.get(f"EZAI_{name}") or os.environ.get(f"EVE_{name}", "")).strip().lower()


def _paint(text: str, style: str, stream: TextIO) -> str:
    capable = os.environ.get("TERM") != "dumb" and (os.name != "nt" or "WT_SESSION" in os.environ)
    if style and capable and stream.isatty() and not os.environ.get("NO_COLOR"):
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
    return text


def brief(value: object, most: int = 160) -> str:
    """The start of a text on one line, so that it cannot pass for a line of ours."""
    text = " ".join(plain(str(value)[: 4 * most]).split())
    return text if len(text) <= most else text[: most - 3] + "..."


def row(label: str, values: list[str]) -> str:
    """One fact of a report, in line with the others."""
    return f"  {label + ':':<12}{', '.join(values) or 'none'}"
