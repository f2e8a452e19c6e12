"""A call to a delegate: the same loop, on a child run that shares its parent's writer and limits."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

from ..core.errors import (
    AuthError,
    Cancelled,
    ConfigError,
    EzaiError,
    LimitExceeded,
    ProviderError,
    RateLimitError,
    RunConflict,
    StoreError,
    ToolError,
)
from ..core.events import Event
from ..journal.ending import work_so_far
from .entry import Entry, NewInput
from .execution import ToolExecution, Unfinished
from .invocation import Invocation
from .options import Options
from .teams import MAX_DEPTH, AgentTool


class _Task(NewInput):
    """The way into a delegate's run, which was loaded with the top run."""

    def __init__(self, execution: ToolExecution, tool: AgentTool) -> None:
        self.parent = parent = execution.invocation
        nested = parent.options.nested
        streaming = parent.options.streaming and nested
        options = Options(parent.options.deps, cancel=execution.stop, streaming=streaming, nested=nested)
        state = parent.state.children[execution.item.key]
        super().__init__(tool.agent, state, options, parent.caller, execution.args["task"])
        self.parent_call_id = execution.call.id

    def open(self) -> Invocation:
        parent, state = self.parent, self.state
        self.writer = parent.writer
        self.has_work = state.status != "done" and not state.is_over
        if self.has_work:
            self.writer.claim(state)
            self.writer.reopen(state)
        return Invocation(self.agent, state, self.writer, self.caller, self.options, time.monotonic(), parent)


def run_delegate(drive: Callable[[Entry], Iterator[Event]], execution: ToolExecution, tool: AgentTool) -> Any:
    parent = execution.invocation
    if len(parent.lineage) > MAX_DEPTH:
        raise ToolError(f"Delegates may nest only {MAX_DEPTH} deep; do this yourself.")
    if not execution.args["task"].strip():
        raise ToolError("The task is empty; say what is to be done.")
    task = _Task(execution, tool)
    child = task.state
    if tool.mode == "forked":
        before_this_reply = parent.writer.read(lambda: parent.state.context[:-1])
        parent.writer.set_history(child, before_this_reply)
    try:
        for event in drive(task):
            if parent.options.nested:
                parent.emitter.forward(event)
    except EzaiError as error:
        so_far = error.result
        is_unsettled = so_far and any(item.reason in ("in_doubt", "waiting") for item in so_far.pending)
        if so_far is None or is_unsettled or execution.stop.due or _ends_the_parent(error, child.run_id):
            raise Unfinished(error) from None
        why = f"{tool.agent.name} could not finish. {type(error).__name__}: {error}"
        raise ToolError(why + work_so_far(child)) from error
    except Exception as error:
        # Someone else's error may be an outage. A delegate that has called a tool must go on from there.
        if any(message.tool_calls for message in child.own):
            raise Unfinished(error) from None
        raise
    assert event.kind == "run_done"
    if child.is_over:  # a process died while it was ending the whole run
        raise ToolError(f"{tool.agent.name} was interrupted.{work_so_far(child)}")
    if event.result.status == "paused":
        raise Unfinished
    return event.result.output


def _ends_the_parent(error: EzaiError, child_id: str) -> bool:
    """Whether a delegate's error is one to resume from, not one for the parent's model to work around.

    A model that heard of an outage might delegate again, and so repeat what the first delegate had done.
    """
    if isinstance(error, LimitExceeded):
        return error.run_id not in (None, child_id)
    if isinstance(error, ProviderError):
        return error.retryable or error.billed or isinstance(error, (AuthError, RateLimitError))
    return isinstance(error, (Cancelled, ConfigError, RunConflict, StoreError))
