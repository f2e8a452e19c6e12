"""Structured output. However the model delivers it, the answer ends up as one message of JSON text."""

from __future__ import annotations

import json
from typing import Any

from ..core.completion import ToolSpec
from ..core.log import log
from ..core.messages import Message
from ..schema import Mismatch, parse_json, shape_of

FINAL_ANSWER = "final_answer"
MAX_CORRECTIONS = 2


class Output:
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

    def as_answer(self, reply: Message) -> Message:
        """A reply that only calls the final-answer tool, as the text that it stands for."""
        if {call.name for call in reply.tool_calls} != {FINAL_ANSWER}:
            return reply
        call = reply.tool_calls[0]
        text = call.raw or json.dumps(call.args, ensure_ascii=False)
        return Message("assistant", text, tokens=reply.tokens)

    def read(self, text: str) -> Any:
        """The answer's JSON value, once it is known to fit. Raises Mismatch."""
        text = text.strip()
        if text.startswith("```") and text.endswith("```"):
            text = text[3:-3].removeprefix("json")
        value = parse_json(text)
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
