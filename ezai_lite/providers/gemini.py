"""Google's Gemini API. A thought signature goes back on the very part that it came on."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from ..core.completion import Request, ToolSpec
from ..core.messages import Message, ToolCall
from ..models import Model
from .base import HTTPProvider
from .codec import JSON, Codec, declared, hosted_in, instructions, present
from .efforts import THINKING_TOKENS
from .hosted import cite, note_call
from .layout import laid_out
from .quirks import gemini_resource
from .reply import GivenUp, Reply, Reported
from .rules import Rules

UNSIGNED = "skip_thought_signature_validator"  # Google's stand-in, for calls that another model made

_LEVELS = {"none": "minimal", "xhigh": "high", "max": "high"}
_BLOCKED = (
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "ESCALATION",
    "LANGUAGE",
    "ARMOR",
    "PUP_LIMITED_DISABLED",
)
_FAILED = ("MALFORMED_", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "MISSING_THOUGHT_SIGNATURE", "OTHER")


class GeminiReply(Reply):
    def __init__(self, tools: Mapping[str, Any]) -> None:
        super().__init__(tools)
        self._counts: JSON = {}
        self._code: JSON = {}  # what is being run
        self._queries: list[str] = []
        self._grounding: list[JSON] = []
        self._unsigned = 0  # characters of plain text since the last part that must be told apart

    def read(self, body: Any) -> None:
        if not body.keys() & {"candidates", "promptFeedback", "usageMetadata", "error"}:
            raise KeyError("candidates")
        self.feed(body)

    def feed(self, event: Any) -> None:
        if event.get("error"):
            raise Reported
        for candidate in event.get("candidates") or ():
            if not candidate.get("index"):
                for part in (candidate.get("content") or {}).get("parts") or ():
                    self._read_part(part)
                if grounding := candidate.get("groundingMetadata"):
                    self._grounding.append(grounding)
                    self._read_queries(grounding.get("webSearchQueries"))
                if (reason := candidate.get("finishReason")) and reason != "FINISH_REASON_UNSPECIFIED":
                    self._read_finish(reason, candidate.get("continuationToken"))
        if (event.get("promptFeedback") or {}).get("blockReason"):
            self.finish = "content_filter"
        if usage := event.get("usageMetadata"):
            self._counts, self.working = usage, True
        self.model_id = event.get("modelVersion") or self.model_id

    def settle(self) -> None:
        self._end_text()
        self._read_citations()
        if self._counts:
            prompt, tools, answer, thoughts, cached = (
                self._counts.get(f"{kind}TokenCount") or 0
                for kind in ("prompt", "toolUsePrompt", "candidates", "thoughts", "cachedContent")
            )
            self.count(prompt + tools, answer + thoughts, cached, 0, thoughts)

    def _read_part(self, part: JSON) -> None:
        text, signed = part.get("text"), present(thoughtSignature=part.get("thoughtSignature")) or {}
        self.say(text, "reasoning" if part.get("thought") else "text")
        call = part.get("functionCall")
        if text is None:
            self._read_hosted(part)
        if call or (text is None and part.keys() - {"thought", "thoughtSignature"}):
            self.end_part()
        if text is not None and not (signed or call):
            self._unsigned += 0 if part.get("thought") else len(text)
            return
        self._end_text()
        if call:
            if self.call(call.get("id"), call.get("name"), call.get("args")):
                self.keep(signed, "call")
        elif text is not None and not part.get("thought"):
            self.keep(signed, len(text))
        elif part:
            self.keep(part if part.keys() - {"thought", "thoughtSignature"} else {"text": "", **part})

    def _read_hosted(self, part: JSON) -> None:
        if code := part.get("executableCode"):
            self._code = {"code": code.get("code")}
        elif result := part.get("codeExecutionResult"):
            output, outcome = result.get("output") or "", result.get("outcome", "OUTCOME_OK")
            note_call(
                self,
                "code_execution",
                self._code,
                output,
                None if outcome == "OUTCOME_OK" else output or outcome,
            )
        elif call := part.get("toolCall"):
            self._read_queries((call.get("args") or {}).get("queries"))

    def _read_queries(self, queries: list[str] | None) -> None:
        for query in queries or ():
            if query and query not in self._queries:
                self._queries.append(query + "")
                note_call(self, "web_search", {"query": query})
        self.count_searches(len(self._queries))

    def _read_citations(self) -> None:
        """In a stream, the sources may come in one event, and what they support in a later one."""
        said = "".join([*self._parts, *self.said["text"]]).encode("utf-8", "replace")  # offsets count bytes
        sources: list[JSON] = []
        for grounding in self._grounding:
            new = grounding.get("groundingChunks") or []
            sources = new if new[: len(sources)] == sources else sources + new
            for support in grounding.get("groundingSupports") or ():
                segment = support.get("segment") or {}
                span = said[segment.get("startIndex") or 0 : segment.get("endIndex") or 0]
                for index in support.get("groundingChunkIndices") or ():
                    web = sources[index].get("web") or {} if 0 <= index < len(sources) else {}
                    cite(
                        self,
                        web.get("uri"),
                        web.get("title"),
                        segment.get("text") or span.decode("utf-8", "replace"),
                    )

    def _end_text(self) -> None:
        if self._unsigned:
            self.keep({}, self._unsigned)
        self._unsigned = 0

    def _read_finish(self, reason: str, token: str | None) -> None:
        if reason.startswith(_FAILED):
            raise GivenUp(reason)
        if reason == "CONTINUATION" and token:
            self.finish = "continuation"
            self.state["continuation"] = token
        elif reason in ("MAX_TOKENS", "CONTINUATION"):
            self.finish = "length"
        else:
            self.finish = "content_filter" if reason.endswith(_BLOCKED) else "stop"


class Contents(Codec):
    api = "contents"
    reply = GeminiReply
    history_key = "contents"
    announces_mixing = True  # whether hosted tools beside functions must be asked for
    turns: ClassVar = {
        "user": b'{"role":"user","parts":[',
        "tool": b'{"role": "user","parts":[',  # spelt apart, so that results keep a turn to themselves
        "assistant": b'{"role":"model","parts":[',
    }

    def path(self, model: Model, stream: bool) -> str:
        return f"/{gemini_resource(model)}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"

    def options(self, request: Request, model: Model, rules: Rules, stream: bool) -> JSON:
        settings, system = request.settings, instructions(request.messages)
        output: JSON = {}
        if request.output_schema:
            from .schemas import bare_refs
            from .tool_schemas import fitted_output

            schema = bare_refs(fitted_output(request.output_schema, rules))
            output.update(responseMimeType="application/json", responseJsonSchema=schema)
        body: JSON = {
            "systemInstruction": {"parts": [{"text": system}]} if system else None,
            "generationConfig": present(
                temperature=settings.temperature,
                topP=settings.top_p,
                maxOutputTokens=settings.max_tokens,
                thinkingConfig=settings.reasoning and _thinking(settings.reasoning, model),
                **output,
            ),
        }
        hosted = [spec.name for spec in hosted_in(request)]
        has_functions = len(request.tools) > len(hosted)
        choice = settings.tool_choice
        if choice in hosted or (choice and hosted and not has_functions):
            self.leave_out(model, f"tool_choice={choice!r} for a hosted tool")
        elif choice is not None:
            mode = {"auto": "AUTO", "none": "NONE", "required": "ANY"}.get(choice)
            config = {"mode": mode} if mode else {"mode": "ANY", "allowedFunctionNames": [choice]}
            body["toolConfig"] = {"functionCallingConfig": config}
        if hosted and has_functions and self.announces_mixing:
            body.setdefault("toolConfig", {})["includeServerSideToolInvocations"] = True
        return body

    def message(self, message: Message, state: JSON, rules: Rules) -> list[JSON]:
        if message.role == "tool":
            response = {"error" if message.is_error else "output": message.text}
            return [{"functionResponse": {"id": message.call_id, "name": message.name, "response": response}}]
        if message.role != "assistant":
            return [_part(part) for part in message.content]
        parts, first_call = [], {"thoughtSignature": UNSIGNED}
        for part, filling in laid_out(message, state):
            if isinstance(filling, ToolCall):
                call = {"id": filling.id, "name": filling.name, "args": filling.args or {}}
                parts.append({"functionCall": call, **first_call, **part})
                first_call = {}
            else:
                parts.append(part if filling is None else {"text": filling, **part})
        return parts

    def tool(self, spec: ToolSpec) -> JSON:
        return declared(spec, "parametersJsonSchema")

    def hosted_tool(self, name: str, options: JSON) -> JSON:
        return {"googleSearch" if name == "web_search" else "codeExecution": {}}

    def hosted_obstacle(self, spec: ToolSpec, request: Request, model: Model) -> str:
        if (spec.hosted or {}).get("allowed_domains"):
            return "Gemini cannot keep a search to allowed_domains"
        if re.search(r"gemini-[12]\.", model.id) and len(request.tools) > len(hosted_in(request)):
            return "before Gemini 3 it cannot be mixed with other tools or an output_type; use a newer model"
        return ""

    def tool_list(self, tools: list[bytes]) -> list[bytes]:
        return [b'{"functionDeclarations":[%s]}' % b",".join(tools)] if tools else []


def _thinking(effort: str, model: Model) -> JSON:
    if model.has("thinking_budget"):
        least = 512 if "flash-lite" in model.id else 128
        return {"thinkingBudget": {**THINKING_TOKENS, "none": 0, "minimal": least}.get(effort, -1)}
    if effort in ("xhigh", "max") and model.has("takes_effort_xhigh"):
        return {"thinkingLevel": "XHIGH"}
    return {"thinkingLevel": _LEVELS.get(effort, effort).upper()}


def _part(part: Any) -> JSON:
    if isinstance(part, str):
        return {"text": part}
    if part.url:
        return {"fileData": {"mimeType": part.media_type, "fileUri": part.url}}
    return {"inlineData": {"mimeType": part.media_type, "data": part.base64}}


class Gemini(HTTPProvider):
    """Google's Gemini models."""

    name = "gemini"
    default_model = "gemini-3.8-flash"
    home = "https://generativelanguage.googleapis.com/v1beta"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")

    def _address(self) -> str:
        gateway = os.environ.get("GOOGLE_GEMINI_BASE_URL", "").strip().rstrip("/")
        if os.environ.get("GEMINI_BASE_URL") or not gateway:
            return super()._address()
        # Google's SDK adds the version to this variable.
        return gateway if gateway.endswith(("/v1", "/v1beta", "/v1alpha")) else f"{gateway}/v1beta"

    def _headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def _codec_class(self) -> type[Codec]:
        return Contents
