"""A session is a log that lists runs in the order they began. Their messages stay in their own journals.

So runs that overlap never interleave, and the log can be read from its end back to the last summary only.
An entry is `{"run": id}`, or `{"pop": id, "keep": n}`, which hides all but that run's first n messages.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..core.errors import RunConflict
from ..core.messages import Message
from ..journal.state import RunState
from .backend import Backend, Put
from .runs import load_run

SESSIONS = "sessions"  # the space that lists them
_PAGE = 64


class SessionLog:
    def __init__(self, store: Backend, id: str, user_id: str | None) -> None:
        self.store = store
        self.id = id
        self.user_id = user_id
        self.key = json.dumps([id, user_id], ensure_ascii=False)
        self.name = f"session:{self.key}"

    def size(self) -> int:
        return self.store.size(self.name)

    def append(self, position: int, entry: dict[str, Any]) -> None:
        listed: list[Put] = [] if position else [(SESSIONS, self.key, "")]
        self.store.append(self.name, position, [json.dumps(entry)], listed)

    def join(self, run_id: str) -> int:
        """Give a new run its place at the session's end."""
        while True:
            position = self.size()
            with suppress(RunConflict):
                self.append(position, {"run": run_id})
                return position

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
