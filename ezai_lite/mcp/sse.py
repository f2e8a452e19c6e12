"""A link over the HTTP+SSE transport of 2024-11-05: messages leave by POST, and arrive on one long GET.

The session lasts as long as that stream. Its end fails every waiting request, and the client opens a new one.
"""

from __future__ import annotations

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

from ..core.errors import EzaiError, MCPError
from ..core.stop import POLL_S, Stop
from ..transport.client import MAX_ERROR_BYTES
from ..transport.sse import Events
from .config import Http
from .credentials import Credentials
from .endpoint import FAREWELL_S, Endpoint, refusal
from .protocol import Expired, Json, Rejected, answer, cancellation, decode, encode
from .web import beginning


class SseLink:
    def __init__(self, server: Http, credentials: Credentials, stop: Stop) -> None:
        self.version: str | None = None
        self._endpoint = Endpoint(server, credentials)
        self._fault: MCPError | None = None
        self._waiting: dict[str, SimpleQueue[Json]] = {}
        self._opened = threading.Event()
        self._closing = Stop()
        self._thread = threading.Thread(target=self._listen, name=f"mcp-{server.name}", daemon=True)
        try:
            self._thread.start()
        except RuntimeError as error:
            raise MCPError(f"needs threads, and there are none to be had ({error})") from None
        try:
            while not self._opened.wait(POLL_S):
                stop.check()
                if self._fault:
                    raise self._fault
        except BaseException:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return self._fault is None and not self._closing.is_set()

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def speak(self, version: str | None) -> None:
        self.version = version

    def request(self, message: Json, headers: dict[str, str], stop: Stop) -> Json:
        if not self.alive:
            raise Expired("ended the session")
        key = str(message["id"])
        inbox = self._waiting[key] = SimpleQueue()
        try:
            self.notify(message, stop)
            while self.alive or not inbox.empty():
                with suppress(Empty):
                    return inbox.get(timeout=POLL_S)
                stop.check()
            raise MCPError(str(self._fault or "ended the session"))
        except BaseException as error:
            if not isinstance(error, MCPError):
                self._tell(cancellation(message))
            raise
        finally:
            del self._waiting[key]

    def notify(self, message: Json, stop: Stop) -> None:
        headers = {"MCP-Protocol-Version": self.version}
        with self._endpoint.send("POST", encode(message), headers, stop, self._refusal) as (_, blocks):
            beginning(blocks, MAX_ERROR_BYTES)  # read to its end, the connection can be used again

    def kill(self) -> None:
        self._closing.set()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(FAREWELL_S)
        self._endpoint.close()

    def disown(self) -> None:
        """Nothing to do: the thread that reads the stream exists only in the parent."""

    def _refusal(self, status: int, body: bytes) -> MCPError:
        if status != 404:
            return refusal(status, body)
        self._closing.set()
        return Expired("ended the session")

    def _tell(self, message: Json | None) -> None:
        if message:
            with suppress(EzaiError):
                self.notify(message, Stop().within(FAREWELL_S))

    def _listen(self) -> None:
        fault = MCPError("closed its stream of events")
        try:
            accept = {"Accept": "text/event-stream"}
            with self._endpoint.send("GET", None, accept, self._closing) as (response, blocks):
                if not response.headers.get("Content-Type", "").lower().startswith("text/event-stream"):
                    raise Rejected("answered with no stream of events; is url its /sse address?")
                events = Events()
                for block in blocks:
                    for name, data in events.feed(block):
                        self._receive(name, data)
        except MCPError as error:
            fault = error
        except (EzaiError, ValueError, MemoryError) as error:
            fault = MCPError(f"had its stream of events closed ({str(error) or 'out of memory'})")
        finally:
            self._fault = fault

    def _receive(self, name: str, data: str) -> None:
        if name == "endpoint" and not self._opened.is_set():
            if not self._endpoint.move(data.strip()):
                raise MCPError("asks for messages to be sent to another origin, which is not done")
            self._opened.set()
        elif name == "message" and self._opened.is_set():
            for message in decode(data):
                if "method" in message:
                    self._tell(answer(message))
                elif (inbox := self._waiting.get(str(message.get("id")))) and inbox.empty():
                    inbox.put(message)
