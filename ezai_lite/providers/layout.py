"""A message as the list of parts that a vendor wrote, or takes."""

from __future__ import annotations

from typing import Any

from ..core.content import File
from ..core.messages import Message

JSON = dict[str, Any]


def data_url(file: File) -> str:
    return file.url or f"data:{file.media_type};base64,{file.base64}"


def laid_out(message: Message, state: JSON) -> list[tuple[JSON, Any]]:
    """The parts that `Reply.keep` noted: each with its text, its call, or `None` if it is opaque.

    Calls pair by position, as their ids may have changed. If no state fits, text comes before calls.
    """
    layout, calls = state.get("parts") or (), list(message.tool_calls)
    text = "".join([part for part in message.content if isinstance(part, str)])
    sizes = [slot for _, slot in layout if isinstance(slot, int)]
    if sum(sizes) != len(text) or sum(slot == "call" for _, slot in layout) != len(calls):
        return [({}, filling) for filling in (message.text, *calls) if filling]
    filled: list[tuple[JSON, Any]] = []
    for part, slot in layout:
        if isinstance(slot, int):
            filled.append((part, text[:slot]))
            text = text[slot:]
        else:
            filled.append((part, calls.pop(0) if slot == "call" else None))
    return filled
