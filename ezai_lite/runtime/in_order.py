"""Work on many items at once, and hand the outcomes back in the items' order.

The caller's thread does all but the work itself. It reads the items, which may come from a database cursor
that is tied to it, and nothing new starts unless it asks for the next value.
"""

from __future__ import annotations

import contextvars
import operator
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import Generic, TypeVar

from ..core.errors import ConfigError, is_host_timeout
from ..core.stop import Flag, Stop
from .progress import Ending, Progress

Item = TypeVar("Item")
Value = TypeVar("Value")

# For each thread, how many items may be ahead of the one that the caller waits for. So one slow item idles
# the other threads only once it has taken this many times as long as theirs.
_AHEAD_OF_A_SLOW_ITEM = 64
_AHEAD = 2  # when it is the caller who is slow: one who leaves early has then paid for little
_WAKE_S = 0.1  # to redraw, and since on Windows Ctrl-C does not interrupt a wait
_STOP_WAIT_S = 2.0  # for stopped work to record that it stopped


class Outcome(Generic[Value]):
    """What the work on one item gives. `value` is for the caller; `ending` and `cost` are for the totals.

    After a `fatal` error no further item starts, and it is raised once those under way have been yielded.
    """

    def __init__(
        self, value: Value, ending: Ending, cost: float | None, fatal: Exception | None = None
    ) -> None:
        self.value = value
        self.ending = ending
        self.cost = cost
        self.fatal = fatal


def in_order(
    work: Callable[[Item, Stop], Outcome[Value]],
    items: Iterable[Item],
    *,
    concurrency: int,
    cancel: Flag | None = None,
    progress: bool | None = None,
    total: int | None = None,
) -> Generator[Value, None, None]:
    """The value of `work(item, stop)` for each item. `work` passes `stop` to its runs as `cancel=`.

    That fires on `cancel`, on Ctrl-C, and when the caller leaves early. What `work` raises is raised at once.
    `total` is the number of items, for the progress line, if `items` has no length.
    """
    if isinstance(concurrency, bool) or not isinstance(concurrency, int) or concurrency < 1:
        raise ConfigError(f"concurrency must be a whole number of 1 or more, not {concurrency!r}")
    line = Progress(progress, operator.length_hint(items) if total is None else total, concurrency)
    callers_stop = cancel if isinstance(cancel, Stop) else Stop(None, cancel)
    return _Window(work, items, concurrency, callers_stop.within(None), line).values()


class _Window(Generic[Item, Value]):
    """The items that have been read and not yet yielded, by number, and the threads that work on them."""

    def __init__(
        self,
        work: Callable[[Item, Stop], Outcome[Value]],
        items: Iterable[Item],
        concurrency: int,
        stop: Stop,
        progress: Progress,
    ) -> None:
        self._work = work
        self._items = iter(items)
        self._concurrency = concurrency
        self._stop = stop
        self._progress = progress
        self._threads: list[threading.Thread] = []
        self._jobs: queue.SimpleQueue[tuple[int, Item, contextvars.Context] | None] = queue.SimpleQueue()
        self._reports: queue.SimpleQueue[tuple[int, Outcome[Value] | BaseException, float]]
        self._reports = queue.SimpleQueue()
        self._ready: dict[int, Value] = {}
        self._started = 0
        self._yielded = 0
        self._has_read_all = False
        self._was_cut_short = False  # whether an item may have failed because `stop` fired
        self._fatal: Exception | None = None

    def values(self) -> Generator[Value, None, None]:
        try:
            while True:
                while not self._reports.empty():
                    self._take_report()
                if self._may_start():
                    self._start_next()
                elif self._yielded in self._ready:
                    self._progress.hide()
                    yield self._ready.pop(self._yielded)
                    self._yielded += 1
                elif self._yielded < self._started:
                    self._progress.show()
                    self._take_report()
                else:
                    break
            if self._fatal:
                raise self._fatal
            if self._was_cut_short:
                self._stop.check()
        finally:
            self._close()

    @property
    def _running(self) -> int:
        return self._started - self._yielded - len(self._ready)

    def _may_start(self) -> bool:
        if self._has_read_all or self._fatal or self._running == self._concurrency:
            return False
        ahead = _AHEAD if self._yielded in self._ready else _AHEAD_OF_A_SLOW_ITEM
        return self._started - self._yielded < ahead * self._concurrency

    def _start_next(self) -> None:
        try:
            self._stop.check()
            item = next(self._items)
        except StopIteration:
            self._has_read_all = True
            return
        except Exception as error:  # what is under way has been paid for, so the caller gets that first
            if is_host_timeout(error):
                raise
            self._fatal = error
            return
        self._jobs.put((self._started, item, contextvars.copy_context()))
        self._started += 1
        if len(self._threads) < self._running:
            # A daemon, so that work which ignores `stop` cannot keep the program from ending.
            thread = threading.Thread(target=self._serve, name="ezai-batch", daemon=True)
            thread.start()
            self._threads.append(thread)

    def _serve(self) -> None:
        while job := self._jobs.get():
            number, item, context = job
            began = time.monotonic()
            outcome: Outcome[Value] | BaseException
            try:
                outcome = context.run(self._work, item, self._stop)
            except BaseException as error:
                outcome = error
            self._reports.put((number, outcome, time.monotonic() - began))

    def _take_report(self) -> None:
        try:
            number, outcome, duration_s = self._reports.get(timeout=_WAKE_S)
        except queue.Empty:
            return
        if isinstance(outcome, BaseException):
            raise outcome
        self._ready[number] = outcome.value
        self._fatal = self._fatal or outcome.fatal
        self._was_cut_short |= outcome.ending == "failed" and self._stop.due
        self._progress.add(outcome.ending, outcome.cost, duration_s)

    def _close(self) -> None:
        self._stop.set()
        for _ in self._threads:
            self._jobs.put(None)
        until = time.monotonic() + _STOP_WAIT_S
        for thread in self._threads:
            with suppress(RuntimeError):  # the garbage collector may close this on one of these very threads
                thread.join(max(0.0, until - time.monotonic()))
        self._progress.close()
