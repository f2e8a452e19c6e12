"""The session that we use when the caller supplies none.

Unlike a stock one, its pool fits many runs, it never looks at a redirect, it loads the CA bundle once, it
sends a request in one write, and a thread that reads for someone else can be cut off from its connection.
"""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import threading
import zlib
from typing import Any

import requests
import urllib3

POOL_SIZE = 256
ONE_WRITE_BYTES = 256_000  # beyond this, joining costs more than it saves
# A long reply that is not streamed leaves the socket silent for minutes, and a NAT then forgets it.
# macOS calls the idle time TCP_KEEPALIVE.
KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}


def ca_bundle() -> str | None:
    """The certificates that the environment says to trust. `requests` itself reads only the first two."""
    names = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
    return next(filter(None, map(os.environ.get, names)), None)


class Session(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        del self.headers["Accept"], self.headers["Connection"]  # they only repeat HTTP/1.1's defaults
        self.cookies = _Jar()
        for scheme in ("https://", "http://"):
            self.mount(scheme, _Adapter(pool_maxsize=POOL_SIZE))

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Even when told not to follow it, `requests` reads a redirect's whole body."""


class _Jar(requests.cookies.RequestsCookieJar):
    def extract_cookies(self, response: Any, request: Any) -> None:
        """Few replies have a cookie, and the usual search for one is slow."""
        if "set-cookie" in response.info():
            super().extract_cookies(response, request)


class _Adapter(requests.adapters.HTTPAdapter):
    def __init__(self, pool_maxsize: int) -> None:
        super().__init__(pool_maxsize=pool_maxsize)
        self._lock = threading.Lock()
        self._last: tuple[Any, Any] = (None, None)
        self._last_url: tuple[Any, str] = (None, "")

    def get_connection_with_tls_context(
        self, request: Any, verify: Any, proxies: Any = None, cert: Any = None
    ) -> Any:
        """Finding the pool takes a tenth of a request's time, and it is nearly always the last one found."""
        route, last = (request.url, verify, dict(proxies or ()), cert), self._last
        if last[0] != route:
            try:
                pool = super().get_connection_with_tls_context(request, verify, proxies, cert)
            except TypeError:  # how `requests` fails on a proxy such as http://me:secret@
                raise requests.exceptions.InvalidProxyURL("the proxy's address names no host") from None
            last = self._last = route, pool
        return last[1]

    def request_url(self, request: Any, proxies: Any) -> str:
        """As for the pool: the answer is nearly always the last one."""
        route, last = (request.url, dict(proxies or ())), self._last_url
        if last[0] != route:
            last = self._last_url = route, super().request_url(request, proxies)
        return last[1]

    def build_response(self, req: Any, resp: Any) -> requests.Response:
        """Without a second search for cookies, which would only fill `response.cookies`."""
        response = requests.Response()
        response.headers.update(resp.headers.itermerged())
        encoding = requests.utils.get_encoding_from_headers(response.headers)
        vars(response).update(status_code=resp.status, reason=resp.reason, encoding=encoding, raw=resp)
        vars(response).update(url=req.url, request=req, connection=self)
        return response

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with no connections, and with its own lock."""
        return _Adapter, (POOL_SIZE,)

    def close(self) -> None:
        self._last = (None, None)
        # urllib3 leaves idle sockets to the collector, so an error that is still held would keep them open.
        for manager in (self.poolmanager, *self.proxy_manager.values()):
            for key in manager.pools.keys():  # noqa: SIM118 (it refuses iteration)
                _close_idle(manager.pools.get(key))
        super().close()

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """Set up a pool, once. This is the one hook that sees it in every release of `requests`."""
        with self._lock:
            if issubclass(conn.ConnectionCls, _Held):
                return
            super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call, unused-ignore]
            if conn.scheme == "https" and conn.proxy is None:
                bundle = conn.ca_certs or conn.ca_cert_dir
                conn.conn_kw["ssl_context"] = _tls_context(bundle, os.stat(bundle).st_mtime_ns, cert)
                conn.ca_certs = conn.ca_cert_dir = None
            conn.ConnectionCls = type(conn.ConnectionCls.__name__, (_Held, conn.ConnectionCls), {})


@functools.lru_cache(maxsize=4)
def _tls_context(bundle: str, changed_at: int, client_cert: Any) -> Any:
    """Loading a bundle takes about 30 ms, so all of a process's providers and stores share the result.

    urllib3 loads a client's certificate into the context, so each of those needs its own.
    """
    context = urllib3.util.ssl_.create_urllib3_context()
    folder = bundle if os.path.isdir(bundle) else roots_folder(bundle)
    if os.path.isdir(folder):
        context.load_verify_locations(capath=folder)
    else:
        context.load_verify_locations(cafile=bundle)
    return context


def roots_folder(bundle: str) -> str:
    """Where `ezai build` puts a bundle's roots, a file each. A bundle that was edited since has no folder."""
    with open(bundle, "rb") as file:
        return f"{bundle}.{zlib.crc32(file.read()):08x}"


def with_body(template: requests.PreparedRequest, body: bytes) -> requests.PreparedRequest:
    """Preparing a request afresh costs a fifth of sending it, and `template.copy()` copies a cookie jar."""
    request, headers = requests.PreparedRequest(), template.headers.copy()
    headers["Content-Length"] = str(len(body))
    vars(request).update(vars(template), headers=headers, body=body)
    return request


def _close_idle(pool: Any) -> None:
    """Closing the pool itself would fail a request that another thread is about to send."""
    idle = getattr(pool, "pool", None)
    if idle is not None:
        with idle.mutex:
            for connection in filter(None, idle.queue):
                connection.close()


class _Held(urllib3.connection.HTTPConnection):
    """A connection that knows which thread uses it, and tells that thread if it is a `watch.Reader`."""

    holder: threading.Thread | None = None
    _unsent: list[bytes] | None = None

    def request(self, method: str, url: str, body: Any = None, *args: Any, **kwargs: Any) -> None:
        """Headers and body leave in one write; a second costs a packet, a TLS record and a wake-up."""
        pieces = self._unsent = [] if isinstance(body, bytes) and len(body) <= ONE_WRITE_BYTES else None
        try:
            super().request(method, url, body, *args, **kwargs)
        finally:
            self._unsent = None
        if pieces:
            self.send(b"".join(pieces))

    def send(self, data: Any) -> None:
        if self._unsent is None:
            super().send(data)
        else:
            self._unsent.append(data)

    def _new_conn(self) -> socket.socket:
        sock: socket.socket = super()._new_conn()
        with contextlib.suppress(OSError):  # not every system that names an option has it
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in KEEP_ALIVE.items():
                if hasattr(socket, name):
                    sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return sock

    def connect(self) -> None:
        super().connect()
        self._hold()

    def putrequest(self, *args: Any, **kwargs: Any) -> None:
        self._hold()
        super().putrequest(*args, **kwargs)

    def _hold(self) -> None:
        previous, self.holder = self.holder, threading.current_thread()
        if hasattr(previous, "hold_socket"):
            previous.release_socket(self.sock)  # type: ignore[union-attr]
        if hasattr(self.holder, "hold_socket"):
            self.holder.hold_socket(self.sock)
