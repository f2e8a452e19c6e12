"""Ending a run for good, because it was cancelled or its session moved on.

Every open call gets a result that says truly what became of it, since the session's next run will read it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.messages import Message
from .calls import CallState
from .result import calls_of
from .state import RunState

if TYPE_CHECKING:
    from .calls import Decisions
    from .records import EndRecord, FinalReason, Record, ResultRecord

_INTERRUPTED = "This call was interrupted; it may or may not have run."
_ERRORS: dict[FinalReason, str] = {
    "superseded": "superseded by a later change to its session",
    "cancelled": "cancelled for good",
}


def unfinished_delegates(state: RunState) -> Iterator[RunState]:
    """The delegates that could still act, each after its own. Some may not have written anything yet."""
    for item in state.open.values():
        child = state.children.get(item.key)
        if child and item.result is None and child.status != "done" and not child.is_over:
            yield from unfinished_delegates(child)
            yield child


def ending(state: RunState, decisions: Decisions, reason: FinalReason) -> list[Record]:
    """The records that end one run. Its delegates must have been ended first."""
    records: list[Record] = [
        _last_word(state, item, decisions, reason) for item in state.open.values() if item.result is None
    ]
    end: EndRecord = {"type": "end", "status": "stopped", "error": _ERRORS[reason], "spans": []}
    if earlier := state.end:
        if earlier["error"]:
            end["error"] = f"{earlier['error']}; {end['error']}"
        if earlier["status"] == "failed":
            end["status"] = "failed"
        if earlier.get("rejected"):
            end["rejected"] = True
        if earlier.get("refused"):
            end["refused"] = True
    end["superseded"] = True
    end["reason"] = reason
    return [*records, end]


def _last_word(state: RunState, item: CallState, decisions: Decisions, reason: FinalReason) -> ResultRecord:
    if answer := item.answer(decisions):
        return {"type": "result", "message": answer}
    why = "the conversation moved on" if reason == "superseded" else "the run was cancelled"
    may_still_report = False
    is_error = True
    if item.key in state.children:
        text = f"The task was interrupted, as {why}.{work_so_far(state.children[item.key])}"
    elif not item.attempts:
        text = f"Dropped, as {why}. It did not run."
    elif item.wait is None:
        text = _INTERRUPTED
        may_still_report = True
    elif item.wait["reason"] == "question":
        text = f"The question was not answered, as {why}."
    elif reason == "superseded":
        text = f"This call is under way; do not repeat it. You will be told its result. {item.wait['note']}"
        may_still_report = True
        is_error = False
    else:
        text = f"The call had begun, and nobody waits for it now, as {why}. It may still take effect."
    record: ResultRecord = {"type": "result", "message": Message.tool(item.call, text, is_error=is_error)}
    if may_still_report and reason == "superseded":
        record["detached"] = True
    return record


def work_so_far(delegate: RunState) -> str:
    """What a delegate did before it was cut short.

    A model that did not hear this would have it done again.
    """
    lines = [
        f"\nIt had already called {call.name}({call.args!s:.500}): {call.output:.2000}"
        for call in calls_of(delegate)
    ]
    if delegate.next_step({}) == "done":
        lines.append(f"\nIt had answered: {delegate.own[-1].text:.2000}")
    return "".join(lines)
