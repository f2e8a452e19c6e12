"""Notes in place of what a server refused, so that one bad message cannot end a conversation.

Only what is sent changes; the journals keep every message. A call that ran is always still mentioned, or the
model might make it again.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..core.content import File
from ..core.messages import Message

if TYPE_CHECKING:
    from .records import OmitRecord

_MESSAGE_NOTE = "[A message was left out here, because the model's server refused it.]"
_RESULT_NOTE = "[The call ran. Its result was left out, because the model's server refused it.]"
_FAILURE_NOTE = "[The call ran and failed. Its error was left out, because the model's server refused it.]"
_OLDER_NOTE = "[The start of this conversation was left out, because the model's server refused it.]"
_MAX_LISTED_CALLS = 50
_SHORT_ERROR_CHARS = 500


def without(history: Sequence[Message], omissions: Iterable[OmitRecord]) -> list[Message]:
    messages = list(history)
    for omission in omissions:
        if omission["what"] == "unanswered":
            messages = without_unanswered(messages)
        elif omission["what"] == "attachments":
            messages = [_without_attachments(message) for message in messages]
        else:
            messages = _without_older(messages, omission["kept"])
    return messages


def without_unanswered(messages: Sequence[Message]) -> list[Message]:
    """All up to the model's last reply has been accepted once, so the suspects are what follows it."""
    accepted = len(messages)
    while accepted and messages[accepted - 1].role in ("user", "tool") and not messages[accepted - 1].summary:
        accepted -= 1
    return [*messages[:accepted], *map(_as_note, messages[accepted:])]


def _as_note(message: Message) -> Message:
    if message.role != "tool":
        return Message.user(_MESSAGE_NOTE)
    if not message.is_error:
        return message.replace(content=_RESULT_NOTE)
    if len(message.text) <= _SHORT_ERROR_CHARS and not message.files:
        return message  # it may be our own word that the call was denied, or never ran
    return message.replace(content=_FAILURE_NOTE)


def _without_attachments(message: Message) -> Message:
    """Files and a vendor's opaque state are what one server takes and the next does not."""
    if not message.files and not message.state:
        return message
    parts = [f"[{part.name} was left out]" if isinstance(part, File) else part for part in message.content]
    return message.replace(content=parts, state=None)


def _without_older(messages: list[Message], kept: int) -> list[Message]:
    cut = max(0, len(messages) - kept)
    failed = {message.call_id for message in messages[:cut] if message.is_error}
    lines: list[str] = []
    for message in messages[:cut]:
        if message.text.startswith(_OLDER_NOTE):
            lines += message.text.splitlines()[1:]
        for call in message.tool_calls:
            fate = "It failed or did not run" if call.id in failed else "It ran"
            lines.append(f"{fate}: {call.name}({json.dumps(call.args, ensure_ascii=False):.100})")
    note = Message.user("\n".join([_OLDER_NOTE, *lines[-_MAX_LISTED_CALLS:]]))
    return [note, *(message.replace(tokens=0) for message in messages[cut:])]


def next_omission(history: Sequence[Message], own: Sequence[Message]) -> OmitRecord | None:
    """The least that is left to leave out of `history` after a refusal, or `None` if nothing would help."""
    candidates: list[OmitRecord] = [
        {"type": "omit", "what": "unanswered"},
        {"type": "omit", "what": "attachments"},
    ]
    for candidate in candidates:
        if without(history, [candidate]) != list(history):
            return candidate
    # The first refusal is the caller's to hear of. Only if the next message is refused too, and is not the
    # larger part itself, has the conversation outgrown the window or met a new rule about its content.
    was_refused = bool(history) and history[-1].text in (_MESSAGE_NOTE, _RESULT_NOTE, _FAILURE_NOTE)
    if not (was_refused and _size(own) < _size(history)):
        return None
    for cut in range(max(2, len(history) // 2), len(history)):
        if history[cut].role != "tool":  # calls and their results go together
            return {"type": "omit", "what": "older", "kept": len(history) - cut}
    return None


def _size(messages: Sequence[Message]) -> int:
    return sum(len(message.text) for message in messages)
