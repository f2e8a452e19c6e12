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
from .execution import ToolExecution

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

    def __init__(self, executions: list[ToolExecution]) -> None:
        self.invocation = executions[0].invocation
        self.waiting = deque(executions)
        self.running: dict[Future[None], ToolExecution] = {}
        self.finished: SimpleQueue[Future[None]] = SimpleQueue()

    def launch(self) -> Iterator[Event]:
        places = min(len(self.waiting), MAX_THREADS - len(self.running))
        batch = [self.waiting.popleft() for _ in range(places)]
        if not batch:
            return
        for execution in batch:
            yield from execution.announce()
        ToolExecution.start(batch, on_workers=True)
        threadless = []
        for execution in batch:
            try:
                future = DaemonExecutor().submit(execution.execute)
            except RuntimeError:
                threadless.append(execution)
            else:
                self.running[future] = execution
                future.add_done_callback(self.finished.put)
        for execution in threadless:
            execution.execute()
        for execution in threadless:
            yield from execution.report()

    def collect(self) -> Iterator[Event]:
        """Wait for every call. If one ends the run, its siblings still get to finish."""
        error = None
        while self.running or (self.waiting and not error):
            if not error:
                yield from self.launch()
            try:
                future = self.finished.get(timeout=POLL_S)
            except Empty:
                yield from self.invocation.emitter.take_queued()
            else:
                if execution := self.running.pop(future, None):
                    yield from execution.report()
                    error = error or future.exception()
                    if isinstance(error, Cancelled):
                        break
            if self.running:
                self.invocation.stop.check()
            yield from self._time_out()
        if error:
            raise error

    def _time_out(self) -> Iterator[Event]:
        for future, execution in list(self.running.items()):
            if execution.stop.remaining_s == 0:
                execution.time_out()
                if execution.has_ended and not future.done():  # one that is done is collected, with its error
                    del self.running[future]
                    yield from execution.report()

    def abandon(self) -> None:
        if self.running:
            for execution in self.running.values():
                execution.stop.set()
            wait(self.running, GRACE_S)
