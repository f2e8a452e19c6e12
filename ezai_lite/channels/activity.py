"""The work that a server has under way, so that it can wait for that and then stop it.

A run that a shutdown stops has run out of time. Nobody cancelled it, so `recover` goes on with it.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.stop import Flag, Stop


class Activity:
    """Requests, and the runs that outlive theirs."""

    def __init__(self) -> None:
        self.is_over = False
        self._changed = threading.Condition()
        self._stops: set[Stop] = set()

    @contextmanager
    def track(self, cancel: Flag | None = None) -> Iterator[Stop]:
        """Count one piece of work. The Stop fires with `cancel`, or when the server's time is up."""
        stop = Stop(None, cancel)
        with self._changed:
            self._stops.add(stop)
            if self.is_over:
                stop.expire()
        try:
            yield stop
        finally:
            with self._changed:
                self._stops.discard(stop)
                self._changed.notify_all()

    def wind_down(self, drain_s: float, stop_s: float) -> None:
        """Give the work `drain_s` to finish. Stop what is left, and give it `stop_s` to record that."""
        with self._changed:
            self._changed.wait_for(lambda: not self._stops, drain_s)
            self.is_over = True
            for stop in self._stops:
                stop.expire()
            self._changed.wait_for(lambda: not self._stops, stop_s)
