"""The `call` step: run the calls of one reply, at once where they may.

`started` is committed right before a tool runs, and its result by the thread that ran it. Events come only
from the thread that drives the run.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from ..core.errors import Cancelled
from ..core.events import Event, HandoffEvent, ToolDone, ToolStart
from ..core.stop import POLL_S
from .task import Task

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .run import Run

MAX_THREADS = 64  # for one reply; further calls wait for a place
GRACE_S = 0.1  # how long a stopping run waits for tools that heed `cancelled`


def call_tools(run: Run) -> Iterator[Event]:
    run.setup  # noqa: B018 (with no model to tell the results to, run nothing)
    tasks = _prepare(run)
    alone = sum(task.answer is None for task in tasks) == 1
    workers, inline = Workers(run), deque[Task]()
    for task in tasks:
        (workers.waiting if _needs_worker(task, alone) else inline).append(task)
    try:
        yield from workers.launch()
        for task in inline:
            yield from _run_inline(task)
        yield from workers.collect()
    finally:
        workers.abandon()
        for task in tasks:  # even a run that is ending tells of every result that it journaled
            _emit_done(task)
    if len(run.state.handoffs) >= len(run.lineup):
        yield run.emit(HandoffEvent, target=run.state.agent, mode="shared")
        run.seat()


def _prepare(run: Run) -> list[Task]:
    """The calls that can be settled now. Those that need approval are journaled as held, and left out."""
    tasks, holds = [], []
    taken = any(item.handoff for item in run.state.open.values())
    for item in run.state.ready(run.decisions):
        task = Task(run, item)
        if not task.prepare():
            holds.append({"type": "hold", "call": item.call.id})
            continue
        if task.mode == "shared" and not task.answer:
            if taken:
                task.refuse("Not done: only the first handoff of a reply is taken.")
            taken = True
        tasks.append(task)
    if holds:
        run.commit(*holds)
    return tasks


def _needs_worker(task: Task, alone: bool) -> bool:
    """A call that may leave this thread does so if it has siblings, or if this thread must watch it."""
    run, tool = task.run, task.tool
    if task.answer or not (tool and tool.parallel and run.parallel):
        return False
    return not alone or run.watched or bool(tool.timeout_s) or (run.tree.nested and task.delegates)


def _announce(task: Task) -> Iterator[Event]:
    run, call = task.run, task.call
    yield run.emit(ToolStart, name=call.name, call_id=call.id, args=call.args)
    target = getattr(task.tool, "handoff_target", None)
    if target and task.delegates and not task.answer:
        yield run.emit(HandoffEvent, target=target, mode=task.mode)


def _start(run: Run, tasks: list[Task]) -> None:
    run.stop.check()
    run.commit(*[task.started() for task in tasks])
    for task in tasks:
        task.began = time.monotonic()


def _emit_done(task: Task) -> None:
    if (result := task.item.result) and not task.reported:
        task.reported = True
        task.run.emit_aside(
            ToolDone,
            name=task.call.name,
            call_id=task.call.id,
            output=result.text,
            error=result.text if result.is_error else None,
            duration_s=task.ended - (task.began or task.ended),
        )


def _report(task: Task) -> Iterator[Event]:
    _emit_done(task)
    return task.run.take_asides()


def _run_inline(task: Task) -> Iterator[Event]:
    task.run.stop.check()
    yield from _announce(task)
    if task.answer:
        task.finish(task.answer)
    else:
        _start(task.run, [task])
        if task.tool and task.tool.timeout_s:  # on this thread, the tool can only be told
            task.stop = task.stop.within(task.tool.timeout_s)
        task.execute()
    yield from _report(task)


class Workers:
    """The calls of one reply that run on other threads."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.waiting: deque[Task] = deque()
        self.running: dict[Future[None], Task] = {}
        self.finished: SimpleQueue[Future[None]] = SimpleQueue()

    def launch(self) -> Iterator[Event]:
        places = min(len(self.waiting), MAX_THREADS - len(self.running))
        batch = [self.waiting.popleft() for _ in range(places)]
        if not batch:
            return
        from .executor import DaemonExecutor

        for task in batch:
            yield from _announce(task)
        _start(self.run, batch)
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
            yield from _report(task)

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
                    yield from _report(task)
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
                    yield from _report(task)

    def abandon(self) -> None:
        if self.running:
            from concurrent.futures import wait

            for task in self.running.values():
                task.stop.set()
            wait(self.running, GRACE_S)
