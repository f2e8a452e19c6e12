"""The conversations that are held at the terminal, and which of them `--continue` goes on with.

That one is noted in the store. The store's latest session would not do: it may be a customer's, over HTTP.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..store.user_memory import notes_space

if TYPE_CHECKING:
    from ..journal.result import Result
    from ..store.store import Store


def new_session() -> str:
    """An id that is short enough to type."""
    return f"chat-{os.urandom(6).hex()}"


def note_session(store: Store, agent: str, user_id: str | None, session_id: str) -> None:
    """Make this the session that `last_session` gives."""
    store.put(notes_space(user_id), _key(agent), session_id)


def last_session(store: Store, agent: str, user_id: str | None) -> str | None:
    """The session that this user last sent this agent a message in, from the command line."""
    key = _key(agent)
    return dict(store.items(notes_space(user_id), key)).get(key)


def last_run(store: Store, session_id: str, user_id: str | None) -> Result | None:
    """The newest run of a session, if it has any."""
    return next(iter(store.runs(user_id=user_id, session_id=session_id, limit=1)), None)


def _key(agent: str) -> str:
    return f"terminal-session:{agent}"
