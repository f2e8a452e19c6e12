"""Listing the runs of a store, newest first, at a cost that goes by what is returned."""

from __future__ import annotations

from collections.abc import Iterator

from ..core.errors import ConfigError
from ..core.ids import ANYONE, to_id
from ..core.log import log
from ..journal.result import Result
from . import index
from .backend import Backend
from .index import STATUSES, Row
from .reindex import is_indexed
from .runs import UnreadableRun, load_run
from .times import When, timestamp
from .values import digest, scan


def list_runs(
    store: Backend,
    status: str | None,
    wanted: dict[str, str | None],
    since: When | None,
    before: Result | str | When | None,
    limit: int | None,
) -> list[Result]:
    """`wanted` has any of `session`, `user` and `agent`, with the one that fewest runs share first."""
    if status not in (None, *STATUSES):
        raise ConfigError(f"status is one of {', '.join(STATUSES)}, not {status!r}")
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise ConfigError(f"limit is a whole number of 0 or more, not {limit!r}")
    after = _cursor(store, before, wanted.get("user", ANYONE))
    last = _past(0 if since is None else timestamp("since", since))
    digests = {field: digest(value) for field, value in wanted.items()}
    results: list[Result] = []
    if limit == 0:
        return results
    for row in _rows(store, _narrowest(status, digests), after, limit):
        if row.key > last:
            break
        if row._asdict().items() >= digests.items() and (result := _checked(store, row, status, wanted)):
            results.append(result)
            if len(results) == limit:
                break
    return results


def _past(at: float) -> str:
    """A key just after those of the runs that began at this time."""
    return index.time_key(at) + ";"  # which sorts after the ":" that follows a key's time


def _cursor(store: Backend, before: Result | str | When | None, user_id: str | None) -> str:
    if before is None:
        return ""
    if isinstance(before, str):
        state = load_run(store, to_id("before", before), delegates=False, stop=1)
        if not state.has_started or user_id not in (ANYONE, state.start["user_id"]):
            raise ConfigError(f"there is no run {before!r} to list the runs before")
        return index.row_key(before, state.start["started_at"])
    if isinstance(before, Result):
        if before.started_at is None:
            raise ConfigError(f"run {before.run_id!r} never started, so no run comes before it")
        return index.row_key(before.run_id, before.started_at)
    return _past(timestamp("before", before))


def _narrowest(status: str | None, digests: dict[str, str]) -> str:
    """The space whose rows hold the fewest runs that are not wanted."""
    if status in index.NOT_DONE and "session" not in digests:
        if "user" in digests:
            return index.space_of(status, user=digests["user"])
        return index.space_of(status)
    for field, value in digests.items():
        return index.space_of(None, **{field: value})
    return index.ALL


def _rows(store: Backend, space: str, after: str, limit: int | None) -> Iterator[Row]:
    if is_indexed(store):
        for key, value in scan(store, space, after=after, first_page=limit or 1000):
            yield Row(key, *value.split())
    else:
        yield from sorted({row for row in map(index.row_of_entry, index.entries(store)) if row.key > after})


def _checked(store: Backend, row: Row, status: str | None, wanted: dict[str, str | None]) -> Result | None:
    """The row's run, if it still is what the row says."""
    try:
        state = load_run(store, row.run_id)
    except UnreadableRun as error:
        log.warning("run %r is left out of the list: %s", row.run_id, error)
        return None
    if not state.has_started or status not in (None, state.status):
        return None
    start = state.start
    actual = {"session": start["session_id"], "user": start["user_id"], "agent": start["agent"]}
    if actual.items() >= wanted.items() and index.row_key(row.run_id, start["started_at"]) == row.key:
        return Result(state)
    return None
