"""What the five wire formats share on the way out. A codec does no I/O.

Each message and tool is encoded once and its bytes are kept on it, so prompts are byte-stable and a turn
costs one join. A message's `state` is shown only to the service that wrote it, and only while it is valid.
"""

from __future__ import annotations

import binascii
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

from ..core.completion import Request, Settings, ToolSpec
from ..core.content import File
from ..core.errors import ConfigError
from ..core.log import log
from ..core.messages import Message
from ..models import Model
from .history import READY, mend
from .reply import Reply

JSON = dict[str, Any]
to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Encoded(NamedTuple):
    """`stamp` goes into the reply's state: who wrote it and, where that matters, after which prefix."""

    path: str
    body: bytes
    stamp: JSON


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
        messages = self._sendable(request.messages)
        settings = request.settings
        if settings != _UNSET:
            from .quirks import fit

            settings = fit(settings, model, bool(request.tools), self.leave_out)
        try:
            options = self.options(request._replace(messages=messages, settings=settings), model, stream)
            body = merge(merge({}, options), settings.extra or {})
            tools = self.tool_list(
                [spec.cache.get(self.origin) or self._tool(spec) for spec in request.tools]
            )
            tools += [to_bytes(tool) for tool in body.pop("tools", ())]  # the vendor's own, from `extra`
            stamp: JSON = {"by": self.author(model)}
            preamble = [*tools, to_bytes(body.get("system"))] if self.binds(model) else []
            history = self._history(messages, stamp, preamble)
            pieces = [to_bytes(body)[:-1], b"," if body else b""]
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise ConfigError(f"the settings, tools or history cannot be sent as JSON: {error!r}") from error
        if tools:
            pieces += [b'"tools":[', b",".join(tools), b"],"]
        pieces += [b'"%s":[' % self.history_key.encode(), history, b"]}"]
        return Encoded(self.path(model, stream), b"".join(pieces), stamp)

    def leave_out(self, model: Model, what: str) -> None:
        if (model.id, what) not in self._warned:
            self._warned.add((model.id, what))
            log.warning("%s does not take %s, so it is left out", model.id, what)

    def _sendable(self, history: Sequence[Message]) -> list[Message]:
        messages = mend(history)
        if not messages:
            raise ConfigError("there is nothing to send: every message is empty")
        for file in messages[-1].files if messages[-1].role == "user" else ():
            if not self.takes(file):
                how = f"{file.media_type} by URL" if file.url else file.media_type
                raise ConfigError(f"{self.origin} does not take {file.name} ({how}); send it in another form")
        return messages

    def _history(self, messages: list[Message], stamp: JSON, preamble: list[bytes]) -> bytes:
        author = stamp["by"]
        if not self.files_in_results and [m for m in messages if m.cache[READY]]:
            messages = list(_lift_files(messages))
        if preamble:
            wires = self._bound_wires(messages, stamp, preamble)
        else:
            wires = [message.cache.get(author) or self._wire(message, author) for message in messages]
        if not self.turns:
            return b",".join(wires)
        parts = [(self.turns[m.role], wire) for m, wire in zip(messages, wires) if m.role != "system"]
        turns = groupby(parts, lambda part: part[0])
        return b",".join([start + b",".join([wire for _, wire in turn]) + b"]}" for start, turn in turns])

    def _bound_wires(self, messages: list[Message], stamp: JSON, preamble: list[bytes]) -> list[bytes]:
        """Encode for a model whose state is valid only after the very bytes that it first followed."""
        author, wires = stamp["by"], []
        digest = binascii.crc32(b"".join(preamble))
        for message in messages:
            key = author if not message.state or message.state.get("after") == digest else f"{author} stale"
            wires.append(message.cache.get(key) or self._wire(message, key))
            digest = binascii.crc32(wires[-1], digest)
        stamp["after"] = digest
        return wires

    def _wire(self, message: Message, author: str) -> bytes:
        state = message.state if message.state and message.state.get("by") == author else {}
        readable = message
        if message.files:  # one that this vendor cannot read must not end a conversation begun elsewhere
            shown = message.role in ("user", "tool")
            parts = [
                f"[{part.name} cannot be shown]"
                if isinstance(part, File) and not (shown and self.takes(part))
                else part
                for part in message.content
            ]
            readable = message.replace(content=parts)
        wire = message.cache[author] = to_bytes(self.message(readable, state))[1:-1]
        return wire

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
            if "lifted" not in message.cache:
                message.cache["lifted"] = (
                    message.replace(content=message.text or "The result is attached below."),
                    Message.user([f"From {message.name} (call {message.call_id}):", *message.files]),
                )
            message, files = message.cache["lifted"]
            lifted.append(files)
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
    """A tool's name, description and schema. Some vendors refuse an object schema without `properties`."""
    schema = {"type": "object", "properties": {}, **spec.parameters}
    return merge({}, {"name": spec.name, "description": spec.description or None, schema_key: schema})
