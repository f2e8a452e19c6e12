"""The `ask` step: get one reply, and journal what it means for the run."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..core.completion import Request
from ..core.errors import (
    ContextOverflow,
    GuardrailTripped,
    LimitExceeded,
    OutputError,
    ProviderError,
    Refused,
)
from ..core.events import Event, LLMDone, LLMStart
from ..core.messages import Message
from ..journal.request import next_request
from .invocation import Invocation
from .model_call import ModelCall, hosted_event
from .reply import ReplyReader

if TYPE_CHECKING:
    from .compact import Compactor
    from .found_tools import FoundTools

_NOTHING = Message.assistant()


class ModelStep:
    """The turns of one agent in one invocation."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._reader = ReplyReader(invocation)
        if invocation.active.output or invocation.active.output_guardrails:
            from .answers import CheckingReader

            self._reader = CheckingReader(invocation)
        self._compactor: Compactor | None = None
        self._found: FoundTools | None = None
        agent = invocation.active.agent
        if agent.context.compaction:
            from . import compact

            self._compactor = compact.Compactor(invocation, agent.context.compaction)
        if len(agent.toolbox) > len(agent.specs):
            from . import found_tools

            self._found = found_tools.FoundTools(invocation)

    def run(self) -> Iterator[Event]:
        compactor = self._compactor
        if compactor:
            yield from compactor.compact()
        while True:
            try:
                yield from self._turn()
                return
            except ProviderError as error:
                if compactor and isinstance(error, ContextOverflow):
                    is_shorter = yield from compactor.compact(overflowed=True)
                    compactor = None  # once is enough
                    if is_shorter:
                        continue
                from .failures import leave_something_out

                if not leave_something_out(self._invocation, error):
                    raise

    def _request(self) -> tuple[Request, Sequence[Message]]:
        """The request, and those of its messages that hooks may see."""
        invocation, reader = self._invocation, self._reader
        base = invocation.base_request()
        if self._found:
            base = self._found.add_to(base)
        if invocation.stored:
            invocation.stored.note(base)
        request = next_request(base, invocation.state, reader.withheld)
        visible = request.messages[:-2] if reader.withheld else request.messages
        return reader.with_answers_sent_back(request), visible

    def _turn(self) -> Iterator[Event]:
        invocation, emitter = self._invocation, self._invocation.emitter
        turn = invocation.state.turns + 1
        is_streamed = invocation.options.streaming
        is_guarded = bool(invocation.active.output_guardrails)  # then no text is shown before it is checked
        request, visible = self._request()
        with ModelCall(invocation, request, is_turn=True) as call:
            yield emitter.emit(LLMStart(turn=turn, messages=visible))
            began = time.monotonic()
            completion = yield from call.send(stream=is_streamed and not is_guarded)
            duration_s = time.monotonic() - began
            # Nothing is yielded until the reply is journaled: a reader who left would lose what was paid for.
            reply, error = _NOTHING, None
            try:
                reply = self._reader.read(completion, call)
            except (Refused, GuardrailTripped, OutputError, LimitExceeded) as rejection:
                error = rejection
        yield from emitter.take_queued()
        for each in completion.message.hosted_calls[call.hosted_calls_shown :]:
            yield emitter.emit(hosted_event(each))
        if is_streamed and reply.text and not call.has_shown_text and not (is_guarded and reply.tool_calls):
            yield emitter.emit_text(reply.text)
        done = LLMDone(
            model=completion.model,
            turn=turn,
            text=reply.text,
            tool_calls=tuple([each.copy() for each in reply.tool_calls]),
            finish=completion.finish,
            usage=completion.usage,
            cost=completion.cost,
            duration_s=duration_s,
            citations=reply.citations,
        )
        yield emitter.emit(done)
        if error:
            raise error
