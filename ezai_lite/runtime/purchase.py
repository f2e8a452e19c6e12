"""One paid call to the model: admitted by the budget, watched for retries, and priced."""

from __future__ import annotations

from collections.abc import Generator

from ..core.completion import Completion, Delta, Request
from ..core.errors import ConfigError, ProviderError
from ..core.events import Event, ReasoningDelta, Retry, TextDelta
from ..core.records import Record
from ..core.usage import Usage
from .budget import Reservation


class Purchase(Reservation):
    """Enter it, `send`, and commit `receipt` together with whatever the reply brings."""

    retries = 0
    shown = False  # whether any of the reply's text has been streamed

    def send(self, request: Request, *, stream: bool) -> Generator[Event, None, Completion]:
        run, completion = self.run, None
        request = request._replace(
            deadline=run.stop.deadline, cancel=run.stop if run.watched else None, on_retry=self._on_retry
        )
        try:
            run.stop.check()
            self.sent = True
            if stream and hasattr(run.provider, "stream"):
                completion = yield from self._stream(run.provider.stream(request))
            else:
                completion = run.provider.complete(request)
        except (ProviderError, ConfigError) as error:
            self.sent = isinstance(error, ProviderError) and error.billed
            raise
        finally:
            if (
                self.sent and completion is None and not run.model.priced
            ):  # even a lost reply's cost is unknown
                with run.tree.lock:
                    run.unsaved.append({"type": "spend", "usage": Usage(), "cost": None, "turn": 0})
        model = completion.model or run.model
        cost = (
            model.cost(completion.usage)
            if completion.cost is None and completion.usage.total
            else completion.cost
        )
        return completion._replace(model=model, cost=cost)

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
        if error.billed:
            self.reserve_again()
        self.retries += 1
        self.run.emit_aside(Retry, attempt=self.retries, error=error, delay_s=delay_s)

    def receipt(self, completion: Completion) -> list[Record]:
        spend = {
            "type": "spend",
            "usage": completion.usage,
            "cost": completion.cost,
            "turn": int(self.is_turn),
        }
        # A reply that reports no usage leaves its reservation standing.
        return [*self.settle(), spend] if completion.usage.total else [spend]
