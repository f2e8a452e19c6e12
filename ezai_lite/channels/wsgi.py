"""An agent as a WSGI application. A client that leaves cancels its run, where the server shows that."""

from __future__ import annotations

import selectors
import socket
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from ..core.stop import POLL_S
from .exchange import Environ, Request, Response
from .policy import Authenticate, Policy
from .routes import Api

if TYPE_CHECKING:
    from ..agent import Agent

SOCKET = "ezai.socket"

WsgiApp = Callable[[Environ, Callable[..., Any]], Iterable[bytes]]

_SOCKETS = (SOCKET, "gunicorn.socket", "werkzeug.socket")
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # select fails past descriptor 1023


def wsgi_app(
    agent: Agent, *, token: str | None = None, authenticate: Authenticate | None = None, **options: Any
) -> WsgiApp:
    """Serve `agent` at `/chat`, `/runs` and `/v1`; to this machine only, unless it has a guard.

    `token` is a bearer token. `authenticate(environ)` returns the caller's user id, or `None` to refuse.
    `routes` maps paths to functions of a `Request`, which pass neither guard and check their own signature.
    Other options: `allowed_hosts`, `max_body_bytes`, `max_runs`, `approvals`, `changed_arguments`,
    `deliveries`, `details`, `page`, `deps`, `heartbeat_s`.
    """
    api = Api(agent, Policy(token=token, authenticate=authenticate, **options))

    def app(environ: Environ, start_response: Callable[..., Any]) -> Iterable[bytes]:
        response = answer(api.respond, environ)
        try:
            start_response(
                f"{response.status} {HTTPStatus(response.status).phrase}", [*response.headers.items()]
            )
        except BaseException:
            response.close()
            raise
        return response

    return app


def answer(respond: Callable[[Request], Response], environ: Environ) -> Response:
    """Respond while watching the client's connection."""
    hangup = Hangup(environ)
    request = Request(environ, cancel=hangup if hangup.is_visible else None)
    response = respond(request)
    response.callback(hangup.set)  # a tool that was abandoned must not look at a socket that has moved on
    if request.method == "HEAD":
        response.drop_body()
    return response


class Hangup:
    """A flag that is set once the client has closed its connection. Runs poll it, so it needs no thread."""

    def __init__(self, environ: Environ) -> None:
        found = [environ[key] for key in _SOCKETS if isinstance(environ.get(key), socket.socket)]
        self._socket: socket.socket | None = found[0] if found else None
        self._ask = self._peek if found else environ.get("waitress.client_disconnected")
        self.is_visible = self._ask is not None
        self._gone = False
        self._next_look = 0.0

    def set(self) -> None:
        self._gone = True

    def is_set(self) -> bool:
        if not self._gone and self._ask and (now := time.monotonic()) >= self._next_look:
            self._next_look = now + POLL_S
            if self._ask():
                self.set()
        return self._gone

    def _peek(self) -> bool:
        assert self._socket is not None
        try:
            with _Selector() as selector:
                selector.register(self._socket, selectors.EVENT_READ)
                # The base class's `recv`, as a TLS socket's cannot peek.
                return bool(selector.select(0)) and not socket.socket.recv(self._socket, 1, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        except (OSError, ValueError):
            return True
