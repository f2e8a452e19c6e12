"""An HTTP/1.1 server on the standard library, with a thread for each connection.

A connection is used again only if its request was read to the end, so no body is ever taken for a request.
"""

from __future__ import annotations

import os
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import unquote

from ..core.errors import ConfigError
from ..core.log import log
from .activity import Activity
from .callbacks import hide_ids
from .exchange import ACTIVITY, Environ, Request, Response
from .wsgi import SOCKET, answer

MAX_CONNECTIONS = 1000
IDLE_S = 75  # longer than the 60 s for which load balancers keep a connection
DRAIN_S = 20

_STOP_S = 5  # for stopped runs to record that, and to tell their clients
_LINGER_S = 2


class Server(socketserver.ThreadingTCPServer):
    """Bound once made, and answering inside `running`."""

    daemon_threads = True
    allow_reuse_address = os.name != "nt"  # on Windows it would let two servers share a port
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, host: str, port: int, respond: Callable[[Request], Response]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.respond = respond
        self.stopping = False
        self._changed = threading.Condition()
        self._connections: set[socket.socket] = set()
        self.activity = Activity()
        try:
            super().__init__((host, port), _Handler)
        except (OSError, TypeError, UnicodeError) as error:
            why = getattr(error, "strerror", None) or error
            raise ConfigError(f"cannot listen on {host}:{port}: {why}; choose another host or port") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"

    @contextmanager
    def running(self) -> Iterator[None]:
        """On leaving, requests and runs get `DRAIN_S` to finish. Those left are stopped, for `recover`."""
        threading.Thread(target=self.serve_forever, args=(0.05,), name="ezai-http", daemon=True).start()
        try:
            yield
        finally:
            self.stopping = True
            self.shutdown()
            self.server_close()
            self.activity.wind_down(DRAIN_S, _STOP_S)
            with self._changed:
                for connection in self._connections:
                    with suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)
                self._changed.wait_for(lambda: not self._connections, _LINGER_S)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        with self._changed:
            self._connections.add(request)
            return len(self._connections) <= MAX_CONNECTIONS

    def close_request(self, request: Any) -> None:
        with self._changed:
            self._connections.discard(request)
            self._changed.notify_all()
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("a connection from %s failed", client_address[0])


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    default_request_version = "HTTP/1.0"  # so that a reply to nonsense has a status line
    disable_nagle_algorithm = True
    timeout = IDLE_S

    def handle(self) -> None:
        with suppress(OSError):  # the client left
            super().handle()
            self._linger()

    def _serve(self) -> None:
        environ, self._taken = self._environ(), 0
        with self.server.activity.track(), answer(self.server.respond, environ) as response:
            unread = (
                environ.get("CONTENT_LENGTH", "0") != str(self._taken) or "HTTP_TRANSFER_ENCODING" in environ
            )
            self.close_connection |= unread or self.server.stopping
            self._send(response)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _serve

    def _environ(self) -> Environ:
        path, _, query = self.path.partition("?")
        environ: Environ = {}
        for name, value in self.headers.items():
            if "_" not in name:  # X_User must not pass for the X-User that a proxy sets
                key = name.upper().replace("-", "_")
                key = key if key in ("CONTENT_LENGTH", "CONTENT_TYPE") else "HTTP_" + key
                environ[key] = f"{environ[key]},{value}" if key in environ else value.strip()
        environ.update(REQUEST_METHOD=self.command, PATH_INFO=unquote(path, "latin-1"), QUERY_STRING=query)
        environ[ACTIVITY] = self.server.activity
        return {**environ, "REMOTE_ADDR": self.client_address[0], "wsgi.input": self, SOCKET: self.connection}

    def read(self, size: int) -> bytes:
        body = self.rfile.read(size)
        self._taken += len(body)
        return body

    def _send(self, response: Response) -> None:
        headers, chunked = response.headers, False
        if "Content-Length" not in headers:
            chunked = self.request_version == "HTTP/1.1"
            self.close_connection |= not chunked
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        if chunked:
            self.send_header("Transfer-Encoding", "chunked")
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        for chunk in response:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if chunked else chunk)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self.close_connection = True
        self._send(Response({"error": hide_ids(message or HTTPStatus(code).phrase)}, code))

    def _linger(self) -> None:
        """Closing on unread data resets the connection: a client still sending would miss its 413."""
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(_LINGER_S)
        deadline = time.monotonic() + _LINGER_S
        while time.monotonic() < deadline and self.connection.recv(1 << 16):
            pass

    def version_string(self) -> str:
        return "ezai"

    def log_message(self, format: str, *args: Any) -> None:
        log.debug("%s %r", self.client_address[0], hide_ids(format % args))
