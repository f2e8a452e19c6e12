"""The `call` step: run the calls of one reply, at once where they may.

`started` is committed right before a tool runs, and its result by the thread that ran it. A run's own
events come only from the thread that drives it; a delegate's come from the delegate's.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.events import Event, HandoffEvent
from .task import Task, start

if TYPE_CHECKING:
    from .run import Run


def call_tools(run: Run) -> Iterator[Event]:
    run.prepare()  # with no model to tell the results to, run nothing
    tasks = _prepare(run)
    alone = sum(task.answer is None for task in tasks) == 1
    try:
        if away := [task for task in tasks if _needs_worker(task, alone)]:
            yield from _run_beside(away, [task for task in tasks if not _needs_worker(task, alone)])
        else:
            yield from _run_inline(tasks)
    finally:
        for task in tasks:  # even a run that is ending tells of every result that it journaled
            task.report()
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


def _run_inline(tasks: list[Task]) -> Iterator[Event]:
    for task in tasks:
        task.run.stop.check()
        yield from task.announce()
        if task.answer:
            task.finish(task.answer)
        else:
            start([task])
            if task.tool and task.tool.timeout_s:  # on this thread, the tool can only be told
                task.stop = task.stop.within(task.tool.timeout_s)
            task.execute()
        yield from task.report()


def _run_beside(away: list[Task], inline: list[Task]) -> Iterator[Event]:
    from .workers import Workers

    workers = Workers(away)
    try:
        yield from workers.launch()
        yield from _run_inline(inline)
        yield from workers.collect()
    finally:
        workers.abandon()
