"""How long one call to a back end may wait: up to the store's `timeout_s`, and not past its run's stop."""

from __future__ import annotations

import time

from ..core.errors import ConfigError
from .backend import run_stop

GRACE_S = 0.25  # a run that is already stopping may wait this long for other writers, to save what it has
SILENCE_S = 1.0  # a server has this long to answer one request, however late it is


def seconds(name: str, value: float) -> float:
    """A store's setting, checked."""
    if not isinstance(value, (int, float)) or not 0 < value <= 86400:
        raise ConfigError(f"a store's {name} is {value!r}; give seconds above 0, up to 86400")
    return value


class Patience:
    """Made when a call begins, on the caller's thread."""

    def __init__(self, timeout_s: float) -> None:
        self._began = time.monotonic()
        self._timeout_s = timeout_s
        self._stop = run_stop.get()

    @property
    def remaining_s(self) -> float:
        """The time that is left, unless the run is cancelled first."""
        left_s = self._began + self._timeout_s - time.monotonic()
        if self._stop is not None and (run_s := self._stop.remaining_s) is not None:
            left_s = min(left_s, run_s)
        return max(left_s, 0.0)

    def ended(self, grace_s: float = GRACE_S) -> str | None:
        """Why to wait no longer, in words that follow "gave up"; `None` while there is time."""
        waited_s = time.monotonic() - self._began
        if waited_s > self._timeout_s:
            return f"after timeout_s={self._timeout_s:g}"
        if waited_s > grace_s and self._stop is not None and self._stop.due:
            return "because the run was cancelled or its time is up"
        return None
