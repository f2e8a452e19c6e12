"""Markers of the runs that `recover` should look at, so that it need not read the others.

A marker is set and cleared in the same commit as what it stands for. It is only a hint: `recover` asks the
run's journal what there is to do. Each agent has a space of its own, and each marker's value is a run id.

    now:RUN:N             entry N of the run's inbox is unread
    now:RUN:wake          a delivery was read while the run stood still, and it can go on
    timer:TIME:CALL       a wait times out
    late:TIME:RUN         the run stopped for want of time, or until its budget renews
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..journal.state import RunState

if TYPE_CHECKING:
    from ..journal.records import EndRecord, Record
    from .backend import Backend, Put

_PAGE = 200


def space_of(agent: str) -> str:
    return f"due:{agent}"


def _time(at: float) -> str:
    return f"{at:018.6f}"  # a fixed width, so that keys sort by time


def inbox_key(run_id: str, position: int) -> str:
    return f"now:{run_id}:{position}"


def wake_key(run_id: str) -> str:
    return f"now:{run_id}:wake"


def timer_key(until: float, call_key: str) -> str:
    return f"timer:{_time(until)}:{call_key}"


def late_key(run_id: str, end: EndRecord | None) -> str | None:
    at = goes_on_at(end)
    return None if at is None else f"late:{_time(at)}:{run_id}"


def goes_on_at(end: EndRecord | None) -> float | None:
    """From when `recover` may take a run that stopped though nobody meant it to, or else `None`."""
    if end is None or end["status"] != "stopped":
        return None
    if end.get("reason") in ("deadline", None):  # with no reason, its process was told to exit
        return end.get("at")
    return end.get("renews_at")


def changes(top: RunState, state: RunState, records: Sequence[Record]) -> list[Put]:
    """The markers that change when `state`, which is `top` or one of its delegates, takes these records."""
    run_id = top.run_id
    marked: dict[str | None, bool] = {}
    for record in records:
        if record["type"] == "wait" and record["until"] is not None:
            marked[timer_key(record["until"], state.open[record["call"]].key)] = True
        elif record["type"] == "result" and not record.get("detached"):
            item = state.open.get(record["message"].call_id)
            if item and item.until is not None:
                marked[timer_key(item.until, item.key)] = False
        elif record["type"] == "inbox":
            for position in range(state.inbox_read, record["read"]):
                marked[inbox_key(run_id, position)] = False
            if record["decisions"] and state.status != "running":
                marked[wake_key(run_id)] = True
        elif state is top and (record["type"] == "resume" or record["type"] == "end"):
            marked[late_key(run_id, state.end)] = False
            if state.inbox_read or wake_key(run_id) in marked:
                marked[wake_key(run_id)] = False
            if record["type"] == "end":
                marked[late_key(run_id, record)] = True
    return [
        (space_of(top.start["agent"]), key, run_id if is_set else None)
        for key, is_set in marked.items()
        if key
    ]


def all_keys(top: RunState, inbox_size: int) -> Iterator[str]:
    """Every marker that the run can have."""
    yield wake_key(top.run_id)
    yield from (inbox_key(top.run_id, position) for position in range(inbox_size))
    if late := late_key(top.run_id, top.end):
        yield late
    for state in top.tree():
        for item in (*state.open.values(), *state.detached.values()):
            if item.until is not None:
                yield timer_key(item.until, item.key)


def due_markers(store: Backend, agent: str, since: float, now: float) -> list[tuple[str, str]]:
    """The markers that are due, each with its run. A run that stopped before `since` is left alone."""
    space = space_of(agent)
    return [
        *store.items(space, "now:"),
        *_between(store, space, "timer:", 0, now),
        *_between(store, space, "late:", max(since, 0), now),
    ]


def _between(store: Backend, space: str, prefix: str, first: float, last: float) -> Iterator[tuple[str, str]]:
    after = prefix + _time(first)
    end = f"{prefix}{_time(last)};"  # ";" sorts just after the ":" that follows a key's time
    while page := store.page(space, prefix, after, _PAGE):
        for key, run_id in page:
            if key > end:
                return
            yield key, run_id
        after = page[-1][0]
