"""A session is a log that lists runs in the order they began. Their messages stay in their own journals.

So runs that overlap never interleave, and the log can be read from its end back to the last summary only.
An entry is `{"run": id}`, or `{"pop": id, "keep": n}`, which hides all but that run's first n messages.

A back end erases a log whatever its size, which could take a new run's entry with it. So whoever clears a
session first sets a mark and then reads the log, and a new run first appends and then looks for the mark.
At least one of them sees the other.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from ..core.errors import RunConflict
from ..core.messages import Message
from ..journal.state import RunState
from .backend import Backend, Put
from .runs import load_run
from .values import digest

SESSIONS = "sessions"  # the space that lists them
BY_USER = "sessions-by-user"  # older releases do not write this one; see `reindex.py`
_CLEARING = "sessions-clearing"
_PAGE = 64


def by_user_key(key: str) -> str:
    return digest(json.loads(key)[1]) + key


class SessionLog:
    def __init__(self, store: Backend, id: str, user_id: str | None) -> None:
        self.store = store
        self.id = id
        self.user_id = user_id
        self.key = json.dumps([id, user_id], ensure_ascii=False)
        self.name = f"session:{self.key}"

    def size(self) -> int:
        return self.store.size(self.name)

    def _listing(self, value: str | None) -> list[Put]:
        return [(SESSIONS, self.key, value), (BY_USER, by_user_key(self.key), value)]

    def erase(self) -> None:
        """The last step of `clearing`."""
        self.store.erase(self.name, [*self._listing(None), (_CLEARING, digest(self.key), None)])

    def append(self, position: int, entry: dict[str, Any]) -> None:
        self.store.append(self.name, position, [json.dumps(entry)], [] if position else self._listing(""))

    def join(self, run_id: str) -> int:
        """Give a new run its place at the session's end. `RunConflict` while the session is being cleared."""
        entry = {"run": run_id}
        while True:
            position = self.size()
            try:
                self.append(position, entry)
            except RunConflict:
                continue
            if self.store.items(_CLEARING, digest(self.key)):
                with self.clearing():  # if this is let in, whoever set the mark has finished or died
                    pass
            if self.store.read(self.name, position, position + 1) == [json.dumps(entry)]:
                return position

    @contextmanager
    def clearing(self) -> Iterator[None]:
        """Let no run join meanwhile."""
        mark = digest(self.key)
        with ExitStack() as held:
            try:
                held.enter_context(self.store.claim(f"{_CLEARING}:{mark}"))
            except RunConflict:
                message = f"session {self.id!r} is being cleared; try again in a moment"
                raise RunConflict(message, reason="in_use") from None
            held.callback(self.store.put, _CLEARING, mark, None)
            self.store.put(_CLEARING, mark, "")
            yield

    def entries(self, start: int, stop: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """The entries between these positions, newest first, read a page at a time."""
        for end in range(stop, start, -_PAGE):
            first = max(start, end - _PAGE)
            lines = self.store.read(self.name, first, end)
            for position, line in reversed(list(enumerate(lines, first))):
                yield position, json.loads(line)

    def is_at(self, state: RunState, position: int) -> bool:
        """A process may die between an entry and its run's start.

        The id may then be used again, elsewhere.
        """
        if not state.has_started:
            return False
        start = state.start
        place = start["session_id"], start["user_id"], start.get("session_position")
        return place == (self.id, self.user_id, position)

    def runs(
        self, stop: int | None = None, *, start: int = 0, as_of: Mapping[str, int] | None = None
    ) -> Iterator[tuple[RunState, list[Message]]]:
        """The runs before `stop`, newest first, each with the messages that it adds.

        `as_of` gives the number of records to read of some of them.
        """
        keep: dict[str, int] = {}
        for position, entry in self.entries(start, self.size() if stop is None else stop):
            if "pop" in entry:
                keep.setdefault(entry["pop"], entry["keep"])
                continue
            state = load_run(self.store, entry["run"], delegates=False, stop=(as_of or {}).get(entry["run"]))
            if self.is_at(state, position):
                yield state, state.transcript()[: keep.get(state.run_id)]


def session_of(store: Backend, state: RunState) -> tuple[SessionLog, int] | None:
    """A started run's session and its place there, if it has one."""
    start = state.start
    if "session_position" not in start or start["session_id"] is None:
        return None
    return SessionLog(store, start["session_id"], start["user_id"]), start["session_position"]
