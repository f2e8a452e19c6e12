"""Hooks that keep events, or pass them on."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from ..core.errors import ConfigError
from ..core.events import Event
from ..core.span import Span


class Recorder:
    """Keeps the latest `max_events` events in memory, content and all; `None` keeps every one."""

    def __init__(self, max_events: int | None = 10_000) -> None:
        if max_events is not None and (not isinstance(max_events, int) or max_events < 1):
            raise ConfigError(f"max_events is a positive whole number or None, not {max_events!r}")
        self._events: deque[Event] = deque(maxlen=max_events)
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        with self._lock:
            self._events.append(event)

    @property
    def events(self) -> list[Event]:
        """The recorded events, oldest first."""
        with self._lock:
            return list(self._events)

    @property
    def spans(self) -> list[Span]:
        """The spans of the top-level runs that have ended, one tree after another."""
        ends = [event for event in self.events if event.kind == "run_done" and event.parent_run_id is None]
        return [span for event in ends for span in event.result.spans]

    def clear(self) -> None:
        """Forget all that was recorded."""
        with self._lock:
            self._events.clear()


class Tee:
    """Several hooks as one. Each gets every event; the first error is raised once all have had it."""

    def __init__(self, *hooks: Callable[[Event], object]) -> None:
        for hook in hooks:
            if not callable(hook):
                raise ConfigError(f"Tee takes hooks, as in Tee(first, second), not {type(hook).__name__}")
        self._hooks = hooks

    def __call__(self, event: Event) -> None:
        errors = []
        for hook in self._hooks:
            try:
                hook(event)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]
