"""Reading a streamed reply. It counts as whole only if it had a finish reason or an end marker."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator

from ..core.completion import Delta
from ..core.errors import ProviderError
from ..transport.client import Blocks, Transport
from .reply import Reply


def follow(transport: Transport, blocks: Blocks, reply: Reply, show: Collection[str]) -> Iterator[Delta]:
    """Feed a stream to `reply`, and yield its deltas of the kinds in `show`."""
    parser, unshown = reply.parser(), reply.unshown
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
        for name, text in events:
            quiet_since = 0.0
            reply.take_event(name, text)
            while show and unshown:
                delta = unshown.pop(0)
                if delta.kind in show:
                    shown.add(delta.kind)
                    yield delta
            if reply.ended:
                return
        if block is None:
            break
    if not reply.finish:
        message = f"the stream from {transport.host} ended before the reply did"
        raise ProviderError(message, status=200, retryable=True, billed=True)
