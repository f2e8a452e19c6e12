"""One paid call to the model: admitted under the limits, watched for retries, and priced."""

from __future__ import annotations

import time
from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING

from ..core.completion import Completion, HostedDelta, Request, with_cost
from ..core.errors import Cancelled, ConfigError, LimitExceeded, ProviderError
from ..core.events import Event, HostedToolEvent, ReasoningDelta, RetryEvent
from ..core.messages import HostedCall
from .budget import Ticket
from .invocation import Invocation

if TYPE_CHECKING:
    from ..journal.records import Record, SpendRecord
    from .reservation import Reservation

_STOPS = (Cancelled, LimitExceeded, KeyboardInterrupt)


class ModelCall:
    """Enter it to wait for a place, `send` it, and `commit` what the reply brings."""

    def __init__(self, invocation: Invocation, request: Request, *, is_turn: bool) -> None:
        self._invocation = invocation
        self._request = request
        self._ticket = Ticket(invocation.scopes(), is_turn=is_turn)
        self.reservation: Reservation | None = None
        limits = [limits for _, limits in self._ticket.scopes]
        has_own_cap = any("max_usd" in each or "max_total_tokens" in each for each in limits)
        if invocation.state.unseen_requests and not has_own_cap:
            from .lost_replies import count_unseen

            count_unseen(invocation, request)
        if invocation.active.budgets or has_own_cap:
            from . import reservation

            self.reservation = reservation.Reservation(invocation, request)
        self._retries = 0
        self._may_be_billed = False  # for the attempt under way, which has not reported its usage
        self._next_attempt_at = 0.0
        self.has_shown_text = False
        self.hosted_calls_shown = 0

    def __enter__(self) -> ModelCall:
        try:
            self._admit()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _admit(self) -> None:
        reserve = self.reservation.make if self.reservation else None
        self._invocation.gate.admit(self._ticket, self._invocation.stop, reserve)

    def __exit__(self, kind: object = None, error: object = None, traceback: object = None) -> None:
        invocation = self._invocation
        try:
            was_waiting_to_retry = time.monotonic() < self._next_attempt_at
            if self._may_be_billed and not (was_waiting_to_retry and isinstance(error, _STOPS)):
                self._count_as_lost(is_last=True)
            elif self.reservation:
                records, puts = self.reservation.release()
                invocation.writer.defer(invocation.state, *records, puts=puts)
        finally:
            invocation.gate.leave(self._ticket)

    def send(self, *, stream: bool) -> Generator[Event, None, Completion]:
        active, settings = self._invocation.active, self._request.settings
        stop, provider = active.stop, active.provider
        if self.reservation:
            settings = settings._replace(max_tokens=self.reservation.cap)
        request = self._request._replace(
            settings=settings,
            deadline=stop.deadline,
            cancel=stop if stop.can_fire else None,
            on_retry=self._on_retry,
        )
        stop.check()
        self._may_be_billed = True
        try:
            if stream and provider.can_stream:
                completion = yield from self._stream(request)
            else:
                completion = provider.complete(request)
        except ProviderError as error:
            self._may_be_billed = self._may_be_billed and error.billed
            raise
        except ConfigError:
            self._may_be_billed = False
            raise
        return with_cost(completion, active.model)

    def commit(self, completion: Completion, records: list[Record], *, is_turn: bool) -> None:
        """Journal the reply's price together with `records`, so that neither is there without the other."""
        invocation = self._invocation
        spend: SpendRecord = {
            "type": "spend",
            "usage": completion.usage,
            "cost": completion.cost,
            "turn": int(is_turn),
        }
        if invocation.stored:  # for `store.spending`
            spend["model"] = (completion.model or invocation.active.model).id
            spend["at"] = int(time.time())
        if completion.finish == "length":
            spend["cut"] = True
        released, puts = self.reservation.settle(completion) if self.reservation else ([], [])
        self._may_be_billed = False
        invocation.writer.commit(invocation.state, *released, spend, *records, puts=puts, happened=True)

    def _stream(self, request: Request) -> Generator[Event, None, Completion]:
        emitter, stop = self._invocation.emitter, self._invocation.stop
        can_stop = stop.can_fire
        completion = None
        # Closed at once, not when it is collected: it holds the connection.
        with closing(self._invocation.active.provider.stream(request)) as pieces:
            for piece in pieces:
                if emitter.queued_events:
                    yield from emitter.take_queued()
                if isinstance(piece, Completion):
                    completion = piece
                    continue
                if can_stop:
                    stop.check()
                if piece.kind == "text":
                    self.has_shown_text = True
                    yield emitter.emit_text(piece.text)
                elif isinstance(piece, HostedDelta):
                    self.hosted_calls_shown += 1
                    yield emitter.emit(hosted_event(piece.call))
                else:
                    yield emitter.emit(ReasoningDelta(text=piece.text))
        if completion is None:
            raise ProviderError("the provider's stream ended without a Completion", billed=True)
        return completion

    def _on_retry(self, error: ProviderError, delay_s: float) -> None:
        if error.billed:
            self._count_as_lost(is_last=False)
            if self.reservation:  # what was reserved is gone, and the next attempt needs its own
                self._invocation.gate.leave(self._ticket)
                self._admit()
            else:
                self._invocation.writer.flush(self._invocation.state)  # or a kill would hide this attempt
            self._may_be_billed = True
        self._next_attempt_at = time.monotonic() + delay_s
        self._retries += 1
        self._invocation.emitter.queue(RetryEvent(attempt=self._retries, error=error, delay_s=delay_s))

    def _count_as_lost(self, *, is_last: bool) -> None:
        from .lost_replies import count_lost

        self._may_be_billed = False
        count_lost(self._invocation, self._request, self.reservation, is_last=is_last)


def hosted_event(call: HostedCall) -> HostedToolEvent:
    return HostedToolEvent(name=call.name, args=dict(call.args), output=call.output, error=call.error)
