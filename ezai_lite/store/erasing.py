"""Erasing one run, with all that was stored beside its journal."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ..journal.state import RunState
from . import callbacks, due, index, prompts
from .backend import Backend, Put
from .inbox import Inbox, end_for_good
from .runs import UnreadableRun, load_run, log_name
from .stored_writer import StoredWriter
from .superseding import is_unfinished
from .values import commit_all, deletions, digest

TOMBSTONES = "erased"  # digests of the ids of runs that must not be started again


def erase_run(store: Backend, state: RunState, puts: Sequence[Put] = ()) -> None:
    """Erase a top run, whose claim the caller holds, and commit `puts` with the last of it.

    The run's own log goes last, since all else is found through it. So this can be killed and run again.
    Follow it, or the last of many, with `clean_up`.
    """
    run_id = state.run_id
    if is_unfinished(state):
        # Were we killed halfway, a resume would find a delegate's journal empty, and repeat its calls.
        with suppress(UnreadableRun):  # a damaged run cannot be resumed anyway
            writer = StoredWriter(store, load_run(store, run_id))
            end_for_good(writer, "cancelled")
    commit_all(store, deletions(store, callbacks.space_of(run_id)))
    if state.has_started:
        inbox, markers = Inbox(store, state), due.space_of(state.start["agent"])
        keys = set(due.all_keys(state, store.size(inbox.log)))
        commit_all(store, [(markers, key, None) for key in keys], erase=inbox.log)

    delegates = [run.run_id for run in state.tree()][1:]
    lost_in_damage = prompts.delegates_noted(store, run_id) - set(delegates)
    for delegate in reversed([*delegates, *lost_in_damage]):
        store.erase(log_name(delegate), [])
    last = [*prompts.release(store, run_id), *index.removal(state), *puts]
    commit_all(store, last, erase=log_name(run_id))
    if state.has_started and store.size(inbox.log):  # a sender got in between, and still saw the run
        store.erase(inbox.log, inbox.unmarking(0, store.size(inbox.log)))


def clean_up(store: Backend, *, quick: bool) -> None:
    """Delete the prompts that only erased runs had sent, and have the back end clean its files."""
    prompts.sweep(store)
    store.scrub(quick=quick)


def is_erased(store: Backend, run_id: str) -> bool:
    """Whether this id had a run that was deleted. To run it again could repeat what that run did."""
    return bool(store.items(TOMBSTONES, digest(run_id)))


def tombstone(run_id: str) -> Put:
    return TOMBSTONES, digest(run_id), ""
