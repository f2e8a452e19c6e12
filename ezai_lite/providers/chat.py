"""OpenAI's Chat Completions format, with the dialects of the servers that copy it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import models
from ..core.completion import Request, ToolSpec
from ..core.messages import Message
from ..models import Model
from .codec import JSON, Codec, data_url, declared, present, to_json
from .reply import GivenUp, Reply, Reported
from .rules import Rules

if TYPE_CHECKING:
    from .assembler import Assembler

_CUT = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_GIVEN_UP = ("error", "abort", "insufficient_system_resource", "network_error", "function_call_filter")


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
        if groq := event.get("x_groq"):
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
            if len(delta) == 1 and type(delta.get("content")) is str:
                self.say_tagged(delta["content"])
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
            self.cite_span(annotation.get("url_citation") or {}, "".join(self.said["text"]))

    def _read_delta(self, delta: JSON) -> None:
        self.say(delta.get("reasoning_content") or delta.get("reasoning"), "reasoning")
        self._annotations += delta.get("annotations") or ()
        content = delta.get("content")
        for part in content if isinstance(content, list) else ():  # Mistral
            thoughts = part.get("thinking") or ()
            for thought in [{"text": thoughts}] if isinstance(thoughts, str) else thoughts:
                self.say(thought.get("text"), "reasoning")
            self.say_tagged(part.get("text"))
        if not isinstance(content, list):
            self.say_tagged(content)
        self.refusal += delta.get("refusal") or ""
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)
        for ran in delta.get("executed_tools") or ():  # Groq's compound models; a stream announces each first
            if ran.get("output") is not None:
                name = {"search": "web_search", "python": "code_execution"}.get(ran["type"]) or ran["type"]
                self.ran(name, {"arguments": ran.get("arguments")}, ran["output"])
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        if delta.get("reasoning_content") is not None:
            self.state["reasoning_content"] = True
        if delta.get("extra_content"):
            self.state["extra_content"] = delta["extra_content"]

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

    def _read_detail(self, detail: JSON) -> None:
        """OpenRouter streams one block of reasoning as many fragments, with the signature in a late one."""
        details = self.state.setdefault("reasoning_details", [])
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        last = details[-1] if details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if field and same and not (last.get("signature") and detail.get(field)):
            text = (last.get(field) or "") + (detail.get(field) or "")
            last.update({key: value for key, value in detail.items() if value}, **{field: text})
        else:
            details.append(detail)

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
            item["content"] = [_part(part) for part in message.content]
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
            for call, extra in zip(item["tool_calls"], state.get("calls", ())):
                call.update({"extra_content": extra} if extra else {})
        if "reasoning_content" in state and rules.reasoning_back != "none":
            item["reasoning_content"] = message.reasoning
        elif message.role == "assistant" and rules.reasoning_back == "all":
            item["reasoning_content"] = ""  # another model's reasoning is not this server's to read
        elif state and message.reasoning:
            item.update(_with_reasoning(message, rules.reasoning_as))
        item.update({key: state[key] for key in ("reasoning_details", "extra_content") if key in state})
        return [item]

    def tool(self, spec: ToolSpec) -> JSON:
        return {"type": "function", "function": declared(spec, "parameters")}


def _with_reasoning(message: Message, form: str) -> JSON:
    """The fields that give a server its own reasoning back, in the form of `Rules.reasoning_as`."""
    if form == "field":
        return {"reasoning": message.reasoning}
    if form == "tags":
        return {"content": f"<think>{message.reasoning}</think>{message.text}"}
    if form == "part":
        thinking = {"type": "thinking", "thinking": [_part(message.reasoning)]}
        return {"content": [thinking, *map(_part, message.content)]}
    return {}


def _cap_name(model: Model) -> str:
    """For a server that we do not know. Many ignore the new name, but none is known to ignore the old one.

    OpenAI's newer models refuse the old one, and say so; for those in the catalog we know beforehand.
    """
    return "max_completion_tokens" if models.lookup("openai", model.id) else "max_tokens"


def _part(part: Any) -> JSON:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": {"filename": part.name, "file_data": data_url(part)}}


class OpenRouterChat(Chat):
    """One address, many vendors: state goes back only to the one that wrote it."""

    def options(self, request: Request, model: Model, rules: Rules, stream: bool) -> JSON:
        body = super().options(request, model, rules, stream)
        body["reasoning"] = present(effort=body.pop("reasoning_effort"))
        if model.id.startswith("anthropic/"):
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def author(self, model: Model) -> str:
        return f"{self.origin} for {model.id.partition('/')[0]}"
