"""Channels, and running them side by side. One that fails stops the rest, and its error is raised."""

from __future__ import annotations

import contextvars
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol

from ..core.errors import ConfigError, EzaiError
from ..core.log import log

if TYPE_CHECKING:
    from ..agent import Agent
    from .exchange import Handler

_POLL_S = 0.05  # an endless wait cannot be interrupted on Windows


class Channel(Protocol):
    """Anything that starts runs.

    One that takes webhooks may also have `http_routes(agent)`, which maps paths to functions of a `Request`.
    `serve` mounts those on the HTTP channel's port, where they pass no guard and check their own signature.
    """

    @property
    def name(self) -> str:
        """What logs and errors call this channel."""

    def serve(self, agent: Agent, stop: threading.Event) -> None:
        """Take requests until `stop` is set, then finish what is under way and return."""


def serve(agent: Agent, channels: Iterable[Channel], stop: threading.Event | None = None) -> None:
    """Run each channel on a thread until `stop` is set or, on the main thread, SIGTERM or Ctrl-C comes.

    Then wait for the channels to finish; a second signal raises `KeyboardInterrupt` instead.
    """
    listed = _checked(channels)
    routes = routes_of(agent, listed)
    if routes:
        from .http import HttpChannel

        if not any(isinstance(each, HttpChannel) for each in listed):
            log.warning("nothing here listens at %s; serve an HttpChannel too", ", ".join(routes))
        for position, each in enumerate(listed):
            if isinstance(each, HttpChannel):
                listed[position] = _Sharing(each.name, partial(each.serve, routes=routes))
    run_channels(agent, listed, stop)


def routes_of(agent: Agent, channels: Iterable[Channel]) -> dict[str, Handler]:
    """The routes that these channels want on the HTTP channel's port."""
    tables = [each.http_routes(agent) for each in channels if hasattr(each, "http_routes")]
    if not tables:
        return {}
    from .policy import checked_routes

    return checked_routes(*tables)


class _Sharing:
    """An HTTP channel together with the routes of others."""

    def __init__(self, name: str, serve: Callable[[Agent, threading.Event], None]) -> None:
        self.name = name
        self._serve = serve

    def serve(self, agent: Agent, stop: threading.Event) -> None:
        self._serve(agent, stop)


def run_channels(agent: Agent, channels: Iterable[Channel], stop: threading.Event | None = None) -> None:
    """`serve`, for a caller that has mounted the channels' routes itself."""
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
