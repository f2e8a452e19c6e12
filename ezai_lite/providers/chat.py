"""OpenAI's Chat Completions format, with the dialects of the servers that copy it."""

from __future__ import annotations

import json
from typing import Any

from .. import models
from ..core.completion import Request, ToolSpec
from ..core.content import File
from ..core.messages import Message
from ..models import Model
from .codec import JSON, Codec, data_url, declared, present, short_id, to_json
from .reply import Reply, Reported, failed

MAX_ID_CHARS = 40
_CUT = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_GIVEN_UP = ("error", "abort", "insufficient_system_resource", "network_error", "function_call_filter")


class ChatReply(Reply):
    def __init__(self) -> None:
        super().__init__()
        self._drafts: list[JSON] = []
        self._by_index: dict[Any, JSON] = {}

    def read(self, body: Any) -> None:
        if body.get("error") or "choices" not in body:
            raise Reported if body.keys() & {"error", "message", "detail"} else KeyError("choices")
        choice = body["choices"][0]
        if choice.get("error"):
            raise Reported
        message = choice.get("message") or {}
        # Whole calls and details stand alone, whatever their ids and indexes say.
        calls = [{**call, "index": n} for n, call in enumerate(message.get("tool_calls") or ())]
        delta = {**message, "tool_calls": calls}
        if details := delta.pop("reasoning_details", None):
            self.state["reasoning_details"] = [{**detail} for detail in details]
        self.feed({**body, "choices": [{**choice, "delta": delta}]})
        if choice.get("message") is None and self.finish in ("", "stop"):
            raise KeyError("message")  # only a blocked or cut reply may have none

    def feed(self, event: Any) -> None:
        if event.get("error"):
            raise Reported
        if event.get("usage"):
            self._count(event["usage"])
            self.model_id = event.get("model")
        for choice in event.get("choices") or ():
            if choice.get("index"):  # only `extra` can ask for more than one
                continue
            delta = choice.get("delta") or {}
            if len(delta) == 1 and type(delta.get("content")) is str:
                self.say(delta["content"])
            else:
                self._read_delta(delta)
            if reason := choice.get("finish_reason"):
                word = reason.partition(":")[0].lower()  # Gemini adds its own reason after a colon
                if word in _GIVEN_UP:
                    raise Reported if choice.get("error") else failed(reason)
                if word in ("content_filter", "sensitive", "refusal"):
                    self.finish = word if word == "refusal" else "content_filter"
                self.finish = "length" if word in _CUT else self.finish or "stop"

    def settle(self) -> None:
        for draft in self._drafts:
            pieces = draft["arguments"]
            self.call(draft["id"], draft["name"], pieces[0] if len(pieces) == 1 else "".join(pieces))
        if any(draft.get("extra_content") for draft in self._drafts):  # Gemini's signatures
            self.state["calls"] = [draft.get("extra_content") for draft in self._drafts]

    def _read_delta(self, delta: JSON) -> None:
        self.say(delta.get("reasoning_content") or delta.get("reasoning"), "reasoning")
        content = delta.get("content")
        for part in content if isinstance(content, list) else ():  # Mistral
            thoughts = part.get("thinking") or ()
            for thought in [{"text": thoughts}] if isinstance(thoughts, str) else thoughts:
                self.say(thought.get("text"), "reasoning")
            self.say(part.get("text"))
        if not isinstance(content, list):
            self.say(content)
        self.refusal += delta.get("refusal") or ""
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        if delta.get("reasoning_content") is not None:
            self.state["reasoning_content"] = True
        if delta.get("extra_content"):
            self.state["extra_content"] = delta["extra_content"]

    def _read_call(self, fragment: JSON) -> None:
        function = fragment.get("function") or {}
        id, name, index = fragment.get("id"), function.get("name"), fragment.get("index")
        draft, arguments = self._by_index.get(index), function.get("arguments")
        if draft and id and draft["id"] and id != draft["id"]:
            # Some servers give every call the same index, or none; then only the id tells them apart.
            known = (d for d in self._drafts if d["id"] == id and d["index"] == index)
            draft = next(known, None if name else draft)
        if draft is None or (name and _starts_another(draft, name, arguments)):
            if draft and id and (id, name, [arguments]) == (draft["id"], draft["name"], draft["arguments"]):
                return  # the whole call over again, which must not run twice
            if not (id or name or arguments):
                return
            draft = {"id": id, "name": name, "index": index, "arguments": []}
            self._drafts.append(draft)
        self._by_index[index] = draft
        draft.update(id=draft["id"] or id, name=draft["name"] or name)
        if arguments not in (None, ""):
            draft["arguments"].append(arguments)
        if fragment.get("extra_content"):
            draft["extra_content"] = fragment["extra_content"]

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
        self.count(prompt, output, cache.get("cached_tokens"), cache.get("cache_write_tokens"), reasoning)
        self.charge(usage)


def _starts_another(draft: JSON, name: str, arguments: Any) -> bool:
    """Whether a named fragment is a new call, though neither its id nor its index says so."""
    if draft["name"] and name != draft["name"]:
        return True
    if not draft["arguments"] or not (isinstance(arguments, dict) or (arguments or "").startswith("{")):
        return False
    try:
        return isinstance(draft["arguments"][0], dict) or json.loads("".join(draft["arguments"])) is not None
    except ValueError:
        return False


class Chat(Codec):
    api = "chat"
    reply = ChatReply

    def path(self, model: Model, stream: bool) -> str:
        return "/chat/completions"

    def options(self, request: Request, model: Model, stream: bool) -> JSON:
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
            # OpenAI's own models refuse the old name; Ollama and other servers ignore the new one.
            modern = self.official or model.provider != "openai" or models.lookup("openai", model.id)
            body["max_completion_tokens" if modern and model.provider != "ollama" else "max_tokens"] = (
                settings.max_tokens
            )
        if request.output_schema:
            from .schemas import openai_format

            body["response_format"] = {
                "type": "json_schema",
                "json_schema": openai_format(request.output_schema),
            }
        if stream:
            body.update(stream=True, stream_options={"include_usage": True})
        return body

    def message(self, message: Message, state: JSON) -> list[JSON]:
        item: JSON = {"role": message.role, "content": message.text}
        if message.role == "tool":
            item["tool_call_id"] = self._id(message.call_id)
        elif message.files:
            item["content"] = [_part(part) for part in message.content]
        if message.tool_calls:
            item["content"] = message.text or None
            item["tool_calls"] = [
                {
                    "id": self._id(call.id),
                    "type": "function",
                    "function": {"name": call.name, "arguments": to_json(call.args or {})},
                }
                for call in message.tool_calls
            ]
            for call, extra in zip(item["tool_calls"], state.get("calls", ())):
                call.update({"extra_content": extra} if extra else {})
            if "reasoning_content" in state:
                item["reasoning_content"] = message.reasoning
        item.update({key: state[key] for key in ("reasoning_details", "extra_content") if key in state})
        return [item]

    def tool(self, spec: ToolSpec) -> JSON:
        return {"type": "function", "function": declared(spec, "parameters")}

    def takes(self, file: File) -> bool:
        return super().takes(file) and (file.url is None or file.media_type.startswith("image/"))

    def _id(self, id: str) -> str:
        return short_id(id, len(id) <= MAX_ID_CHARS or not self.origin.endswith("api.openai.com"))


def _part(part: Any) -> JSON:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": {"filename": part.name, "file_data": data_url(part)}}


class OpenRouterChat(Chat):
    """One address, many vendors: state goes back only to the one that wrote it."""

    def options(self, request: Request, model: Model, stream: bool) -> JSON:
        body = super().options(request, model, stream)
        body["reasoning"] = present(effort=body.pop("reasoning_effort"))
        if model.id.startswith("anthropic/"):
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def takes(self, file: File) -> bool:
        return Codec.takes(self, file)

    def author(self, model: Model) -> str:
        return f"{self.origin} for {model.id.partition('/')[0]}"
