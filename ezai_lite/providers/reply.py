"""What the five wire formats share on the way in: one reply, from a whole body or a stream's events.

Readers trust nothing about shapes, and check little either: a wrong type raises one of `GARBLED` somewhere
before a value can leave, and the provider reports that as an unreadable reply.
"""

from __future__ import annotations

import json
from typing import Any, ClassVar

from ..core.completion import Delta
from ..core.errors import ProviderError
from ..core.messages import Message, ToolCall
from ..core.usage import Usage
from .history import with_unique_ids

GARBLED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

# NaN is not JSON, and could not be sent back.
decoder = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


class Reported(Exception):
    """The body or the event being read is the vendor's report of an error."""


def failed(reason: str) -> ProviderError:
    """The vendor gave up on a reply, but may do better if asked again."""
    message = f"the model's reply failed with {reason!r:.100}"
    return ProviderError(message, status=200, code=reason[:100], retryable=True, billed=True)


class Reply:
    """`finish` is set once the vendor gives a reason; `ended` once a stream can hold nothing more."""

    lines: ClassVar[bool] = False  # the stream is JSON lines, not server-sent events

    def __init__(self) -> None:
        self.said: dict[str, list[str]] = {"text": [], "reasoning": []}
        self.unshown: list[Delta] = []
        self.shown = False  # whether any delta has reached the caller
        self.source = ""  # the text being read, for an error to quote
        self.calls: list[ToolCall] = []
        self.refusal = ""
        self.finish = ""
        self.ended = False
        self.usage: Usage | None = None
        self.billed_usd: float | None = None
        self.model_id: str | None = None
        self.state: dict[str, Any] = {}
        self._layout: list[list[Any]] = []

    def read(self, body: Any) -> None:
        """Take a whole reply."""
        self.feed(body)

    def feed(self, event: Any) -> None:
        """Take one event of a stream."""
        raise NotImplementedError

    def settle(self) -> None:
        """Turn what was gathered into `calls` and `state`."""

    def say(self, text: Any, kind: str = "text") -> None:
        if text:
            self.said[kind].append(text + "")  # `+ ""` lets only text through
            self.unshown.append(tuple.__new__(Delta, (text, kind)))

    def call(self, id: Any, name: Any, arguments: Any) -> None:
        """Note a call. Its arguments are an object, JSON text, or nothing."""
        args, raw = arguments, arguments if isinstance(arguments, str) else json.dumps(arguments)
        if isinstance(arguments, str):
            try:
                args = decoder.decode(arguments.strip() or "null")
            except (ValueError, RecursionError):
                args = False
        # Where the output limit struck, no arguments may just mean none yet.
        if args is None and not (self.finish == "length" and not arguments):
            args = {}
        id, name = "" if id is None else str(id), (name or "unnamed") + ""
        self.calls.append(
            ToolCall(id, name, args) if isinstance(args, dict) else ToolCall(id, name, None, raw)
        )

    def keep(self, part: dict[str, Any], slot: int | str | None = None) -> None:
        """Note the next part, to send back in place: opaque, or around `slot` characters or a "call"."""
        self._layout.append([part, slot])
        if slot is None or part:
            self.state["parts"] = self._layout

    def count(self, *tokens: Any) -> None:
        """Note the usage, in the order of its fields. Streams give running totals, so the last one wins."""
        self.usage = Usage(*[max(0, min(int(count or 0), 10**12)) for count in tokens])

    def charge(self, usage: dict[str, Any]) -> None:
        """Note the cost that OpenRouter or xAI billed."""
        for key, per_usd in (("cost", 1), ("cost_in_usd_ticks", 1e10)):
            if type(usage.get(key)) in (int, float) and 0 <= usage[key] < 1e18:
                self.billed_usd = usage[key] / per_usd

    def result(self, stamp: dict[str, Any], turn: int) -> tuple[Message, str]:
        """The message and its finish. Made-up ids depend only on `turn`, so that a replay repeats them."""
        self.settle()
        message = Message(
            "assistant",
            "".join(self.said["text"]),
            tool_calls=with_unique_ids(self.calls, set(), f"call_{turn}"),
            reasoning="".join(self.said["reasoning"]),
            state={**stamp, **self.state} if self.state else None,
        )
        if self.finish in ("", "stop"):
            return message, "refusal" if self.refusal else "tool_calls" if self.calls else "stop"
        return message, self.finish
