"""Reading a streamed reply. It counts as whole only if it had a finish reason or an end marker."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator

from ..core.completion import Delta
from ..core.errors import ProviderError
from ..transport.client import Blocks, Transport
from .reply import Reply, Reported, decoder


def follow(transport: Transport, blocks: Blocks, reply: Reply, show: Collection[str]) -> Iterator[Delta]:
    """Feed a stream to `reply`, and yield its deltas of the kinds in `show`.

    This loop runs once a chunk, so it calls as little as it can.
    """
    parser, unshown, shown, parse = reply.parser(), reply.unshown, reply.shown, decoder.raw_decode
    text, quiet_since = "", 0.0
    try:
        while True:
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
                if name == "error":
                    raise Reported
                if text[:1] == "{" or (text := text.lstrip())[:1] == "{":
                    event, end = parse(text)
                    if end < len(text) and text[end:].strip():
                        raise ValueError("an event holds more than one JSON object")
                    reply.feed(event)
                elif text.rstrip() == "[DONE]":
                    return
                elif name == "message":
                    raise ValueError("an event is not a JSON object")
                while unshown:
                    delta = unshown.pop(0)
                    if delta.kind in shown:
                        yield delta
                    elif delta.kind in show:
                        shown.add(delta.kind)
                        yield delta
                if reply.ended:
                    return
            if block is None:
                break
    finally:
        reply.note_source(text)
    if not reply.finish:
        message = f"the stream from {transport.host} ended before the reply did"
        raise ProviderError(message, status=200, retryable=True, billed=True)
