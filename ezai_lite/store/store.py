"""The Store: what users call, on top of the primitives in `backend.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from ..core.ids import ANYONE, to_id
from ..journal.result import Result
from .backend import Backend
from .listing import list_runs
from .runs import find_result
from .sessions import Session, find_session, list_sessions
from .user_memory import UserMemory

if TYPE_CHECKING:
    from .explain import SentRequest


class Store(Backend, Protocol):
    """Subclass this and write the primitives; the rest is inherited.

    Where `user_id` is left out it matches anyone; `None` matches only what was stored without a user.
    """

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

    def request(self, run_id: str, turn: int | None = None, *, user_id: str | None = ANYONE) -> SentRequest:
        """What the model was sent for a turn of a run or a delegate.

        Turns count from 1; the default is the last.

        Its `missing` says what could not be given back, such as the instructions of an older release's run.
        """
        from .explain import sent_request

        return sent_request(self, to_id("run_id", run_id), turn, to_id("user_id", user_id))
