"""A reply that the vendor hands over in several requests: Anthropic's paused turn, Gemini's continuation."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import closing

from ..core.completion import Completion, Delta, Request
from ..core.errors import ProviderError
from ..core.messages import Message, ToolCall
from ..core.usage import Usage, add_costs
from .history import with_unique_ids
from .layout import laid_out
from .reply import PART_BREAK, UNFINISHED

MAX_REQUESTS = 10

Replying = Generator[Delta, None, Completion]


def finished(whole: Completion, request: Request, ask: Callable[[Request], Replying]) -> Replying:
    """Ask on until the reply that `whole` begins has ended. Its parts make one Completion."""
    for _ in range(MAX_REQUESTS):
        paused = whole.finish == "pause_turn"
        if request.on_retry:  # a budget pays for each request, or forbids it
            why = "a hosted tool paused the turn" if paused else "the reply goes on in another request"
            request.on_retry(ProviderError(why, code=whole.finish, billed=True), 0)
        apart = paused and bool(whole.text)
        try:
            rest = yield from _with_break(ask(_onward(request, whole)), apart)
        except ProviderError as error:
            error.mark_billed()
            raise
        whole = _joined(whole, rest, apart)
        if whole.finish not in UNFINISHED:
            return whole
    if whole.finish == "continuation":
        return whole._replace(finish="length")
    raise ProviderError(f"the model's turn was still paused after {MAX_REQUESTS} requests", billed=True)


def _onward(request: Request, whole: Completion) -> Request:
    state = whole.message.state or {}
    if whole.finish == "continuation":  # the same request again, with the token that says where it was
        extra = {**(request.settings.extra or {}), "continuationToken": state["continuation"]}
        return request._replace(settings=request.settings._replace(extra=extra))
    paused = whole.message.replace(state={**state, "paused": True} if state else None)
    return request._replace(messages=[*request.messages, paused])


def _with_break(deltas: Replying, apart: bool) -> Replying:
    """`deltas`, with a break before their first text if that is a part of its own."""
    with closing(deltas):
        while True:
            try:
                delta = next(deltas)
            except StopIteration as end:
                completion: Completion = end.value
                return completion
            if apart and delta.kind == "text":
                apart = False
                yield Delta(PART_BREAK)
            yield delta


def _joined(first: Completion, second: Completion, apart: bool) -> Completion:
    before, after = first.message, second.message
    content = [*before.content, *after.content]
    if before.content and after.content and not apart:
        seam = len(before.content) - 1
        content[seam : seam + 2] = [f"{before.content[-1]}{after.content[0]}"]
    state = {**(after.state or {}), **(before.state or {}), "parts": _layout(before) + _layout(after)}
    state.pop("continuation", None)
    if container := (after.state or {}).get("container"):
        state["container"] = container
    if second.finish == "continuation":
        state["continuation"] = (after.state or {})["continuation"]
    calls = with_unique_ids([*before.tool_calls, *after.tool_calls], set())
    message = after.replace(
        content=content,
        tool_calls=calls,
        reasoning=before.reasoning + after.reasoning,
        state=state,
        citations=list(dict.fromkeys(before.citations + after.citations)),
        hosted_calls=before.hosted_calls + after.hosted_calls,
    )
    # One request without a count makes the sum unknown, and a budget then keeps all that it reserved.
    usage = first.usage + second.usage if first.usage.total and second.usage.total else Usage()
    finish = "tool_calls" if calls and second.finish == "stop" else second.finish
    return second._replace(
        message=message, finish=finish, usage=usage, cost=add_costs(first.cost, second.cost)
    )


def _layout(message: Message) -> list[list[object]]:
    """The message's parts as `Reply.keep` notes them."""
    layout: list[list[object]] = []
    for part, filling in laid_out(message, message.state or {}):
        if isinstance(filling, ToolCall):
            layout.append([part, "call"])
        else:
            layout.append([part, None if filling is None else len(filling)])
    return layout
