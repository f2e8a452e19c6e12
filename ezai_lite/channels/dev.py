"""The development server: a directory's agent and channels, with the page, reloaded when a source changes.

Each load is a Version. A request keeps the one it began with, which is closed after its last request and run.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Protocol

from ..core.errors import ConfigError, EzaiError
from ..core.log import log
from ..store.sqlite import SQLiteStore
from ..tracing import plain
from .channel import Channel, interruptible, routes_of, run_channels
from .dev_routes import DevRoutes
from .dev_sources import Sources
from .exchange import Json, Rejected, Request, Response
from .http import HttpChannel
from .page.progress import Progress
from .routes import Api, public_response
from .server import DRAIN_S, Server

if TYPE_CHECKING:
    from ..agent import Agent

POLL_S = 0.2


class Loaded(Protocol):
    @property
    def agent(self) -> Agent: ...

    @property
    def channels(self) -> Sequence[Any]: ...


def serve_dev(
    directory: str | os.PathLike[str],
    load: Callable[[], Loaded],
    *,
    host: str | None = None,
    port: int | None = None,
    token: str | None = None,
    stop: threading.Event | None = None,
    watch: Iterable[str] = (),
) -> None:
    """Serve what `load()` makes of `directory` until `stop` is set, or SIGTERM or Ctrl-C comes.

    `host`, `port` and `token` override those of the directory's own HTTP channel. Schedules do not fire.
    `watch` names further files whose change reloads the agent.
    """
    if not os.path.isdir(directory):
        raise ConfigError(f"{os.fspath(directory)} is not a folder; give an agent's directory")
    given = {"host": host, "port": port, "token": token}
    folder = os.path.abspath(directory)
    site = Site(folder, load, {name: value for name, value in given.items() if value is not None})
    with interruptible(), suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(site.close)
        sources = Sources(folder, watch)
        sources.mark_loaded(is_broken=not site.reload())
        http = site.http or HttpChannel(**site.overrides)
        site.http, server = http, Server(http.host, http.port, site.respond)
        stack.enter_context(server.running())
        _say(f"Serving {os.fspath(directory)} at {server.url} (Ctrl-C stops)")
        stop = stop or threading.Event()
        while not stop.wait(POLL_S):
            if sources.have_changed():
                has_loaded = site.reload()
                sources.mark_loaded(is_broken=not has_loaded)
                if has_loaded:
                    _say("Reloaded")


class Version:
    """One load of the directory."""

    def __init__(self, api: Api, channels: list[Channel]) -> None:
        self.api = api
        self.requests: set[Request] = set()
        self.trouble: str | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve, args=(channels,), daemon=True)

    def start(self) -> None:
        self._thread.start()

    def _serve(self, channels: list[Channel]) -> None:
        try:
            if channels:
                run_channels(self.api.agent, channels, self._stop)
        except EzaiError as error:
            self.trouble = str(error)
            _say(f"Error: {error}")

    def stop_channels(self) -> None:
        self._stop.set()
        self._thread.join(DRAIN_S)

    def close_when_idle(self) -> None:
        while self.requests or not self.api.is_idle or self._thread.is_alive():
            time.sleep(POLL_S)
        self.close()

    def close(self) -> None:
        try:
            self.api.agent.close()
        except Exception:
            log.exception("closing agent %r failed", self.api.agent.name)


class Site:
    """The latest Version, and why there is no later one. While a load fails, no run starts."""

    def __init__(self, directory: str, load: Callable[[], Loaded], overrides: Json) -> None:
        self.overrides = {**overrides, "page": True, "changed_arguments": True}
        self.http: HttpChannel | None = None
        self._directory = directory
        self._load = load
        self._progress = Progress()
        self._memory = SQLiteStore(":memory:")
        self._lock = threading.Lock()
        self._version: Version | None = None
        self._closers: list[threading.Thread] = []
        self._error: str | None = None
        self._loads = 0

    def reload(self) -> bool:
        try:
            http, version = self._build(self._load())
        except (Exception, SystemExit) as error:  # the directory's own code runs here
            self._error = str(error) if isinstance(error, EzaiError) else traceback.format_exc().rstrip()
            _say(f"Error: {self._error}")
            return False
        with self._lock:
            old, self._version, self.http, self._error = self._version, version, http, None
            self._loads += 1
        if old:
            old.stop_channels()  # their ports must be free for the new ones
            closer = threading.Thread(target=old.close_when_idle, daemon=True)
            closer.start()
            self._closers = [each for each in (*self._closers, closer) if each.is_alive()]
        version.start()
        return True

    def _build(self, loaded: Loaded) -> tuple[HttpChannel, Version]:
        agent = loaded.agent
        with ExitStack() as undo:
            undo.callback(agent.close)
            own = next((each for each in loaded.channels if isinstance(each, HttpChannel)), None)
            http = (own or HttpChannel()).replace(**self.overrides)
            store = self._memory if agent.store is None else agent.store
            agent = agent.replace(store=store, hooks=[*agent.hooks, self._progress])
            others = [each for each in loaded.channels if each is not own]
            page = DevRoutes(agent, http.policy, self._progress, self._directory)
            version = Version(Api(agent, http.policy, page.routes, mounted=routes_of(agent, others)), others)
            undo.pop_all()
        return http, version

    def respond(self, request: Request) -> Response:
        with self._lock:
            version, error = self._version, self._error
            may_run = request.method == "POST" and not request.path.endswith("/cancel")
            if version and request.path != "/about" and not (error and may_run):
                version.requests.add(request)
            else:
                return self._own(request, version, error)
        response = version.api.respond(request)
        response.callback(version.requests.discard, request)
        return response

    def _own(self, request: Request, version: Version | None, error: str | None) -> Response:
        assert self.http is not None
        if response := public_response(request, self.http.policy):
            return response
        try:
            self.http.policy.admit(request)
        except Rejected as rejected:
            return Response({"error": str(rejected)}, rejected.status, rejected.headers)
        if request.path != "/about":
            return Response({"error": f"the agent did not load: {error}"}, 503)
        about = {**version.api.about(), "channel_error": version.trouble} if version else {}
        return Response({**about, "load_error": error, "loads": self._loads, "dev": True})

    def close(self) -> None:
        for closer in self._closers:
            closer.join(4 * POLL_S)
        if self._version:
            self._version.stop_channels()
            self._version.close()
        self._memory.close()


def _say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)  # errors quote files
