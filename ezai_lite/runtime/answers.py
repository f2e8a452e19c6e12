"""An answer that must pass output guardrails or fit an `output_type`, and is sent back if it does not."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.completion import Request
from ..core.errors import GuardrailTripped, OutputError, Retry
from ..core.messages import Message
from ..schema import Mismatch
from .invocation import Invocation
from .reply import ReplyReader

if TYPE_CHECKING:
    from ..journal.records import MessageRecord, Record
    from .output import TypedOutput

MAX_CORRECTIONS = 2


class CheckingReader(ReplyReader):
    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._sent_back: dict[int, Message] = {}  # a rejected answer, by the id() of the request for another

    def with_answers_sent_back(self, request: Request) -> Request:
        if not self._sent_back:
            return request
        messages = []
        for message in request.messages:
            if id(message) in self._sent_back:
                messages.append(self._sent_back[id(message)])
            messages.append(message)
        return request._replace(messages=messages)

    def _read_answer(self, answer: Message, unshown: Message, records: list[Record]) -> Message:
        active = self._invocation.active
        if active.output_guardrails:
            try:
                unshown = answer = self._guarded(answer)
            except Retry as retry:
                self._send_back(answer, retry, records)
                return Message.assistant()
        record: MessageRecord = {"type": "message", "message": answer}
        records.append(record)
        if active.output and not self._fits(active.output, record, records) and active.output_guardrails:
            return Message.assistant()
        return unshown

    def _guarded(self, answer: Message) -> Message:
        from .guard import Checks

        invocation = self._invocation
        checks = Checks(
            invocation.active.output_guardrails, "output", invocation.context(), invocation.emitter.queue
        )
        text = checks.of_json(answer.text) if invocation.active.output else checks.of_text(answer.text)
        if text == answer.text:
            return answer
        # A rewritten answer also loses its reasoning, which may hold what was taken out.
        return Message("assistant", text, tokens=answer.tokens)

    def _send_back(self, answer: Message, retry: Retry, records: list[Record]) -> None:
        correction = Message.user(f"Your answer was not accepted: {retry}\nAnswer again.")
        records.append({"type": "message", "message": correction, "correction": True, "withheld": True})
        self._sent_back[id(correction)] = answer
        if self._invocation.state.corrections >= MAX_CORRECTIONS:
            raise GuardrailTripped(
                f"the answer was sent back {MAX_CORRECTIONS + 1} times: {retry}"
            ) from retry

    def _fits(self, output: TypedOutput, record: MessageRecord, records: list[Record]) -> bool:
        """Add the answer's value to its record, or else a request for a better one."""
        try:
            record["output"] = output.read(record["message"])
        except Mismatch as problem:
            correction = output.correction(
                problem, by_tool=self._invocation.base_request().output_schema is None
            )
            records.append({"type": "message", "message": correction, "correction": True})
            if self._invocation.state.corrections >= MAX_CORRECTIONS:
                raise OutputError(
                    f"the answer did not fit output_type in {MAX_CORRECTIONS + 1} tries: {problem}"
                ) from problem
            return False
        return True
