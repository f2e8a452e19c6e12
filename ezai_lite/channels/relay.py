"""A run on a thread of its own, whose events the request's thread passes on.

The run never waits for its reader. So its time limit holds when a client stops reading, the reader is free to
send heartbeats, and a run can outlive its connection.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing
from queue import Empty, SimpleQueue

from ..core.events import Event, RunDone
from .replies import begun_run


def in_thread(work: Callable[[], None]) -> threading.Thread:
    """Start `work` in a copy of this thread's context variables."""
    thread = threading.Thread(
        target=contextvars.copy_context().run, args=(work,), name="ezai-run", daemon=True
    )
    thread.start()
    return thread


class Relay:
    """`held` is released before the last event is passed on, so whoever reads that finds the place free."""

    def __init__(self, events: Generator[Event, None, None], held: AbstractContextManager[object]) -> None:
        self._events = events
        self._held = held
        self._queue: SimpleQueue[Event | BaseException] = SimpleQueue()
        self._lock = threading.Lock()
        self._has_ended = False
        self._on_end: Callable[[Event | BaseException], None] | None = None
        self._thread = in_thread(self._run)

    def _run(self) -> None:
        last: Event | BaseException
        try:
            with self._held, closing(self._events):
                while (last := next(self._events)).kind != "run_done":
                    if self._on_end is None:
                        self._queue.put(last)
        except BaseException as error:  # a refused request has no events, and SystemExit no `run_done`
            result = begun_run(error)
            last = RunDone(result=result, error=error, duration_s=0.0) if result else error
        with self._lock:
            self._queue.put(last)
            self._has_ended = True
            if self._on_end:
                self._on_end(last)

    def take(self, timeout_s: float | None) -> Event | None:
        """The next event, or `None` after that long a silence. Raises if the request was refused."""
        try:
            item = self._queue.get(timeout=timeout_s)
        except Empty:
            return None
        if isinstance(item, BaseException):
            raise item
        return item

    def detach(self, on_error: Callable[[BaseException], object]) -> None:
        """Let the run go on unread. `on_error` hears of a failure that no reader has taken."""

        def on_end(item: Event | BaseException) -> None:
            if isinstance(item, BaseException):
                on_error(item)
            elif item.kind == "run_done" and item.error is not None:
                on_error(item.error)

        with self._lock:
            self._on_end = on_end
            while self._has_ended and not self._queue.empty():
                on_end(self._queue.get())

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)
