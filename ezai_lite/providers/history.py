"""Makes any history valid to send.

Afterwards every call has a unique id and exactly one result, straight after it and in the calls' order; no
message is empty; and every part is text or a File that holds its bytes or URL. Messages that needed nothing
are the same objects as before, and mending a longer history never changes how its start was mended.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..core.errors import ConfigError
from ..core.messages import Message, ToolCall

INTERRUPTED = "This call was interrupted; it may or may not have run."


def mend(messages: Sequence[Message], taken: set[str] | None = None) -> list[Message]:
    """`messages`, valid to send. `taken` holds the call ids of what comes before them, and gains theirs."""
    mended: list[Message] = []
    taken = set() if taken is None else taken
    waiting: dict[str, list[tuple[int, ToolCall]]] = {}  # by original id: a result's place, and its call
    unanswered: dict[int, ToolCall] = {}
    for message in messages:
        if not isinstance(message, Message):
            kind = type(message).__name__
            raise ConfigError(f"history holds Messages, not {kind}; Message.from_dict reads a saved one")
        if message.role == "tool":
            if waiting.get(message.call_id):
                place, call = waiting[message.call_id].pop(0)
                mended[place] = _answer(message.resolved(), call)
                del unanswered[place]
            continue
        message = message.resolved()
        if not message.tool_calls:
            if not _is_empty(message):
                mended.append(message)
            continue
        calls = with_unique_ids(message.tool_calls, taken)
        mended.append(message if calls == message.tool_calls else message.replace(tool_calls=calls))
        waiting.update({call.id: [] for call in message.tool_calls})  # a result answers the latest such call
        for original, call in zip(message.tool_calls, calls):
            waiting[original.id].append((len(mended), call))
            unanswered[len(mended)] = call
            mended.append(message)  # it only keeps the place
    for place, call in unanswered.items():
        mended[place] = Message.tool(call, INTERRUPTED, is_error=True)
    return mended


def _is_empty(message: Message) -> bool:
    if message.state and message.state.get("paused"):  # a vendor's own tool is at work in it
        return False
    return all(isinstance(part, str) and part.isspace() for part in message.content)


def with_unique_ids(calls: Sequence[ToolCall], taken: set[str], stem: str = "call") -> tuple[ToolCall, ...]:
    """`calls`, with a new id for each that has none or a `taken` one. Their ids then join `taken`."""
    if len(calls) == 1 and calls[0].id and calls[0].id not in taken:  # the usual reply
        taken.add(calls[0].id)
        return tuple(calls)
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
