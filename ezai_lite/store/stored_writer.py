"""The writer of a run that lives in a store.

Two things keep two processes from running one call. Whoever works on a run holds its claim, a lock that
dies with its process. Without it, a second process could see a call that has started but not finished, and
wrongly conclude that its process had crashed. And each append names the position that it expects, so a
holder that has lost its claim unawares fails on its next write.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager

from ..core.errors import RunConflict
from ..journal.records import Record
from ..journal.state import RunState
from .backend import Backend, Put
from .runs import load_run, log_name, save_records
from .writer import JournalWriter


class StoredWriter(JournalWriter):
    store: Backend

    def __init__(self, store: Backend, state: RunState) -> None:
        super().__init__(state)
        self.store = store
        self._claims: dict[str, AbstractContextManager[object]] = {}

    def load(self) -> None:
        """Read the top run, and its delegates, from the store."""
        self.state = load_run(self.store, self.state.run_id)

    def claim(self, state: RunState) -> None:
        claim = self.store.claim(log_name(state.run_id))
        claim.__enter__()
        self._claims[state.run_id] = claim

    def release(self, state: RunState) -> bool:
        claim = self._claims.pop(state.run_id, None)
        if claim is not None:
            claim.__exit__(None, None, None)
        return claim is not None

    def reclaim(self) -> bool:
        """Claim the top run again. False if someone else has it, or has written to it since."""
        try:
            self.claim(self.state)
        except RunConflict:
            return False
        if self.store.size(log_name(self.state.run_id)) == len(self.state.records):
            return True
        self.release(self.state)
        return False

    def confirm(self, states: Iterable[RunState]) -> None:
        if confirm := getattr(self.store, "confirm", None):  # a store need not inherit from ours
            for state in states:
                confirm(log_name(state.run_id))

    def _save(self, state: RunState, records: list[Record], puts: list[Put], happened: bool) -> None:
        try:
            save_records(self.store, self.state, state, records, puts)
        except BaseException:
            self.has_failed = True
            if happened:
                self._unsaved[state.run_id] = records, puts
            raise
        self.has_committed = True
