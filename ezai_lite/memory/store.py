"""The Store Protocol: the few primitives a back end writes, and what users call on top of them.

A store keeps named append-only logs of text, and text values under a space and a key. It knows nothing of
runs or messages. Every method is safe across threads, processes and forks, and fails with `StoreError`.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Optional, Protocol

Put = tuple[str, str, Optional[str]]  # space, key, and the value or None to delete it


class Store(Protocol):
    """Subclass this and write the primitives; the rest is inherited."""

    def claim(self, name: str) -> AbstractContextManager[object]:
        """Hold `name` against every other thread and process, or raise `RunConflict` at once.

        The claim must die with its process. It may be released by another thread than the one that took it.
        """

    def append(self, log: str, position: int, records: Sequence[str], puts: Sequence[Put] = ()) -> None:
        """Add `records` and apply `puts` in one durable commit; `RunConflict` unless `size` is `position`."""

    def read(self, log: str, start: int = 0, stop: int | None = None) -> list[str]:
        """The records from `start` up to `stop`, in order. An unknown log is empty."""

    def size(self, log: str) -> int:
        """How many records the log has, without reading them."""

    def erase(self, log: str, puts: Sequence[Put] = ()) -> None:
        """Delete the log and apply `puts` in one durable commit."""

    def put(self, space: str, key: str, value: str | None) -> None:
        """Set a value, or delete it with `None`."""

    def items(self, space: str, prefix: str = "") -> list[tuple[str, str]]:
        """The keys that start with `prefix`, with their values, in code point order."""
