"""Anthropic's Messages format. The prompt cache is on unless `extra={"cache_control": None}`."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any, ClassVar

from ..core.completion import Request, ToolSpec
from ..core.messages import Message, ToolCall
from ..models import Model
from . import claude
from .base import HTTPProvider
from .codec import JSON, Codec, declared, hosted_in, instructions, merge
from .hosted import cite, note_call
from .layout import laid_out
from .reply import GivenUp, Reply, Reported, decoder
from .rules import Rules

API_VERSION = "2023-06-01"  # the later one refuses sampling parameters on every model

# Later versions of the search run code of their own, which nobody asked for.
_HOSTED_TYPES = {"web_search": "web_search_20250305", "code_execution": "code_execution_20260120"}
_THOUGHTS = ("thinking", "redacted_thinking")
_FINISHES = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
    "pause_turn": "pause_turn",
}


class MessagesReply(Reply):
    def __init__(self, tools: Mapping[str, Any]) -> None:
        super().__init__(tools)
        self._blocks: list[tuple[JSON, list[str]]] = []  # each with the pieces of its text or arguments
        self._by_index: dict[int, tuple[JSON, list[str]]] = {}
        self._counts: JSON = {}

    def read(self, body: Any) -> None:
        if body.get("error"):
            raise Reported
        for index, block in enumerate(body["content"] or ()):
            self._open(index, block)
        self.model_id = body.get("model")
        self._update(body, body.get("usage"))

    def feed(self, event: Any) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._extend(*self._by_index[event["index"]], event["delta"])
        elif kind == "content_block_start":
            self._open(event["index"], event["content_block"])
        elif kind == "message_start":
            self.read({"content": (), **event["message"]})
        elif kind == "message_delta":
            self._update(event["delta"], event.get("usage"))
        elif kind == "message_stop":
            self.ended = True
        elif event.get("error"):
            raise Reported

    def settle(self) -> None:
        for block, pieces in self._blocks:
            if block["type"] == "text":
                self._settle_text(block, pieces)
            elif block["type"] == "tool_use":
                self._settle_call(block, pieces)
            elif block["type"] == "thinking":
                self.keep({**block, "thinking": "".join(pieces)})
            else:
                joined = "".join(pieces)
                with contextlib.suppress(ValueError):  # a hosted tool's arguments may have been cut
                    self.keep({**block, "input": decoder.decode(joined)} if joined else block)

    def _settle_text(self, block: JSON, pieces: list[str]) -> None:
        cited = [citation for citation in block.get("citations") or () if citation.get("url")]
        for citation in cited:
            cite(self, citation["url"], citation.get("title"), citation.get("cited_text"))
        self.keep({"citations": cited} if cited else {}, sum(map(len, pieces)))

    def _read_result(self, result: JSON) -> None:
        """A hosted call is over. If the turn was paused in the middle of it, only its result is here."""
        name, args = result["type"].removesuffix("_tool_result"), None
        for block, pieces in self._blocks:
            if block.get("id") and block["id"] == result.get("tool_use_id"):
                name, args = block["name"], decoder.decode("".join(pieces) or "null") or block.get("input")
        note_call(
            self,
            "code_execution" if name.endswith("code_execution") else name,
            args,
            *_outcome(result.get("content")),
        )

    def _settle_call(self, block: JSON, pieces: list[str]) -> None:
        arguments = block.get("input")
        # An empty piece leaves whole arguments as they came; after the placeholder, they may have been cut.
        if any(pieces) or (pieces and not arguments):
            from .assembler import Draft

            draft = Draft(id=block.get("id"))
            for piece in pieces:
                draft.extend(piece)
            arguments = draft.arguments()[0]
        if self.call(block.get("id"), block.get("name"), arguments):
            hosted = (block.get("caller") or {}).get("tool_id")  # a hosted tool's code made the call
            self.keep({"caller": block["caller"]} if hosted else {}, "call")

    def _open(self, index: int, block: JSON) -> None:
        self._by_index[index] = block, []  # some gateways give every block the same index
        self._blocks.append(self._by_index[index])
        self.working = True
        if block["type"] != "text":  # a citation splits a sentence into blocks, and those stay together
            self.end_part()
        if block["type"].endswith("_tool_result"):
            self._read_result(block)
        if block["type"] in ("text", "thinking"):
            self._extend(*self._by_index[index], {**block, "type": f"{block['type']}_delta"})

    def _extend(self, block: JSON, pieces: list[str], delta: JSON) -> None:
        kind = delta.get("type")
        if kind == "text_delta":
            pieces.append(delta["text"])
            self.say(delta["text"])
        elif kind == "thinking_delta":
            pieces.append(delta.get("thinking") or "")
            self.say(pieces[-1], "reasoning")
        elif kind == "input_json_delta":
            pieces.append(delta["partial_json"])
        elif kind == "signature_delta":
            block["signature"] = (block.get("signature") or "") + delta["signature"]
        elif kind == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif kind == "compaction_delta":
            block.update(delta, type=block["type"])

    def _update(self, ending: JSON, usage: JSON | None) -> None:
        if reason := ending.get("stop_reason"):
            if reason == "schema_enforcement_failed":
                raise GivenUp(reason)
            self.finish = _FINISHES.get(reason, "stop")
        if reason == "refusal":
            self.refusal += (ending.get("stop_details") or {}).get("explanation") or ""
        if container := (ending.get("container") or {}).get("id"):
            self.state["container"] = container
        if usage:
            self.count_searches((usage.get("server_tool_use") or {}).get("web_search_requests"))
            counts = self._counts
            counts.update({key: value for key, value in usage.items() if value})
            read, written = (counts.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
            thinking = counts.get("output_tokens_details", {}).get("thinking_tokens")
            fresh = counts.get("input_tokens", 0)
            self.count(fresh + read + written, counts.get("output_tokens"), read, written, thinking)


def _outcome(content: Any) -> tuple[str, str | None]:
    """The output and the error in a hosted tool's result."""
    if isinstance(content, list):  # the pages that a search found
        return "\n".join([page.get("url") or page.get("text") or "" for page in content]), None
    if not isinstance(content, dict):
        return content or "", None
    if content.get("error_code"):
        return "", content.get("error_message") or content["error_code"]
    output = (content.get("stdout") or content.get("url") or "") + (content.get("stderr") or "")
    if content.get("return_code"):
        return output, content.get("stderr") or f"exit status {content['return_code']}"
    return output, None


class Messages(Codec):
    api = "messages"
    reply = MessagesReply
    files_in_results = True
    turns: ClassVar = {
        "user": b'{"role":"user","content":[',
        "tool": b'{"role":"user","content":[',
        "assistant": b'{"role":"assistant","content":[',
    }

    def path(self, model: Model, stream: bool) -> str:
        return "/v1/messages"

    def options(self, request: Request, model: Model, rules: Rules, stream: bool) -> JSON:
        settings, system = request.settings, instructions(request.messages)
        body: JSON = {
            "model": model.id,
            "cache_control": {"type": "ephemeral"},
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "stream": stream or None,
            **claude.thinking(settings, model, rules, self.leave_out),
        }
        if (choice := settings.tool_choice) is not None:
            kind = {"auto": "auto", "none": "none", "required": "any"}.get(choice)
            body["tool_choice"] = {"type": kind} if kind else {"type": "tool", "name": choice}
            if kind not in ("auto", "none") and "budget_tokens" in body.get("thinking", ()):
                self.leave_out(model, f"tool_choice={choice!r} while reasoning")
                del body["tool_choice"]
        if any(spec.name == "code_execution" for spec in hosted_in(request)):
            body["container"] = _last_container(request, self.author(model), rules)
        if request.output_schema:
            if schema := claude.grammar(request.output_schema):
                body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
            else:
                system += claude.schema_in_words(request.output_schema)
        return {**body, "system": system if system.strip() else None}

    def message(self, message: Message, state: JSON, rules: Rules) -> list[JSON]:
        if message.role == "assistant":
            return self._answer(message, state)
        blocks = [_block(part) for part in message.content if not (isinstance(part, str) and part.isspace())]
        if message.role != "tool":
            return blocks
        result: JSON = {"type": "tool_result", "tool_use_id": message.call_id}
        if message.is_error:
            result.update(is_error=True, content="Failed.")  # an error without words is refused
        if blocks:
            result["content"] = blocks if message.files else message.text
        return [result]

    def _answer(self, message: Message, state: JSON) -> list[JSON]:
        blocks = []
        for part, filling in laid_out(message, state):
            if isinstance(filling, ToolCall):
                call = {"id": filling.id, "name": filling.name, "input": filling.args or {}}
                blocks.append({"type": "tool_use", **call, **part})
            elif filling is not None:
                blocks += [{**_block(filling), **part}] if filling.strip() else []
            elif part["type"] != "thinking" or part.get("signature") or not self.official:
                blocks.append(part)
        while len(blocks) > 1 and blocks[-1]["type"] in _THOUGHTS:  # a turn may not end in thought
            blocks.pop()
        return blocks

    def tool(self, spec: ToolSpec) -> JSON:
        return declared(spec, "input_schema")

    def hosted_tool(self, name: str, options: JSON) -> JSON:
        return merge({"type": _HOSTED_TYPES[name], "name": name}, options)

    def binds(self, model: Model) -> bool:
        return claude.binds(model)


def _block(part: Any) -> JSON:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    inline = {"type": "base64", "media_type": part.media_type, "data": part.base64}
    kind = "image" if part.media_type.startswith("image/") else "document"
    return {"type": kind, "source": {"type": "url", "url": part.url} if part.url else inline}


class Anthropic(HTTPProvider):
    """Anthropic's Claude models."""

    name = "anthropic"
    default_model = "claude-haiku-5-5"
    home = "https://api.anthropic.com"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")

    def _headers(self, key: str) -> dict[str, str]:
        if not key or self._key_variable == "ANTHROPIC_AUTH_TOKEN":  # a gateway's token goes as a Bearer
            return {"anthropic-version": API_VERSION, **super()._headers(key)}
        return {"anthropic-version": API_VERSION, "x-api-key": key}

    def _codec_class(self) -> type[Codec]:
        return Messages


def _last_container(request: Request, author: str, rules: Rules) -> str | None:
    """Where code last ran in the conversation, with its files, unless the vendor has said that it is gone."""
    from .replay import fingerprint

    for message in reversed(request.messages):
        state = message.state or {}
        if state.get("container") and state.get("by") == author:
            return None if fingerprint(state) in rules.refused else str(state["container"])
    return None
