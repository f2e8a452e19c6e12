"""What a session's earlier runs add up to, as the history of its next."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ..core.messages import Message
from ..journal.omissions import without, without_unanswered
from ..journal.state import RunState
from ..providers.history import mend
from .session_log import SessionLog
from .superseding import is_unfinished

Run = tuple[RunState, list[Message]]


def session_history(
    session: SessionLog,
    position: int,
    *,
    supersede: Callable[[str], RunState | None] | None = None,
    as_of: Mapping[str, int] | None = None,
) -> tuple[list[Message], dict[str, int]]:
    """What the run at `position` follows, back to the last summary. `supersede` gets each unfinished run.

    The second value is an `as_of` with which this gives the same again, when those runs have gone on.
    """
    runs: list[Run] = []  # newest first
    summarised: RunState | None = None
    missing = 0  # how many earlier messages that summary keeps, and we have yet to read
    for state, own in session.runs(position, as_of=as_of):
        was_popped = len(own) < len(state.transcript())  # and the pop has ended it
        if supersede and not was_popped and is_unfinished(state) and (ended := supersede(state.run_id)):
            state, own = ended, ended.transcript()
        runs.append((state, own))
        if summarised:
            missing -= len(_to_send(state, own))
        elif state.summary and _stands_for_session(state, own):
            summarised, missing = state, -state.summary.cut
        if summarised and missing <= 0:
            break
    unfinished = {s.run_id: len(s.records) for s, _ in runs if s.status != "done" and not s.is_over}
    return _joined(runs[::-1], summarised), unfinished


def _stands_for_session(state: RunState, own: list[Message]) -> bool:
    """A summary does not if its run never saw the session, or if what it covers was popped."""
    assert state.summary is not None
    return not state.start["skips_history"] and len(own) >= max(state.summary.cut, 1)


def _joined(runs: list[Run], summarised: RunState | None) -> list[Message]:
    history: list[Message] = []
    was_refused = False
    for state, own in runs:
        own = _to_send(state, own)
        if state.has_reply:
            history = without(history, state.omissions) if state.omissions else history
        elif was_refused and _is_refused(state):  # twice in a row, so the cause may lie further back
            history = without_unanswered(history)
        was_refused = _is_refused(state)
        if state is summarised and state.summary:
            summary_at = max(0, len(history) + state.summary.cut)
            history = mend(state.summary.insert(history, own)[summary_at:])
        else:
            history += mend(own)
    return history


def _to_send(state: RunState, own: list[Message]) -> list[Message]:
    """What was turned down once would have every later message turned down with it."""
    if _is_refused(state):
        return without_unanswered(own)
    if state.end and state.end.get("rejected"):
        return []
    return own


def _is_refused(state: RunState) -> bool:
    return state.end is not None and state.end.get("refused", False)
