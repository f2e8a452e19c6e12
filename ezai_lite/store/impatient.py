"""A store as a run with a time limit uses it: it waits for a busy back end only until the run's deadline."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, cast

from ..core.stop import Stop
from .backend import Backend, run_stop


class _Impatient:
    def __init__(self, store: Backend, stop: Stop) -> None:
        self._store = store
        self._stop = stop

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, getattr(self._store, name))

    @contextmanager
    def claim(self, name: str) -> Iterator[None]:
        with ExitStack() as held:
            self._call(held.enter_context, self._store.claim(name))
            yield

    def _call(self, primitive: Callable[..., Any], *arguments: Any) -> Any:
        # Set for this call alone. A run is a generator, so a longer setting would leak to its reader.
        token = run_stop.set(self._stop)
        try:
            return primitive(*arguments)
        finally:
            run_stop.reset(token)


def until(store: Backend, deadline: float) -> Backend:
    """`deadline` is a `time.monotonic()` value."""
    return cast(Backend, _Impatient(store, Stop(deadline)))
