"""The `call` step: run the calls of one reply, at once where they may.

`started` is committed right before a tool runs, and its result by the thread that ran it. A run's own
events come only from the run's thread; a delegate's come from the delegate's.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.events import Event
from .execution import Delegate, ToolExecution
from .invocation import Invocation

if TYPE_CHECKING:
    from ..journal.records import HoldRecord


def call_tools(invocation: Invocation, delegate: Delegate) -> Iterator[Event]:
    invocation.base_request()  # with no model to tell the results to, run nothing
    executions = _prepare(invocation, delegate)
    is_alone = sum(each.answer is None for each in executions) == 1
    away = [each for each in executions if _needs_worker(each, is_alone)]
    try:
        if away:
            yield from _run_beside(away, [each for each in executions if each not in away])
        else:
            yield from _run_inline(executions)
    finally:
        for each in executions:  # even a run that is ending tells of every result that it journaled
            each.report()


def _prepare(invocation: Invocation, delegate: Delegate) -> list[ToolExecution]:
    """The calls that can be settled now. Those that need approval are journaled as held, and left out."""
    state = invocation.state
    executions = []
    holds: list[HoldRecord] = []
    has_handoff = any(item.handoff for item in state.open.values())
    for item in state.movable(invocation.decisions):
        execution = ToolExecution(invocation, item, delegate)
        if not execution.prepare():
            holds.append({"type": "hold", "call": item.call.id})
            continue
        if execution.hands_over and not execution.answer:
            if has_handoff:
                execution.refuse("Not done: only the first handoff of a reply is taken.")
            has_handoff = True
        executions.append(execution)
    if holds:
        invocation.writer.commit(state, *holds)
    return executions


def _needs_worker(execution: ToolExecution, is_alone: bool) -> bool:
    """A call that may leave this thread does so if it has siblings, or if this thread must watch it."""
    invocation, tool = execution.invocation, execution.tool
    if execution.answer or not (tool and tool.parallel and invocation.active.parallel):
        return False
    has_events_to_stream = invocation.options.nested and execution.delegates
    return not is_alone or invocation.is_watched or bool(tool.timeout_s) or has_events_to_stream


def _run_inline(executions: list[ToolExecution]) -> Iterator[Event]:
    for execution in executions:
        execution.invocation.stop.check()
        yield from execution.announce()
        if execution.answer:
            execution.finish(execution.answer)
        else:
            ToolExecution.start([execution], on_workers=False)
            execution.execute()
        yield from execution.report()


def _run_beside(away: list[ToolExecution], inline: list[ToolExecution]) -> Iterator[Event]:
    from .workers import Workers

    workers = Workers(away)
    try:
        yield from workers.launch()
        yield from _run_inline(inline)
        yield from workers.collect()
    finally:
        workers.abandon()
