"""How an invocation ends: its last record, and its Result."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ..core.errors import (
    Cancelled,
    ContextOverflow,
    EzaiError,
    LimitExceeded,
    ProviderError,
    Refused,
    is_host_timeout,
)
from ..core.log import log
from ..core.span import Span
from ..journal.result import Result
from .invocation import Invocation
from .model_step import may_be_about_messages

if TYPE_CHECKING:
    from ..journal.records import EndRecord, Status, StopReason

# With these a server says that it read the request, and will not take what is in it.
_REFUSALS = (400, 413, 415, 422)


class Finish:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._spans: list[Span] = []
        self._is_saved = True
        self.has_ended = False

    def end(self, error: BaseException | None) -> BaseException | None:
        """Journal how the invocation ended. Return the error that it ends with, which may be the store's."""
        invocation = self._invocation
        writer, state = invocation.writer, invocation.state
        writer.close(state)
        self.has_ended = True
        end = self._record(error)
        # Input that a guardrail stopped leaves no trace, and an untouched paused run stays paused.
        self._is_saved = writer.has_written(state)
        try:
            if not invocation.parent and (advance := invocation.gate.take_advance()):
                advance.give_back()
            if self._is_saved:
                writer.commit(state, end)
        except Exception as failure:
            self._is_saved = False
            if error is None:
                error = failure
                end["status"], end["error"] = "failed", _words(failure)
            else:
                log.warning("run %s could not save how it ended: %s", invocation.id, _words(failure))
        if not self._is_saved:
            results = writer.end_unsaved(state, end)
            if invocation.inbox:
                invocation.inbox.post_unsaved(results)
        return error

    def _record(self, error: BaseException | None) -> EndRecord:
        invocation, state = self._invocation, self._invocation.state
        status = self._status(error)
        spans = invocation.emitter.spans.finish(status, error, *invocation.writer.read(state.totals))
        # Spans are stored once, in the top run's tree. A run that was woken has stored its first ones.
        unsaved_spans = [] if invocation.parent else spans[len(self._spans) :]
        self._spans = spans
        end: EndRecord = {"type": "end", "status": status, "error": None, "spans": unsaved_spans}
        if error is None:
            return end
        end["error"] = _words(error)
        if status == "stopped":
            end["reason"] = _stop_reason(error)
            end["at"] = time.time()
        is_refused = _is_refusal(error)
        is_too_costly = isinstance(error, LimitExceeded) and error.limit in (
            "max_usd",
            "max_total_tokens",
            "budget",
        )
        if is_refused:
            end["refused"] = True
        if len(state.own) == 1 and (is_refused or is_too_costly):
            end["rejected"] = True
        return end

    def _status(self, error: BaseException | None) -> Status:
        if error is None:
            is_done = self._invocation.state.next_step(self._invocation.decisions) == "done"
            return "done" if is_done else "paused"
        if isinstance(error, (LimitExceeded, Cancelled)) or not isinstance(error, Exception):
            return "stopped"
        return "stopped" if is_host_timeout(error) else "failed"

    def is_woken(self, error: BaseException | None) -> bool:
        """Look for what came while the claim was held.

        If the run can go on after all, the claim is held again.
        """
        invocation = self._invocation
        if invocation.parent or not self._is_saved:
            return False
        from ..store.attending import look_again

        try:
            return look_again(invocation.writer, may_go_on=error is None and self.has_ended)
        except EzaiError as failure:  # the entry and its marker are still there, for `recover`
            log.warning("run %s could not read its inbox: %s", invocation.id, failure)
            return False

    def result(self) -> Result:
        invocation = self._invocation
        writer, output = invocation.writer, invocation.active.output
        return writer.read(
            lambda: Result(
                invocation.state,
                invocation.decisions,
                agent=invocation.active.agent.name,
                build_output=output.build if output else None,
                spans=self._spans if invocation.parent and self.has_ended else None,
                with_delegates_calls=writer.has_failed and invocation.state.status != "done",
                budgets=invocation.options.budgets,
            )
        )


def _words(error: BaseException) -> str:
    """Only our own messages are known to hold no secret."""
    name = type(error).__name__
    return f"{name}: {error}" if isinstance(error, EzaiError) else name


def _stop_reason(error: BaseException) -> StopReason | None:
    if isinstance(error, LimitExceeded):
        return "deadline" if error.limit == "timeout_s" else "limit"
    if is_host_timeout(error):
        return "deadline"
    if isinstance(error, (Cancelled, KeyboardInterrupt, GeneratorExit)):
        return "cancelled"
    return None  # such as SystemExit: the process is going, and nobody meant the run to stop


def _is_refusal(error: BaseException) -> bool:
    """Whether sending the same messages again, with more after them, would surely end the same way."""
    if isinstance(error, ProviderError):
        return may_be_about_messages(error) and (
            isinstance(error, ContextOverflow) or error.status in _REFUSALS
        )
    return isinstance(error, Refused)
