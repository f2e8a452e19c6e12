"""Listing the runs of a store."""

from __future__ import annotations

import json

from ..core.errors import ConfigError, StoreError
from ..core.ids import ANYONE
from ..core.log import log
from ..journal.result import Result
from .backend import Backend
from .index import STATUSES
from .runs import find_result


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
    results = []
    for run_id in sorted(found, key=found.__getitem__, reverse=True)[:limit]:
        try:
            result = find_result(store, run_id, wanted.get("user_id", ANYONE))
        except StoreError as error:
            log.warning("run %r is left out of the list: %s", run_id, error)
            continue
        if result and status in (None, result.status):  # it may have moved on
            results.append(result)
    return results
