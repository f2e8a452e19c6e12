"""Bedrock's Converse format. The prompt cache is on unless `extra={"cache_control": None}`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote

from ..core.completion import Request, Settings, ToolSpec
from ..core.content import File
from ..core.messages import Message, ToolCall
from ..models import Model
from ..models.shapes import without_geo
from . import claude
from .codec import JSON, Codec, Draft, Encoded, declared, instructions, present, to_bytes, to_json
from .layout import laid_out
from .reply import GivenUp, Reply, Reported, decoder
from .rules import Rules
from .vendor_rules import OFFICE_FORMATS

if TYPE_CHECKING:
    from ..aws.eventstream import Frames

_CACHE_POINT = {"cachePoint": {"type": "default"}}
_FINISHES = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "refusal",
}
_HOSTED_NAMES = {"nova_grounding": "web_search", "nova_code_interpreter": "code_execution"}
_LEVELS = {"minimal": "low", "xhigh": "high", "max": "high"}


class Block:
    """One block of a reply. `pieces` are its text, its reasoning, its arguments or its result's parts."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.fields: JSON = {}
        self.pieces: list[Any] = []


class ConverseReply(Reply):
    def __init__(self, tools: Mapping[str, Any]) -> None:
        super().__init__(tools)
        self._blocks: dict[tuple[Any, str], Block] = {}  # by index and kind, in order of arrival
        self._has_reasoned = False

    def parser(self) -> Frames:
        from ..aws.eventstream import Frames

        return Frames()

    def read(self, body: Any) -> None:
        if "output" not in body and body.keys() & {"message", "Message", "error"}:
            raise Reported
        for index, block in enumerate(body["output"]["message"]["content"]):
            self._read_block(index, block)
        self.feed({"messageStop": body, "metadata": body})

    def feed(self, event: Any) -> None:
        if step := event.get("contentBlockDelta"):
            for kind, value in step["delta"].items():
                self._extend(step.get("contentBlockIndex"), kind, value)
        elif step := event.get("contentBlockStart"):
            for kind, fields in step["start"].items():
                self._block(step.get("contentBlockIndex"), kind).fields.update(fields)
        if "messageStop" in event:
            reason = event["messageStop"].get("stopReason") or ""
            if reason.startswith("malformed_"):
                raise GivenUp(reason)
            self.finish = _FINISHES.get(reason, "stop")
        if "metadata" in event:  # it follows the stop
            usage = event["metadata"].get("usage") or {}
            fresh, output, read, written = (
                usage.get(f"{kind}Tokens") or 0
                for kind in ("input", "output", "cacheReadInput", "cacheWriteInput")
            )
            self.count(fresh + read + written, output, read, written)
            self.ended = bool(self.finish)

    def settle(self) -> None:
        for block in self._blocks.values():
            fields = block.fields
            if block.kind == "text":
                self.keep({}, sum(map(len, block.pieces)))
            elif block.kind == "toolUse":
                self._settle_call(block)
            elif block.kind == "toolResult":
                self.keep({"toolResult": {**fields, "content": block.pieces}})
            elif fields.get("redactedContent"):
                self.keep({"reasoningContent": {"redactedContent": fields["redactedContent"]}})
            elif fields.get("signature"):  # the models that do not sign their reasoning refuse it back
                text = {"text": "".join(block.pieces), "signature": fields["signature"]}
                self.keep({"reasoningContent": {"reasoningText": text}})

    def _settle_call(self, block: Block) -> None:
        fields = block.fields
        arguments = "".join(block.pieces) or fields.get("input")
        if fields.get("type") != "server_tool_use":
            if self.call(fields.get("toolUseId"), fields.get("name"), arguments):
                self.keep({}, "call")
            return
        from .hosted import note_call

        for result in self._blocks.values():  # a hosted call that was cut has no result, and cannot go back
            if result.kind == "toolResult" and result.fields.get("toolUseId") == fields["toolUseId"]:
                args = decoder.decode(arguments) if isinstance(arguments, str) else arguments or {}
                self.keep({"toolUse": {**fields, "input": args}})
                output = "".join([part.get("text") or to_json(part.get("json")) for part in result.pieces])
                error = output or "error" if result.fields.get("status") == "error" else None
                note_call(self, _HOSTED_NAMES.get(fields["name"]) or fields["name"], args, output, error)

    def _read_block(self, index: int, block: JSON) -> None:
        """A whole block, as the deltas that would have made it."""
        for kind, value in block.items():
            if kind == "citationsContent":
                for part in value.get("content") or ():
                    self._extend(index, "text", part.get("text") or "")
                for citation in value.get("citations") or ():
                    self._extend(index, "citation", citation)
            elif kind == "toolUse":
                self._block(index, kind).fields.update(value)
            elif kind == "toolResult":
                self._block(index, kind).fields.update(value)
                self._extend(index, kind, value.get("content") or [])
            elif kind == "reasoningContent":
                self._extend(index, kind, value.get("reasoningText") or value)
            else:
                self._extend(index, kind, value)

    def _block(self, index: Any, kind: str) -> Block:
        if (index, kind) not in self._blocks:
            self._blocks[index, kind] = Block(kind)
            self.working = True
            if kind != "text":  # a citation splits a sentence into blocks, and those stay together
                self.end_part()
        return self._blocks[index, kind]

    def _extend(self, index: Any, kind: str, value: Any) -> None:
        if kind == "text":
            self._block(index, kind).pieces.append(value)
            # Nova thinks between tags. Where reasoning has blocks of its own, a tag is just text.
            if self._has_reasoned:
                self.say(value)
            else:
                self.say_tagged(value)
        elif kind == "toolUse":
            self._block(index, kind).pieces.append(value.get("input") or "")
        elif kind == "toolResult":
            self._block(index, kind).pieces += value
        elif kind == "citation":
            from .hosted import cite

            web = (value.get("location") or {}).get("web") or {}
            quoted = "".join([part.get("text") or "" for part in value.get("sourceContent") or ()])
            cite(self, web.get("url"), value.get("title") or web.get("domain"), quoted)
        elif kind == "reasoningContent":
            self._has_reasoned = True
            block = self._block(index, kind)
            block.pieces.append(value.get("text") or "")
            self.say(block.pieces[-1], "reasoning")
            for key in ("signature", "redactedContent"):
                block.fields[key] = block.fields.get(key, "") + (value.get(key) or "")


class Converse(Codec):
    api = "converse"
    reply = ConverseReply
    turns: ClassVar = {
        "user": b'{"role":"user","content":[',
        "tool": b'{"role":"user","content":[',
        "assistant": b'{"role":"assistant","content":[',
    }

    def path(self, model: Model, stream: bool) -> str:
        return f"/model/{quote(model.id, safe='')}/converse{'-stream' if stream else ''}"

    def author(self, model: Model) -> str:
        """One address, many makers: state goes back only to the one that wrote it."""
        return f"{self.origin} for {without_geo(model.id.rpartition('/')[2]).partition('.')[0]}"

    def binds(self, model: Model) -> bool:
        return "claude" in model.id and claude.binds(model)

    def encode(self, request: Request, model: Model, rules: Rules, stream: bool) -> Encoded:
        if request.settings.tool_choice == "none":  # the only way to say so here
            request = request._replace(tools=())
        if rules.max_documents:
            request = request._replace(messages=_with_newest_documents(request.messages, rules.max_documents))
        return super().encode(request, model, rules, stream and rules.streams)

    def options(self, request: Request, model: Model, rules: Rules, stream: bool) -> JSON:
        settings, system = request.settings, instructions(request.messages)
        if "nova" in model.id and settings.reasoning in ("high", "xhigh", "max"):
            settings = self._for_novas_highest_effort(settings, model)
        own = self._models_own(settings, model, rules)
        cap = own.pop("max_tokens", settings.max_tokens)
        body: JSON = {
            "inferenceConfig": present(maxTokens=cap, temperature=settings.temperature, topP=settings.top_p),
            "additionalModelRequestFields": own or None,
            "cache_control": True,  # ours, for `extra` to take away; see `assemble`
        }
        if (choice := settings.tool_choice) not in (None, "auto", "none"):
            if "budget_tokens" in own.get("thinking", ()):
                self.leave_out(model, f"tool_choice={choice!r} while reasoning")
            else:
                forced = {"any": {}} if choice == "required" else {"tool": {"name": choice}}
                body["toolConfig"] = {"toolChoice": forced}
        if request.output_schema:
            if schema := claude.grammar(request.output_schema):
                structure = {"jsonSchema": {"name": "answer", "schema": to_json(schema)}}
                body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": structure}}
            else:
                system += claude.schema_in_words(request.output_schema)
        if system.strip() and rules.system_role:
            body["system"] = [{"text": system}]
        return body

    def _for_novas_highest_effort(self, settings: Settings, model: Model) -> Settings:
        """Nova refuses it beside a cap or sampling. A budget needs the cap, so then the effort yields."""
        if settings.max_tokens:
            self.leave_out(
                model, f"reasoning={settings.reasoning!r} with max_tokens", "'medium' is sent instead"
            )
            return settings._replace(reasoning="medium")
        for field in ("temperature", "top_p"):
            if (value := getattr(settings, field)) is not None:
                self.leave_out(model, f"{field}={value!r} with reasoning={settings.reasoning!r}")
        return settings._replace(temperature=None, top_p=None)

    def _models_own(self, settings: Settings, model: Model, rules: Rules) -> JSON:
        """Converse has no field for reasoning, so each maker has one of its own."""
        if "claude" in model.id:
            return claude.thinking(settings, model, rules, self.leave_out)
        if settings.reasoning in (None, "none"):
            return {}
        level = _LEVELS.get(settings.reasoning, settings.reasoning)
        if "nova" in model.id:
            return {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": level}}
        if "gpt-oss" in model.id:
            return {"reasoning_effort": level}
        if "qwen" in model.id:
            return {"reasoning_config": level}
        self.leave_out(model, f"reasoning={settings.reasoning!r}")
        return {}

    def assemble(self, body: JSON, tools: list[bytes], draft: Draft) -> bytes:
        cache_after = draft.terms.rules.cache_after if body.pop("cache_control", None) else ()
        if "system" in cache_after and "system" in body:
            body["system"] = [*body["system"], _CACHE_POINT]
        config = dict(body.pop("toolConfig", {}))
        tools = [*tools, *map(to_bytes, config.pop("tools", ()))]  # the vendor's own, from `extra`
        pieces: list[bytes | bytearray] = [to_bytes(body)[:-1], b"," if body else b""]
        if tools:
            pieces += [b'"toolConfig":', to_bytes(config)[:-1], b"," if config else b""]
            pieces += [b'"tools":[', b",".join(tools), b"]},"]
        pieces += [b'"messages":[', draft.wire]
        # A cache point is refused straight after a document.
        if draft.role in cache_after and not draft.wire.endswith(b'"}}}'):
            pieces += [b",", to_bytes(_CACHE_POINT)]
        return b"".join([*pieces, b"]}]}" if draft.turn else b"]}"])

    def fitted(self, messages: list[Message], draft: Draft) -> list[Message]:
        fitted = []
        for message in super().fitted(messages, draft):
            if message.role == "system" and not draft.terms.rules.system_role:
                message = Message.user(message.content)
            if (message.tool_calls or message.role == "tool") and not draft.terms.tools:
                message = _in_words(message)
            if message.files:
                message = message.replace(
                    content=[_named(part, draft.file_names) for part in message.content]
                )
            fitted.append(message)
        return fitted

    def message(self, message: Message, state: JSON, rules: Rules) -> list[JSON]:
        if message.role == "assistant":
            return _answer(message, state)
        if message.role == "tool":
            text = message.text if message.text.strip() else "(no output)"
            status = "error" if message.is_error and rules.error_status else None
            return [
                {"toolResult": present(toolUseId=message.call_id, content=[{"text": text}], status=status)}
            ]
        blocks = [_block(part) for part in message.content if not (isinstance(part, str) and part.isspace())]
        if not message.text.strip() and any("document" in block for block in blocks):
            blocks.append({"text": "(attached)"})  # a document is refused without words beside it
        return blocks

    def tool(self, spec: ToolSpec) -> JSON:
        function = declared(spec, "inputSchema")
        return {"toolSpec": {**function, "inputSchema": {"json": function["inputSchema"]}}}


def _answer(message: Message, state: JSON) -> list[JSON]:
    blocks: list[JSON] = []
    for part, filling in laid_out(message, state):
        if isinstance(filling, ToolCall):
            blocks.append(
                {"toolUse": {"toolUseId": filling.id, "name": filling.name, "input": filling.args or {}}}
            )
        elif filling is None:
            blocks.append(part)
        elif filling.strip():
            blocks.append({"text": filling})
    while len(blocks) > 1 and "reasoningContent" in blocks[-1]:  # a turn may not end in thought
        blocks.pop()
    return blocks


def _in_words(message: Message) -> Message:
    """Calls and results are refused in a request that offers no tools."""
    if message.role == "tool":
        return Message.user(
            f"[{message.name} {'failed' if message.is_error else 'returned'}: {message.text}]"
        )
    calls = [f"[Called {call.name} with {to_json(call.args or {})}]" for call in message.tool_calls]
    return Message.assistant([message.text, *calls])


def _is_document(part: Any) -> bool:
    return isinstance(part, File) and not part.media_type.startswith("image/")


def _with_newest_documents(messages: Sequence[Message], most: int) -> list[Message]:
    """Notes in place of the oldest documents, so that `most` are left. What was just attached stays."""
    fitted = list(messages)
    excess = sum(_is_document(file) for message in messages for file in message.files) - most
    for at, message in enumerate(messages):
        if excess <= 0 or (at == len(messages) - 1 and message.role == "user"):
            break
        parts = list(message.content)
        for index, part in enumerate(parts):
            if excess > 0 and isinstance(part, File) and _is_document(part):
                parts[index] = f"[{part.name} is no longer shown]"
                fitted[at] = message.replace(content=parts)
                excess -= 1
    return fitted


def _named(part: Any, taken: set[str]) -> Any:
    """A document's name has few characters to choose from, and no two in a request may be alike."""
    if not _is_document(part):
        return part
    stem = name = " ".join(re.findall(r"[A-Za-z0-9()\[\]-]+", part.name[:180])) or "document"
    if name in taken:
        name = f"{stem} [{len(taken) + 1}]"
    taken.add(name)
    return File(data=part.data, media_type=part.media_type, name=name)


def _block(part: Any) -> JSON:
    if isinstance(part, str):
        return {"text": part}
    kind, _, format = part.media_type.partition("/")
    if kind == "image":
        return {"image": {"format": format, "source": {"bytes": part.base64}}}
    format = OFFICE_FORMATS.get(part.media_type, format)
    return {"document": {"format": format, "name": part.name, "source": {"bytes": part.base64}}}
