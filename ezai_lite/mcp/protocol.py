"""MCP's revisions and its JSON-RPC framing, as the client and the server share them.

"Modern" revisions have no handshake: each request describes itself. "Legacy" ones open with `initialize`.
After any failure but `Unsent` the server may have acted: a tool's own code can raise every JSON-RPC error.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import IO, Any, Protocol

from ..core import bounded_json
from ..core.errors import MCPError
from ..core.stop import Stop

MODERN = ("2026-07-28",)
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
VERSIONS = MODERN + LEGACY  # the best first
META = "io.modelcontextprotocol/"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNKNOWN_VERSION = -32022

MAX_MESSAGE_BYTES = 32_000_000
CHUNK_BYTES = 65_536

Json = dict[str, Any]


class Rejected(MCPError):
    """The server answered with a JSON-RPC error, or with an HTTP status that says that it failed."""

    def __init__(
        self, message: str = "", code: object = None, data: object = None, status: int = 200
    ) -> None:
        super().__init__(message)
        self.code = code
        self.data = data
        self.status = status


class Unsent(MCPError):
    """The request never reached the server's tools."""


class Expired(Unsent):
    """The process or the session had already ended, so a new one may be given the same request."""


class Link(Protocol):
    """One process or one HTTP session. Any number of threads may use it at once."""

    version: str | None

    @property
    def alive(self) -> bool: ...

    def speak(self, version: str | None) -> None:
        """Use this revision of the protocol from now on."""

    def request(self, message: Json, headers: dict[str, str], stop: Stop) -> Json:
        """The reply to `message`. If `stop` comes first, the server is told to give up."""

    def notify(self, message: Json, stop: Stop) -> None: ...

    def close(self) -> None: ...

    def disown(self) -> None:
        """In a forked child: let go of what is the parent's, without disturbing it or taking a lock."""


def encode(message: Json | list[Json]) -> bytes:
    if isinstance(message, list):
        return b"[%b]" % b",".join(map(encode, message))
    # ASCII only, so neither a lone surrogate nor a line separator can break the framing.
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()


def parse(data: bytes | bytearray | str) -> Any:
    try:
        return bounded_json.loads(data, parse_constant=lambda name: None)  # Python servers write NaN
    except bounded_json.TooLarge as error:
        raise MCPError(f"sent JSON that is {error}") from None
    except ValueError as error:
        raise MCPError(f"sent something that is not JSON ({error})") from None


def decode(data: bytes | bytearray | str) -> list[Json]:
    """The messages in a line, body or event: several in a 2025-03-26 batch, and none in other JSON."""
    parsed = parse(data)
    items = parsed if isinstance(parsed, list) else [parsed]
    return [item for item in items if isinstance(item, dict) and "jsonrpc" in item]


def write(pipe: IO[bytes], line: bytes) -> None:
    rest = memoryview(line + b"\n")
    while rest:  # an unbuffered pipe may take only a part
        rest = rest[pipe.write(rest) :]


def lines(stream: Iterable[bytes]) -> Iterator[bytearray]:
    """The lines of a stdio stream. An endless one is refused as soon as it passes the limit."""
    line = bytearray()
    for chunk in stream:
        for piece in chunk.splitlines(keepends=True):
            line += piece
            if len(line) > MAX_MESSAGE_BYTES:
                raise MCPError(f"sent a message over the limit of {MAX_MESSAGE_BYTES:,} bytes")
            if piece.endswith(b"\n"):
                yield line  # not a copy, since it may be a large part of our memory
                line = bytearray()
    if line:
        yield line


def is_id(value: object) -> bool:
    return type(value) in (int, str)


def failure(request_id: object, code: object, text: str, data: object = None) -> Json:
    return {"id": request_id, "error": {"code": code, "message": text, **({"data": data} if data else {})}}


def answer(message: Json) -> Json | None:
    """What we owe a server for a message of its own. We declare no capabilities, so only `ping` succeeds."""
    if not is_id(message.get("id")):
        return None
    if message["method"] == "ping":
        return {"id": message["id"], "result": {}}
    return failure(message["id"], UNKNOWN_METHOD, "this client only calls tools")


def cancellation(request: Json) -> Json | None:
    """The notice that nobody waits for `request`. None while opening, when a server expects no such thing."""
    if request["method"] in ("initialize", "server/discover"):
        return None
    return {"method": "notifications/cancelled", "params": {"requestId": request["id"]}}


def result_of(reply: Json) -> Json:
    error, result = reply.get("error"), reply.get("result")
    if isinstance(error, dict):
        code = error.get("code")
        raise Rejected(f"answered with error {code}: {error.get('message')}", code, error.get("data"))
    if not isinstance(result, dict):
        raise MCPError("sent a reply with neither a result nor an error")
    return result
