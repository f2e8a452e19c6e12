"""Deleting a run, a user, or all that is old. Each can be killed at any point and run again.

They go by the index's entries, never by its rows, so they miss no run that an older release wrote.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from ..core.errors import ConfigError, RunConflict, StoreError
from ..core.ids import ANYONE
from ..core.log import log
from ..core.tuples import NamedTuple
from ..journal.state import DELIVERY, RunState
from . import accounts, index
from .backend import Backend, Put
from .busy import is_claimed
from .erasing import clean_up, erase_run, is_erased, tombstone
from .inbox import Inbox, cancel_reason, post_cancel
from .reindex import reindex
from .runs import UnreadableRun, load_run, log_name, salvage_run
from .session_log import BY_USER, SessionLog
from .sessions import erase_session
from .times import timestamp
from .user_memory import memory_space, notes_space
from .values import commit_all, deletions, digest, scan

_THINNED = "sessions-thinned"  # those that have lost a run, and so may be empty
_PAUSE_S = 0.05
_SETTLING_S = 3600  # a call that began in a budget's period may be settled after it


class Deleted(NamedTuple):
    """What was deleted, or in a dry run would be: the ids of top runs and sessions, and keys of memory."""

    runs: list[str]
    sessions: list[str]
    memory: list[str]


def delete_run(store: Backend, run_id: str, user_id: str | None) -> bool:
    def is_wanted(state: RunState) -> bool:
        if not state.has_started:  # there is no such run, or even its first record is damaged
            return user_id is ANYONE and store.size(log_name(run_id)) > 0
        if user_id not in (ANYONE, state.start["user_id"]):
            return False
        if parent := state.start["parent_run_id"]:
            raise ConfigError(f"run {run_id!r} is a delegate of run {parent!r}, and is deleted only with it")
        return True

    was_there = _delete_if(store, run_id, is_wanted)
    if was_there or is_erased(store, run_id):  # an earlier try may have been killed before this
        _drop_empty_sessions(store)
        clean_up(store, quick=True)
    return was_there


def _delete_if(store: Backend, run_id: str, is_wanted: Callable[[RunState], bool]) -> bool:
    # Read the run before locking it, since the lock would turn away a caller that needs to resume it.
    if not is_wanted(salvage_run(store, run_id)):
        return False
    with store.claim(log_name(run_id)):
        state = salvage_run(store, run_id)
        if not is_wanted(state):
            return False
        puts: list[Put] = [tombstone(run_id)]
        if state.has_started and state.start["session_id"] is not None:
            session = SessionLog(store, state.start["session_id"], state.start["user_id"])
            puts.append((_THINNED, digest(run_id), session.key))
        erase_run(store, state, puts)
    return True


def _drop_empty_sessions(store: Backend) -> list[str]:
    marks = list(scan(store, _THINNED))
    dropped = []
    for key in sorted({key for _, key in marks}):
        session = SessionLog(store, *json.loads(key))
        with suppress(RunConflict, UnreadableRun):  # either way it is not empty
            if session.size() and not any(session.runs()) and erase_session(session, only_if_empty=True):
                dropped.append(session.id)
    commit_all(store, [(_THINNED, mark, None) for mark, _ in marks])
    return dropped


def delete_user(store: Backend, user_id: str, dry_run: bool, timeout_s: float) -> Deleted:
    reindex(store)  # which also finds what an older release left behind when it erased a run
    runs = {entry.run_id: entry for entry in index.entries(store) if entry.user_id == user_id}
    owner = digest(user_id)
    sessions = [SessionLog(store, *json.loads(key[len(owner) :])) for key, _ in scan(store, BY_USER, owner)]
    sessions = [session for session in sessions if session.user_id == user_id]
    found = Deleted(
        _newest_first(runs.values()),
        [session.id for session in sessions if session.size()],
        [key for key, _ in store.items(memory_space(user_id))],
    )
    if dry_run:
        return found

    def is_theirs(state: RunState) -> bool:
        return not state.has_started or state.start["user_id"] == user_id

    deadline = time.monotonic() + timeout_s
    _end_live_runs(store, [entry for entry in runs.values() if entry.status == "running"], deadline)
    steps: list[Callable[[], object]] = [partial(_delete_if, store, each, is_theirs) for each in found.runs]
    steps += [partial(erase_session, session) for session in sessions]
    unreadable = []
    for step in steps:
        try:
            _when_free(step, max(deadline, time.monotonic() + min(timeout_s, 1)))
        except UnreadableRun as error:
            unreadable.append(error)
    # Last, since a run may write to memory for as long as it lives.
    commit_all(store, [*deletions(store, memory_space(user_id)), *deletions(store, notes_space(user_id))])
    _drop_empty_sessions(store)
    clean_up(store, quick=False)
    if unreadable:
        raise StoreError(f"some of this user's data is left, as a newer release wrote it: {unreadable[0]}")
    return found


def _end_live_runs(store: Backend, running: list[index.Entry], deadline: float) -> None:
    for entry in running:
        with suppress(RunConflict, UnreadableRun):
            state = load_run(store, entry.run_id)
            if state.has_started and state.start["user_id"] == entry.user_id:
                post_cancel(store, state, "cancelled")
    for entry in running:
        while is_claimed(store, entry.run_id):
            if time.monotonic() > deadline:
                raise RunConflict(
                    f"run {entry.run_id!r} was cancelled, but is still under way, most likely in a tool; "
                    "nothing was deleted, so try again when it has stopped",
                    reason="in_use",
                )
            time.sleep(_PAUSE_S)


def _when_free(step: Callable[[], object], deadline: float) -> None:
    while True:
        try:
            step()
            return
        except RunConflict:
            if time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE_S)


def prune(store: Backend, older_than: timedelta | datetime, agent: str | None, dry_run: bool) -> Deleted:
    if not isinstance(older_than, (timedelta, datetime)):  # a bare 30 could mean seconds or days
        raise ConfigError(
            f"older_than is a timedelta, such as timedelta(days=30), or a datetime, not {older_than!r:.80}"
        )
    cutoff = timestamp("older_than", older_than)
    if not dry_run:
        reindex(store)
    old = {
        entry.run_id: entry
        for entry in index.entries(store)
        if entry.active_at <= cutoff and entry.status not in ("running", "paused")
        if agent in (None, entry.agent)
    }

    def is_wanted(state: RunState) -> bool:
        if not state.has_started:
            return True
        is_the_same = state.start["started_at"] == old[state.run_id].started_at
        was_resumed = any(each["type"] == "resume" and each.get("at", 0) > cutoff for each in state.records)
        return is_the_same and not was_resumed and not _is_waited_on(store, state)

    runs = []
    for run_id in reversed(_newest_first(old.values())):  # oldest first, so that a kill leaves no gaps
        try:
            if is_wanted(salvage_run(store, run_id)) if dry_run else _delete_if(store, run_id, is_wanted):
                runs.append(run_id)
        except (RunConflict, UnreadableRun) as error:
            log.warning("run %r is not pruned: %s", run_id, error)
    runs.reverse()
    if dry_run:
        return Deleted(runs, _left_empty(store, [old[run_id] for run_id in runs]), [])
    sessions = _drop_empty_sessions(store)
    _drop_past_accounts(store, min(cutoff, time.time() - _SETTLING_S))
    clean_up(store, quick=False)
    return Deleted(runs, sessions, [])


def _is_waited_on(store: Backend, state: RunState) -> bool:
    """Whether the run is unfinished: under way, or owed a decision or a delivery."""
    if state.status in ("running", "paused"):
        return True
    if not state.is_over:
        return any(item.pending_reason for _, item in state.unfinished_calls())
    waits = [item for run in state.tree() for item in run.detached.values() if item.wait]
    if not waits or cancel_reason(Inbox(store, state).read()) == "cancelled":
        return False
    follow_ups = [f"{item.key}:{DELIVERY}" for item in waits]
    return not all(store.size(log_name(run_id)) or is_erased(store, run_id) for run_id in follow_ups)


def _left_empty(store: Backend, going: list[index.Entry]) -> list[str]:
    ids = {entry.run_id for entry in going}
    places = {(entry.session_id, entry.user_id) for entry in going}
    sessions = [SessionLog(store, id, user_id) for id, user_id in places if id is not None]
    empty = []
    for session in sorted(sessions, key=lambda session: session.key):
        with suppress(UnreadableRun):
            if session.size() and all(state.run_id in ids for state, _ in session.runs()):
                empty.append(session.id)
    return empty


def _drop_past_accounts(store: Backend, cutoff: float) -> None:
    for key, _ in scan(store, accounts.ACCOUNTS):
        ended_at, _, account_id = key.partition(":")
        if float(ended_at) > cutoff:
            return
        account, settlements = accounts.names_of(account_id)
        commit_all(store, [*deletions(store, settlements), (accounts.ACCOUNTS, key, None)], erase=account)


def _newest_first(entries: Iterable[index.Entry]) -> list[str]:
    return [each.run_id for each in sorted(entries, key=lambda e: index.row_key(e.run_id, e.started_at))]
