"""Structured output. However the model delivers it, the answer ends up as one message of JSON text."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from ..core.completion import ToolSpec
from ..core.log import log
from ..core.messages import Message
from ..schema import Mismatch, parse_json, shape_of

FINAL_ANSWER = "final_answer"
_THINKING_END = re.compile("</think(ing)?>")


class TypedOutput:
    def __init__(self, output_type: Any) -> None:
        self._shape = shape_of(output_type)
        self.schema = schema = self._shape.schema
        self._wrapped = schema.get("type") != "object"  # vendors want an object at the root
        if self._wrapped:
            inner = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
            self.schema = {key: value for key, value in schema.items() if key not in inner}
            self.schema.update(
                type="object", properties={"value": inner}, required=["value"], additionalProperties=False
            )
        description = "Give your final answer. Call this alone, once you have all that you need."
        self.tool = ToolSpec(FINAL_ANSWER, description, self.schema)

    def as_answer(self, reply: Message) -> Message | None:
        """The text that a reply stands for, if it only calls the final-answer tool."""
        if {call.name for call in reply.tool_calls} != {FINAL_ANSWER}:
            return None
        call = reply.tool_calls[0]
        text = call.raw or json.dumps(call.args, ensure_ascii=False)
        return Message("assistant", text, tokens=reply.tokens, citations=reply.citations)

    def read(self, answer: Message) -> Any:
        """The answer's JSON value, once it is known to fit. Raises Mismatch."""
        value = _json_in([part for part in answer.content if isinstance(part, str)])
        if self._wrapped and isinstance(value, dict) and list(value) == ["value"]:
            value = value["value"]
        self._shape.convert(value)
        return value

    def build(self, value: Any) -> Any:
        try:
            return self._shape.convert(value)
        except Mismatch:  # the run is done, so its JSON is still the answer
            log.warning("a stored answer does not fit today's output_type, so output is its plain JSON")
            return value

    def correction(self, problem: Mismatch, *, by_tool: bool) -> Message:
        how = (
            f"Call {FINAL_ANSWER} with the corrected answer."
            if by_tool
            else "Answer again, with only the JSON."
        )
        return Message.user(f"Your answer does not fit the required format: {problem}\n{how}")


def _json_in(parts: list[str]) -> Any:
    """Models wrap their answer: in an earlier part of commentary, in thinking, in a fence or in prose.

    Where the wrapping holds a second JSON value, there is no telling which is meant, so the model is asked.
    """
    text = parts[-1].strip() if parts else ""
    try:
        return parse_json(text)
    except Mismatch as problem:
        if len(parts) > 1:
            with suppress(Mismatch):  # one value that the vendor split in pieces
                return parse_json("".join(parts))
        inner = _unwrapped(text)
        if inner is None:
            raise problem from None
    return parse_json(inner)


def _unwrapped(text: str) -> str | None:
    if not text.startswith(("{", "[", '"', "`")) and (thought := _THINKING_END.search(text)):
        return _unwrapped(text[thought.end() :].strip()) or text[thought.end() :]
    before, _, rest = text.partition("```")
    fenced, closed, after = rest.rpartition("```")
    if not closed or "{" in before:  # a fence after a brace is a part of the JSON
        before, brace, rest = text.partition("{")
        fenced, closed, after = (brace + rest).rpartition("}")
        fenced += closed
    if not closed or any(mark in before + after for mark in "{}[]"):
        return None
    return re.sub("^json", "", fenced, flags=re.IGNORECASE)
