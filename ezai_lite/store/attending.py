"""Bringing a run that stands still up to date with its inbox and its session. Nothing here runs the run."""

from __future__ import annotations

from ..journal.state import RunState
from .backend import Backend
from .inbox import cancel_reason, copy_of, end_for_good, unread
from .stored_writer import StoredWriter
from .superseding import has_moved_on


def needs_attention(store: Backend, state: RunState) -> bool:
    """Whether `catch_up` has something to do. This is asked without the claim."""
    if not state.has_started or state.status == "done" or state.is_over:
        return False
    if any(entry["kind"] != "seal" for entry in unread(store, state)):
        return True
    return state.status != "running" and has_moved_on(store, state)


def catch_up(writer: StoredWriter) -> None:
    """Copy in the inbox, and end the run if it was cancelled or its session has moved on.

    It needs the claim.
    """
    store, state = writer.store, writer.state
    if not state.has_started or state.status == "done" or state.is_over:
        return
    entries = unread(store, state)
    if reason := cancel_reason(entries):
        end_for_good(writer, reason)
    elif has_moved_on(store, state):
        end_for_good(writer, "superseded")
    elif copy := copy_of(entries, state):
        writer.commit(state, copy)


def look_again(writer: StoredWriter, *, may_go_on: bool) -> bool:
    """What a holder does once it has released the claim, since a sender may just have found that taken.

    True if the paused run can go on after all. The writer then holds the claim again.
    """
    store, state = writer.store, writer.state
    while needs_attention(store, state) and writer.reclaim():
        catch_up(writer)
        if may_go_on and state.status == "paused" and state.next_step(state.decisions) != "paused":
            return True
        writer.release(state)
    return False


def attend(store: Backend, run_id: str) -> RunState:
    """Catch a run up, unless someone holds it and so will do that. Return it as it then is."""
    writer = StoredWriter(store, RunState(run_id))
    try:
        writer.load()
        look_again(writer, may_go_on=False)
    finally:
        writer.release(writer.state)
    return writer.state
