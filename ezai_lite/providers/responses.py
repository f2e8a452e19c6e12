"""OpenAI's Responses format, used without server-side storage: reasoning travels with us, encrypted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..core.completion import Request, ToolSpec
from ..core.messages import Message, ToolCall
from ..models import Model
from .codec import JSON, Codec, declared, hosted_in, present, to_json
from .efforts import cannot_reason
from .layout import data_url, laid_out
from .reply import Reply, Reported
from .rules import Rules

_HOSTED_TYPES = {"web_search": "web_search", "code_execution": "code_interpreter"}
_DELTAS = {
    "response.output_text.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
}


class ResponsesReply(Reply):
    def __init__(self, tools: Mapping[str, Any]) -> None:
        super().__init__(tools)
        self._items: list[JSON] = []
        self._speaking: Any = None  # the index of the item that the last delta belonged to

    def feed(self, event: Any) -> None:
        kind = event.get("type")
        if kind in _DELTAS:
            if event.get("output_index") != self._speaking:
                self._speaking = event.get("output_index")
                self.end_part()
            self.say(event["delta"], _DELTAS[kind])
        elif kind in ("response.output_item.added", "response.function_call_arguments.delta"):
            self.working = True
        elif kind == "response.output_item.done":
            self.working = True
            if event["item"].get("type") == "message":
                self.end_part()
            self._items.append(event["item"])
            self._read_hosted(event["item"])
        elif kind in ("error", "response.failed") or event.get("error"):
            raise Reported
        elif kind in ("response.completed", "response.incomplete", "response.done"):
            self.read({"output": None, **event["response"]})
            self.ended = True

    def read(self, body: Any) -> None:
        if body.get("error") or body.get("status") in ("failed", "cancelled"):
            raise Reported
        if body.get("status") in ("queued", "in_progress"):
            raise ValueError("the reply is still being made; background mode is not supported")
        reason = (body.get("incomplete_details") or {}).get("reason")
        cut = "content_filter" if reason == "content_filter" else "length"
        self.finish = cut if reason or body.get("status") == "incomplete" else "stop"
        # Some servers leave the items out of the last event; a cut item may be only there.
        done, self._items = len(self._items), max(self._items, body["output"] or [], key=len)
        for item in self._items[done:]:
            self._read_hosted(item)
        searches = [item for item in self._items if item["type"] == "web_search_call" and _is_billed(item)]
        billed = ((body.get("tool_usage") or {}).get("web_search") or {}).get("num_requests")
        self.count_searches(len(searches) if billed is None else billed)
        self.model_id = body.get("model")
        if usage := body.get("usage"):
            cache = usage.get("input_tokens_details") or {}
            self.count(
                usage.get("input_tokens"),
                usage.get("output_tokens"),
                cache.get("cached_tokens"),
                cache.get("cache_write_tokens"),
                (usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
            )
            self.charge(usage)

    def _read_hosted(self, item: JSON) -> None:
        if item.get("type") not in ("web_search_call", "code_interpreter_call"):
            return
        from .hosted import note_call

        error = "failed" if item.get("status") == "failed" else None
        if item["type"] == "web_search_call":
            note_call(self, "web_search", item.get("action"), "", error)
        else:
            logs = "".join([output.get("logs") or "" for output in item.get("outputs") or ()])
            note_call(self, "code_execution", {"code": item.get("code")}, logs, error)
            self.state["container"] = item.get("container_id")

    def settle(self) -> None:
        streamed = {kind for kind, pieces in self.said.items() if pieces}
        reasoning = [item for item in self._items if item["type"] == "reasoning"]
        # An id ties an item to the reasoning before it, which can be sent back only with its content.
        linked = any(item.get("encrypted_content") for item in self._items)
        echoed = ("id", "phase", "namespace") if linked else ("phase", "namespace")
        for item in self._items:
            kept = {key: item[key] for key in echoed if item.get(key)}
            if item["type"] == "function_call":
                if self.call(item.get("call_id"), item.get("name"), item.get("arguments")):
                    self.keep(kept, "call")
            elif item["type"] == "message":
                parts = item.get("content") or ()
                text = "".join([part.get("text") or "" for part in parts])
                self.refusal += "".join([part.get("refusal") or "" for part in parts])
                for part in parts:
                    for annotation in part.get("annotations") or ():
                        from .hosted import cite_span

                        cite_span(self, annotation, part.get("text") or "")
                self.end_part()
                self.say("" if "text" in streamed else text)
                self.keep(kept, len(text))
            elif _can_go_back(item, linked, bool(reasoning)):
                self.keep({key: value for key, value in item.items() if value is not None})
        for item in () if "reasoning" in streamed else reasoning:
            for part in item.get("summary") or item.get("content") or ():
                self.say(part.get("text"), "reasoning")


def _can_go_back(item: JSON, linked: bool, with_reasoning: bool) -> bool:
    """A hosted call is refused without the reasoning that led to it, if there was any."""
    if item["type"] == "reasoning":
        return bool(item.get("encrypted_content"))
    return linked or (item["type"] in ("web_search_call", "code_interpreter_call") and not with_reasoning)


def _is_billed(search: JSON) -> bool:
    """Opening a page that was found, or looking in it, is free."""
    return bool((search.get("action") or {}).get("type", "search") == "search")


class Responses(Codec):
    api = "responses"
    reply = ResponsesReply
    history_key = "input"
    files_in_results = True

    def path(self, model: Model, stream: bool) -> str:
        return "/responses"

    def options(self, request: Request, model: Model, rules: Rules, stream: bool) -> JSON:
        settings = request.settings
        choice: Any = settings.tool_choice
        hosted = {spec.name: spec.hosted or {} for spec in hosted_in(request)}
        include = [] if cannot_reason(model) else ["reasoning.encrypted_content"]
        if "code_execution" in hosted:
            include.append("code_interpreter_call.outputs")
        if choice in hosted:  # a search cannot be forced by its name
            choice = {"type": "allowed_tools", "mode": "required", "tools": [{"type": _HOSTED_TYPES[choice]}]}
        elif choice not in (None, "auto", "none", "required"):
            choice = {"type": "function", "name": choice}
        body = {
            "model": model.id,
            "store": False,
            "include": include or None,
            "max_tool_calls": hosted.get("web_search", {}).get("max_uses"),  # of all hosted tools together
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            # OpenAI refuses a cap below 16.
            "max_output_tokens": settings.max_tokens and max(settings.max_tokens, 16 if self.official else 1),
            "reasoning": present(effort=settings.reasoning),
            "tool_choice": choice,
            "stream": stream or None,
        }
        if request.output_schema:
            from .schemas import openai_format

            body["text"] = {"format": {"type": "json_schema", **openai_format(request.output_schema)}}
        return body

    def message(self, message: Message, state: JSON, rules: Rules) -> list[JSON]:
        content = [_part(part) for part in message.content] if message.files else message.text
        if message.role == "tool":
            return [{"type": "function_call_output", "call_id": message.call_id, "output": content}]
        if message.role != "assistant":
            return [{"role": message.role, "content": content}]
        layout = laid_out(message, state)
        while layout[-1][1] is None:  # reasoning is refused without the item that followed it
            layout.pop()
        return [_item(part, filling) for part, filling in layout if filling != "" or "id" in part]

    def tool(self, spec: ToolSpec) -> JSON:
        return {"type": "function", **declared(spec, "parameters"), "strict": False}  # the default is true

    def hosted_tool(self, name: str, options: JSON) -> JSON:
        tool: JSON = {"type": _HOSTED_TYPES[name]}
        if name == "code_execution":
            tool["container"] = {"type": "auto"}
        if domains := options.get("allowed_domains"):
            tool["filters"] = {"allowed_domains": domains}
        return tool


def _item(part: JSON, filling: str | ToolCall | None) -> JSON:
    if filling is None:
        return part
    if isinstance(filling, ToolCall):
        call = {"call_id": filling.id, "name": filling.name, "arguments": to_json(filling.args or {})}
        return {"type": "function_call", **part, **call}
    if "id" not in part:
        return {"type": "message", "role": "assistant", **part, "content": filling}
    content = [{"type": "output_text", "text": filling, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", **part, "content": content}


def _part(part: Any) -> JSON:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": part.name, "file_data": data_url(part)}
