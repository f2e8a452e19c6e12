"""The index of top runs by status. Older releases that share the store read and write these same entries."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import get_args

from ..journal.records import Record, Status
from ..journal.state import RunState
from .backend import Backend, Put

STATUSES: tuple[Status, ...] = get_args(Status)


def changes(state: RunState, records: Sequence[Record]) -> list[Put]:
    """The entries that change when a top run takes these records."""
    start = state.start if state.has_started else None
    status: Status | None = None
    resumed_at = None
    for record in records:
        if record["type"] == "start":
            start, status = record, "running"
        elif record["type"] == "resume":
            status, resumed_at = "running", record.get("at")
        elif record["type"] == "end":
            status = record["status"]
    if start is None or status is None:
        return []
    entry = {
        "started_at": start["started_at"],
        "user_id": start["user_id"],
        "session_id": start["session_id"],
        "agent": start["agent"],
    }
    if status == "running" and resumed_at:
        entry["resumed_at"] = resumed_at  # `recover` goes by this, without reading the run
    leaves: list[Put] = []
    if state.has_started and state.status != status:
        leaves.append((f"runs:{state.status}", state.run_id, None))
    return [*leaves, (f"runs:{status}", state.run_id, json.dumps(entry))]


def removal(state: RunState) -> list[Put]:
    """What takes a top run out of the index."""
    return [(f"runs:{state.status}", state.run_id, None)]


def running_since(store: Backend, agent: str, since: float) -> list[str]:
    """The agent's runs that were started or resumed since then and have not ended, live or dead."""
    found = []
    for run_id, line in store.items("runs:running"):
        entry = json.loads(line)
        if entry["agent"] == agent and entry.get("resumed_at", entry["started_at"]) >= since:
            found.append(run_id)
    return found
