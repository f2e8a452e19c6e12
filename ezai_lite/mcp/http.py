"""A link over streamable HTTP: one POST for each message, answered with JSON or with a stream of events.

Our headers go to the configured origin and nowhere else. No error quotes the URL, whose path may be a secret.
"""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from ..core.errors import EzaiError, MCPError
from ..core.stop import Stop
from ..transport.adapter import Session, ca_bundle
from ..transport.client import LINGER_S, MAX_ERROR_BYTES, blocks_of
from ..transport.sse import Events
from ..transport.watch import watched
from .config import Http
from .protocol import (
    LEGACY,
    MAX_MESSAGE_BYTES,
    MODERN,
    Expired,
    Json,
    Rejected,
    Unsent,
    answer,
    cancellation,
    decode,
    encode,
)

FAREWELL_S = 1.0
RETRY_MS = 1000

_WRONG_PLACE = " (url must be the streamable HTTP endpoint, often /mcp; the older /sse kind is not supported)"
_HINTS = {
    401: ' (give a valid token, as in headers={"Authorization": "Bearer ..."}; OAuth is not supported)',
    404: _WRONG_PLACE,
    405: _WRONG_PLACE,
}

Answer = tuple[requests.Response, Iterator[bytes]]


class HttpLink:
    def __init__(self, server: Http) -> None:
        self.version: str | None = None
        self.alive = True
        self._server = server
        self._url = server.url
        self._session_id: str | None = None
        self._pool = Session()

    def request(self, message: Json, headers: dict[str, str], stop: Stop) -> Json:
        if not self.alive:
            raise Expired("ended the session")
        if self.version in MODERN:
            headers = {"Mcp-Method": message["method"], **headers}
        stop = stop.within(None)  # a copy, whose deadline is ours to move
        try:
            with self._send("POST", encode(message), headers, stop) as (response, blocks):
                if message["method"] == "initialize":
                    self._session_id = response.headers.get("Mcp-Session-Id")
                return self._await(message["id"], response, blocks, stop)
        except BaseException as error:
            # A modern server learns of it from the closed connection.
            notice = cancellation(message) if self.version in LEGACY and self.alive else None
            if notice and not isinstance(error, MCPError):
                with suppress(EzaiError):
                    self.notify(notice, Stop().within(FAREWELL_S))
            raise

    def notify(self, message: Json, stop: Stop) -> None:
        stop = stop.within(None)
        with self._send("POST", encode(message), {}, stop) as (_, blocks):
            _linger(blocks, stop)

    def close(self) -> None:
        was_alive, self.alive = self.alive, False
        if was_alive and self._session_id:
            with suppress(EzaiError), self._send("DELETE", None, {}, Stop().within(FAREWELL_S)):
                pass
        self._pool.close()

    def disown(self) -> None:
        """Nothing to do: sockets that are never used again leave the parent's connections as they are."""

    def _await(
        self, request_id: int, response: requests.Response, blocks: Iterator[bytes], stop: Stop
    ) -> Json:
        """The reply to a request that the server has accepted, so that it must never be sent again."""
        kind = response.headers.get("Content-Type", "").lower()
        streamed = kind.startswith("text/event-stream")
        try:
            with closing(self._stream(blocks, stop) if streamed else _whole(blocks)) as messages:
                for message in messages:
                    if "method" in message:
                        if reply := answer(message):
                            self.notify(reply, stop)
                    elif message.get("id") in (request_id, str(request_id), None):  # an error may lack it
                        _linger(blocks, stop)
                        return message
        except (Rejected, Unsent) as error:
            raise MCPError(str(error)) from None
        raise MCPError("ended its answer without a reply")

    def _stream(self, blocks: Iterator[bytes], stop: Stop) -> Generator[Json, None, None]:
        """A stream's messages. A legacy server may cut it, and then expects to be asked for the rest."""
        events = Events()
        yield from self._events(events, blocks)
        last, retry_ms = events.id, events.retry
        while last and self.version in LEGACY:
            stop.sleep((retry_ms or RETRY_MS) / 1000)
            events = Events()
            with self._send("GET", None, {"Last-Event-ID": last}, stop) as (_, blocks):
                yield from self._events(events, blocks)
            last, retry_ms = events.id or last, events.retry or retry_ms

    def _events(self, events: Events, blocks: Iterator[bytes]) -> Iterator[Json]:
        with suppress(_Broken):  # a cut stream ends like any other, and may be resumed
            for block in blocks:
                for name, data in events.feed(block):
                    if name == "message":
                        yield from decode(data)

    @contextmanager
    def _send(self, verb: str, body: bytes | None, headers: dict[str, str], stop: Stop) -> Iterator[Answer]:
        """A successful response and its body. Leaving early hangs up."""
        for may_move in (True, False):
            with closing(watched(self._exchange(verb, body, headers, stop), stop)) as blocks:
                response = next(blocks)
                if response.status_code < 300:
                    yield response, blocks
                    return
                if not (may_move and self._moved(response)):
                    raise self._refusal(response.status_code, blocks)

    def _exchange(
        self, verb: str, body: bytes | None, headers: dict[str, str], stop: Stop
    ) -> Generator[Any, None, None]:
        """The response, and then its blocks."""
        ours = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": body and "application/json",
            "MCP-Protocol-Version": self.version,
            "Mcp-Session-Id": self._session_id,
        }
        login = requests.utils.get_auth_from_url(self._server.url)
        try:
            with self._pool.request(
                verb,
                self._url,
                data=body,
                headers={**self._server.headers, **ours, **headers},
                auth=login if any(login) else lambda request: request,  # or .netrc would replace the token
                verify=ca_bundle() or True,
                timeout=(stop.remaining_s or 0) + 1,  # this only ends a thread that was left behind
                stream=True,
            ) as response:
                yield response
                size = 0
                for block in blocks_of(response):
                    size += len(block)
                    if size > MAX_MESSAGE_BYTES:
                        raise MCPError(f"sent an answer over the limit of {MAX_MESSAGE_BYTES:,} bytes")
                    yield block
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise self._breakdown(error) from None

    def _breakdown(self, error: Exception) -> MCPError:
        inner = error.args[0] if error.args else None
        if isinstance(inner, urllib3.exceptions.ClosedPoolError):  # another call has just seen it expire
            return Expired("ended the session")
        # A TLS or proxy failure proves nothing: urllib3 reports both even when the request has left.
        reason = getattr(inner, "reason", None)
        cause = getattr(reason, "original_error", reason)
        if isinstance(cause, urllib3.exceptions.ConnectTimeoutError) or "CERTIFICATE_VERIFY" in str(cause):
            return Unsent(f"cannot be reached at {self._server.origin}: {reason}")
        return _Broken(f"broke the connection ({reason or type(error).__name__})")

    def _moved(self, response: requests.Response) -> bool:
        """Follow a redirect within the origin, as from /mcp to /mcp/."""
        with suppress(ValueError, KeyError):
            target = urljoin(self._url, response.headers["Location"])
            if response.status_code in (307, 308) and urlsplit(target)[:2] == urlsplit(self._url)[:2]:
                self._url = target
                return True
        return False

    def _refusal(self, status: int, blocks: Iterator[bytes]) -> MCPError:
        if status < 400:
            return MCPError(f"answered with a redirect ({status}) that is not followed; give the final url")
        body = b""
        with suppress(MCPError):
            for block in blocks:
                body += block
                if len(body) > MAX_ERROR_BYTES:
                    break
        # The specification says 404 for an ended session, but many servers say 400. Only the SDKs' own
        # words for it are proof, since a tool may speak of sessions too.
        if self._session_id and (status == 404 or (status == 400 and b"session" in body.lower())):
            self.alive = False
            if status == 404 or b"no valid session id" in body.lower():
                return Expired("ended the session")
        text = f"answered HTTP {status}{_HINTS.get(status, '')}: {body.decode(errors='replace') or 'no body'}"
        if status >= 500:
            return MCPError(text)
        if status in (401, 403, 429):
            return Unsent(text)
        with suppress(MCPError):
            for message in decode(body):
                if isinstance(error := message.get("error"), dict):
                    return Rejected(text, error.get("code"), error.get("data"))
        return Rejected(text)


class _Broken(MCPError):
    """The connection failed after the request had left."""


def _whole(blocks: Iterator[bytes]) -> Generator[Json, None, None]:
    yield from decode(b"".join(blocks))


def _linger(blocks: Iterator[bytes], stop: Stop) -> None:
    """Give a body a moment to end, so that its connection can be used again."""
    stop.deadline = time.monotonic() + LINGER_S
    with suppress(EzaiError):
        for _ in blocks:
            pass
