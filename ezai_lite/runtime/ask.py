"""The `ask` step: buy one reply, and journal what it means for the run."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.completion import Request
from ..core.errors import ContextOverflow, GuardrailTripped, LimitExceeded, OutputError, Refused
from ..core.events import Event, LLMDone, LLMStart, TextDelta
from ..core.messages import Message
from .purchase import Purchase
from .reply import judge

if TYPE_CHECKING:
    from .run import Run

CONTINUE = (
    "Your reply was cut off at the output limit. Continue from exactly where it stopped; repeat nothing."
)


def ask_model(run: Run) -> Iterator[Event]:
    if run.agent.context.compaction is None:
        yield from _turn(run)
        return
    from .compact import compact

    yield from compact(run)
    try:
        yield from _turn(run)
    except ContextOverflow:
        if not (yield from compact(run, overflowed=True)):
            raise
        yield from _turn(run)


def _request(run: Run) -> Request:
    setup, settings = run.setup, run.agent.settings
    messages = [*setup.system, *run.state.context]
    if partial := run.state.partial + run.withheld:
        messages += [Message.assistant(partial), Message.user(CONTINUE)]
    # Forced on every turn, a tool would be called for ever.
    if settings.tool_choice not in (None, "auto", "none") and run.state.turns > run.state.turns_at_handoff:
        settings = settings._replace(tool_choice=None)
    return Request(run.model, messages, setup.tools, settings, setup.output_schema, memo=setup.memo)


def _turn(run: Run) -> Iterator[Event]:
    setup, turn = run.setup, run.state.turns + 1
    request = _request(run)
    with Purchase(run, request, is_turn=True) as purchase:
        yield run.emit(LLMStart, turn=turn, messages=request.messages[: -2 if run.withheld else None])
        began = time.monotonic()
        completion = yield from purchase.send(stream=run.streams and not setup.guardrails)
        duration_s = time.monotonic() - began
        records = purchase.receipt(completion)
        # Nothing is yielded until the reply is journaled: a reader who left would lose what was paid for.
        reply, error = Message.assistant(), None
        try:
            reply = judge(run, completion, records)
        except (Refused, GuardrailTripped, OutputError, LimitExceeded) as rejection:
            error = rejection
        finally:
            run.commit(*records, happened=True)
    yield from run.take_asides()
    if run.streams and not purchase.shown and reply.text and not (setup.guardrails and reply.tool_calls):
        yield run.emit(TextDelta, text=reply.text)
    yield run.emit(
        LLMDone,
        model=completion.model,
        turn=turn,
        text=reply.text,
        tool_calls=reply.tool_calls,
        finish=completion.finish,
        usage=completion.usage,
        cost=completion.cost,
        duration_s=duration_s,
    )
    if error:
        raise error
