"""A link over streamable HTTP: one POST for each message, answered with JSON or with a stream of events."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, suppress

import requests

from ..core.errors import EzaiError, MCPError
from ..core.stop import Stop
from ..transport.client import LINGER_S
from ..transport.sse import Events
from .config import Http
from .credentials import Credentials
from .endpoint import FAREWELL_S, Endpoint, refusal
from .protocol import LEGACY, MODERN, Expired, Json, Rejected, Unsent, answer, cancellation, decode, encode
from .web import Answer, Broken

RETRY_MS = 1000


class HttpLink:
    def __init__(self, server: Http, credentials: Credentials) -> None:
        self.version: str | None = None
        self.alive = True
        self._endpoint = Endpoint(server, credentials)
        self._session_id: str | None = None

    def speak(self, version: str | None) -> None:
        self.version = version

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
        self._endpoint.close()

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
        with suppress(Broken):  # a cut stream ends like any other, and may be resumed
            for block in blocks:
                for name, data in events.feed(block):
                    if name == "message":
                        yield from decode(data)

    def _send(
        self, verb: str, body: bytes | None, headers: dict[str, str], stop: Stop
    ) -> AbstractContextManager[Answer]:
        ours = {
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": self.version,
            "Mcp-Session-Id": self._session_id,
        }
        return self._endpoint.send(verb, body, {**ours, **headers}, stop, self._refusal)

    def _refusal(self, status: int, body: bytes) -> MCPError:
        # The specification says 404 for an ended session, but many servers say 400. Only the SDKs' own
        # words for it are proof, since a tool may speak of sessions too.
        if self._session_id and (status == 404 or (status == 400 and b"session" in body.lower())):
            self.alive = False
            if status == 404 or b"no valid session id" in body.lower():
                return Expired("ended the session")
        return refusal(status, body)


def _whole(blocks: Iterator[bytes]) -> Generator[Json, None, None]:
    body = bytearray()
    for block in blocks:
        body += block
    yield from decode(body)


def _linger(blocks: Iterator[bytes], stop: Stop) -> None:
    """Give a body a moment to end, so that its connection can be used again."""
    stop.move_deadline(time.monotonic() + LINGER_S)
    with suppress(EzaiError):
        for _ in blocks:
            pass
