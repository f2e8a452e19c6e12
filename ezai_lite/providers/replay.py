"""Rewrites a message that a server would refuse as it stands. What is stored never changes.

Each change depends only on the message and the rules, so a later request repeats it byte for byte.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.content import File
from ..core.errors import ConfigError
from ..core.messages import Message, ToolCall
from .rules import Rules, matches

KEPT_CHARS = 2000  # of a result that is too large; less for a model whose window is tiny


def fingerprint(value: Any) -> int:
    """What `Rules.refused` knows a file, a tool's schema or a message's state by."""
    if isinstance(value, File):
        value = value.data or value.url
    data = value if isinstance(value, bytes) else ascii(value).encode()
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "big")


def obstacle(file: File, rules: Rules) -> str:
    """Why the server will not take this file, or "" if it will."""
    if not file.media_type.startswith(rules.media):
        return file.media_type
    if file.url and not file.media_type.startswith(rules.media_by_url):
        return f"{file.media_type} by URL"
    limit = rules.max_image_bytes if file.media_type.startswith("image/") else rules.max_file_bytes
    if file.data is not None and limit and len(file.data) > limit:
        return f"{len(file.data):,} bytes, where the limit is {limit:,}"
    if file.data == b"":
        return "an empty file"
    if rules.refused and fingerprint(file) in rules.refused:
        return "it refused this file before"
    return ""


def check_attached(message: Message, rules: Rules, origin: str) -> None:
    """Whoever has just attached a file should hear that it cannot go, not get an answer without it."""
    for file in message.files:
        if why := obstacle(file, rules):
            raise ConfigError(f"{origin} does not take {file.name} ({why}); send it in another form")


def fitted(message: Message, rules: Rules, tools: Mapping[str, Any], most_chars: int | None) -> Message:
    """`message` as the server takes it. `tools` is as in `Encoded`; `most_chars` bounds a result."""
    if message.files:
        message = _with_notes_for_files(message, rules)
    if message.role == "tool" and most_chars and len(message.text) > most_chars:
        message = _shortened(message, most_chars)
    if message.role == "tool" or message.tool_calls:
        message = _with_fitting_calls(message, rules, tools)
    return message


def _with_notes_for_files(message: Message, rules: Rules) -> Message:
    """A file that this model cannot read must not end a conversation."""
    parts = list(message.content)
    for at, part in enumerate(parts):
        if isinstance(part, File) and (message.role not in ("user", "tool") or obstacle(part, rules)):
            parts[at] = f"[{part.name} cannot be shown]"
    return message.replace(content=parts)


def with_files_lifted(messages: list[Message]) -> Iterator[Message]:
    """Move the files of tool results into one user message, after the last result of their turn."""
    lifted: list[str | File] = []
    for message in messages:
        if message.role != "tool" and lifted:
            yield Message.user(lifted)
            lifted = []
        if message.role == "tool" and message.files:
            lifted += [f"From {message.name} (call {message.call_id}):", *message.files]
            message = message.replace(content=message.text or "The result is attached below.")
        yield message
    if lifted:
        yield Message.user(lifted)


def _shortened(result: Message, most_chars: int) -> Message:
    """A result that alone would overflow the window. The model must still learn that the call ran."""
    text = result.text
    note = f"[The call ran, but its result of {len(text):,} characters is too large to show. It begins:]"
    return result.replace(content=[note, text[: min(KEPT_CHARS, most_chars // 20)], *result.files])


def _with_fitting_calls(message: Message, rules: Rules, tools: Mapping[str, Any]) -> Message:
    """A call or a result with an id, a name and arguments that the server takes."""
    if message.role == "tool":
        return message.replace(call_id=_id(message.call_id, rules), name=_name(message.name, tools))
    calls = []
    for call in message.tool_calls:
        args = call.args
        if fitted := tools.get(call.name):
            args = fitted.outward(args)
        calls.append(ToolCall(_id(call.id, rules), _name(call.name, tools), args, call.raw))
    return message.replace(tool_calls=calls)


def _id(id: str, rules: Rules) -> str:
    if matches(rules.call_id, id):
        return id
    digest = hashlib.sha256(id.encode("utf-8", "replace")).hexdigest()
    usual = f"call_{digest[:24]}"
    return usual if matches(rules.call_id, usual) else digest[:9]


def _name(name: str, tools: Mapping[str, Any]) -> str:
    """A model may call a tool that does not exist, by a name that its own server refuses in a history."""
    if name in tools:
        return name
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match(r"[A-Za-z_]", safe):
        safe = f"_{safe}"
    return safe[:64]
