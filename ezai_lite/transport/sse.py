"""Stream framing without I/O: server-sent events, and JSON lines.

Bytes are split on CR and LF only, and decoded as UTF-8 afterwards, so the events are the same however the
bytes were cut and whatever charset the server declared. Work is linear in the input.
"""

from __future__ import annotations

from typing import Protocol

MAX_EVENT_BYTES = 32_000_000


class Parser(Protocol):
    """Cuts a stream's bytes into events, each a name and its text."""

    def feed(self, block: bytes) -> list[tuple[str, str]]: ...

    def close(self) -> list[tuple[str, str]]: ...


class Lines:
    """One event a line, as in NDJSON. An event is a pair `(name, data)`; blank ones are skipped.

    `feed` raises ValueError once a line or an event is over `limit` bytes.
    """

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._after_cr = False

    def feed(self, block: bytes) -> list[tuple[str, str]]:
        """The events that this block completes."""
        return [("message", line.decode("utf-8", "replace")) for line in self._split(block) if line.strip()]

    def close(self) -> list[tuple[str, str]]:
        """The last event of a stream that ended without its final line break."""
        return self.feed(b"\r\r")

    def _split(self, block: bytes) -> list[bytes]:
        if not block:
            return []
        lines = block.splitlines()
        if self._after_cr and block[0] == 10:  # the second half of a CRLF
            del lines[0]
        self._after_cr = block[-1] == 13
        rest = b"" if block[-1] in b"\r\n" else lines.pop()
        if lines and self._partial:
            lines[0] = bytes(self._partial + lines[0])
            self._partial.clear()
            self._bound(len(lines[0]))
        self._partial += rest
        self._bound(len(self._partial))
        if len(block) > self._limit:
            self._bound(max(map(len, lines), default=0))
        return lines

    def _bound(self, size: int) -> None:
        if size > self._limit:
            raise ValueError(f"an event of the stream is over the limit of {self._limit:,} bytes")


class Events(Lines):
    """Server-sent events. `id` and `retry` (milliseconds) are the last that the server set, or `None`."""

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        super().__init__(limit)
        self.id: str | None = None
        self.retry: int | None = None
        self._next_id: str | None = None
        self._name = ""
        self._data = bytearray()
        self._idle = False  # between two events, with nothing held over

    def feed(self, block: bytes) -> list[tuple[str, str]]:
        # Nearly every block of a live stream is exactly one event: a line of data, perhaps after its name.
        if self._idle and 13 not in block and len(block) < self._limit:
            line, _, rest = block.partition(b"\n")
            if rest == b"\n" and line[:7] == b"data: {":
                return [("message", line[6:].decode("utf-8", "replace"))]
            data, _, rest = rest.partition(b"\n")
            if rest == b"\n" and data[:7] == b"data: {" and line[:7] == b"event: " and line[7:]:
                return [(line[7:].decode("utf-8", "replace"), data[6:].decode("utf-8", "replace"))]
        events = []
        lines = self._split(block)
        for line in lines:
            if line:
                self._read_field(line)
                continue
            if self._data.strip():
                events.append((self._name or "message", self._data[:-1].decode("utf-8", "replace")))
            self.id, self._name = self._next_id, ""
            self._data.clear()
        self._idle = bool(lines) and not (lines[-1] or self._partial or self._after_cr)
        return events

    def _read_field(self, line: bytes) -> None:
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data += value + b"\n"
            self._bound(len(self._data))
        elif field == b"event":
            self._name = value.decode("utf-8", "replace")
        elif field == b"id" and 0 not in value:
            self._next_id = value.decode("utf-8", "replace")
        elif field == b"retry" and value.isdigit() and len(value) < 16:
            self.retry = int(value)
