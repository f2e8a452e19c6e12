"""What a run's model is doing right now, which no journal holds. It is for a page that missed the stream."""

from __future__ import annotations

import threading
import time

from ...core.events import Event
from ..exchange import Json

MAX_REMEMBERED = 500


class _Asking:
    def __init__(self, agent: str, turn: int) -> None:
        self.agent = agent
        self.turn = turn
        self.heard_at = time.monotonic()
        self.text: list[str] = []
        self.retries: list[Json] = []


class Progress:
    """A hook that remembers each run's model call until its reply is in. One that was cut short stays."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asking: dict[str, _Asking] = {}

    def __call__(self, event: Event) -> None:
        with self._lock:
            asking = self._asking.get(event.run_id)
            if event.kind == "llm_start":
                self._asking[event.run_id] = _Asking(event.agent, event.turn)
                if len(self._asking) > MAX_REMEMBERED:
                    del self._asking[next(iter(self._asking))]
            elif event.kind == "llm_done":
                self._asking.pop(event.run_id, None)
            elif asking and event.kind == "retry":
                retry = {"attempt": event.attempt, "delay_s": event.delay_s, "error": str(event.error)}
                asking.retries.append(retry)
            elif asking and event.kind in ("text_delta", "reasoning_delta"):
                asking.heard_at = time.monotonic()
                if event.kind == "text_delta":
                    asking.text.append(event.text)

    def of(self, run_id: str) -> Json | None:
        """The model call of this run or delegate that has no reply, if there is one."""
        with self._lock:
            asking = self._asking.get(run_id)
            if asking is None:
                return None
            return {
                "run_id": run_id,
                "agent": asking.agent,
                "turn": asking.turn,
                "silent_s": time.monotonic() - asking.heard_at,
                "text": "".join(asking.text),
                "retries": list(asking.retries),
            }
