"""Runs, events and errors as a client sees them.

Without `details`, the only words of a model or a tool that leave are those that output guardrails cover,
tools' names, citations, and the arguments and notes of calls that wait. Instructions never leave.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

from ..core import errors
from ..core.events import Event
from ..core.log import log
from ..core.messages import Message
from ..core.tuples import NamedTuple
from ..journal.result import Result, state_of
from ..schema import to_json
from .exchange import Json, Rejected, frame

_FAILURES: list[tuple[type[BaseException], int, str]] = [
    (errors.ContextOverflow, 400, "the conversation is too long for the model; start a new one"),
    (errors.Refused, 422, "the model declined to answer"),
    (errors.ProviderError, 502, "the model's service failed; the server's log says why"),
    (errors.OutputError, 502, "the model's answer did not have the required form"),
    (errors.GuardrailTripped, 422, "a guardrail stopped the answer"),
    (errors.Cancelled, 409, "the run was cancelled"),
    (errors.RunConflict, 409, "the run or its conversation is busy, or has moved on"),
    (BaseException, 500, "the server failed; its log says why"),
]
# A conflict's own words may name the store, so a client gets these, by its `reason`.
_CONFLICTS: dict[str | None, str] = {
    "cancelled": "the run was cancelled, and cannot go on",
    "superseded": "a later change to its conversation ended the run, and it cannot go on",
    "decided": "the call was decided otherwise already, and that decision stands",
    "ended": "the run has ended; send this as a new message",
    "session_busy": "the conversation is still answering an earlier message; try again later",
    "in_use": "the run or its conversation is under way already; try again when it is done",
}
# For each kind of event that is sent: the fields that anyone sees, and those that `details` adds.
_EVENT_FIELDS = {
    "run_start": ("run_id session_id", ""),
    "text_delta": ("text", ""),
    "tool_start": ("name call_id", "args"),
    "tool_done": ("name call_id duration_s", "output error"),
    "hosted_tool": ("name", "args output error"),
    "handoff": ("target", "mode"),
    "reasoning_delta": ("", "text"),
    "llm_start": ("", "turn"),
    "llm_done": ("", "turn finish cost duration_s"),
    "retry": ("", "attempt delay_s error"),
}
_PENDING_FIELDS = ("id", "name", "args", "reason", "agent", "call_id", "note", "until")
_NO_STORE = (
    "the agent has no store, so this run cannot be resumed over HTTP; give it one, such as SQLiteStore"
)


class Failure(NamedTuple):
    status: int
    message: str
    retry_after_s: int | None = None


def explain(error: BaseException, details: bool) -> Failure:
    """The status and the words for a client. What they leave out goes to the log."""
    result: Result | None = getattr(error, "result", None)
    if isinstance(error, Rejected):
        return Failure(error.status, str(error))
    if isinstance(error, errors.ConfigError) and result is None:  # refused before it became a run
        return Failure(400, str(error))
    if isinstance(error, errors.GuardrailTripped) and (result is None or result.started_at is None):
        return Failure(422, str(error) or "a guardrail rejected the input")  # it can quote only the client
    if isinstance(error, errors.LimitExceeded) and error.limit == "budget":
        return _spent(error, details)
    if isinstance(error, errors.LimitExceeded):
        status, words = 504 if error.limit == "timeout_s" else 422, f"the run reached its limit {error.limit}"
    else:
        status, words = next((status, words) for kind, status, words in _FAILURES if isinstance(error, kind))
    if isinstance(error, errors.RunConflict):
        words = _CONFLICTS.get(error.reason, words)
    is_ours = isinstance(error, errors.EzaiError)
    if status >= 500 or status == 400:
        subject = f"run {result.run_id}" if isinstance(result, Result) else "a request"
        log.error("%s failed: %s", subject, error, exc_info=None if is_ours else error)
    return Failure(status, str(error) if details and is_ours else words)


def _spent(error: errors.LimitExceeded, details: bool) -> Failure:
    """The amounts are the server's business."""
    words = str(error) if details else f"the budget {error.budget!r} is spent"
    if error.renews_at is None:
        return Failure(429, words)
    return Failure(429, words, max(1, math.ceil(error.renews_at - time.time())))


def begun_run(error: BaseException) -> Result | None:
    """The run that `error` ended, unless it was refused before anything was recorded."""
    result = getattr(error, "result", None)
    return result if isinstance(result, Result) and result.started_at is not None else None


class Replies:
    """The replies of `/chat` and `/runs`. `durable` says whether a later request can resume a run."""

    def __init__(self, *, details: bool, durable: bool) -> None:
        self.details = details
        self.durable = durable

    def whole(self, result: Result) -> Json:
        reply = summary(result)
        if result.status == "paused" and not self.durable:
            reply["warning"] = _NO_STORE
        if self.details:
            reply["messages"] = [_message(message) for message in state_of(result).transcript()]
            reply["spans"] = [span._asdict() for span in result.spans]
            if result.error:
                reply["reason"] = result.error
            if result.status != "done" and result.text:
                reply["partial"] = result.text
        return reply

    def failed(self, failure: Failure, result: Result | None) -> Json:
        reply = {"error": failure.message, **(self.whole(result) if result else {})}
        if failure.retry_after_s is not None:  # a stream that has begun can send no header
            reply["retry_after_s"] = failure.retry_after_s
        return reply

    def event(self, event: Event) -> Iterator[bytes]:
        plain, detailed = _EVENT_FIELDS.get(event.kind, ("", ""))
        if names := (f"{plain} {detailed}" if self.details else plain).split():
            fields = {name: getattr(event, name) for name in names}
            if event.kind == "retry":
                fields["error"] = str(event.error)
            yield frame({"kind": event.kind, "agent": event.agent, **fields}, event.kind)

    def end(self, result: Result, failure: Failure | None) -> Iterator[bytes]:
        reply = self.failed(failure, result) if failure else self.whole(result)
        yield frame({"kind": "run_done", **reply}, "run_done")


def summary(result: Result) -> Json:
    return {
        "output": to_json(result.output),
        "status": result.status,
        "stop_reason": result.stop_reason,
        "run_id": result.run_id,
        "session_id": result.session_id,
        "agent": result.agent,
        "input": result.input,
        "started_at": result.started_at,
        "usage": {**result.usage._asdict(), "total": result.usage.total},
        "cost": result.cost,
        "unconfirmed_cost": result.unconfirmed_cost,
        "citations": [citation._asdict() for citation in result.citations],
        "decisions": [decision._asdict() for decision in result.decisions],
        "pending": [{name: getattr(item, name) for name in _PENDING_FIELDS} for item in result.pending],
    }


def _message(message: Message) -> Json:
    """Without files and vendors' state, which are large and say nothing to a person."""
    return message.replace(content=message.text, state=None, tokens=0).to_dict()
