"""One paid call to the model: admitted under the limits, watched for retries, and priced."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

from ..core.completion import Completion, Delta, Request, with_cost
from ..core.errors import ConfigError, LimitExceeded, ProviderError
from ..core.events import Event, ReasoningDelta, Retry, TextDelta
from ..core.usage import Usage
from ..journal.records import Record
from .limits import DEFAULT_MAX_TURNS, exceeded

if TYPE_CHECKING:
    from .run import Run


class Purchase:
    """Enter it to wait for a place, `send`, and commit the `receipt` together with what the reply brings."""

    def __init__(self, run: Run, request: Request, *, is_turn: bool) -> None:
        self.run = run
        self.request = request
        self.is_turn = is_turn
        self.reservation = None
        if any("max_usd" in owner.limits or "max_total_tokens" in owner.limits for owner in run.lineage):
            from .budget import Reservation

            self.reservation = Reservation(run, request)
        self.retries = 0
        self.sent = False  # whether the service may have charged for the call
        self.arrived = False
        self.shown = False  # whether any of the reply's text has been streamed

    def __enter__(self) -> Purchase:
        tree = self.run.tree
        while True:
            with tree.lock:
                refusal = self._out_of_turns()
                if refusal is None and self.reservation:
                    refusal = self.reservation.make(crowded=bool(tree.in_flight))
                if refusal is None:
                    tree.in_flight.append(self)
                    return self
                if not tree.in_flight:
                    raise refusal
            self.run.stop.sleep(0.005)  # other delegates' calls may yet give back what they reserved

    def __exit__(self, *error: object) -> None:
        run = self.run
        with run.tree.lock:
            run.tree.in_flight.remove(self)
            if not self.sent:
                run.unsaved += self._release()
            elif not (self.arrived or run.model.priced):  # the cost is unknown, not 0
                run.unsaved.append({"type": "spend", "usage": Usage(), "cost": None, "turn": 0})

    def send(self, *, stream: bool) -> Generator[Event, None, Completion]:
        run, settings = self.run, self.request.settings
        request = self.request._replace(
            settings=settings._replace(max_tokens=self.reservation.cap) if self.reservation else settings,
            deadline=run.stop.deadline,
            cancel=run.stop if run.watched else None,
            on_retry=self._on_retry,
        )
        run.stop.check()
        self.sent = True
        try:
            if stream and hasattr(run.provider, "stream"):
                completion = yield from self._stream(run.provider.stream(request))
            else:
                completion = run.provider.complete(request)
        except (ProviderError, ConfigError) as error:
            self.sent = isinstance(error, ProviderError) and error.billed
            raise
        if not isinstance(completion, Completion):
            raise ConfigError(
                f"a provider's complete returns a Completion, not {type(completion).__name__}; "
                "write Completion(Message.assistant(text))"
            )
        self.arrived = True
        return with_cost(completion, run.model)

    def receipt(self, completion: Completion) -> list[Record]:
        spend = {
            "type": "spend",
            "usage": completion.usage,
            "cost": completion.cost,
            "turn": int(self.is_turn),
        }
        # A reply that reports no usage leaves its reservation standing.
        return [*self._release(), spend] if completion.usage.total else [spend]

    def _release(self) -> list[Record]:
        return [{"type": "release"}] if self.reservation and self.reservation.cap else []

    def _out_of_turns(self) -> LimitExceeded | None:
        run = self.run
        owners = [owner for owner in run.lineage if "max_turns" in owner.limits]
        taken = "turns were taken" + ", the last on a reply cut at max_tokens" * bool(run.state.partial)
        for owner in owners:
            turns = sum([state.turns for state in owner.state.tree()])
            turns += sum([call.is_turn and owner in call.run.lineage for call in run.tree.in_flight])
            if turns >= owner.limits["max_turns"]:
                return exceeded(owner.id, "max_turns", owner.limits["max_turns"], f"{turns} {taken}")
        if not owners and run.state.turns >= DEFAULT_MAX_TURNS:
            return exceeded(run.id, "max_turns", DEFAULT_MAX_TURNS, f"{run.state.turns} {taken}")
        return None

    def _stream(
        self, pieces: Generator[Delta | Completion, None, None]
    ) -> Generator[Event, None, Completion]:
        run, completion, watched = self.run, None, self.run.watched
        try:
            for piece in pieces:
                if run.asides:
                    yield from run.take_asides()
                if isinstance(piece, Completion):
                    completion = piece
                    continue
                if watched:
                    run.stop.check()
                if piece.kind == "text":
                    self.shown = True
                    yield run.emit(TextDelta, text=piece.text)
                else:
                    yield run.emit(ReasoningDelta, text=piece.text)
        finally:
            if hasattr(pieces, "close"):
                pieces.close()  # at once, not when it is collected: it holds the connection
        if completion is None:
            raise ProviderError("the provider's stream ended without a Completion", billed=True)
        return completion

    def _on_retry(self, error: ProviderError, delay_s: float) -> None:
        if error.billed and self.reservation:
            with self.run.tree.lock:
                self.reservation.renew()
        self.retries += 1
        self.run.emit_aside(Retry, attempt=self.retries, error=error, delay_s=delay_s)
