"""A link to a child process, one JSON message to a line.

Each pipe has a thread that alone touches and closes it, so no caller ever blocks on a full or silent pipe.
The first fault ends the link: it fails every waiting request, and the client then starts a new one.
"""

from __future__ import annotations

import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO

from ..core.errors import MCPError
from ..core.stop import POLL_S, Stop
from . import process
from .config import Stdio
from .protocol import CHUNK_BYTES, Expired, Json, answer, cancellation, decode, encode, lines, write

KEPT_BYTES = 64_000
MAX_STRAY_BYTES = 1_000_000
MAX_BACKLOG = 1_000
LOOK_UP_MS = 250


class StdioLink:
    def __init__(self, server: Stdio) -> None:
        self.version: str | None = None
        self.log = b""  # the end of stderr, and of whatever on stdout was not protocol
        self._fault: str | None = None
        self._waiting: dict[object, SimpleQueue[Json]] = {}
        self._outbox: SimpleQueue[tuple[object, bytes] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._ending = threading.Lock()
        self._ended = False
        self._process = child = process.start(server)
        assert child.stdin and child.stdout and child.stderr
        self._pipes = (child.stdin, child.stdout, child.stderr)
        self._threads: list[threading.Thread] = []
        try:
            for job, pipe in zip((self._write, self._read, self._drain), self._pipes):
                thread = threading.Thread(target=_serve, args=(job, pipe), name=f"mcp-{server.name}")
                thread.daemon = True
                thread.start()
                self._threads.append(thread)
        except RuntimeError as error:
            self.close()
            raise MCPError(f"needs threads, and there are none to be had ({error})") from None

    @property
    def alive(self) -> bool:
        return self._fault is None and self._process.poll() is None

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def speak(self, version: str | None) -> None:
        self.version = version

    def request(self, message: Json, headers: dict[str, str], stop: Stop) -> Json:
        line, key = encode(message), str(message["id"])  # some servers echo an id as text
        if not self.alive:
            self.close()
            raise Expired(self._fault)
        inbox = self._waiting[key] = SimpleQueue()
        try:
            self._outbox.put((key, line))
            while self.alive:
                with suppress(Empty):
                    return inbox.get(timeout=POLL_S)
                stop.check()
            self.close()  # this also reads the last words of a server that answered and left
            if inbox.empty():
                raise MCPError(self._fault)
            return inbox.get()
        except BaseException:
            if notice := cancellation(message):
                self.notify(notice, stop)
            raise
        finally:
            del self._waiting[key]

    def notify(self, message: Json, stop: Stop | None = None) -> None:
        if self._outbox.qsize() < MAX_BACKLOG:  # past that, the server is not reading
            self._outbox.put((None, encode(message)))

    def kill(self) -> None:
        """A hung server would not notice the end of its input, so it is not given time to."""
        self._end("stopped answering", politely=False)

    def close(self) -> None:
        self._end("was closed")
        patience = Stop().within(process.GRACE_S)
        for thread in self._threads:
            thread.join(patience.remaining_s)

    def disown(self) -> None:
        self._process.returncode = 0
        for pipe in self._pipes:  # or the server would never see the end of its input
            pipe.close()

    def _end(self, why: str, *, politely: bool = True) -> None:
        """Runs once, at the time of death, so that no later signal can reach a reused process id."""
        with self._ending:
            if self._ended:
                return
            self._outbox.put(None)
            left = politely and process.exits(self._process)
            self._fault = f"exited with status {self._process.returncode}" if left else why
            process.end(self._process)
            self._ended = True

    def _write(self, pipe: IO[bytes]) -> None:
        for request_id, line in iter(self._outbox.get, None):
            if request_id is None or request_id in self._waiting:  # never start what was given up
                write(pipe, line)

    def _read(self, pipe: IO[bytes]) -> None:
        stray = 0
        try:
            for line in lines(self._chunks(pipe)):
                stray = 0 if self._deliver(line) else stray + len(line)
                if stray > MAX_STRAY_BYTES:
                    raise MCPError(f"wrote over {MAX_STRAY_BYTES:,} bytes of other things than MCP to stdout")
        except MCPError as error:
            self._end(str(error), politely=False)
        except MemoryError:
            self._end("sent a message that is too large for the memory that is left", politely=False)
        finally:
            self._end("closed its stdout")

    def _deliver(self, line: bytearray) -> bool:
        """Whether the line was protocol. Many servers print a banner or a log line, which does no harm."""
        try:
            messages = decode(line)
        except MCPError:
            if (
                line.startswith((b"{", b"[{")) and b'"jsonrpc"' in line
            ):  # somebody would wait for this in vain
                raise
            messages = []
        for message in messages:
            if "method" in message:
                if reply := answer(message):
                    self.notify(reply)
            elif (inbox := self._waiting.get(str(message.get("id")))) and inbox.empty():
                inbox.put(message)
        if not messages:
            self._keep(line)
        return bool(messages)

    def _drain(self, pipe: IO[bytes]) -> None:
        for chunk in self._chunks(pipe):
            self._keep(chunk)

    def _chunks(self, pipe: IO[bytes]) -> Iterator[bytes]:
        """All that the server wrote. A daemon that it started may hold the pipe open long after that."""
        last = False
        while not last:
            last = self._ended
            if _readable(pipe, 0 if last else LOOK_UP_MS):
                if not (chunk := pipe.read(CHUNK_BYTES)):
                    return
                yield chunk

    def _keep(self, data: bytes | bytearray) -> None:
        with self._lock:
            self.log = (self.log + data[-KEPT_BYTES:])[-KEPT_BYTES:]


def _readable(pipe: IO[bytes], wait_ms: int) -> bool:
    if sys.platform == "win32":  # its pipes cannot be polled, so the read waits
        return True
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return bool(poll.poll(wait_ms))


def _serve(job: Callable[[IO[bytes]], None], pipe: IO[bytes]) -> None:
    with suppress(OSError), pipe:  # a broken pipe is reported as the process's exit
        job(pipe)
