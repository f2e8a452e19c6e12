"""A stored conversation, as its user's program reads and edits it."""

from __future__ import annotations

import json
from contextlib import suppress

from ..core.errors import ConfigError, RunConflict
from ..core.ids import ANYONE
from ..core.messages import Message
from .backend import Backend
from .erasing import erase_run
from .runs import load_run, log_name
from .session_log import SESSIONS, SessionLog
from .superseding import is_unfinished, supersede


class Session:
    """One user's conversation. The same id under another `user_id` is another session."""

    def __init__(self, store: Backend, id: str, user_id: str | None) -> None:
        self.store = store
        self.id = id
        self.user_id = user_id
        self._log = SessionLog(store, id, user_id)

    @property
    def messages(self) -> list[Message]:
        """Every message as it was written, oldest first; summaries replace none of them here."""
        return [message for _, own in reversed(list(self._log.runs())) for message in own]

    def pop(self) -> Message | None:
        """Take the last message out of the conversation and return it. Its run's journal still has it."""
        while True:
            position = self._log.size()
            state, own = next(((state, own) for state, own in self._log.runs(position) if own), (None, []))
            if state is None:
                return None
            try:
                self._log.append(position, {"pop": state.run_id, "keep": len(own) - 1})
            except RunConflict:
                continue
            if is_unfinished(state):
                with suppress(RunConflict):
                    supersede(self.store, state.run_id)
            return own[-1]

    def clear(self) -> None:
        """Erase the session, its runs and their delegates. `RunConflict` if one of them is under way."""
        runs = [(state.run_id, state.status) for state, _ in self._log.runs()]
        for run_id in [run_id for run_id, status in runs if status == "running"]:
            with self.store.claim(log_name(run_id)):
                pass  # refuse before anything is erased
        for run_id, _ in runs:
            with self.store.claim(log_name(run_id)):
                erase_run(self.store, load_run(self.store, run_id))
        self.store.erase(self._log.name, [(SESSIONS, self._log.key, None)])

    def __repr__(self) -> str:
        return f"Session({self.id!r}, user_id={self.user_id!r})"


def list_sessions(store: Backend, id: str | None, user_id: str | None) -> list[Session]:
    prefix = "" if id is None else json.dumps([id], ensure_ascii=False)[:-1] + ","
    found = [Session(store, *json.loads(key)) for key, _ in store.items(SESSIONS, prefix)]
    return [session for session in found if user_id in (ANYONE, session.user_id)]


def find_session(store: Backend, id: str) -> Session:
    """The one session of this id, whoever it belongs to."""
    found = list_sessions(store, id, ANYONE)
    if len(found) > 1:
        raise ConfigError(f"{len(found)} users have a session {id!r}; say whose with user_id=")
    return found[0] if found else Session(store, id, None)
