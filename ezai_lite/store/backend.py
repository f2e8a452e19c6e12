"""The few primitives that a back end writes. All else that a store does is built on these.

A back end keeps named append-only logs of text, and text values under a space and a key. It knows nothing of
runs or messages. Every method is safe across threads, processes and forks, and fails with `StoreError`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Optional, Protocol

from ..core.stop import Stop

Put = tuple[str, str, Optional[str]]  # space, key, and the value or None to delete it

# Set around a run's reads and writes. A back end that has to wait gives up when this is due, but it always
# makes one attempt: a result that is already paid for should be saved even if the run's time is up.
run_stop: ContextVar[Stop | None] = ContextVar("run_stop", default=None)


class Backend(Protocol):
    """Seven primitives are required. The others have defaults, and exist to do better than those."""

    @abstractmethod
    def claim(self, name: str) -> AbstractContextManager[object]:
        """Hold `name` against every other thread and process, or raise `RunConflict` at once.

        The claim must die with its process. It may be released by another thread than the one that took it.
        """

    @abstractmethod
    def append(self, log: str, position: int, records: Sequence[str], puts: Sequence[Put] = ()) -> None:
        """Add `records` and apply `puts` in one durable commit; `RunConflict` unless `size` is `position`."""

    @abstractmethod
    def read(self, log: str, start: int = 0, stop: int | None = None) -> list[str]:
        """The records from `start` up to `stop`, in order. An unknown log is empty."""

    @abstractmethod
    def size(self, log: str) -> int:
        """How many records the log has, without reading them."""

    @abstractmethod
    def erase(self, log: str, puts: Sequence[Put] = ()) -> None:
        """Delete the log and apply `puts` in one durable commit."""

    @abstractmethod
    def put(self, space: str, key: str, value: str | None) -> None:
        """Set a value, or delete it with `None`."""

    @abstractmethod
    def items(self, space: str, prefix: str = "") -> list[tuple[str, str]]:
        """The keys that start with `prefix`, with their values, in code point order."""

    def page(self, space: str, prefix: str, after: str, limit: int) -> list[tuple[str, str]]:
        """The first `limit` of `items(space, prefix)` whose keys sort after `after`."""
        return [item for item in self.items(space, prefix) if item[0] > after][:limit]

    def confirm(self, name: str) -> None:
        """Raise `RunConflict` if the claim on `name` is known to be lost. Called just before each tool."""
        return

    def scrub(self, *, quick: bool = False) -> None:
        """Leave no copy of erased text in the back end's own files, where it has that in its power.

        With `quick`, do only as much as takes a moment, however large the store is.
        """
        return
