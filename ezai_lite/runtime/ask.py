"""The `ask` step: buy one reply, and journal what it means for the run."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.completion import Completion, Request
from ..core.errors import ContextOverflow, GuardrailTripped, LimitExceeded, OutputError, Refused
from ..core.events import Event, LLMDone, LLMStart, TextDelta
from ..core.messages import Message
from ..core.records import Record
from ..providers.history import with_unique_ids
from .purchase import Purchase

if TYPE_CHECKING:
    from .run import Run

CONTINUE = (
    "Your reply was cut off at the output limit. Continue from exactly where it stopped; repeat nothing."
)
CUT_CALL = (
    "Not run: your reply was cut off at the output limit. Call again, with shorter arguments if you can."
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
            reply = _judge(run, completion, records)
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


def _judge(run: Run, completion: Completion, records: list[Record]) -> Message:
    """Add the reply's records to `records`, and return the part of it that may be shown."""
    setup, reply, cut = run.setup, completion.message, completion.finish == "length"
    if completion.finish in ("refusal", "content_filter"):
        why = completion.refusal or ("" if setup.guardrails else reply.text) or completion.finish
        raise Refused(f"the model declined to answer: {why}")
    if cut and not reply.tool_calls:
        if not reply.text:
            raise LimitExceeded(
                "the output limit was used up before any text, most likely by reasoning; "
                "raise max_tokens or the run's budget, or lower the reasoning effort",
                limit="max_tokens",
                run_id=run.id,
            )
        if setup.guardrails:  # unchecked text is neither stored nor shown
            run.withheld += reply.text
            return Message.assistant()
        records.append({"type": "partial", "text": reply.text})
        return reply

    calls = with_unique_ids(reply.tool_calls, run.state.call_ids)
    new = reply = reply.replace(tool_calls=calls, tokens=completion.usage.total)
    if partial := run.state.partial + run.withheld:
        reply, run.withheld = reply.replace(content=partial + reply.text, state=None), ""
    if setup.output and not cut and (answer := setup.output.as_answer(reply)) is not reply:
        new = reply = answer
    if setup.guardrails and not reply.tool_calls:
        new = reply = _guarded(run, reply)
    setup.last_reply = reply
    records.append({"type": "message", "message": reply})
    if cut:  # there is no telling which of the calls is whole
        records += [
            {"type": "result", "message": Message.tool(c, CUT_CALL, is_error=True)} for c in reply.tool_calls
        ]
    elif setup.output and not reply.tool_calls and not _fits(run, reply, records):
        return Message.assistant() if setup.guardrails else new
    return new


def _guarded(run: Run, answer: Message) -> Message:
    from .guard import guard, guard_json

    check = guard_json if run.setup.output else guard
    text = check(run.setup.guardrails, "output", answer.text, run.emit_aside)
    # A rewritten answer also loses its reasoning, which may hold what was taken out.
    return answer if text == answer.text else Message("assistant", text, tokens=answer.tokens)


def _fits(run: Run, answer: Message, records: list[Record]) -> bool:
    """Add the answer's value to its record, or else a request for a better one."""
    from ..schema import Mismatch
    from .output import MAX_CORRECTIONS

    output = run.setup.output
    assert output is not None
    try:
        records[-1]["output"] = output.read(answer.text)
    except Mismatch as problem:
        correction = output.correction(problem, by_tool=run.setup.output_schema is None)
        records.append({"type": "message", "message": correction, "correction": True})
        if run.state.corrections >= MAX_CORRECTIONS:
            raise OutputError(
                f"the answer did not fit output_type in {MAX_CORRECTIONS + 1} tries: {problem}"
            ) from problem
        return False
    return True
