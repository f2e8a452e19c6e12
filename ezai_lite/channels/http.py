"""The built-in channel: the routes of `wsgi_app` on a server of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..core.log import log
from .exchange import MAX_BODY_BYTES, Handler
from .policy import MAX_RUNS, Policy, is_loopback, whole_number
from .routes import Api
from .server import Server

if TYPE_CHECKING:
    from ..agent import Agent
    from ..journal.result import Result


class HttpChannel:
    """Any `host` but loopback needs a `token` or `authenticate`. Further options are those of `wsgi_app`.

    `ready` is set while it listens, at `url`; port 0 takes any free port.
    """

    name = "http"

    def __init__(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 8080,
        token: str | None = None,
        max_body_bytes: int = MAX_BODY_BYTES,
        max_runs: int = MAX_RUNS,
        allowed_hosts: Iterable[str] | None = None,
        **options: Any,
    ) -> None:
        if isinstance(allowed_hosts, Iterator):
            allowed_hosts = list(allowed_hosts)  # `replace` reads it again
        options.update(
            token=token, max_body_bytes=max_body_bytes, max_runs=max_runs, allowed_hosts=allowed_hosts
        )
        self.policy = Policy(**options)
        self.port = whole_number("port", port, 0, 65535)
        if not isinstance(host, str) or not host.strip() or "/" in host or host.count(":") == 1:
            raise ConfigError(f"host is {host!r:.80}; give an address such as 127.0.0.1, and the port apart")
        self.host = host.strip().strip("[]")
        if not (is_loopback(self.host) or self.policy.guarded):
            raise ConfigError(f"other machines can reach host {self.host!r}, so it needs a token; set one")
        self._options = options
        self.ready = threading.Event()
        self.url = ""

    def replace(self, **changes: Any) -> HttpChannel:
        """A copy with some options changed."""
        return type(self)(**{"host": self.host, "port": self.port, **self._options, **changes})

    @property
    def deps_for(self) -> Callable[[Result], Any] | None:
        """This channel's `deps` function in the form that `agent.recover` takes, or `None` if it has none."""
        return self.policy.deps_for

    def serve(self, agent: Agent, stop: threading.Event, routes: Mapping[str, Handler] | None = None) -> None:
        """Listen until `stop` is set. `routes` are those of other channels that share the port."""
        server = Server(self.host, self.port, Api(agent, self.policy, mounted=routes).respond)
        with server.running():
            self.url = server.url
            log.info("serving %s at %s", agent.name, self.url)
            self.ready.set()
            stop.wait()
            self.ready.clear()

    def __repr__(self) -> str:
        return f"HttpChannel(host={self.host!r}, port={self.port})"
