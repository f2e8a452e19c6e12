"""When work must stop: a cancel, a deadline, or both."""

from __future__ import annotations

import time
from typing import Protocol

from .errors import Cancelled, LimitExceeded

POLL_S = 0.02  # a threading.Event cannot be waited for together with anything else


class Flag(Protocol):
    """A `threading.Event`, or anything else that can be asked whether it is set."""

    def is_set(self) -> bool: ...


class Stop:
    """A deadline (a `time.monotonic()` value) and a cancel. It is a Flag too, so stops nest."""

    __slots__ = ("_expired", "_set", "cancel", "deadline")

    def __init__(self, deadline: float | None = None, cancel: Flag | None = None) -> None:
        self.deadline = deadline
        self.cancel = cancel
        self._set = False
        self._expired = False

    def within(self, timeout_s: float | None) -> Stop:
        """A Stop that fires with this one, after `timeout_s`, or when it is set itself."""
        if timeout_s is None:
            return Stop(self.deadline, self)
        return self.until(time.monotonic() + timeout_s)

    def until(self, deadline: float) -> Stop:
        return Stop(deadline if self.deadline is None else min(deadline, self.deadline), self)

    def move_deadline(self, deadline: float | None) -> None:
        """For work that is already watching this Stop, and so cannot be given a new one."""
        self.deadline = deadline

    @property
    def can_fire(self) -> bool:
        """Whether there is a deadline or a cancel to watch for."""
        return self.deadline is not None or self.cancel is not None

    def set(self) -> None:
        self._set = True

    def expire(self) -> None:
        """Fire now, as a deadline does. Nobody cancelled a run that stops so, and `recover` takes it up."""
        self._expired = True
        self._set = True

    @property
    def has_expired(self) -> bool:
        """Whether `expire` was called on this Stop, or on one that it fires with."""
        return self._expired or has_expired(self.cancel)

    def is_set(self) -> bool:
        return self._set or (self.cancel is not None and self.cancel.is_set())

    @property
    def remaining_s(self) -> float | None:
        return None if self.deadline is None else max(0.0, self.deadline - time.monotonic())

    @property
    def due(self) -> bool:
        return self.remaining_s == 0 or self.is_set()

    def check(self) -> None:
        """Raise if it is time to stop."""
        if self.deadline is not None and time.monotonic() >= self.deadline:
            raise LimitExceeded("timeout_s ran out; resume the run to go on", limit="timeout_s")
        if self.is_set():
            if self.has_expired:
                raise LimitExceeded("the host's time ran out; resume the run to go on", limit="timeout_s")
            raise Cancelled("the run was cancelled")

    def sleep(self, seconds: float) -> None:
        """Wait, but raise as soon as it is time to stop."""
        end = time.monotonic() + seconds
        while True:
            self.check()
            left = end - time.monotonic()
            if left <= 0:
                return
            time.sleep(min(left, POLL_S))


def has_expired(flag: Flag | None) -> bool:
    """A Flag that stands for others may pass on their `has_expired`. A `threading.Event` has none."""
    return getattr(flag, "has_expired", False) is True
