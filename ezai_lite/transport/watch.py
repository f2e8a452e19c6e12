"""Makes a blocked connect or read interruptible, by doing it on a thread that can be left behind.

A socket timeout is no deadline, since keep-alives defeat it. So the caller waits on a queue, looks at the
Stop meanwhile, and shuts the socket down when it leaves. A request that was not yet sent is then never sent.
"""

from __future__ import annotations

import contextlib
import contextvars
import queue
import socket
import threading
from collections.abc import Generator
from typing import Any

from ..core.stop import POLL_S, Stop


class Reader(threading.Thread):
    """Moves a response, then its blocks, then `None` or an exception, into `items`."""

    def __init__(self, source: Generator[Any, None, None]) -> None:
        super().__init__(name="ezai-reader", daemon=True)
        self.items: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._source = source
        self._variables = contextvars.copy_context()
        self._guard = threading.Lock()
        self._socket: Any = None
        self._abandoned = False

    def run(self) -> None:
        try:
            self._variables.run(self._pump)
        except BaseException as error:
            self.items.put(error)
        else:
            self.release_socket(self._socket)
            self.items.put(None)

    def _pump(self) -> None:
        with contextlib.closing(self._source):
            for item in self._source:
                if self._abandoned:
                    return
                self.items.put(item)

    def hold_socket(self, sock: Any) -> None:
        with self._guard:
            if self._abandoned:
                raise ConnectionAbortedError("nobody waits for this request any more")
            self._socket = sock

    def release_socket(self, sock: Any) -> None:
        """The socket went back to the pool, and is now someone else's."""
        with self._guard:
            if self._socket is sock:
                self._socket = None

    def abandon(self, response: Any) -> None:
        with self._guard, contextlib.suppress(AttributeError, OSError, RuntimeError, ValueError):
            self._abandoned = True
            # A caller's session shows its socket only through the response.
            if sock := self._socket or response.raw.connection.sock:
                sock.shutdown(socket.SHUT_RDWR)
            else:  # the server means to close the connection, so only the response still has it
                response.raw.shutdown()


def _started(reader: Reader) -> bool:
    try:
        reader.start()
    except RuntimeError:  # no thread is to be had
        return False
    return True


def watched(source: Generator[Any, None, None], stop: Stop) -> Generator[Any, None, None]:
    """What `source` yields, until `stop` raises."""
    reader, response, ended = Reader(source), None, False
    try:
        if not _started(reader):  # the best that is left is to look between blocks
            ended = True
            with contextlib.closing(source):
                for item in source:
                    stop.check()
                    yield item
            return
        while True:
            stop.check()
            try:
                item = reader.items.get(timeout=POLL_S)
            except queue.Empty:
                continue
            ended = item is None or isinstance(item, BaseException)
            if ended:
                break
            response = item if response is None else response
            yield item
    finally:
        if not ended:
            reader.abandon(response)
    if item is not None:
        raise item
