"""What a reply means for the run: an answer, calls, a part to be continued, or something to be put right."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.completion import Completion
from ..core.errors import LimitExceeded, OutputError, Refused
from ..core.messages import Message
from ..journal.records import Record
from ..providers.history import with_unique_ids

if TYPE_CHECKING:
    from .run import Run

CUT_CALL = (
    "Not run: your reply was cut off at the output limit. Call again, with shorter arguments if you can."
)


def judge(run: Run, completion: Completion, records: list[Record]) -> Message:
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
