"""Runs in a store: one log for each, and an index of top runs by status that changes in the same commit."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..core.errors import ConfigError, StoreError
from ..core.ids import ANYONE
from ..journal.records import Record, decode, encode
from ..journal.result import Result
from ..journal.state import RunState
from .backend import Backend, Put

STATUSES = ("running", "paused", "done", "stopped", "failed")
_INDEXED = ("started_at", "user_id", "session_id", "agent")  # the fields of `start` in an index entry


def log_name(run_id: str) -> str:
    """The name of a run's log, and of the claim on it."""
    return f"run:{run_id}"


def load_run(store: Backend, run_id: str, *, delegates: bool = True) -> RunState:
    """The run's state; it has no records if there is no such run."""

    def read(wanted: str) -> list[Record]:
        lines = store.read(log_name(wanted)) if delegates or wanted == run_id else []
        return [decode(json.loads(line)) for line in lines]

    try:
        return RunState(run_id).load(read)
    except (AttributeError, LookupError, TypeError, ValueError, ConfigError) as error:
        raise StoreError(f"the stored run {run_id!r} is damaged: {error!r}") from error


def save_records(store: Backend, state: RunState, records: Sequence[Record]) -> None:
    """Commit records that `state` has not applied yet."""
    start, before = state.start or records[0], state.status if state.start else None
    after = before
    for record in records:
        if record["type"] in ("start", "resume", "end"):
            after = record.get("status", "running")
    puts: list[Put] = []
    if after != before and not start["parent_run_id"]:
        entry = json.dumps({key: start[key] for key in _INDEXED})
        puts = [(f"runs:{before}", state.run_id, None), (f"runs:{after}", state.run_id, entry)]
    store.append(log_name(state.run_id), len(state.records), [json.dumps(encode(r)) for r in records], puts)


def erase_run(store: Backend, state: RunState) -> None:
    for run in reversed(list(state.tree())):  # delegates first, so that none is left unreachable
        store.erase(log_name(run.run_id), [(f"runs:{run.status}", run.run_id, None)])


def find_result(store: Backend, run_id: str, user_id: str | None) -> Result | None:
    state = load_run(store, run_id)
    return Result(state) if state.start and user_id in (ANYONE, state.start["user_id"]) else None


def list_runs(
    store: Backend, status: str | None, wanted: dict[str, str | None], limit: int | None
) -> list[Result]:
    if status not in (None, *STATUSES):
        raise ConfigError(f"status is one of {', '.join(STATUSES)}, not {status!r}")
    found = {}
    for each in [status] if status else STATUSES:
        for run_id, line in store.items(f"runs:{each}"):
            if (entry := json.loads(line)).items() >= wanted.items():
                found[run_id] = entry["started_at"]
    newest = sorted(found, key=found.__getitem__, reverse=True)[:limit]
    results = [find_result(store, run_id, wanted.get("user_id", ANYONE)) for run_id in newest]
    return [result for result in results if result and status in (None, result.status)]  # some have moved on
