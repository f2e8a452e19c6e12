"""The one loop. `run` drains it, `stream` hands it out, `resume` and delegates feed it other state.

The state alone decides the next step, and each step commits what it did before it goes on. So the loop can be
cut anywhere and entered again.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any

from ..core.errors import Cancelled
from ..core.events import Event, HandoffEvent, RunDone, RunStart
from ..journal.result import Result
from .entry import Entry
from .execution import ToolExecution
from .finish import Finish
from .invocation import Invocation
from .model_step import ModelStep
from .teams import AgentTool
from .tool_step import call_tools


def drive(entry: Entry) -> Generator[Event, None, None]:
    try:
        invocation = entry.open()  # a request that is refused here is no run, and has no events
        finish = Finish(invocation, entry.is_unattended)
        work = _begin(entry, invocation)
        while True:
            error = None
            try:
                yield from work
            except BaseException as caught:  # Ctrl-C and a stream left early end the run too
                error = caught
            if entry.has_work or finish.has_ended:
                error = finish.end(error)
            if not (entry.release() and finish.is_woken(error)):
                break
            work = _wake(invocation)
    finally:
        entry.release()

    # The claim is free by now, so whoever hears of a pause may resume at once.
    result = finish.result()
    heard = Cancelled("the stream was left early") if isinstance(error, GeneratorExit) else error
    if heard is not None:
        with suppress(AttributeError):  # a foreign exception may take no attributes
            heard.result = result  # type: ignore[attr-defined]
    done = invocation.emitter.emit(RunDone(result=result, error=heard, duration_s=invocation.elapsed_s))
    if error is None or isinstance(error, Exception):
        yield from invocation.emitter.take_queued()
        yield done
    if error is not None:
        raise error


def last_result(events: Iterator[Event]) -> Result[Any]:
    last = deque(events, maxlen=1)[0]
    assert last.kind == "run_done"
    return last.result


def _begin(entry: Entry, invocation: Invocation) -> Iterator[Event]:
    trigger = invocation.caller.trigger
    yield invocation.emitter.emit(
        RunStart(input=entry.input, trigger=trigger, parent_call_id=entry.parent_call_id)
    )
    if entry.has_work:
        entry.begin(invocation)
        yield from invocation.emitter.take_queued()
        yield from _steps(invocation)
    elif invocation.stored:
        invocation.stored.recall_session()  # for `result.messages`


def _wake(invocation: Invocation) -> Iterator[Event]:
    """Go on with a run that had just paused when what it waited for arrived."""
    from .going_on import resume_record

    invocation.writer.reopen(invocation.state)
    invocation.writer.commit(invocation.state, resume_record(invocation, {}))
    yield from _steps(invocation)


def _steps(invocation: Invocation) -> Iterator[Event]:
    state = invocation.state
    inbox = None if invocation.parent else invocation.inbox  # a delegate's news comes through the top run
    model_step = ModelStep(invocation)
    while True:
        step = state.next_step(invocation.decisions)
        if inbox and step != "call" and inbox.take(and_seal=step == "done"):
            continue
        if step == "done" or step == "paused":
            return
        if invocation.parent:
            invocation.check()
        else:
            invocation.stop.check()
        if step == "ask":
            yield from model_step.run()
        else:
            yield from call_tools(invocation, _delegate)
        if len(state.handoffs) >= len(invocation.active.handoff_chain):
            yield invocation.emitter.emit(HandoffEvent(target=state.agent, mode="shared"))
            invocation.activate()
            model_step = ModelStep(invocation)


def _delegate(execution: ToolExecution, tool: AgentTool) -> Any:
    from .delegate import run_delegate

    return run_delegate(drive, execution, tool)
