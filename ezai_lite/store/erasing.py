"""Erasing a run, with all that was stored beside its journal."""

from __future__ import annotations

from collections.abc import Sequence

from ..journal.state import RunState
from . import callbacks, due, index
from .backend import Backend, Put
from .inbox import Inbox
from .prompts import release_prompts
from .runs import log_name

TOMBSTONES = "erased"  # the ids of runs that must not be started again


def erase_run(store: Backend, state: RunState, puts: Sequence[Put] = ()) -> None:
    """Erase a top run, whose claim the caller holds, and commit `puts` with the last of it.

    The run's own log goes last, since all else is found through it. So this can be killed and run again.
    """
    if not state.has_started:
        return
    inbox = Inbox(store, state)
    for call_key, _ in store.items(callbacks.space_of(state.run_id)):
        store.put(callbacks.space_of(state.run_id), call_key, None)
    markers = due.space_of(state.start["agent"])
    for key in due.all_keys(state, store.size(inbox.log)):
        store.put(markers, key, None)
    store.erase(inbox.log, [])
    for delegate in reversed(list(state.tree())[1:]):
        store.erase(log_name(delegate.run_id), release_prompts(store, delegate.run_id))
    store.erase(log_name(state.run_id), [*release_prompts(store, state.run_id), *index.removal(state), *puts])


def is_erased(store: Backend, run_id: str) -> bool:
    """Whether this id had a run that was deleted. To run it again could repeat what that run did."""
    return any(key == f"{run_id}\n" for key, _ in store.items(TOMBSTONES, f"{run_id}\n"))


def tombstone(run_id: str) -> Put:
    # The line end keeps a look-up, which is by prefix, from reading every id that begins with this one.
    return TOMBSTONES, f"{run_id}\n", ""
