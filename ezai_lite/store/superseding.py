"""When a session moves on, its unfinished runs end for good.

The model may now be asked for the same thing again, so an earlier run must never go on to do it as well.
"""

from __future__ import annotations

from ..core.errors import RunConflict
from ..journal.state import DELIVERY, RunState
from .backend import Backend
from .inbox import end_for_good
from .session_log import session_of
from .stored_writer import StoredWriter

_MAX_TRIES = 100


def is_unfinished(state: RunState) -> bool:
    return state.has_started and state.next_step({}) != "done" and not state.is_over


def waits_for_a_person(state: RunState) -> bool:
    return any(item.pending_reason != "waiting" for _, item in state.pending(state.decisions))


def supersede(store: Backend, run_id: str, *, spare_people: bool = False) -> RunState | None:
    """End a run if it is unfinished, and return it as it then is. `None` if someone is running it.

    That someone looks at the session when the run pauses: see `has_moved_on`.
    """
    writer = StoredWriter(store, RunState(run_id))
    try:
        writer.claim(writer.state)
    except RunConflict:
        return None
    try:
        for tries_left in reversed(range(_MAX_TRIES)):
            writer.load()
            if not is_unfinished(writer.state) or (spare_people and waits_for_a_person(writer.state)):
                break
            try:
                end_for_good(writer, "superseded")
                break
            except RunConflict:  # a holder that lost its claim has written once more
                if not tries_left:
                    raise
        return writer.state
    finally:
        writer.release(writer.state)


def has_moved_on(store: Backend, state: RunState) -> bool:
    """Whether this run waits for something, although a later message has come in its session."""
    place = session_of(store, state)
    if place is None or not any(state.pending({})):
        return False
    session, position = place
    return any(later.start["trigger"] != DELIVERY for later, _ in session.runs(start=position + 1))
