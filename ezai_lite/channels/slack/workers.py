"""At most one worker for each Slack thread. The longer a thread is quiet, the less often it gets one."""

from __future__ import annotations

import contextvars
import logging
import threading
import time
from collections.abc import Callable

from ...core.errors import StoreError

log = logging.getLogger(__name__)

Key = tuple[str, str]  # a channel and a thread

POLL_S = 1.0  # between looks at the store, for what another process has put there
LONGEST_POLL_S = 60.0
DRAIN_S = 20

_TICK_S = 0.05


class Workers:
    """`work` gets a thread's key and the time of its last event. Setting `news` brings the next look on."""

    def __init__(self, limit: int, work: Callable[[Key, float], None], news: threading.Event) -> None:
        self._limit = limit
        self._work = work
        self._news = news
        self._changed = threading.Condition()
        self._busy: set[Key] = set()
        self._seen_event_at: dict[Key, float] = {}
        self._due_at: dict[Key, float] = {}

    def run(self, find_marked: Callable[[], dict[Key, float]], stop: threading.Event) -> None:
        next_look = 0.0
        while not stop.is_set():
            if self._news.is_set() or time.monotonic() >= next_look:
                self._news.clear()
                next_look = time.monotonic() + POLL_S
                try:
                    self._start_due(find_marked())
                except StoreError as error:
                    log.error("Slack's threads could not be listed: %s", error)
            self._news.wait(_TICK_S)
        with self._changed:  # a run that needs longer ends with the process, and the next goes on with it
            self._changed.wait_for(lambda: not self._busy, DRAIN_S)

    def _start_due(self, marked: dict[Key, float]) -> None:
        with self._changed:
            for key in self._due_at.keys() - marked.keys() - self._busy:
                del self._due_at[key], self._seen_event_at[key]
            idle = [key for key in sorted(marked, key=marked.__getitem__) if key not in self._busy]
            fresh = [key for key in idle if self._seen_event_at.get(key) != marked[key]]
            known = [key for key in idle if self._seen_event_at.get(key) == marked[key]]
            due = [key for key in known if time.monotonic() >= self._due_at[key]]
            for key in [*fresh, *due][: self._limit - len(self._busy)]:
                self._busy.add(key)
                self._seen_event_at[key] = marked[key]
                run, arguments = contextvars.copy_context().run, (self._see_to, key, marked[key])
                threading.Thread(target=run, args=arguments, name="ezai-slack", daemon=True).start()

    def _see_to(self, key: Key, last_event_at: float) -> None:
        try:
            self._work(key, last_event_at)
        finally:
            pause_s = min(max(POLL_S, (time.time() - last_event_at) / 60), LONGEST_POLL_S)
            with self._changed:
                self._due_at[key] = time.monotonic() + pause_s
                self._busy.discard(key)
                self._changed.notify_all()
            self._news.set()  # another thread may be waiting for this place
