"""What the wire formats share on the way in: one reply, from a whole body or a stream's events.

Readers trust nothing about shapes, and check little either: a wrong type raises one of `GARBLED` somewhere
before a value can leave, and the provider reports that as an unreadable reply.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..core.completion import Delta
from ..core.messages import Citation, HostedCall, Message, ToolCall
from ..core.usage import Usage
from .history import with_unique_ids

if TYPE_CHECKING:
    from ..transport.sse import Parser
    from .thoughts import Thoughts

PART_BREAK = "\n\n"  # between a message's parts of text, as in `Message.text`
UNFINISHED = ("pause_turn", "continuation")  # finishes after which the provider asks for the rest
GARBLED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

# NaN is not JSON, and could not be sent back.
decoder = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


def _finite(spelling: str) -> float:
    number = float(spelling)
    if number - number != 0:
        raise ValueError(f"{spelling} is not a finite number")
    return number


# In arguments, reading NaN as null would change what the model asked for, so they count as no JSON.
_arguments_decoder = json.JSONDecoder(parse_constant=_finite, parse_float=_finite, strict=False)


class Reported(Exception):
    """The body or the event being read is the vendor's report of an error."""


class GivenUp(Exception):
    """The vendor gave up on a reply for this reason, but may do better if asked again."""


class Reply:
    """`finish` is set once the vendor gives a reason; `ended` once a stream can hold nothing more."""

    def __init__(self, tools: Mapping[str, Any]) -> None:
        self.tools = tools  # as in `Encoded`
        self.said: dict[str, list[str]] = {"text": [], "reasoning": []}
        self.unshown: list[Delta] = []
        self.shown: set[str] = set()  # the kinds of delta that have reached the caller
        self.working = False  # whether the model is known to have begun, even if it has said nothing
        self.source = ""  # the text being read, for an error to quote
        self.calls: list[ToolCall] = []
        self.hosted_calls: list[HostedCall] = []
        self.citations: list[Citation] = []
        self.searches = 0  # the web searches that the vendor bills
        self.refusal = ""
        self.finish = ""
        self.ended = False
        self.usage: Usage | None = None
        self.billed_usd: float | None = None
        self.model_id: str | None = None
        self.state: dict[str, Any] = {}
        self._layout: list[list[Any]] = []
        self._parts: list[str] = []  # the parts of text before the one in `said`
        self._break_due = False
        self._untagged = False  # whether the text is known to open with no tag
        self._thoughts: Thoughts | None = None

    @property
    def begun(self) -> bool:
        """Whether the model has done work that may be billed."""
        return self.working or bool(self.calls or self.hosted_calls or self.usage or any(self.said.values()))

    def parser(self) -> Parser:
        """How this format frames a stream."""
        from ..transport.sse import Events

        return Events()

    def take_body(self, text: str) -> None:
        """Take the text of a whole reply."""
        self.source = text
        self.read(decoder.decode(text))

    def note_source(self, text: str) -> None:
        """Note the last event that a stream got to."""
        self.source = text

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
            if self._break_due and kind == "text" and not text.isspace():
                self._break()
            self.said[kind].append(text + "")  # `+ ""` lets only text through
            self.unshown.append(tuple.__new__(Delta, (text, kind)))

    def say_tagged(self, text: Any) -> None:
        """Say text that may open with the model's reasoning, between tags such as `<think>`."""
        if self._untagged or not text:
            self.say(text)
        elif self._thoughts is None and text.lstrip()[:1] not in "<[":
            self._untagged = True
            self.say(text)
        else:
            if self._thoughts is None:
                from .thoughts import Thoughts

                self._thoughts = Thoughts()
            for piece, kind in self._thoughts.feed(text):
                self.say(piece, kind)

    def end_part(self) -> None:
        """Whatever text comes next is a separate part of the message."""
        self._break_due = True

    def _break(self) -> None:
        self._break_due = False
        part = "".join(self.said["text"])
        if part.strip():
            self._parts.append(part)
            self.said["text"].clear()
            self.unshown.append(Delta(PART_BREAK))

    def call(self, id: Any, name: Any, arguments: Any) -> bool:
        """Note a call, whose arguments are an object, JSON text or nothing. False if it repeats another."""
        args, raw = arguments, arguments if isinstance(arguments, str) else json.dumps(arguments)
        for _ in range(2):  # some models write the object as a JSON string
            if isinstance(args, str):
                try:
                    args = _arguments_decoder.decode(args.strip() or "null")
                except (ValueError, RecursionError):
                    args = False
        # Where the output limit struck, no arguments may just mean none yet.
        if args is None and not (self.finish == "length" and not arguments):
            args = {}
        id, name = "" if id is None else str(id), (name or "unnamed") + ""
        if not isinstance(args, dict):
            call = ToolCall(id, name, None, raw)
        elif fitted := self.tools.get(name):
            call = ToolCall(id, name, fitted.inward(args))
        else:
            call = ToolCall(id, name, args)
        # Python takes 1 and true for equal, so the JSON decides.
        if id and any(call == earlier and _spelt(call) == _spelt(earlier) for earlier in self.calls):
            return False
        self.calls.append(call)
        return True

    def keep(self, part: dict[str, Any], slot: int | str | None = None) -> None:
        """Note the next part, to send back in place: opaque, or around `slot` characters or a "call"."""
        self._layout.append([part, slot])
        if slot is None or part:
            self.state["parts"] = self._layout

    def count(self, *tokens: Any) -> None:
        """Note the usage, in the order of its fields. Streams give running totals, so the last one wins."""
        self.usage = Usage(*[max(0, min(int(count), 10**12)) if count else 0 for count in tokens])

    def count_searches(self, searches: Any) -> None:
        """Note the vendor's running total of the web searches that it bills."""
        self.searches = max(self.searches, min(int(searches or 0), 10**6))

    def charge(self, usage: dict[str, Any]) -> None:
        """Note the cost that OpenRouter or xAI billed."""
        for key, per_usd in (("cost", 1), ("cost_in_usd_ticks", 1e10)):
            if _is_amount(usage.get(key)):
                self.billed_usd = usage[key] / per_usd
        if usage.get("is_byok"):  # the maker bills the user's own key, and `cost` is only OpenRouter's fee
            upstream: Any = (usage.get("cost_details") or {}).get("upstream_inference_cost")
            known = _is_amount(upstream) and upstream > 0
            self.billed_usd = (self.billed_usd or 0) + upstream if known else None

    def result(self, stamp: dict[str, Any], turn: int, *, signs_reasoning: bool) -> tuple[Message, str]:
        """The message and its finish. Made-up ids depend only on `turn`, so that a replay repeats them.

        With `signs_reasoning`, even plain reasoning gets the stamp, so that it can go back to its author.
        """
        self.settle()
        if self._thoughts:
            for piece, kind in self._thoughts.close(answered=self.finish in ("", "stop") and not self.calls):
                self.say(piece, kind)
        is_stamped = self.state or (signs_reasoning and self.said["reasoning"])
        message = Message(
            "assistant",
            [*self._parts, "".join(self.said["text"])],
            tool_calls=with_unique_ids(self.calls, set(), f"call_{turn}"),
            reasoning="".join(self.said["reasoning"]),
            state={**stamp, **self.state} if is_stamped else None,
            citations=list(dict.fromkeys(self.citations)),
            hosted_calls=self.hosted_calls,
        )
        if self.finish in ("", "stop"):
            return message, "refusal" if self.refusal else "tool_calls" if self.calls else "stop"
        return message, self.finish


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e18


def _spelt(call: ToolCall) -> str:
    return json.dumps(call.args, sort_keys=True)
