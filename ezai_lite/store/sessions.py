"""A stored conversation, as its user's program reads and edits it."""

from __future__ import annotations

import json
from contextlib import suppress

from ..core.errors import ConfigError, RunConflict
from ..core.ids import ANYONE
from ..core.messages import Message
from .backend import Backend
from .erasing import clean_up, erase_run
from .reindex import is_indexed
from .runs import log_name, salvage_run
from .session_log import BY_USER, SESSIONS, SessionLog
from .superseding import is_unfinished, supersede
from .values import digest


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
        erase_session(self._log)
        clean_up(self.store, quick=True)

    def __repr__(self) -> str:
        return f"Session({self.id!r}, user_id={self.user_id!r})"


def erase_session(session: SessionLog, *, only_if_empty: bool = False) -> bool:
    """Erase the session and its runs, and tell whether that was done."""
    store = session.store
    with session.clearing():
        places = []
        for position, entry in session.entries(0, session.size()):
            if "run" not in entry:
                continue
            run_id = entry["run"]
            state = salvage_run(store, run_id)
            # A run takes its claim, then its place here, and only then writes its first record.
            if not state.has_started or (session.is_at(state, position) and state.status == "running"):
                with store.claim(log_name(run_id)):  # refuse before anything is erased
                    state = salvage_run(store, run_id)
            if session.is_at(state, position):
                places.append((position, run_id))
        if places and only_if_empty:
            return False
        for position, run_id in places:
            with store.claim(log_name(run_id)):
                state = salvage_run(store, run_id)
                if session.is_at(state, position):
                    erase_run(store, state)
        session.erase()
    return True


def list_sessions(store: Backend, id: str | None, user_id: str | None) -> list[Session]:
    if user_id is not ANYONE and is_indexed(store):
        owner = digest(user_id)
        listed = [Session(store, *json.loads(key[len(owner) :])) for key, _ in store.items(BY_USER, owner)]
        found = [session for session in listed if session._log.size()]  # an older release may have cleared it
    else:
        prefix = "" if id is None else json.dumps([id], ensure_ascii=False)[:-1] + ","
        found = [Session(store, *json.loads(key)) for key, _ in store.items(SESSIONS, prefix)]
    return [session for session in found if user_id in (ANYONE, session.user_id)]


def find_session(store: Backend, id: str) -> Session:
    """The one session of this id, whoever it belongs to."""
    found = list_sessions(store, id, ANYONE)
    if len(found) > 1:
        raise ConfigError(f"{len(found)} users have a session {id!r}; say whose with user_id=")
    return found[0] if found else Session(store, id, None)
