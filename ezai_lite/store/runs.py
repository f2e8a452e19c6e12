"""Runs in a store: one log for each. The index and the markers change in the same commit as the log."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

from ..core.errors import ConfigError, StoreError
from ..core.ids import ANYONE
from ..journal.records import Record, decode, encode
from ..journal.result import Result
from ..journal.state import RunState
from . import due, index
from .backend import Backend, Put

_DAMAGE = (AttributeError, LookupError, TypeError, ValueError, RecursionError, ConfigError)


class UnreadableRun(StoreError):
    """The store works, but this one run is damaged, or a newer release wrote it."""


def log_name(run_id: str) -> str:
    """The name of a run's log, and of the claim on it."""
    return f"run:{run_id}"


def load_run(store: Backend, run_id: str, *, delegates: bool = True, stop: int | None = None) -> RunState:
    """The run's state, which has not started if there is no such run. `stop` ends the run's own log early."""

    def read(wanted: str) -> list[Record]:
        if wanted != run_id and not delegates:
            return []
        lines = store.read(log_name(wanted))
        if wanted == run_id:
            lines = lines[:stop]
        return [_decoded(line) for line in lines]

    try:
        return RunState(run_id).load(read)
    except _DAMAGE as error:
        raise UnreadableRun(f"the stored run {run_id!r} is damaged: {error!r}") from error


def salvage_run(store: Backend, run_id: str) -> RunState:
    """As much of a run and its delegates as comes before any damage: enough to erase it, never to run it.

    A newer release's run is still refused, since that release may keep more of it than we know of.
    """

    def fold(state: RunState) -> RunState:
        with suppress(*_DAMAGE):
            for line in store.read(log_name(state.run_id)):
                state.apply(_decoded(line))
        for child in state.children.values():
            fold(child)
        return state

    return fold(RunState(run_id))


def _decoded(line: str) -> Record:
    try:
        return decode(json.loads(line))
    except StoreError as error:
        raise UnreadableRun(str(error)) from None


def save_records(
    store: Backend, top: RunState, state: RunState, records: Sequence[Record], puts: Sequence[Put]
) -> None:
    """Commit records that `state` has not applied yet. It is `top`, or one of its delegates."""
    changes = [*puts, *due.changes(top, state, records)]
    if state is top:
        changes += index.changes(state, records)
    # A back end may apply puts in any order, so only the last for each key is sent.
    latest = {(space, key): (space, key, value) for space, key, value in changes}
    lines = [json.dumps(encode(record)) for record in records]
    store.append(log_name(state.run_id), len(state.records), lines, list(latest.values()))


def find_result(store: Backend, run_id: str, user_id: str | None) -> Result | None:
    state = load_run(store, run_id)
    if not state.has_started or user_id not in (ANYONE, state.start["user_id"]):
        return None
    return Result(state)
