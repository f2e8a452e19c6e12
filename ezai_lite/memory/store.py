"""The Store Protocol: the few primitives a back end writes, and what users call on top of them.

A store keeps named append-only logs of text, and text values under a space and a key. It knows nothing of
runs or messages. Every method is safe across threads, processes and forks, and fails with `StoreError`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Optional, Protocol

from ..core.ids import ANYONE, to_id
from ..core.result import Result
from .runs import find_result, list_runs
from .sessions import Session, find_session, list_sessions
from .user_memory import UserMemory

Put = tuple[str, str, Optional[str]]  # space, key, and the value or None to delete it


class Store(Protocol):
    """Subclass this and write the primitives; the rest is inherited.

    Where `user_id` is left out it matches anyone; `None` matches only what was stored without a user.
    """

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

    def session(self, id: str, *, user_id: str | None = ANYONE) -> Session:
        """A conversation. Name the user if a request chose `id`; left out, it is whoever has that id."""
        if user_id is ANYONE:
            return find_session(self, to_id("id", id))
        return Session(self, to_id("id", id), to_id("user_id", user_id))

    def sessions(self, *, user_id: str | None = ANYONE) -> list[Session]:
        """All sessions, or one user's, by id."""
        return list_sessions(self, None, to_id("user_id", user_id))

    def memory(self, user_id: str) -> UserMemory:
        return UserMemory(self, to_id("user_id", "" if user_id is None else user_id))

    def runs(
        self,
        status: str | None = None,
        *,
        user_id: str | None = ANYONE,
        session_id: str | None = None,
        agent: str | None = None,
        limit: int | None = None,
    ) -> list[Result]:
        """Top runs, newest first. Those whose process died are `running`. Looking disturbs none of them.

        `agent` is the name of the one that a run began with.
        """
        given = {"session_id": to_id("session_id", session_id), "agent": to_id("agent", agent)}
        wanted: dict[str, str | None] = {key: value for key, value in given.items() if value is not None}
        if user_id is not ANYONE:
            wanted["user_id"] = to_id("user_id", user_id)
        return list_runs(self, status, wanted, limit)

    def result(self, run_id: str, *, user_id: str | None = ANYONE) -> Result | None:
        """One run, without its session's earlier messages. `None` if unknown or another user's."""
        return find_result(self, to_id("run_id", run_id), to_id("user_id", user_id))
