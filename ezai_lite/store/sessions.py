"""A session is a log that lists runs in the order they began. Their messages stay in their own journals.

So runs that overlap never interleave, and the log can be read from its end back to the last summary only.
An entry is `{"run": id}`, or `{"pop": id, "keep": n}`, which hides all but that run's first n messages.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ..core.errors import ConfigError, RunConflict
from ..core.ids import ANYONE
from ..core.messages import Message
from ..journal.records import Record
from ..journal.state import RunState
from ..providers.history import INTERRUPTED, mend
from .backend import Backend, Put
from .runs import erase_run, load_run, log_name, save_records

_PAGE = 64


class Session:
    """One user's conversation. The same id under another `user_id` is another session."""

    def __init__(self, store: Backend, id: str, user_id: str | None) -> None:
        self.store = store
        self.id = id
        self.user_id = user_id
        self._key = json.dumps([id, user_id], ensure_ascii=False)
        self._log = f"session:{self._key}"

    @property
    def messages(self) -> list[Message]:
        """Every message as it was written, oldest first; summaries replace none of them here."""
        return [message for _, own in reversed(list(self._runs())) for message in own]

    def pop(self) -> Message | None:
        """Take the last message out of the conversation and return it. Its run's journal still has it."""
        while True:
            position = self.store.size(self._log)
            state, own = next(((state, own) for state, own in self._runs(position) if own), (None, []))
            if state is None:
                return None
            with suppress(RunConflict):
                self._append(position, {"pop": state.run_id, "keep": len(own) - 1})
                self._supersede(state)
                return own[-1]

    def clear(self) -> None:
        """Erase the session, its runs and their delegates. `RunConflict` if one of them is under way."""
        runs = [(state.run_id, state.status) for state, _ in self._runs()]
        for run_id in [run_id for run_id, status in runs if status == "running"]:
            with self.store.claim(log_name(run_id)):
                pass  # refuse before anything is erased
        for run_id, _ in runs:
            with self.store.claim(log_name(run_id)):
                erase_run(self.store, load_run(self.store, run_id))
        self.store.erase(self._log, [("sessions", self._key, None)])

    def _append(self, position: int, entry: dict[str, Any]) -> None:
        listed: Sequence[Put] = () if position else [("sessions", self._key, "")]
        self.store.append(self._log, position, [json.dumps(entry)], listed)

    def _runs(self, stop: int | None = None) -> Iterator[tuple[RunState, list[Message]]]:
        """The runs before `stop`, newest first, each with the messages that it adds."""
        keep: dict[str, int] = {}
        for end in range(self.store.size(self._log) if stop is None else stop, 0, -_PAGE):
            first = max(0, end - _PAGE)
            for position, line in reversed(list(enumerate(self.store.read(self._log, first, end), first))):
                entry = json.loads(line)
                if "pop" in entry:
                    keep.setdefault(entry["pop"], entry["keep"])
                    continue
                state = load_run(self.store, entry["run"], delegates=False)
                # A process may die between this entry and its run's start; the id may then be used again.
                place = [state.start.get(key) for key in ("session_id", "user_id", "session_position")]
                if place == [self.id, self.user_id, position]:
                    yield state, state.transcript()[: keep.get(state.run_id)]

    def _supersede(self, seen: RunState) -> list[Message] | None:
        """End an unfinished run that nobody drives, and return its messages as they then are.

        The model may be asked for the same thing again, so that run must never go on to do it as well.
        """
        if not _is_unfinished(seen):
            return None
        with suppress(RunConflict), self.store.claim(log_name(seen.run_id)):
            state = load_run(self.store, seen.run_id)
            if _is_unfinished(state):
                records = _superseding(state)
                save_records(self.store, state, records)
                for record in records:
                    state.apply(record)
            return state.transcript()
        return None

    def __repr__(self) -> str:
        return f"Session({self.id!r}, user_id={self.user_id!r})"


def _is_unfinished(state: RunState) -> bool:
    return bool(state.start) and state.next_step({}) != "done" and not state.end.get("superseded")


def _superseding(state: RunState) -> list[Record]:
    records: list[Record] = []
    for item in state.open.values():
        if item.result is None:
            text = INTERRUPTED if item.attempts else "Dropped, as the conversation moved on. It did not run."
            records.append({"type": "result", "message": Message.tool(item.call, text, is_error=True)})
    error = "; ".join(filter(None, [state.end.get("error"), "superseded by a later change to its session"]))
    status = "failed" if state.status == "failed" else "stopped"
    return [
        *records,
        {**state.end, "type": "end", "status": status, "error": error, "spans": [], "superseded": True},
    ]


def join_session(session: Session, run_id: str) -> int:
    """Give a new run its place at the session's end."""
    while True:
        position = session.store.size(session._log)
        with suppress(RunConflict):
            session._append(position, {"run": run_id})
            return position


def session_history(session: Session, position: int, *, supersede: bool) -> list[Message]:
    """What the run at `position` follows, back to the last summary."""
    runs = session._runs(position)
    later: list[list[Message]] = []
    for state, own in runs:
        if supersede and len(own) == len(state.transcript()):  # a pop has seen to the others
            own = session._supersede(state) or own
        summary = state.summary
        # A summary does not stand for the session if its run never saw it, or if what it covers was popped.
        stands = summary and not state.start["skips_history"] and len(own) >= max(summary.cut, 1)
        own = _to_send(state, own)
        if summary and stands:
            earlier: list[Message] = []
            while len(earlier) < -summary.cut and (previous := next(runs, None)):
                earlier[:0] = mend(_to_send(*previous))
            later.append(mend(summary.insert(earlier, own)[max(0, len(earlier) + summary.cut) :]))
            break
        later.append(mend(own))
    return [message for messages in reversed(later) for message in messages]


def _to_send(state: RunState, own: list[Message]) -> list[Message]:
    """An input that was too long, too dear or refused would have every later message turned down with it."""
    return [] if state.end.get("rejected") else own


def list_sessions(store: Backend, id: str | None, user_id: str | None) -> list[Session]:
    prefix = "" if id is None else json.dumps([id], ensure_ascii=False)[:-1] + ","
    found = [Session(store, *json.loads(key)) for key, _ in store.items("sessions", prefix)]
    return [session for session in found if user_id in (ANYONE, session.user_id)]


def find_session(store: Backend, id: str) -> Session:
    """The one session of this id, whoever it belongs to."""
    found = list_sessions(store, id, ANYONE)
    if len(found) > 1:
        raise ConfigError(f"{len(found)} users have a session {id!r}; say whose with user_id=")
    return found[0] if found else Session(store, id, None)
