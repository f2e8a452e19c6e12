"""The Store: what users call, on top of the primitives in `backend.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Protocol

from ..core.errors import ConfigError
from ..core.ids import ANYONE, to_id
from ..core.numbers import check_number
from ..journal.result import Result
from .backend import Backend
from .reindex import reindex
from .runs import find_result
from .sessions import Session, find_session, list_sessions
from .user_memory import UserMemory

if TYPE_CHECKING:
    from datetime import datetime, timedelta

    from .explain import SentRequest
    from .forgetting import Deleted
    from .spending import Spending
    from .times import When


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
        """What is known of a user across sessions, as a mapping that writes through to the store."""
        return UserMemory(self, to_id("user_id", "" if user_id is None else user_id))

    def runs(
        self,
        status: str | None = None,
        *,
        user_id: str | None = ANYONE,
        session_id: str | None = None,
        agent: str | None = None,
        since: When | None = None,
        before: Result | str | When | None = None,
        limit: int | None = None,
    ) -> list[Result]:
        """Top runs, newest first. Those whose process died are `running`. Looking disturbs none of them.

        `agent` is the name of the one that a run began with. `since` and `before` go by when it began; a
        timedelta is that long ago. For the next page, give this page's last Result, or its id, as `before`.
        """
        from .listing import list_runs

        wanted: dict[str, str | None] = {}
        if session_id is not None:
            wanted["session"] = to_id("session_id", session_id)
        if user_id is not ANYONE:
            wanted["user"] = to_id("user_id", user_id)
        if agent is not None:
            wanted["agent"] = to_id("agent", agent)
        return list_runs(self, status, wanted, since, before, limit)

    def result(self, run_id: str, *, user_id: str | None = ANYONE) -> Result | None:
        """One run, without its session's earlier messages. `None` if unknown or another user's."""
        return find_result(self, to_id("run_id", run_id), to_id("user_id", user_id))

    def request(
        self, run_id: str | Result, turn: int | None = None, *, user_id: str | None = ANYONE
    ) -> SentRequest:
        """What the model was sent for a turn of a run or a delegate. Turns count from 1; the default is last.

        Its `missing` says what could not be given back, such as the instructions of an older release's run.
        """
        from .explain import sent_request

        return sent_request(self, _run_id(run_id), turn, to_id("user_id", user_id))

    def spending(
        self,
        by: Literal["user", "agent", "model", "day"] = "day",
        *,
        since: When | None = None,
        before: When | None = None,
        user_id: str | None = ANYONE,
        agent: str | None = None,
        timezone: str | None = None,
    ) -> dict[Any, Spending]:
        """The totals for each user, agent, model or day, delegates included, in the order of their keys.

        `since`, `before` and days go by when each call was made. A day is text such as "2026-03-01", in
        `timezone` (UTC by default). `user_id` and `agent` choose runs, as in `runs`.
        """
        from .spending import spending

        return spending(self, by, since, before, to_id("user_id", user_id), to_id("agent", agent), timezone)

    def delete_run(self, run_id: str | Result, *, user_id: str | None = ANYONE) -> bool:
        """Erase a run and its delegates. False if it is unknown or another user's.

        `RunConflict` if it is under way. The id cannot be used again, so a redelivered job is not paid twice.
        """
        from .forgetting import delete_run

        return delete_run(self, _run_id(run_id), to_id("user_id", user_id))

    def delete_user(self, user_id: str, *, dry_run: bool = False, timeout_s: float = 10) -> Deleted:
        """Cancel a user's runs, and erase them with the user's sessions, memory and stored prompts.

        `RunConflict` if a run has not stopped within `timeout_s`. `dry_run` only tells what would go.
        """
        from .forgetting import delete_user

        if user_id is None or user_id is ANYONE:
            raise ConfigError("delete_user needs a user's id; for runs without a user, see prune")
        return delete_user(
            self, to_id("user_id", user_id), dry_run, check_number("timeout_s", timeout_s or 0)
        )

    def prune(
        self, older_than: timedelta | datetime, *, agent: str | None = None, dry_run: bool = False
    ) -> Deleted:
        """Erase the runs that ended that long ago, or before that time, and the sessions that this empties.

        Runs that are under way, or wait for something, stay. `dry_run` only tells what would go.
        """
        from .forgetting import prune

        return prune(self, older_than, to_id("agent", agent), dry_run)

    def reindex(self) -> None:
        """Have `runs` and `sessions` list what an older release has written since the store was indexed."""
        reindex(self)


def _run_id(run: str | Result) -> str:
    if isinstance(run, Result):
        return run.run_id
    return to_id("run_id", "" if run is None or run is ANYONE else run)
