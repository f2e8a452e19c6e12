"""OpenAI's Chat Completions format. What other servers add to it is in `chat_dialects`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import models
from ..core.completion import Delta, Request, ToolSpec
from ..core.messages import Message
from ..models import Model
from .codec import JSON, Codec, declared, to_json
from .reply import GivenUp, Reply, Reported
from .rules import Rules

if TYPE_CHECKING:
    from .assembler import Assembler

_CUT = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_GIVEN_UP = ("error", "abort", "insufficient_system_resource", "network_error", "function_call_filter")
_DIALECT_FIELDS = ("executed_tools", "reasoning_details", "extra_content")


class ChatReply(Reply):
    def __init__(self, tools: Mapping[str, Any]) -> None:
        super().__init__(tools)
        self._calls: list[tuple[Any, Any, Any, Any]] = []  # id, name, arguments and `extra_content`
        self._assembler: Assembler | None = None
        self._annotations: list[JSON] = []

    def read(self, body: Any) -> None:
        if body.get("error") or "choices" not in body:
            raise Reported if body.keys() & {"error", "message", "detail"} else KeyError("choices")
        choice = body["choices"][0]
        if choice.get("error"):
            raise Reported
        message = choice.get("message") or {}
        # Whole calls and details stand alone, whatever their ids and indexes say.
        delta = {**message}
        for call in delta.pop("tool_calls", None) or ():
            function = call.get("function") or {}
            fields = (call.get("id"), function.get("name"), function.get("arguments"))
            if any(fields):
                self._calls.append((*fields, call.get("extra_content")))
                self.working = True
        if details := delta.pop("reasoning_details", None):
            self.state["reasoning_details"] = [{**detail} for detail in details]
        self.feed({**body, "choices": [{**choice, "delta": delta}]})
        if choice.get("message") is None and self.finish in ("", "stop"):
            raise KeyError("message")  # only a blocked or cut reply may have none

    def feed(self, event: Any) -> None:
        if event.get("error"):
            raise Reported
        usage = event.get("usage")
        if "x_groq" in event and (groq := event["x_groq"]):
            usage = usage or groq.get("usage")
            if groq.get("error"):  # why it stopped the stream early
                raise GivenUp(groq["error"])
        if usage:
            self._count(usage)
            self.model_id = event.get("model")
        for choice in event.get("choices") or ():
            if choice.get("index"):  # only `extra` can ask for more than one
                continue
            delta = choice.get("delta") or {}
            if self._untagged and len(delta) == 1 and type(text := delta.get("content")) is str and text:
                # Nearly every chunk of a stream, so `say` is written out.
                self.said["text"].append(text)
                self.unshown.append(tuple.__new__(Delta, (text, "text")))
            else:
                self._read_delta(delta)
            if reason := choice.get("finish_reason"):
                word = reason.partition(":")[0].lower()  # Gemini adds its own reason after a colon
                if word in _GIVEN_UP:
                    raise Reported if choice.get("error") else GivenUp(reason)
                if word in ("content_filter", "sensitive", "refusal"):
                    self.finish = word if word == "refusal" else "content_filter"
                self.finish = "length" if word in _CUT else self.finish or "stop"

    def settle(self) -> None:
        if self._assembler:
            self._calls += [(d.id, d.name, arguments, d.extra) for d, arguments in self._assembler.calls()]
        extras = [extra for id, name, arguments, extra in self._calls if self.call(id, name, arguments)]
        if any(extras):  # Gemini's signatures
            self.state["calls"] = extras
        for annotation in self._annotations:
            from .hosted import cite_span

            cite_span(self, annotation.get("url_citation") or {}, "".join(self.said["text"]))

    def _read_delta(self, delta: JSON) -> None:
        self.say(delta.get("reasoning_content") or delta.get("reasoning"), "reasoning")
        if not isinstance(delta.get("content"), list):
            self.say_tagged(delta.get("content"))
        if isinstance(delta.get("content"), list) or any(map(delta.get, _DIALECT_FIELDS)):
            from .chat_dialects import read_delta

            read_delta(self, delta)
        self._annotations += delta.get("annotations") or ()
        self.refusal += delta.get("refusal") or ""
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)
        if delta.get("reasoning_content") is not None:
            self.state["reasoning_content"] = True

    def _read_call(self, fragment: JSON) -> None:
        if self._assembler is None:
            from .assembler import Assembler

            self._assembler = Assembler(self.tools)
            self.working = True
        function = fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments")
        self._assembler.add(
            fragment.get("index"), fragment.get("id"), name, arguments, fragment.get("extra_content")
        )

    def _count(self, usage: JSON) -> None:
        prompt, cache = usage.get("prompt_tokens") or 0, usage.get("prompt_tokens_details") or {}
        # xAI and Gemini leave reasoning out of `completion_tokens`, but not out of the total.
        output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
        reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        # After OpenAI's name come Mistral's, Together's and DeepSeek's.
        others = map(usage.get, ("num_cached_tokens", "cached_tokens", "prompt_cache_hit_tokens"))
        cached = cache.get("cached_tokens") or next(filter(None, others), 0)
        self.count(prompt, output, cached, cache.get("cache_write_tokens"), reasoning)
        self.charge(usage)


class Chat(Codec):
    api = "chat"
    reply = ChatReply

    def path(self, model: Model, stream: bool) -> str:
        return "/chat/completions"

    def options(self, request: Request, model: Model, rules: Rules, stream: bool) -> JSON:
        settings = request.settings
        choice: Any = settings.tool_choice
        if choice not in (None, "auto", "none", "required"):
            choice = {"type": "function", "function": {"name": choice}}
        body = {
            "model": model.id,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "reasoning_effort": settings.reasoning,
            "tool_choice": choice,
        }
        if settings.max_tokens is not None:
            body[rules.cap_name or _cap_name(model)] = settings.max_tokens
        if request.output_schema:
            from .schemas import openai_format

            body["response_format"] = {
                "type": "json_schema",
                "json_schema": openai_format(request.output_schema),
            }
        if stream:
            body.update(stream=True, stream_options={"include_usage": True})
        return body

    def message(self, message: Message, state: JSON, rules: Rules) -> list[JSON]:
        item: JSON = {"role": message.role, "content": message.text}
        if message.role == "tool":
            item["tool_call_id"] = message.call_id
        elif message.files:
            from .chat_dialects import content_part

            item["content"] = [content_part(part) for part in message.content]
        if message.tool_calls:
            item["content"] = message.text or None
            item["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": to_json(call.args or {})},
                }
                for call in message.tool_calls
            ]
        if state or rules.reasoning_back == "all":
            from .chat_dialects import add_state

            add_state(item, message, state, rules)
        return [item]

    def tool(self, spec: ToolSpec) -> JSON:
        return {"type": "function", "function": declared(spec, "parameters")}


def _cap_name(model: Model) -> str:
    """For a server that we do not know. Many ignore the new name, but none is known to ignore the old one.

    OpenAI's newer models refuse the old one, and say so; for those in the catalog we know beforehand.
    """
    return "max_completion_tokens" if models.lookup("openai", model.id) else "max_tokens"
