"""Compaction as a step of the loop: have older history summarised, and journal the summary."""

from __future__ import annotations

import time
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from ..context.compaction import Compaction, summary_message
from ..context.size import likely_tokens
from ..core.completion import Completion, Request
from ..core.errors import ContextOverflow
from ..core.events import Compact, Event
from ..core.log import log
from ..core.messages import Message
from .invocation import Invocation
from .model_call import ModelCall

if TYPE_CHECKING:
    from ..journal.records import Record


class Compactor:
    def __init__(self, invocation: Invocation, compaction: Compaction) -> None:
        self._invocation = invocation
        self._compaction = compaction
        self._has_given_up = False

    def compact(self, *, overflowed: bool = False) -> Generator[Event, None, bool]:
        """Summarise if the context is over its ceiling, or has overflowed. Tell whether it got shorter."""
        invocation, began = self._invocation, time.monotonic()
        context, model = invocation.state.context, invocation.active.model
        tokens = likely_tokens([*invocation.base_request().messages, *context])
        limit = self._compaction.limit(model)
        if self._has_given_up or not (overflowed or self._is_due(tokens, limit)):
            return False
        cut = self._compaction.cut(context, 0 if overflowed else limit)
        if not cut:
            return False
        older, window = context[:cut], model.context_window
        try:
            completion = yield from self._summarise(older, window and 2 * window)
        except ContextOverflow:  # the window is unknown, or smaller than it was said to be
            chars = sum(len(message.text) for message in older)
            completion = yield from self._summarise(older, min(chars, window or chars) // 3 + 1)
        yield from invocation.emitter.take_queued()
        if not _is_usable(completion):
            log.warning(
                "the model wrote no usable summary (%s); the history stays as it is", completion.finish
            )
            self._has_given_up = True  # asking again on every turn would only cost more
            cut = 0
        event = Compact(
            model=completion.model,
            tokens=tokens,
            limit=limit,
            summarised=cut,
            usage=completion.usage,
            cost=completion.cost,
            duration_s=time.monotonic() - began,
        )
        yield invocation.emitter.emit(event)
        return bool(cut)

    def _is_due(self, tokens: int, limit: int) -> bool:
        state = self._invocation.state
        if state.summary and state.summary.cut + state.summary.kept == len(state.own):
            return False  # nothing has been said since the last one
        context = state.context
        if context and context[0].summary:
            # If the context was still over the ceiling right after that summary, as when the instructions
            # alone are, then another would not help either. So wait until there is as much again to gain.
            after_summary = next((message.tokens for message in context if message.tokens), 0)
            if after_summary > limit:
                return tokens > 2 * after_summary
        return tokens > limit

    def _summarise(
        self, older: Sequence[Message], max_chars: int | None
    ) -> Generator[Event, None, Completion]:
        invocation = self._invocation
        settings = invocation.active.agent.settings._replace(max_tokens=None, tool_choice=None)
        question = self._compaction.question(older, max_chars)
        request = Request(invocation.active.model, [question], settings=settings)
        with ModelCall(invocation, request, is_turn=False) as call:
            completion = yield from call.send(stream=False)
            records: list[Record] = []
            if _is_usable(completion):
                kept = len(invocation.state.context) - len(older)
                records.append({"type": "summary", "message": summary_message(completion.text), "kept": kept})
            call.commit(completion, records, is_turn=False)
        return completion


def _is_usable(completion: Completion) -> bool:
    """A summary that was cut would drop facts silently."""
    return completion.finish == "stop" and bool(completion.text.strip())
