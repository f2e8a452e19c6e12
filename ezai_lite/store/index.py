"""The index of top runs. It changes in the same commit as a run's log.

An *entry*, in the space `runs:STATUS`, is the authority: older releases that share the store read and write
these too. But entries sort by run id, so listings page through *rows*, whose keys sort newest first:

    newest    newest:user:U    newest:session:S    newest:agent:A       for as long as the run exists
    newest:STATUS    newest:STATUS:user:U                               while it has that status

Most runs are done, so that status has no rows of its own. An older release writes no rows and deletes none.
So a row is only a hint, which a listing checks against the journal, and `reindex.py` makes up for the rest.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Sequence
from typing import get_args

from ..core.log import log
from ..core.tuples import NamedTuple
from ..journal.records import Record, StartRecord, Status
from ..journal.state import RunState
from .backend import Backend, Put
from .values import digest, scan

STATUSES: tuple[Status, ...] = get_args(Status)
NOT_DONE = tuple(status for status in STATUSES if status != "done")
ALL = "newest"
_LAST_MICROSECOND = 10**17 - 1


class Entry(NamedTuple):
    """What the index knows of a run. `active_at` is when it last began, was resumed or ended."""

    run_id: str
    status: Status
    started_at: float
    active_at: float
    user_id: str | None
    session_id: str | None
    agent: str


class Row(NamedTuple):
    """A run's place in time, and digests of what it can be looked up by."""

    key: str
    user: str
    session: str
    agent: str

    @property
    def run_id(self) -> str:
        return self.key.partition(":")[2]

    @property
    def value(self) -> str:
        return f"{self.user} {self.session} {self.agent}"


def time_key(at: float) -> str:
    return f"{_LAST_MICROSECOND - round(min(max(at, 0), 9e10) * 1e6):017d}"


def row_key(run_id: str, started_at: float) -> str:
    return f"{time_key(started_at)}:{run_id}"


def row_of_entry(entry: Entry) -> Row:
    key = row_key(entry.run_id, entry.started_at)
    return Row(key, digest(entry.user_id), digest(entry.session_id), digest(entry.agent))


def row_of_start(run_id: str, start: StartRecord) -> Row:
    key = row_key(run_id, start["started_at"])
    return Row(key, digest(start["user_id"]), digest(start["session_id"]), digest(start["agent"]))


def space_of(status: str | None = None, **by: str) -> str:
    """The rows with that status, if one is given, and with that digest."""
    space = f"{ALL}:{status}" if status else ALL
    return space + "".join(f":{field}:{value}" for field, value in by.items())


def lasting_rows(row: Row, value: str | None) -> list[Put]:
    """Here and in `status_rows` the widest space is last, so a run that is in that one is in them all."""
    spaces = [space_of(user=row.user), space_of(agent=row.agent), ALL]
    if row.session != digest(None):
        spaces.insert(0, space_of(session=row.session))
    return [(space, row.key, value) for space in spaces]


def status_rows(row: Row, status: str, value: str | None) -> list[Put]:
    if status == "done":
        return []
    return [(space, row.key, value) for space in (space_of(status, user=row.user), space_of(status))]


def changes(state: RunState, records: Sequence[Record]) -> list[Put]:
    """What changes when a top run takes these records."""
    start = state.start if state.has_started else None
    status: Status | None = None
    times: dict[str, float] = {}
    for record in records:
        if record["type"] == "start":
            start, status = record, "running"
        elif record["type"] == "resume":
            status, times = "running", {"resumed_at": record.get("at", time.time())}
        elif record["type"] == "end":
            status, times = record["status"], {"ended_at": round(time.time(), 6)}
    if start is None or status is None:
        return []
    entry = {
        "started_at": start["started_at"],
        "user_id": start["user_id"],
        "session_id": start["session_id"],
        "agent": start["agent"],
        **times,
    }
    row = row_of_start(state.run_id, start)
    puts: list[Put] = []
    if state.has_started and state.status != status:
        puts += [(f"runs:{state.status}", state.run_id, None), *status_rows(row, state.status, None)]
    if status == "running":  # on a resume too, since an older release may have started it
        puts += lasting_rows(row, row.value)
    return [*puts, *status_rows(row, status, row.value), (f"runs:{status}", state.run_id, json.dumps(entry))]


def row_removal(row: Row) -> list[Put]:
    return [*(put for each in NOT_DONE for put in status_rows(row, each, None)), *lasting_rows(row, None)]


def removal(state: RunState) -> list[Put]:
    """What takes a top run out of the index, even if its journal is too damaged to tell its status."""
    rows = row_removal(row_of_start(state.run_id, state.start)) if state.has_started else []
    return [*rows, *((f"runs:{status}", state.run_id, None) for status in STATUSES)]


def entries(store: Backend) -> Iterator[Entry]:
    """Every top run, whichever release wrote it. A run may come more than once.

    A run that changes its status meanwhile passes through `running`, so the others are read on both sides.
    """
    at_rest: tuple[Status, ...] = ("paused", "stopped", "failed")
    order: tuple[Status, ...] = (*at_rest, "running", *at_rest, "done")
    for status in order:
        yield from _entries(store, status)


def _entries(store: Backend, status: Status) -> Iterator[Entry]:
    for run_id, line in scan(store, f"runs:{status}"):
        try:
            saved = json.loads(line)
            started_at = float(saved["started_at"])
            active_at = float(saved.get("ended_at") or saved.get("resumed_at") or started_at)
            owners = saved["user_id"], saved["session_id"], saved["agent"]
        except (LookupError, TypeError, ValueError):
            log.warning("run %r is passed over: its entry in the index is damaged", run_id)
            continue
        yield Entry(run_id, status, started_at, active_at, *owners)


def running_since(store: Backend, agent: str, since: float) -> list[str]:
    """The agent's runs that were started or resumed since then and have not ended, live or dead."""
    running = _entries(store, "running")
    return [entry.run_id for entry in running if entry.agent == agent and entry.active_at >= since]
