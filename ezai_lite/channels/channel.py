"""Channels, and running them side by side. One that fails stops the rest, and its error is raised."""

from __future__ import annotations

import contextvars
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Protocol

from ..core.errors import ConfigError, EzaiError

if TYPE_CHECKING:
    from ..agent import Agent

_POLL_S = 0.05  # an endless wait cannot be interrupted on Windows


class Channel(Protocol):
    """Anything that starts runs."""

    @property
    def name(self) -> str: ...

    def serve(self, agent: Agent, stop: threading.Event) -> None:
        """Take requests until `stop` is set, then finish what is under way and return."""


def serve(agent: Agent, channels: Iterable[Channel], stop: threading.Event | None = None) -> None:
    """Run each channel on a thread until `stop` is set or, on the main thread, SIGTERM or Ctrl-C comes.

    Then wait for the channels to finish; a second signal raises `KeyboardInterrupt` instead.
    """
    stop = stop or threading.Event()
    failures: list[tuple[Channel, BaseException]] = []

    def work(channel: Channel) -> None:
        try:
            channel.serve(agent, stop)
        except BaseException as error:
            failures.append((channel, error))
            stop.set()

    threads = [
        threading.Thread(
            target=contextvars.copy_context().run, args=(work, each), name=each.name, daemon=True
        )
        for each in _checked(channels)
    ]
    with interruptible():
        try:
            with suppress(KeyboardInterrupt):
                for thread in threads:
                    thread.start()
                _wait(threads)
        finally:
            stop.set()
        _wait(threads)
    for channel, error in failures:
        if isinstance(error, EzaiError):
            raise error
        raise EzaiError(f"channel {channel.name!r} failed: {type(error).__name__}: {error}") from error


def _checked(channels: Iterable[Channel]) -> list[Channel]:
    listed = list(channels) if isinstance(channels, Iterable) else []
    if not listed:
        raise ConfigError("serve takes a list of one or more channels, such as [HttpChannel()]")
    for channel in listed:
        is_channel = isinstance(getattr(channel, "name", None), str) and callable(
            getattr(channel, "serve", None)
        )
        if not is_channel or isinstance(channel, type):
            raise ConfigError(f"{channel!r:.80} is no channel: an object with a name and serve(agent, stop)")
    return listed


def _wait(threads: list[threading.Thread]) -> None:
    while any(thread.is_alive() for thread in threads):
        time.sleep(_POLL_S)  # an interrupted `join` can mark a live thread as ended


@contextmanager
def interruptible() -> Iterator[None]:
    """On the main thread, make SIGTERM act as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if previous is None else previous)
