"""Limits are checked before a model call, against the journals of every run that shares them.

Under a token or dollar limit, a call first journals the most that it can spend. That reservation counts in
full until the call reports its usage, so parallel delegates, cut streams and kills cannot overspend.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.completion import Request
from ..core.errors import ConfigError, LimitExceeded
from ..core.records import Record
from .limits import DEFAULT_MAX_TURNS

if TYPE_CHECKING:
    from ..models import Model
    from .run import Run

MIN_OUTPUT = 16  # the smallest cap that every vendor takes
USEFUL_OUTPUT = 4_096  # rather than take a cap below this, wait for other delegates' calls to settle
MAX_OUTPUT = 32_768
UNKNOWN_MAX_OUTPUT = 8_192


class Reservation:
    """Admits one model call of `run`. Enter it to get the request to send; it is in flight until exit."""

    def __init__(self, run: Run, request: Request, *, is_turn: bool) -> None:
        self.run = run
        self.request = request
        self.is_turn = is_turn
        self.reserves = any("max_usd" in r.limits or "max_total_tokens" in r.limits for r in run.lineage)
        self.cap = 0
        self.sent = False  # whether the service may have charged for the call

    def __enter__(self) -> Request:
        while not self._admit():
            self.run.stop.sleep(0.005)
        if not self.reserves:
            return self.request
        return self.request._replace(settings=self.request.settings._replace(max_tokens=self.cap))

    def __exit__(self, *error: object) -> None:
        with self.run.tree.lock:
            self.run.tree.in_flight.remove(self)
            if not self.sent:
                self.run.unsaved += self.settle()

    def settle(self) -> list[Record]:
        """What to journal once the call's price is known, or known to be nothing."""
        return [{"type": "release"}] if self.reserves and self.cap else []

    def reserve_again(self) -> None:
        """An attempt may have been billed and lost; the next needs as much again."""
        if self.reserves:
            cap, self.cap = self.cap, 0  # if there is no room, the lost attempt's reservation must stay
            with self.run.tree.lock:
                affordable, refusal = self._affordable(cap)
                if affordable < cap:
                    raise refusal
                self._reserve(cap)

    def _admit(self) -> bool:
        """Take a place, or raise. False means: try again when others' calls have settled."""
        with self.run.tree.lock:
            others = self.run.tree.in_flight
            refusal = self._out_of_turns()
            if refusal is None and self.reserves:
                asked, limit = self.request.settings.max_tokens, self.run.model.max_output
                wanted = asked or min(limit or UNKNOWN_MAX_OUTPUT, MAX_OUTPUT)
                affordable, short = self._affordable(3 * wanted)
                if affordable < min(wanted, USEFUL_OUTPUT if others else MIN_OUTPUT):
                    refusal = short
                else:  # unless told how much, leave room for a sibling, or for a second attempt
                    self._reserve(min(wanted, affordable, asked or max(USEFUL_OUTPUT, affordable // 3)))
            if refusal and not others:
                raise refusal
            if refusal is None:
                others.append(self)
            return refusal is None

    def _out_of_turns(self) -> LimitExceeded | None:
        run = self.run
        for owner in run.lineage:
            if "max_turns" in owner.limits:
                turns = sum(state.turns for state in owner.state.tree())
                turns += sum(call.is_turn and owner in call.run.lineage for call in run.tree.in_flight)
                if turns >= owner.limits["max_turns"]:
                    return _exceeded(
                        owner, "max_turns", owner.limits["max_turns"], f"{turns} turns were taken"
                    )
        if run.state.turns >= DEFAULT_MAX_TURNS and not any("max_turns" in r.limits for r in run.lineage):
            return _exceeded(run, "max_turns", DEFAULT_MAX_TURNS, f"{run.state.turns} turns were taken")
        return None

    def _input(self) -> tuple[int, list[Model]]:
        from ..context.size import most_input_tokens

        models = list(getattr(self.run.provider, "models", None) or [self.run.model])
        measured = self.run.setup.last_reply if len(models) == 1 else None  # tokenizers differ
        return max(most_input_tokens(self.request, model.id, measured) for model in models), models

    def _affordable(self, most: int) -> tuple[int, LimitExceeded]:
        """How many output tokens, up to `most`, every limit can pay for; and the error of the tightest."""
        tokens, models = self._input()
        offers = [(most, LimitExceeded())]
        for owner in self.run.lineage:
            states = list(owner.state.tree())
            reserved = [record for state in states for record in state.reserved]
            if (limit := owner.limits.get("max_total_tokens")) is not None:
                spent = sum(state.usage.total for state in states) + sum(r["tokens"] for r in reserved)
                why = f"{spent:,} are spent or reserved, and the next call may read {tokens:,}"
                offers.append((limit - spent - tokens, _exceeded(owner, "max_total_tokens", limit, why)))
            if (limit := owner.limits.get("max_usd")) is not None:
                usd = sum(state.known_cost for state in states) + sum(r["usd"] for r in reserved)
                for model in models:
                    if not model.priced:
                        raise ConfigError(
                            f"max_usd needs a price, and none is known for {model.id!r}; "
                            "pass a Model with input_cost and output_cost, or use max_total_tokens"
                        )
                    reading = model.max_cost(tokens, 0)
                    left, each = limit - usd - reading, (model.max_cost(tokens, most) - reading) / most
                    why = (
                        f"${usd:.4f} is spent or reserved, and the next call's input may cost ${reading:.4f}"
                    )
                    affordable = int(left / each * (1 - 1e-9)) if each > 0 else most if left >= 0 else 0
                    offers.append((affordable, _exceeded(owner, "max_usd", limit, why)))
        return min(offers, key=lambda offer: offer[0])

    def _reserve(self, cap: int) -> None:
        tokens, models = self._input()
        usd = max((model.max_cost(tokens, cap) for model in models if model.priced), default=0.0)
        self.run.commit({"type": "reserve", "tokens": tokens + cap, "usd": usd})
        self.cap = cap


def _exceeded(owner: Run, name: str, limit: float, why: str) -> LimitExceeded:
    message = f"{name}={limit} stops the run: {why}; resume it with a larger limit to go on"
    return LimitExceeded(message, limit=name, run_id=owner.id)
