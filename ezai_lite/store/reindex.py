"""Bringing the rows of `index.py` in line with its entries, for what an older release wrote or erased.

Every step can be repeated, and others may use the store meanwhile. The mark that says it was done goes last.
"""

from __future__ import annotations

from contextlib import suppress

from ..core.errors import RunConflict, StoreError
from ..core.log import log
from ..journal.state import RunState
from . import index
from .backend import Backend, Put
from .erasing import erase_run
from .index import Row
from .runs import UnreadableRun, load_run, log_name
from .session_log import BY_USER, SESSIONS, by_user_key
from .values import commit_all, scan

_MARK = "index"
_FLUSH_AT = 900


def is_indexed(store: Backend) -> bool:
    """Index a store that never was. False if that cannot be done, as on a replica that is only read."""
    if not store.items(_MARK):
        try:
            reindex(store)
        except StoreError as error:
            log.warning("the store could not be indexed, so this listing reads all of it: %s", error)
            return False
    return True


def reindex(store: Backend) -> None:
    _index_runs(store)
    listed = {key for key, _ in scan(store, BY_USER)}
    wanted = (by_user_key(key) for key, _ in scan(store, SESSIONS))
    commit_all(store, [(BY_USER, key, "") for key in wanted if key not in listed])
    store.put(_MARK, "version", "1")


def _index_runs(store: Backend) -> None:
    # For each status, and for all runs under `None`: each row's key, and whether it has an entry.
    has_entry = {
        status: dict.fromkeys((key for key, _ in scan(store, index.space_of(status))), False)
        for status in (None, *index.NOT_DONE)
    }
    puts: list[Put] = []
    for entry in index.entries(store):
        key = index.row_key(entry.run_id, entry.started_at)
        if entry.status != "done":
            if key not in has_entry[entry.status]:
                row = index.row_of_entry(entry)
                puts += index.status_rows(row, entry.status, row.value)
            has_entry[entry.status][key] = True
        if key not in has_entry[None]:
            row = index.row_of_entry(entry)
            puts += index.lasting_rows(row, row.value)
        has_entry[None][key] = True
        if len(puts) >= _FLUSH_AT:
            commit_all(store, puts)
            puts = []
    commit_all(store, puts)

    for status, keys in has_entry.items():
        for key in [key for key, is_known in keys.items() if not is_known]:
            if value := dict(store.items(index.space_of(status), key)).get(key):
                with suppress(RunConflict):  # someone is using the run; the next pass will see
                    _drop_if_stale(store, Row(key, *value.split()), status)


def _drop_if_stale(store: Backend, row: Row, status: str | None) -> None:
    name = log_name(row.run_id)
    if not store.size(name):  # an older release erased the run, and left what it did not know of
        with store.claim(name):
            if not store.size(name):
                erase_run(store, RunState(row.run_id), index.row_removal(row))
        return
    try:
        state = load_run(store, row.run_id, delegates=False)
    except UnreadableRun:
        return
    stale: list[Put] = []
    if not state.has_started or index.row_of_start(row.run_id, state.start) != row:  # the id was used again
        stale = index.row_removal(row)
    elif status and status != state.status:
        stale = index.status_rows(row, status, None)
    if stale:
        store.append(name, len(state.records), [], stale)  # refused if the run has moved on since
