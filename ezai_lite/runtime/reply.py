"""What a reply means for the run: an answer, calls, a part to be continued, or something to be put right."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.completion import Completion, Request
from ..core.errors import LimitExceeded, Refused
from ..core.log import log
from ..core.messages import Message, ToolCall
from ..providers.history import with_unique_ids
from .invocation import Invocation
from .model_call import ModelCall

if TYPE_CHECKING:
    from ..journal.records import Record

CUT_CALL = (
    "Not run: your reply was cut off at the output limit. Call again, with shorter arguments if you can."
)
MAX_NESTING = 120  # far below the depth at which Python could write a record and then fail to read it


class ReplyReader:
    """It keeps the text that output guardrails have not passed, which is neither stored nor shown."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self.withheld = ""  # a cut answer so far
        self._was_empty = False

    def with_answers_sent_back(self, request: Request) -> Request:
        return request

    def read(self, completion: Completion, call: ModelCall) -> Message:
        """Journal the reply, and return the part of it that may be shown.

        It is paid for even if this raises.
        """
        records: list[Record] = []
        # Some models now and then say nothing at all, above all after a tool. One more try usually helps.
        self._was_empty = self._is_empty(completion) and not self._was_empty
        try:
            if self._was_empty:
                log.warning("the model's reply was empty, so it is asked once more")
                return Message.assistant()
            return self._read(completion, call, records)
        finally:
            call.commit(completion, records, is_turn=not self._was_empty)

    def _is_empty(self, completion: Completion) -> bool:
        if completion.finish != "stop" or completion.message.tool_calls or completion.message.files:
            return False
        return not (completion.text.strip() or self._invocation.state.partial or self.withheld)

    def _read(self, completion: Completion, call: ModelCall, records: list[Record]) -> Message:
        active, state = self._invocation.active, self._invocation.state
        reply, is_cut = completion.message, completion.finish == "length"
        if completion.finish in ("refusal", "content_filter"):
            text = "" if active.output_guardrails else reply.text
            raise Refused(f"the model declined to answer: {completion.refusal or text or completion.finish}")
        if is_cut and not reply.tool_calls:
            return self._read_part(reply, call, records)

        reply = reply.replace(
            tool_calls=with_unique_ids([_readable(each) for each in reply.tool_calls], state.call_ids),
            state=None if _is_too_deep(reply.state) else reply.state,
            tokens=completion.usage.total,
            counted=call.reservation.fingerprint(reply) if call.reservation else "",
        )
        if reply.citations and active.output_guardrails and reply.tool_calls:
            reply = reply.replace(citations=())  # they quote text that no guardrail has seen
        if _is_too_deep(reply.hosted_calls):
            reply = reply.replace(hosted_calls=())
        unshown = reply
        if so_far := state.partial + self.withheld:
            reply = reply.replace(content=so_far + reply.text, state=None)
            self.withheld = ""
        if active.output and not is_cut and (answer := active.output.as_answer(reply)):
            unshown = reply = answer
        if reply.tool_calls:
            records.append({"type": "message", "message": reply})
            if is_cut:  # there is no telling which of the calls is whole
                for each in reply.tool_calls:
                    records.append({"type": "result", "message": Message.tool(each, CUT_CALL, is_error=True)})
            return unshown
        return self._read_answer(reply, unshown, records)

    def _read_part(self, reply: Message, call: ModelCall, records: list[Record]) -> Message:
        if not reply.text:
            if call.reservation and call.reservation.could_offer_more:  # and the next request does
                return Message.assistant()
            raise LimitExceeded(
                "the output limit was used up before any text, most likely by reasoning; "
                "raise max_tokens or the run's budget, or lower the reasoning effort",
                limit="max_tokens",
                run_id=self._invocation.id,
            )
        if self._invocation.active.output_guardrails:
            self.withheld += reply.text
            return Message.assistant()
        records.append({"type": "partial", "text": reply.text})
        return reply

    def _read_answer(self, answer: Message, unshown: Message, records: list[Record]) -> Message:
        records.append({"type": "message", "message": answer})
        return unshown


def _readable(call: ToolCall) -> ToolCall:
    """Nothing is journaled that cannot be read back."""
    if _is_too_deep(call.args):
        return ToolCall(call.id, call.name, None, f"(JSON nested more than {MAX_NESTING} deep)")
    return call


def _is_too_deep(value: Any, levels: int = MAX_NESTING) -> bool:
    if isinstance(value, dict):
        value = value.values()
    elif not isinstance(value, (list, tuple)):
        return False
    if not levels:
        return True
    for item in value:  # noqa: SIM110 (a generator would double the frames)
        if not isinstance(item, (str, int)) and _is_too_deep(item, levels - 1):
            return True
    return False
