"""What the store keeps of a Slack thread, beside its session.

    a log      facts, each noted once: this event was taken, that message was posted. It holds nobody's words
    values     tasks that are not done, and the messages whose buttons are live. Each is deleted in its turn
    a marker   while there may be something to do, so that any process finds the thread after a restart

A fact and the values that go with it are one commit. So an event is stored once, however often it comes.
"""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, NamedTuple

from ...core.errors import RunConflict
from .events import Task

if TYPE_CHECKING:
    from ...store.store import Store


class Prompt(NamedTuple):
    """A message with buttons. Slack can only replace it whole, so removing them takes its text."""

    run_id: str
    pending_id: str
    ts: str
    text: str


def marked_threads(store: Store, agent: str) -> dict[tuple[str, str], float]:
    """By channel and thread, when its last event came."""
    found = {}
    for key, at in store.items(f"slack:{agent}"):
        channel, _, ts = key.partition(":")
        found[channel, ts] = float(at)
    return found


class Thread:
    def __init__(self, store: Store, agent: str, channel: str, ts: str) -> None:
        self.channel = channel
        self.ts = ts
        # A session belongs to one user. For people to share it, that user is their channel.
        self.user_id = f"slack:{channel}"
        self.session_id = f"slack:{channel}:{ts}"
        self._store = store
        self._marker = (f"slack:{agent}", f"{channel}:{ts}")
        self._name = f"slack:{agent}:{channel}:{ts}"
        self._facts: list[str] = []
        self._positions: dict[str, int] = {}
        self._refresh()

    @property
    def is_known(self) -> bool:
        return bool(self._facts)

    def claim(self) -> AbstractContextManager[object]:
        """Anyone may `add` a task. All else is for the one holder of this."""
        return self._store.claim(self._name)

    def add(self, task: Task) -> None:
        stored = (self._name, f"task:{task.id}", json.dumps(task))
        self.note(f"took {task.id}", [stored, (*self._marker, str(time.time()))])

    def tasks(self) -> list[Task]:
        """In the order in which they came."""
        found = [Task(*json.loads(value)) for _, value in self._store.items(self._name, "task:")]
        self._refresh()
        return sorted(found, key=lambda task: self._positions[f"took {task.id}"])

    def finish(self, task: Task) -> None:
        self._store.put(self._name, f"task:{task.id}", None)

    def came_after(self, task: Task, fact: str) -> bool:
        return self.knows(fact) and self._positions[f"took {task.id}"] > self._positions[fact]

    def prompts(self) -> list[Prompt]:
        return [Prompt(*json.loads(value)) for _, value in self._store.items(self._name, "prompt:")]

    def open_prompt(self, fact: str, prompt: Prompt) -> None:
        self.note(fact, [(self._name, f"prompt:{prompt.pending_id}", json.dumps(prompt))])

    def close_prompt(self, prompt: Prompt) -> None:
        self._store.put(self._name, f"prompt:{prompt.pending_id}", None)

    def knows(self, fact: str) -> bool:
        return fact in self._positions

    def endings(self, beginning: str) -> list[str]:
        """The rest of each fact that begins so."""
        return [fact[len(beginning) :] for fact in self._facts if fact.startswith(beginning)]

    def note(self, fact: str, puts: Sequence[tuple[str, str, str | None]] = ()) -> None:
        """Do nothing if the fact is known."""
        while not self.knows(fact):
            with suppress(RunConflict):  # someone else noted something first
                self._store.append(self._name, len(self._facts), [json.dumps(fact)], puts)
            self._refresh()

    def unmark(self) -> None:
        """The position check keeps the marker if an event has come since `tasks` was asked."""
        position = len(self._facts)
        if not self.tasks():
            with suppress(RunConflict):
                self._store.append(self._name, position, ['"at rest"'], [(*self._marker, None)])

    def _refresh(self) -> None:
        for line in self._store.read(self._name, len(self._facts)):
            fact = json.loads(line)
            self._positions[fact] = len(self._facts)
            self._facts.append(fact)
