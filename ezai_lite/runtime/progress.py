"""A batch's totals, and the line that shows them while it runs."""

from __future__ import annotations

import sys
import time
from collections import deque
from contextlib import suppress
from typing import Literal

from ..core.errors import ConfigError
from ..core.usage import add_costs

Ending = Literal["done", "paused", "failed"]

_REDRAW_S = 0.1
_LOG_EVERY_S = 10.0  # where a line cannot be drawn over, as in a log file


class Totals:
    """How many items ended each way. `cost` is `None` once a model had no price."""

    def __init__(self) -> None:
        self.counts: dict[Ending, int] = {"done": 0, "paused": 0, "failed": 0}
        self.cost: float | None = 0.0

    def add(self, ending: Ending, cost: float | None) -> None:
        self.counts[ending] += 1
        self.cost = add_costs(self.cost, cost)

    def __str__(self) -> str:
        words = [f"{count:,} {name}" for name, count in self.counts.items() if count or name != "paused"]
        words.append("cost unknown" if self.cost is None else f"${self.cost:,.4f}")
        return ", ".join(words)


class Progress:
    """One line on standard error. With `wanted=None` it appears only on a terminal.

    `total` is 0 if the number of items is not known.
    """

    def __init__(self, wanted: bool | None, total: int, concurrency: int) -> None:
        if wanted not in (None, True, False):
            raise ConfigError(f"progress is True, False or None, not {type(wanted).__name__}")
        self._is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._is_on = self._is_terminal if wanted is None else wanted
        self._total = total
        self._concurrency = concurrency
        self._totals = Totals()
        # Only the latest count, since a batch that is run again begins with results that take no time.
        self._durations: deque[float] = deque(maxlen=4 * concurrency)
        self._shown_at = time.monotonic()
        self._width = 0  # of the line that is on the screen

    def add(self, ending: Ending, cost: float | None, duration_s: float) -> None:
        self._totals.add(ending, cost)
        self._durations.append(duration_s)

    def show(self) -> None:
        """Bring the line up to date. It is cheap to call this often."""
        if not self._is_on:
            return
        age_s = time.monotonic() - self._shown_at
        if self._is_terminal and (age_s >= _REDRAW_S or not self._width):
            line = f"{self._totals}{self._time_left()}"
            self._write(f"\r{line:{self._width}}")
            self._width = len(line)
        elif not self._is_terminal and age_s >= _LOG_EVERY_S:
            self._write(f"{self._totals}{self._time_left()}\n")

    def hide(self) -> None:
        """Make way for whatever the caller prints."""
        if self._width:
            self._write(f"\r{'':{self._width}}\r")
            self._width = 0

    def close(self) -> None:
        """Leave the totals behind."""
        if self._is_on:
            self.hide()
            self._write(f"{self._totals}\n")

    def _time_left(self) -> str:
        left = self._total - sum(self._totals.counts.values())
        if left <= 0 or not self._durations:
            return ""
        each_s = sum(self._durations) / len(self._durations)
        minutes, seconds = divmod(round(each_s * max(1, left / self._concurrency)), 60)
        return f", {left:,} to go, about {minutes}m {seconds:02}s left"

    def _write(self, text: str) -> None:
        self._shown_at = time.monotonic()
        with suppress(OSError):  # a terminal that has gone is no reason to stop the work
            print(text, end="", file=sys.stderr, flush=True)
