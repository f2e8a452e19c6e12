"""Chat Completions beyond text and calls: files, and the fields that other vendors have added to it."""

from __future__ import annotations

from typing import Any

from ..core.messages import Message
from .codec import JSON
from .hosted import note_call
from .layout import data_url
from .reply import Reply
from .rules import Rules


def read_delta(reply: Reply, delta: JSON) -> None:
    """Read the vendors' own fields of a message, or of a piece of one."""
    content = delta.get("content")
    for part in content if isinstance(content, list) else ():  # Mistral
        thoughts = part.get("thinking") or ()
        for thought in [{"text": thoughts}] if isinstance(thoughts, str) else thoughts:
            reply.say(thought.get("text"), "reasoning")
        reply.say_tagged(part.get("text"))
    for ran in delta.get("executed_tools") or ():  # Groq's compound models; a stream announces each first
        if ran.get("output") is not None:
            name = {"search": "web_search", "python": "code_execution"}.get(ran["type"]) or ran["type"]
            note_call(reply, name, {"arguments": ran.get("arguments")}, ran["output"])
    for detail in delta.get("reasoning_details") or ():
        _read_detail(reply.state.setdefault("reasoning_details", []), detail)
    if delta.get("extra_content"):  # Gemini's signature
        reply.state.update(extra_content=delta["extra_content"])


def _read_detail(details: list[JSON], detail: JSON) -> None:
    """OpenRouter streams one block of reasoning as many fragments, with the signature in a late one."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    last = details[-1] if details else {}
    same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
    if field and same and not (last.get("signature") and detail.get(field)):
        text = (last.get(field) or "") + (detail.get(field) or "")
        last.update({key: value for key, value in detail.items() if value}, **{field: text})
    else:
        details.append(detail)


def add_state(item: JSON, message: Message, state: JSON, rules: Rules) -> None:
    """Add to a message's item what its server wants back: reasoning, and signatures."""
    for call, extra in zip(item.get("tool_calls", ()), state.get("calls", ())):
        call.update({"extra_content": extra} if extra else {})
    if "reasoning_content" in state and rules.reasoning_back != "none":
        item["reasoning_content"] = message.reasoning
    elif message.role == "assistant" and rules.reasoning_back == "all":
        item["reasoning_content"] = ""  # another model's reasoning is not this server's to read
    elif state and message.reasoning:
        item.update(_with_reasoning(message, rules.reasoning_as))
    item.update({key: state[key] for key in ("reasoning_details", "extra_content") if key in state})


def _with_reasoning(message: Message, form: str) -> JSON:
    """The fields that give a server its own reasoning back, in the form of `Rules.reasoning_as`."""
    if form == "field":
        return {"reasoning": message.reasoning}
    if form == "tags":
        return {"content": f"<think>{message.reasoning}</think>{message.text}"}
    if form == "part":
        thinking = {"type": "thinking", "thinking": [content_part(message.reasoning)]}
        return {"content": [thinking, *map(content_part, message.content)]}
    return {}


def content_part(part: Any) -> JSON:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": {"filename": part.name, "file_data": data_url(part)}}
