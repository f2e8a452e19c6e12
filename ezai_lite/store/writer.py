"""The one writer of a run's journal and of its delegates'. Nothing else appends to a run.

A record is stored first, and changes the state only then, so nobody acts on what a crash could lose.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from ..core.errors import Cancelled
from ..core.messages import Message
from ..journal.state import RunState

if TYPE_CHECKING:
    from ..journal.records import EndRecord, Record
    from .backend import Backend, Put

T = TypeVar("T")


class JournalWriter:
    """`state` is the top run's. Any thread may call any method.

    Here a journal is just its state's list of records. `StoredWriter` adds the store, and the claims.
    """

    store: Backend | None = None

    def __init__(self, state: RunState) -> None:
        self.state = state
        self.has_failed = False  # whether a write went wrong, so that the store may lack something
        self.has_committed = False  # to the store
        self._lock = threading.RLock()
        self._unsaved: dict[str, tuple[list[Record], list[Put]]] = {}  # goes with that run's next commit
        self._begun: set[str] = set()
        self._closed: set[str] = set()

    def claim(self, state: RunState) -> None:
        """Lock the run against every other thread and process, or raise `RunConflict`."""

    def release(self, state: RunState) -> bool:
        """Give up the claim. Tell whether there was one."""
        return False

    def confirm(self, states: Iterable[RunState]) -> None:
        """Raise `RunConflict` if the claim on one of these runs is known to be lost."""

    def _save(self, state: RunState, records: list[Record], puts: list[Put], happened: bool) -> None:
        raise NotImplementedError

    def commit(
        self, state: RunState, *records: Record, puts: Sequence[Put] = (), happened: bool = False
    ) -> None:
        """Store the records and `puts` in one commit, and then apply the records.

        What has `happened` (money spent, a tool's result) survives a failed write, and goes with the next.
        """
        with self._lock:
            if state.is_over:
                raise Cancelled("the run is over")
            batch: Sequence[Record] = records
            if unsaved := self._unsaved.get(state.run_id):
                batch, puts = [*unsaved[0], *records], [*unsaved[1], *puts]
            if self.store is not None:
                self._save(state, list(batch), list(puts), happened)
            if unsaved:
                del self._unsaved[state.run_id]
            for record in batch:
                state.apply(record)
            if records and records[0]["type"] in ("start", "resume"):
                self._begun.add(state.run_id)

    def defer(self, state: RunState, *records: Record, puts: Sequence[Put] = ()) -> None:
        """Have these go with the run's next commit, as they are not worth one of their own."""
        with self._lock:
            unsaved_records, unsaved_puts = self._unsaved.setdefault(state.run_id, ([], []))
            unsaved_records += records
            unsaved_puts += puts

    def flush(self, state: RunState) -> None:
        """Commit the records that were deferred, if there are any."""
        with self._lock:
            if self._unsaved.get(state.run_id, ((), ()))[0]:
                self.commit(state)

    def commit_outcome(self, state: RunState, record: Record) -> bool:
        """Commit what became of a call. False if the run has stopped waiting for its calls."""
        with self._lock:
            if state.run_id in self._closed or state.is_over:
                return False
            self.commit(state, record, happened=True)
            return True

    def close(self, state: RunState) -> None:
        """Take no more outcomes, since a tool that was abandoned may still be running."""
        with self._lock:
            self._closed.add(state.run_id)

    def reopen(self, state: RunState) -> None:
        with self._lock:
            self._closed.discard(state.run_id)

    def has_begun(self, state: RunState) -> bool:
        """Whether this writer has started or resumed the run. Copying in its inbox is neither."""
        return state.run_id in self._begun

    def end_unsaved(self, state: RunState, end: EndRecord) -> dict[str, Message]:
        """End the run in memory alone, for its Result. Return the results that the store lacks, by key."""
        with self._lock:
            results = {}
            records, _ = self._unsaved.pop(state.run_id, ([], []))
            for record in [*records, end]:
                if record["type"] == "result":
                    results[state.open[record["message"].call_id].key] = record["message"]
                state.apply(record)
            return results

    def set_history(self, state: RunState, history: Sequence[Message]) -> None:
        with self._lock:
            state.set_history(history)

    def read(self, look: Callable[[], T]) -> T:
        """What `look` gives while no commit is under way. Use it for a run that another thread may write."""
        with self._lock:
            return look()
