"""Calls on other threads. These are daemons: ThreadPoolExecutor would let one stuck tool block the exit."""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from ..core.errors import Cancelled
from ..core.events import Event
from ..core.stop import POLL_S
from .task import Task, start

MAX_THREADS = 64  # for one reply; further calls wait for a place
GRACE_S = 0.1  # how long a stopping run waits for tools that heed `cancelled`

T = TypeVar("T")


class DaemonExecutor(Executor):
    """One daemon thread for each call, in a copy of the submitter's context variables.

    `submit` raises RuntimeError where no thread can be started.
    """

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        future.set_running_or_notify_cancel()
        threading.Thread(
            target=contextvars.copy_context().run, args=(work,), name="ezai-tool", daemon=True
        ).start()
        return future


class Workers:
    """The calls of one reply that run on other threads."""

    def __init__(self, tasks: list[Task]) -> None:
        self.run = tasks[0].run
        self.waiting = deque(tasks)
        self.running: dict[Future[None], Task] = {}
        self.finished: SimpleQueue[Future[None]] = SimpleQueue()

    def launch(self) -> Iterator[Event]:
        places = min(len(self.waiting), MAX_THREADS - len(self.running))
        batch = [self.waiting.popleft() for _ in range(places)]
        if not batch:
            return
        for task in batch:
            yield from task.announce()
        start(batch)
        threadless = []
        for task in batch:
            task.stop = task.stop.within(task.tool.timeout_s if task.tool else None)
            try:
                future = DaemonExecutor().submit(task.execute)
            except RuntimeError:
                threadless.append(task)
            else:
                self.running[future] = task
                future.add_done_callback(self.finished.put)
        for task in threadless:
            task.execute()
        for task in threadless:
            yield from task.report()

    def collect(self) -> Iterator[Event]:
        """Wait for every call. If one ends the run, its siblings still get to finish."""
        error = None
        while self.running or (self.waiting and not error):
            if not error:
                yield from self.launch()
            try:
                future = self.finished.get(timeout=POLL_S)
            except Empty:
                yield from self.run.take_asides()
            else:
                if task := self.running.pop(future, None):
                    yield from task.report()
                    error = error or future.exception()
                    if isinstance(error, Cancelled):
                        break
            if self.running:
                self.run.stop.check()
            yield from self._time_out()
        if error:
            raise error

    def _time_out(self) -> Iterator[Event]:
        for future, task in list(self.running.items()):
            if task.stop.remaining_s == 0:
                if not task.ended:
                    task.time_out()
                if task.item.result:
                    del self.running[future]
                    yield from task.report()

    def abandon(self) -> None:
        if self.running:
            for task in self.running.values():
                task.stop.set()
            wait(self.running, GRACE_S)
