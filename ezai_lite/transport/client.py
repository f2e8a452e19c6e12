"""POSTs to one service. The environment is read once, and a request is prepared once for each path.

Whatever goes wrong leaves as one of our errors, with no secret in it. A response that is not read to its end
has its connection closed. Redirects are never followed, since a key in a header would go along.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from ..core.errors import EzaiError, ProviderError
from ..core.stop import Stop
from .adapter import Session, ca_bundle, with_body

CONNECT_TIMEOUT_S = 10.0
MAX_BODY_BYTES = 128_000_000
MAX_ERROR_BYTES = 64_000
BLOCK_BYTES = 65_536
LINGER_S = 0.1

Blocks = Generator[bytes, None, None]
# From an attempt's address, headers and body to the headers that sign it in.
Authorize = Callable[[str, Mapping[str, str], bytes], Mapping[str, str]]


class Exchange:
    """One request, and then its response with the `blocks` of its body. Errors are worded from it."""

    response: requests.Response
    blocks: Blocks

    def __init__(self, host: str, base_url: str, headers: Mapping[str, str], stop: Stop) -> None:
        self.host = host
        self.stop = stop
        self._base_url = base_url
        self._headers = headers
        self._request: requests.PreparedRequest | None = None
        self._unsigned: Mapping[str, Any] = {}
        self._proxies: dict[str, str] = {}

    def sending(self, request: requests.PreparedRequest, unsigned: Mapping[str, Any], proxies: Any) -> None:
        """Note what is about to leave. `unsigned` holds its headers from before it was signed."""
        self._request, self._unsigned, self._proxies = request, unsigned, proxies

    @property
    def proxy(self) -> str:
        """The host and port of the proxy that the request goes through, or ""."""
        return self._proxy_url().rpartition("://")[2].rpartition("@")[2].rstrip("/")

    @property
    def tunnelled(self) -> bool:
        """Whether a proxy sees only TLS, and so cannot be the author of a response."""
        return self._base_url.startswith("https")

    def secrets(self) -> list[str]:
        """Every credential that the request carried."""
        from .secrets import secrets_in, secrets_in_url

        found = [
            *secrets_in(self._headers),
            *secrets_in_url(self._base_url),
            *secrets_in_url(self._proxy_url()),
        ]
        if self._request is not None:
            found += secrets_in(self._request.headers, self._unsigned)
            found += secrets_in_url(self._request.url or "")
        return found

    def _proxy_url(self) -> str:
        return requests.utils.select_proxy(self._base_url, self._proxies) or ""


class Transport:
    """Safe to share between threads. A forked child opens its own connections."""

    def __init__(
        self,
        base_url: str,
        headers: Mapping[str, str],
        timeout_s: float,
        session: requests.Session | None,
        authorize: Authorize | None = None,
    ) -> None:
        self._authorize = authorize
        self._base_url = base_url
        self._base = urlsplit(base_url)
        self._headers = {"Content-Type": "application/json", **headers}
        self.timeout_s = timeout_s
        self._borrowed = session is not None
        self._session = session or Session()
        self._pid = os.getpid()
        self._prepared: dict[str, tuple[requests.PreparedRequest, dict[str, Any]]] = {}
        self.host = self._base.netloc.rpartition("@")[2]

    def post(self, path: str, body: bytes, stop: Stop) -> Exchange:
        """A successful exchange, whose blocks the caller must read or close."""
        stop.check()
        exchange = Exchange(self.host, self._base_url, self._headers, Stop(stop.deadline, stop))
        pieces = self._exchange(exchange, path, body, stop.remaining_s)
        if stop.can_fire:
            from .watch import watched

            pieces = watched(pieces, exchange.stop)
        response = next(pieces)
        if response.status_code >= 300:
            from .failures import rejection

            start = ""
            with contextlib.closing(pieces), contextlib.suppress(ProviderError):
                start = self.read(pieces, MAX_ERROR_BYTES)
            error = rejection(exchange, response.status_code, start, response.headers)
            if error.status in (404, 405):  # as likely a wrong base_url as a wrong model
                root = self._base.path.rstrip("/")
                hint = "; should base_url end in /v1?" if not root and path == "/chat/completions" else ""
                error.add(f" (POST {root}{path}{hint})")
            raise error
        exchange.response, exchange.blocks = response, pieces
        return exchange

    def above_v1(self) -> Transport:
        """The same connections, for the paths that a server has beside its `/v1`."""
        above = self._base._replace(path=self._base.path.rstrip("/").removesuffix("/v1"))
        return Transport(above.geturl(), self._headers, self.timeout_s, self._own_process(), self._authorize)

    def read(self, blocks: Blocks, enough: int = MAX_BODY_BYTES) -> str:
        """A whole body, or at least its first `enough` bytes."""
        body, began = bytearray(), time.monotonic()
        for block in blocks:
            body += block
            if len(body) > enough:
                break
            self.check_progress(began)
        return body.decode("utf-8-sig", "replace")

    def check_progress(self, since: float) -> None:
        """Keep-alives satisfy the socket's timeout, but are no answer."""
        if time.monotonic() - since > self.timeout_s:
            message = f"{self.host} timed out: no answer in {self.timeout_s:g} s (timeout_s)"
            raise ProviderError(message, retryable=True, billed=True)

    def linger(self, exchange: Exchange, stop: Stop) -> None:
        """After a stream's end marker, give the body a moment to end too, so that the connection is kept."""
        if not stop.can_fire:
            sock = getattr(getattr(exchange.response.raw, "connection", None), "sock", None)
            if sock is None:
                return
            sock.settimeout(LINGER_S)
        exchange.stop.move_deadline(time.monotonic() + LINGER_S)
        with contextlib.suppress(EzaiError):
            next(exchange.blocks, None)

    def close(self) -> None:
        if not self._borrowed:
            self._session.close()

    def _exchange(
        self, exchange: Exchange, path: str, body: bytes, remaining_s: float | None
    ) -> Generator[Any, None, None]:
        """The response, and then its blocks."""
        # The extra second lets the deadline speak first; the timeout then ends a thread left behind.
        timeout_s = self.timeout_s if remaining_s is None else min(self.timeout_s, remaining_s + 1)
        answered = False
        try:
            with self._send(exchange, path, body, timeout_s) as response:
                answered = True
                yield response
                size = 0
                for block in blocks_of(response):
                    size += len(block)
                    if size > MAX_BODY_BYTES:
                        message = f"the reply of {self.host} is over the limit of {MAX_BODY_BYTES:,} bytes"
                        raise ProviderError(message, billed=True)
                    yield block
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            from .failures import breakdown

            raise breakdown(exchange, error, answered) from None  # the cause holds the request, key and all

    def _own_process(self) -> requests.Session:
        """The session, with no connection that belongs to the process that forked this one."""
        if self._pid != os.getpid():
            self._pid = os.getpid()
            if self._borrowed:
                self._session.close()  # empties its pools, and leaves the parent's sockets open
            else:
                self._session = Session()
        return self._session

    def _send(self, exchange: Exchange, path: str, body: bytes, timeout_s: float) -> requests.Response:
        session = self._own_process()
        template, settings = self._prepared.get(path) or self._prepare(path)
        request = with_body(template, body)
        exchange.sending(request, template.headers, settings["proxies"])
        if self._authorize:
            request.headers.update(self._authorize(request.url or "", request.headers, body))
        if session.auth:  # it may sign the body, or hold a token that expires
            request.prepare_auth(session.auth)
        timeout = (min(CONNECT_TIMEOUT_S, timeout_s), timeout_s)
        return session.send(request, allow_redirects=False, timeout=timeout, **settings)

    def _prepare(self, path: str) -> tuple[requests.PreparedRequest, dict[str, Any]]:
        base, (route, _, query) = self._base, path.partition("?")
        query = "&".join(filter(None, [base.query, query]))
        url = base._replace(netloc=self.host, path=base.path.rstrip("/") + route, query=query).geturl()
        # Any `auth` at all keeps an entry in .netrc from replacing our header.
        login = requests.utils.get_auth_from_url(base.geturl())
        auth: Any = login if any(login) else lambda request: request
        template = self._session.prepare_request(requests.Request("POST", url, self._headers, auth=auth))
        settings: Any = self._session.merge_environment_settings(url, {}, True, None, None)
        if settings["verify"] is True and self._session.trust_env:
            settings["verify"] = ca_bundle() or True
        self._prepared[path] = template, settings
        return template, settings


def blocks_of(response: requests.Response) -> Iterator[bytes]:
    """The body's bytes as they arrive. `iter_content` waits for a full block unless the body is chunked."""
    raw = response.raw
    if isinstance(raw, urllib3.HTTPResponse) and not raw.closed:
        reply = getattr(raw, "_original_response", None)  # which `requests` reads too
        if type(reply) is HTTPResponse and reply.chunked and "content-encoding" not in raw.headers:
            return _chunks(raw, reply)
        if raw.chunked and raw.supports_chunked_reads():
            return raw.read_chunked(BLOCK_BYTES, decode_content=True)
        if hasattr(raw, "read1"):
            return _arriving(raw)
        if raw.length_remaining is None and "/json" not in response.headers.get("content-type", ""):
            return response.iter_content(1)  # before urllib3 2.2, the only read that does not wait
    return response.iter_content(BLOCK_BYTES)


def _chunks(raw: urllib3.HTTPResponse, reply: HTTPResponse) -> Iterator[bytes]:
    """With nothing to decompress, the reader of the standard library is enough, and quicker."""
    try:
        while block := reply.read1(BLOCK_BYTES):
            yield block
    except HTTPException as error:
        raise urllib3.exceptions.ProtocolError(f"Connection broken: {error!r}") from None
    raw.release_conn()


def _arriving(raw: urllib3.HTTPResponse) -> Iterator[bytes]:
    while block := raw.read1(BLOCK_BYTES, decode_content=True):
        yield block
        if raw.closed and "content-encoding" not in raw.headers:
            return  # no decoder holds anything back, so spare the read that would say so
