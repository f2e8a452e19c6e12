"""Which of a session's earlier runs are under way, for a message that does not want to overlap them."""

from __future__ import annotations

from collections.abc import Iterator

from ..core.errors import RunConflict
from ..core.stop import Stop
from ..journal.state import RunState
from .backend import Backend
from .inbox import post_cancel
from .runs import load_run, log_name
from .session_log import SessionLog

_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 0.25


def busy_runs(session: SessionLog, position: int, own_id: str) -> dict[int, RunState]:
    """By position, the runs before `position` that someone is running. A paused or dead run is not."""
    return {at: state for at, state in _earlier(session, position, own_id) if _is_busy(session, at, state)}


def wait_for_turn(session: SessionLog, position: int, own_id: str, stop: Stop, *, interrupt: bool) -> None:
    pause_s = _FIRST_PAUSE_S
    for at, state in busy_runs(session, position, own_id).items():
        while _is_busy(session, at, state):
            if interrupt and state.has_started:
                post_cancel(session.store, state, "superseded")
            stop.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
            state = load_run(session.store, state.run_id, delegates=False)


def _earlier(session: SessionLog, position: int, own_id: str) -> Iterator[tuple[int, RunState]]:
    for at, entry in session.entries(0, position):
        if entry.get("run", own_id) != own_id:
            state = load_run(session.store, entry["run"], delegates=False)
            yield at, state
            if state.summary:  # the session's history goes no further back either
                return


def _is_busy(session: SessionLog, at: int, state: RunState) -> bool:
    # A run takes its claim, then its place in the session, and only then writes its first record.
    if state.has_started and not (state.status == "running" and session.is_at(state, at)):
        return False
    return is_claimed(session.store, state.run_id)


def is_claimed(store: Backend, run_id: str) -> bool:
    """Whether someone holds the run. Asking takes a free claim for an instant, so ask sparingly."""
    try:
        with store.claim(log_name(run_id)):
            return False
    except RunConflict:
        return True
