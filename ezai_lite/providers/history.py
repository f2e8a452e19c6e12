"""Makes any history valid to send.

Afterwards every call has a unique id and exactly one result, straight after it and in the calls' order; no
message is empty; and every part is text or a File that holds its bytes or URL. Messages that needed nothing
are the same objects as before, and mending a longer history never changes how its start was mended.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..core.content import File
from ..core.errors import ConfigError
from ..core.messages import Message, ToolCall

INTERRUPTED = "This call was interrupted; it may or may not have run."
READY = "ready"  # in a message's cache: it is resolved and worth sending; the value is its files


def mend(messages: Sequence[Message]) -> list[Message]:
    """`messages`, valid to send. A sound history costs one quick pass."""
    try:
        if _is_sound(messages):
            return list(messages)
    except AttributeError:
        pass  # something that is no Message, which the slow path names
    return _repair(messages)


def _is_sound(messages: Sequence[Message]) -> bool:
    ids = [""]
    rest = iter(messages)
    for message in rest:
        if message.role == "tool" or not (READY in message.cache or _is_ready(message)):
            return False
        for call in message.tool_calls:
            result = next(rest, message)
            if result.call_id != call.id or not (READY in result.cache or _is_ready(result)):
                return False
            ids.append(result.call_id)
    return len(set(ids)) == len(ids)


def _is_ready(message: Message) -> bool:
    if message.role == "tool" and not message.name:
        return False
    for part in message.content:
        if not (
            isinstance(part, str) or (isinstance(part, File) and not part.path and part.resolve() is part)
        ):
            return False
    if _is_empty(message):
        return False
    message.cache[READY] = message.files
    return True


def _is_empty(message: Message) -> bool:
    if message.role == "tool" or message.tool_calls:
        return False
    return all(isinstance(part, str) and part.isspace() for part in message.content)


def _repair(messages: Sequence[Message]) -> list[Message]:
    mended: list[Message] = []
    taken: set[str] = set()
    waiting: dict[str, list[tuple[int, ToolCall]]] = {}  # by original id: each result's place and call
    for message in messages:
        if not isinstance(message, Message):
            kind = type(message).__name__
            raise ConfigError(f"history holds Messages, not {kind}; Message.from_dict reads a saved one")
        if message.role == "tool":
            if waiting.get(message.call_id):
                place, call = waiting[message.call_id].pop(0)
                mended[place] = _answer(message.resolved(), call)
            continue
        message = message.resolved()
        if READY not in message.cache and _is_empty(message):
            continue
        calls = with_unique_ids(message.tool_calls, taken)
        mended.append(message if calls == message.tool_calls else message.replace(tool_calls=calls))
        waiting.update({call.id: [] for call in message.tool_calls})  # a result answers the latest such call
        for original, call in zip(message.tool_calls, calls):
            waiting[original.id].append((len(mended), call))
            mended.append(Message.tool(call, INTERRUPTED, is_error=True))
    for message in mended:
        message.cache[READY] = message.files
    return mended


def with_unique_ids(calls: Sequence[ToolCall], taken: set[str], stem: str = "call") -> tuple[ToolCall, ...]:
    """`calls`, with a new id for each that has none or a `taken` one. Their ids then join `taken`."""
    renamed, given = [], {call.id for call in calls}
    for call in calls:
        id, count = call.id, len(taken)
        while not id or id in taken or (id != call.id and id in given):
            count += 1
            id = f"{stem}_{count}"
        taken.add(id)
        renamed.append(call if id == call.id else call._replace(id=id))
    return tuple(renamed)


def _answer(result: Message, call: ToolCall) -> Message:
    if result.call_id == call.id and result.name:
        return result
    return result.replace(call_id=call.id, name=call.name)
