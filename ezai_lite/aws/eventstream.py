"""AWS's binary framing of a stream, without I/O. The events are the same however the bytes were cut.

A frame is its length, its headers' length, a checksum of those two, the headers, a JSON payload, and a
checksum of all that came before. Anything that is not a frame raises ValueError.
"""

from __future__ import annotations

import json
import struct
from binascii import crc32

MAX_FRAME_BYTES = 32_000_000

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_TEXT, _BYTES = 7, 6  # the types of header whose value begins with its length
_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # of the other types' values


class Frames:
    """Gives `("message", '{"TYPE": payload}')` for an event, and `("error", details)` for a failure."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, block: bytes) -> list[tuple[str, str]]:
        """The events that this block completes."""
        buffer, events = self._buffer, []
        buffer += block
        while len(buffer) >= _PRELUDE.size:
            size, headers_size, checksum = _PRELUDE.unpack_from(buffer)
            payload_at = _PRELUDE.size + headers_size
            if crc32(buffer[:8]) != checksum or not payload_at + _CHECKSUM_BYTES <= size <= MAX_FRAME_BYTES:
                raise ValueError("the bytes are not a frame of an event stream")
            if len(buffer) < size:
                break
            frame = bytes(buffer[: size - _CHECKSUM_BYTES])
            if crc32(frame) != int.from_bytes(buffer[len(frame) : size], "big"):
                raise ValueError("a frame of the event stream is damaged")
            del buffer[:size]
            headers = _text_headers(frame[_PRELUDE.size : payload_at])
            events.append(_event(headers, frame[payload_at:].decode("utf-8", "replace")))
        return events

    def close(self) -> list[tuple[str, str]]:
        """Nothing: half a frame cannot be trusted."""
        return []


def _text_headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        type_at = at + 1 + data[at]
        kind = data[type_at] if type_at < len(data) else None
        name, start = data[at + 1 : type_at], type_at + 1
        if kind in (_TEXT, _BYTES):
            start += 2
            at = start + int.from_bytes(data[start - 2 : start], "big")
        elif kind in _SIZES:
            at = start + _SIZES[kind]
        else:
            raise ValueError("a frame has a header of no known type")
        if at > len(data):
            raise ValueError("a frame's header is cut short")
        if kind == _TEXT:
            headers[name.decode("utf-8", "replace")] = data[start:at].decode("utf-8", "replace")
    return headers


def _event(headers: dict[str, str], payload: str) -> tuple[str, str]:
    if headers.get(":message-type", "event") == "event":
        return "message", f"{{{json.dumps(headers.get(':event-type', ''))}:{payload or '{}'}}}"
    try:
        words = json.loads(payload)["message"]
    except (LookupError, RecursionError, TypeError, ValueError):
        words = headers.get(":error-message") or payload
    code = headers.get(":exception-type") or headers.get(":error-code")
    return "error", json.dumps({"code": code, "message": words})
