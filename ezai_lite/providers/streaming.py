"""Reading a streamed reply. It counts as whole only if it had a finish reason or an end marker."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..core.completion import Delta
from ..core.errors import ProviderError
from ..transport.client import Blocks, Transport
from ..transport.sse import Events, Lines
from .reply import Reply, Reported, decoder


def follow(transport: Transport, blocks: Blocks, reply: Reply, show: bool) -> Iterator[Delta]:
    """Feed a stream to `reply`. This loop runs once a chunk, so it calls as little as it can."""
    parser, unshown, parse = Lines() if reply.lines else Events(), reply.unshown, decoder.raw_decode
    shown, quiet_since = reply.shown, 0.0
    while not reply.ended:
        try:
            block = next(blocks, None)
        except ProviderError:
            if reply.finish:  # only the marker, and perhaps the usage, is lost
                return
            raise
        events = parser.close() if block is None else parser.feed(block)
        if not events:
            quiet_since = quiet_since or time.monotonic()
            transport.check_progress(quiet_since)
        for name, reply.source in events:
            quiet_since = 0.0
            data = reply.source.lstrip()
            if name == "error":
                raise Reported
            if data[:1] == "{":
                event, end = parse(data)
                if end < len(data) and data[end:].strip():
                    raise ValueError("an event holds more than one JSON object")
                reply.feed(event)
            elif data.rstrip() == "[DONE]":
                reply.ended = True
            elif name == "message":
                raise ValueError("an event is not a JSON object")
            while show and unshown:
                shown.add(unshown[0].kind)
                yield unshown.pop(0)
            if reply.ended:
                return
        if block is None:
            break
    if not reply.finish:
        message = f"the stream from {transport.host} ended before the reply did"
        raise ProviderError(message, status=200, retryable=True, billed=True)
