"""The time that a Lambda invocation has. A run stops before the invocation ends, for the next one to resume.

A tool that is cut off may or may not have had its effect, and then needs a person. So in a margin before the
deadline no step starts, and a run stops as soon as the steps under way are done.
"""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Any

from ..core.errors import LimitExceeded
from ..core.stop import Stop
from ..runtime.limits import Limits

if TYPE_CHECKING:
    from ..agent import Agent
    from ..core.events import Event

RESERVE_S = 1.0  # to journal the stop and to answer


class Deadline:
    """`at` and `last_start` are values of `time.monotonic()`, and infinite if there is no limit."""

    def __init__(self, left_s: float, margin_s: float) -> None:
        self.margin_s = margin_s
        self.at = time.monotonic() + left_s
        self.last_start = math.inf if left_s == math.inf else self.at - min(margin_s, left_s / 2)

    @classmethod
    def of(cls, context: Any, margin_s: float) -> Deadline:
        if not hasattr(context, "get_remaining_time_in_millis"):
            return cls(math.inf, margin_s)
        left_s = max(0.0, context.get_remaining_time_in_millis() / 1000)
        return cls(left_s - min(RESERVE_S, left_s / 4), margin_s)

    @property
    def is_near(self) -> bool:
        return time.monotonic() >= self.last_start


class Timekeeper:
    """Stops a run, or several in turn, in time. `controls` are keywords for the agent's verbs.

    A run that is not `durable` cannot go on later, so it is better off using all of its time.
    """

    def __init__(self, deadline: Deadline, agent: Agent, *, durable: bool) -> None:
        self._deadline = self._own_deadline = deadline
        self._own_timeout_s = agent.limits.timeout_s
        self._durable = durable
        self._stop = Stop(None if deadline.at == math.inf else deadline.at)
        self._steps: set[tuple[str | None, str | None]] = set()
        self.controls: dict[str, Any] = {}
        if self._stop.deadline is not None or self._own_timeout_s is not None:
            self.controls = {"cancel": self._stop, "hooks": [self._watch] if durable else []}

    def limits(self) -> Limits | None:
        """The deadline as a limit on one run, since a request's `cancel` is only asked whether it is set."""
        left_s = self._stop.remaining_s
        if left_s is None or (self._own_timeout_s is not None and self._own_timeout_s <= left_s):
            return None
        return Limits(timeout_s=left_s)

    def hands_over(self, error: BaseException) -> bool:
        """Whether `error` only means that the next invocation is to go on with the run."""
        return self._durable and isinstance(error, LimitExceeded) and error.limit == "timeout_s"

    def _watch(self, event: Event) -> None:
        step = (event.run_id, getattr(event, "call_id", None))
        if event.kind in ("llm_start", "tool_start"):
            self._steps.add(step)
        elif event.kind in ("llm_done", "tool_done"):
            self._steps.discard(step)
            if not self._steps and (self._deadline.is_near or self._own_deadline.is_near):
                self._stop.expire()
        elif event.kind == "run_start" and event.parent_run_id:  # a delegate can stop between its own steps
            self._steps.discard((event.parent_run_id, event.parent_call_id))
        elif event.kind == "run_start":
            self._steps.clear()
            if self._own_timeout_s is not None:
                self._own_deadline = Deadline(self._own_timeout_s, self._deadline.margin_s)
        elif event.kind == "run_done" and not event.parent_run_id and self._deadline.is_near:
            self._stop.expire()  # so that `recover` takes up no further run
