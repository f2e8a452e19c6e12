"""What the five wire formats share on the way out. A codec does no I/O.

A tool is encoded once, and a message once in a run, so prompts are byte-stable and a turn costs only what is
new in it. A message's `state` is shown only to the service that wrote it, and only while it is valid.
"""

from __future__ import annotations

import binascii
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ..core.completion import Request, Settings, ToolSpec
from ..core.content import File
from ..core.errors import ConfigError
from ..core.log import log
from ..core.messages import Message
from ..models import Model
from .history import mend
from .reply import Reply

JSON = dict[str, Any]
to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Encoded(NamedTuple):
    """`stamp` goes into the reply's state: who wrote it and, where that matters, after which prefix."""

    path: str
    body: bytes
    stamp: JSON


class Draft:
    """A conversation as far as it has been mended, and as far as it has been written for the wire."""

    def __init__(self) -> None:
        self.given: list[Message] = []
        self.mended: list[Message] = []
        self.call_ids: set[str] = set()
        self.restart([])

    def restart(self, preamble: list[bytes]) -> None:
        self.preamble = preamble
        self.digest = binascii.crc32(b"".join(preamble))
        self.written = 0
        self.wire = bytearray()
        self.turn = b""  # the opening bytes of the turn that is still open

    def leads_to(self, messages: list[Message]) -> bool:
        done = len(self.given)
        return messages[:done] == self.given and not (messages[done:] and messages[done].role == "tool")


class Codec:
    """`origin` names the service; `official` says that it is the vendor's own, not a compatible server."""

    api: ClassVar[str]  # saved with each message's state, so it may never change
    reply: ClassVar[type[Reply]]
    history_key: ClassVar[str] = "messages"
    # Where a turn is a list of parts: each role's opening bytes. System messages then go into the options.
    turns: ClassVar[Mapping[str, bytes]] = {}
    files_in_results: ClassVar[bool] = False

    def __init__(self, origin: str, official: bool) -> None:
        self.origin = origin
        self.official = official
        self._warned: set[tuple[str, str]] = set()

    def path(self, model: Model, stream: bool) -> str:
        raise NotImplementedError

    def options(self, request: Request, model: Model, stream: bool) -> JSON:
        """The body without history and tools. A value of `None` is left out."""
        raise NotImplementedError

    def message(self, message: Message, state: JSON) -> list[JSON]:
        """The items that stand for one message. `state` is empty unless it may be sent."""
        raise NotImplementedError

    def tool(self, spec: ToolSpec) -> JSON:
        raise NotImplementedError

    def tool_list(self, tools: list[bytes]) -> list[bytes]:
        return tools

    def takes(self, file: File) -> bool:
        return file.media_type.startswith(("image/", "application/pdf"))

    def author(self, model: Model) -> str:
        """Who may read the state that this model writes."""
        return self.origin

    def binds(self, model: Model) -> bool:
        return model.has("binds_thinking")

    def encode(self, request: Request, model: Model, stream: bool) -> Encoded:
        memo, author = {} if request.memo is None else request.memo, self.author(model)
        draft = self._mended(memo.pop((self, author), None), list(request.messages))
        settings = request.settings
        if settings != _UNSET:
            from .quirks import fit

            settings = fit(settings, model, bool(request.tools), self.leave_out)
        try:
            options = self.options(request._replace(messages=draft.mended, settings=settings), model, stream)
            body = merge(merge({}, options), settings.extra or {})
            tools = self.tool_list(
                [spec.cache.get(self.origin) or self._tool(spec) for spec in request.tools]
            )
            tools += [to_bytes(tool) for tool in body.pop("tools", ())]  # the vendor's own, from `extra`
            preamble = [*tools, to_bytes(body.get("system"))] if self.binds(model) else []
            if preamble != draft.preamble:
                draft.restart(preamble)
            self._write(draft, author)
            pieces: list[bytes | bytearray] = [to_bytes(body)[:-1], b"," if body else b""]
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise ConfigError(f"the settings, tools or history cannot be sent as JSON: {error!r}") from error
        if tools:
            pieces += [b'"tools":[', b",".join(tools), b"],"]
        pieces += [b'"%s":[' % self.history_key.encode(), draft.wire, b"]}]}" if draft.turn else b"]}"]
        memo[self, author] = draft
        stamp = {"by": author, "after": draft.digest} if preamble else {"by": author}
        return Encoded(self.path(model, stream), b"".join(pieces), stamp)

    def leave_out(self, model: Model, what: str) -> None:
        if (model.id, what) not in self._warned:
            self._warned.add((model.id, what))
            log.warning("%s does not take %s, so it is left out", model.id, what)

    def _mended(self, draft: Draft | None, messages: list[Message]) -> Draft:
        if draft is None or not draft.leads_to(messages):
            draft = Draft()
        draft.mended += mend(messages[len(draft.given) :], draft.call_ids)
        draft.given = messages
        if not draft.mended:
            raise ConfigError("there is nothing to send: every message is empty")
        for file in draft.mended[-1].files if draft.mended[-1].role == "user" else ():
            if not self.takes(file):
                how = f"{file.media_type} by URL" if file.url else file.media_type
                raise ConfigError(f"{self.origin} does not take {file.name} ({how}); send it in another form")
        return draft

    def _write(self, draft: Draft, author: str) -> None:
        """Add the new messages. With a preamble, state is valid only after the bytes that it followed."""
        new, draft.written = draft.mended[draft.written :], len(draft.mended)
        for message in new if self.files_in_results else _lift_files(new):
            state = message.state or {}
            if state.get("by") != author or (draft.preamble and state.get("after") != draft.digest):
                state = {}
            wire = to_bytes(self.message(self._readable(message) if message.files else message, state))[1:-1]
            if draft.preamble:
                draft.digest = binascii.crc32(wire, draft.digest)
            if self.turns and message.role == "system":
                continue
            turn = self.turns.get(message.role, b"")
            if draft.wire:
                draft.wire += b"," if turn == draft.turn else b"]},"
            draft.wire += wire if turn == draft.turn else turn + wire
            draft.turn = turn

    def _readable(self, message: Message) -> Message:
        """A file that this vendor cannot read must not end a conversation that was begun elsewhere."""
        parts = list(message.content)
        for at, part in enumerate(parts):
            if isinstance(part, File) and not (message.role in ("user", "tool") and self.takes(part)):
                parts[at] = f"[{part.name} cannot be shown]"
        return message.replace(content=parts)

    def _tool(self, spec: ToolSpec) -> bytes:
        wire = spec.cache[self.origin] = to_bytes(self.tool(spec))
        return wire


_UNSET = Settings()


def to_bytes(value: Any) -> bytes:
    return to_json(value).encode("utf-8", "replace")  # vendors refuse half a surrogate pair, even escaped


def _lift_files(messages: list[Message]) -> Iterator[Message]:
    """Move the files of tool results into user messages, after the last result of their turn."""
    lifted: list[Message] = []
    for message in messages:
        if message.role != "tool":
            yield from lifted
            lifted.clear()
        elif message.files:
            lifted.append(Message.user([f"From {message.name} (call {message.call_id}):", *message.files]))
            message = message.replace(content=message.text or "The result is attached below.")
        yield message
    yield from lifted


def merge(body: JSON, extra: Mapping[str, Any]) -> JSON:
    """Merge `extra` into `body`: objects key by key, and `None` removes a key."""
    for key, value in extra.items():
        if value is None:
            body.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(body.get(key), dict):
            body[key] = merge(dict(body[key]), value)
        else:
            body[key] = value
    return body


def present(**fields: Any) -> JSON | None:
    """The fields that are set, or `None` if none is."""
    return merge({}, fields) or None


def instructions(messages: Sequence[Message]) -> str:
    return "\n\n".join([message.text for message in messages if message.role == "system"])


def data_url(file: File) -> str:
    return file.url or f"data:{file.media_type};base64,{file.base64}"


def short_id(id: str, usable: bool) -> str:
    """A call's id, or a stable stand-in for another vendor's id that this one would refuse."""
    if usable:
        return id
    import hashlib

    return "call_" + hashlib.sha256(to_bytes(id)).hexdigest()[:24]


def laid_out(message: Message, state: JSON) -> list[tuple[JSON, Any]]:
    """The parts that `Reply.keep` noted: each with its text, its call, or `None` if it is opaque.

    Calls pair by position, as their ids may have changed. If no state fits, text comes before calls.
    """
    layout, text, calls = state.get("parts") or (), message.text, list(message.tool_calls)
    sizes = [slot for _, slot in layout if isinstance(slot, int)]
    if sum(sizes) != len(text) or sum(slot == "call" for _, slot in layout) != len(calls):
        return [({}, filling) for filling in (text, *calls) if filling]
    filled: list[tuple[JSON, Any]] = []
    for part, slot in layout:
        if isinstance(slot, int):
            filled.append((part, text[:slot]))
            text = text[slot:]
        else:
            filled.append((part, calls.pop(0) if slot == "call" else None))
    return filled


def declared(spec: ToolSpec, schema_key: str) -> JSON:
    """A tool's name, description and schema. Vendors refuse a root without `properties`, or with a choice."""
    schema, about = {"type": "object", "properties": {}, **spec.parameters}, spec.description
    if rules := {key: schema.pop(key) for key in ("anyOf", "oneOf", "allOf", "not", "enum") if key in schema}:
        about = f"{about}\n\nThe arguments must also fit this JSON Schema: {to_json(rules)}".strip()
    return merge({}, {"name": spec.name, "description": about or None, schema_key: schema})
