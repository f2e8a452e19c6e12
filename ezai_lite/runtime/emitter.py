"""One run's events, on their way to its spans, its hooks and its stream."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence

from ..core.errors import is_host_timeout
from ..core.events import BaseEvent, Event, text_delta
from ..core.log import log
from .definition import Hook
from .spans import SpanTree


class Emitter:
    """A delegate's emitter shares its parent's lock, so no two hooks of one top run ever run at once."""

    def __init__(self, parent: Emitter | None, began: float) -> None:
        self.spans: SpanTree = SpanTree(parent.spans if parent else None)
        self.queued_events: deque[Event] = deque()  # those that arose where the loop could not yield them
        self._hook_lock: threading.RLock = parent._hook_lock if parent else threading.RLock()
        self._began = began
        self._origin = BaseEvent()
        self._hooks: Sequence[Hook] = ()

    def speak_for(self, origin: BaseEvent, hooks: Sequence[Hook]) -> None:
        """Say which run and agent the next events come from, and who hears them."""
        self._origin = origin
        self._hooks = hooks

    def emit(self, event: Event) -> Event:
        """Show an event to the spans and the hooks. The caller yields it."""
        event.stamp(self._origin, time.monotonic() - self._began)
        self.spans.see(event)
        if self._hooks:
            self._tell_hooks(event)
        return event

    def emit_text(self, text: str) -> Event:
        """`emit` for a piece of text. This runs once a chunk, so it calls as little as it can."""
        event = text_delta(self._origin, text, time.monotonic() - self._began)
        if self._hooks:
            self._tell_hooks(event)
        return event

    def _tell_hooks(self, event: Event) -> None:
        with self._hook_lock:
            for hook in self._hooks:
                _call(hook, event)

    def queue(self, event: Event) -> None:
        """Emit where nothing can be yielded; the stream gets the event at its next chance."""
        self.queued_events.append(self.emit(event))

    def forward(self, event: Event) -> None:
        """Put a delegate's event, which has been emitted there, into this run's stream."""
        self.queued_events.append(event)

    def take_queued(self) -> Iterator[Event]:
        while self.queued_events:
            yield self.queued_events.popleft()


def _call(hook: Hook, event: Event) -> None:
    try:
        hook(event)
    except Exception as error:
        if is_host_timeout(error):
            raise
        log.exception("hook %s failed on %s", getattr(hook, "__name__", type(hook)), event.kind)
