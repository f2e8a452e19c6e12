"""Compaction as a step of the loop: buy a summary of older history, and journal it."""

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
from .purchase import Purchase

if TYPE_CHECKING:
    from .run import Run


def compact(run: Run, *, overflowed: bool = False) -> Generator[Event, None, bool]:
    """Summarise if the context is over its ceiling, or has overflowed. Tell whether it got shorter."""
    compaction, context, began = run.agent.context.compaction, run.state.context, time.monotonic()
    assert compaction is not None
    tokens, limit = likely_tokens([*run.setup.system, *context]), compaction.limit(run.model)
    just_done = run.state.summary and run.state.summary.cut + run.state.summary.kept == len(run.state.own)
    if not run.setup.can_summarise or (not overflowed and (tokens <= limit or just_done)):
        return False
    cut = compaction.cut(context, 0 if overflowed else limit)
    if not cut:
        return False
    window = run.model.context_window
    try:
        completion = yield from _summarise(run, compaction, context[:cut], window and 2 * window)
    except ContextOverflow:  # the window is unknown, or smaller than it was said to be
        chars = sum(len(message.text) for message in context[:cut])
        completion = yield from _summarise(
            run, compaction, context[:cut], min(chars, window or chars) // 3 + 1
        )
    yield from run.take_asides()
    if not _is_usable(completion):
        log.warning("the model wrote no usable summary (%s); the history stays as it is", completion.finish)
        run.setup.can_summarise, cut = False, 0  # asking again on every turn would only cost more
    yield run.emit(
        Compact,
        model=completion.model,
        tokens=tokens,
        limit=limit,
        summarised=cut,
        usage=completion.usage,
        cost=completion.cost,
        duration_s=time.monotonic() - began,
    )
    return bool(cut)


def _is_usable(completion: Completion) -> bool:
    return completion.finish == "stop" and bool(
        completion.text.strip()
    )  # a cut one would drop facts silently


def _summarise(
    run: Run, compaction: Compaction, older: Sequence[Message], max_chars: int | None
) -> Generator[Event, None, Completion]:
    settings = run.agent.settings._replace(max_tokens=None, tool_choice=None)
    request = Request(run.model, [compaction.question(older, max_chars)], settings=settings)
    with Purchase(run, request, is_turn=False) as purchase:
        completion = yield from purchase.send(stream=False)
        records = purchase.receipt(completion)
        if _is_usable(completion):
            kept = len(run.state.context) - len(older)
            records.append({"type": "summary", "message": summary_message(completion.text), "kept": kept})
        run.commit(*records, happened=True)
    return completion
