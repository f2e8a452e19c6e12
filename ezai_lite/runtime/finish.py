"""How an invocation ends: its last record, and its Result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.log import log
from ..core.span import Span
from ..journal.result import Result
from .invocation import Invocation

if TYPE_CHECKING:
    from ..journal.records import EndRecord, Status


class Finish:
    def __init__(self, invocation: Invocation, is_unattended: bool) -> None:
        self._invocation = invocation
        self._is_unattended = is_unattended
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
        # Input that a guardrail stopped leaves no trace, and a run that could not be resumed stays as it was.
        self._is_saved = writer.has_begun(state)
        try:
            if not invocation.parent and (advance := invocation.gate.take_advance()):
                advance.give_back()
            if self._is_saved:
                writer.commit(state, end)
        except Exception as failure:
            from .failures import words

            self._is_saved = False
            if error is None:
                error = failure
                end["status"], end["error"] = "failed", words(failure)
            else:
                log.warning("run %s could not save how it ended: %s", invocation.id, words(failure))
        if not self._is_saved:
            results = writer.end_unsaved(state, end)
            if invocation.inbox:
                invocation.inbox.post_unsaved(results)
        return error

    def _record(self, error: BaseException | None) -> EndRecord:
        invocation, state = self._invocation, self._invocation.state
        status: Status = "done" if state.next_step(invocation.decisions) == "done" else "paused"
        if error is not None:
            from . import failures

            status = failures.status_after(error)
        spans = invocation.emitter.spans.finish(status, error, *invocation.writer.read(state.totals))
        # Spans are stored once, in the top run's tree. A run that was woken has stored its first ones.
        unsaved_spans = [] if invocation.parent else spans[len(self._spans) :]
        self._spans = spans
        end: EndRecord = {"type": "end", "status": status, "error": None, "spans": unsaved_spans}
        if error is not None:
            failures.explain(end, error, state, self._is_unattended)
        return end

    def is_woken(self, error: BaseException | None) -> bool:
        """Whether something came while the claim was held that lets the run go on. It is then held again."""
        inbox = self._invocation.inbox
        if inbox is None or self._invocation.parent or not self._is_saved:
            return False
        return inbox.look_again(may_go_on=error is None and self.has_ended)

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
