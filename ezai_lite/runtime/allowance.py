"""The arithmetic of a budget: how much output one model call may be offered. It has no effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from ..context.size import Meter
from ..core.completion import Request, ToolSpec
from ..models import Model

MIN_OUTPUT = 16  # the smallest cap that every vendor takes
USEFUL_OUTPUT = 4_096  # rather than take a cap below this, wait for other calls to settle
MAX_OUTPUT = 32_768
UNKNOWN_MAX_OUTPUT = 8_192
# Many runs draw on an account, and each that is killed loses its offer. With this share and 16 killed at
# once, about three quarters of a small budget stay usable.
ACCOUNT_SHARE = 64
_TIGHT_WINDOW = 256
_PLENTY = 10**9

Unit = Literal["usd", "tokens"]


class Price:
    """The most that one request can use. With a Fallback, each of `models` may answer."""

    def __init__(self, models: Sequence[Model], input_tokens: int, tools: Sequence[ToolSpec] = ()) -> None:
        self.models = models
        self.input_tokens = input_tokens
        self._hosted_usd = 0.0
        if any(spec.hosted is not None for spec in tools):
            from ..models.fees import to_set_aside

            self._hosted_usd = max((to_set_aside(each, tools) for each in models if each.priced), default=0.0)

    def of(self, unit: Unit, output_tokens: int) -> float:
        if unit == "tokens":
            return self.input_tokens + output_tokens
        costs = [model.max_cost(self.input_tokens, output_tokens) for model in self.models if model.priced]
        return max(costs, default=0.0) + self._hosted_usd

    def affordable(self, unit: Unit, left: float) -> int:
        """How many output tokens `left` pays for, after the input. Below zero, it does not cover that."""
        if unit == "tokens":
            return int(left) - self.input_tokens
        return min(self._affordable_on(model, left - self._hosted_usd) for model in self.models)

    def _affordable_on(self, model: Model, usd: float) -> int:
        for_input = model.max_cost(self.input_tokens, 0)
        each = (model.max_cost(self.input_tokens, MAX_OUTPUT) - for_input) / MAX_OUTPUT
        if usd < for_input:
            return -1
        if each <= 0:
            return _PLENTY
        return int((usd - for_input) / each * (1 - 1e-9))  # rounding must never favour spending


class Room:
    """What one limit has left. `held` is the part of the rest that other runs' calls may still give back.

    A call is first offered one `share` of it. `refusal` makes the error, from words that say what was needed.
    """

    def __init__(
        self, unit: Unit, left: float, held: float, share: int, refusal: Callable[[str], Exception]
    ) -> None:
        self.unit = unit
        self.left = left
        self.held = held
        self.share = share
        self.refusal = refusal


def wanted_output(price: Price, likely_input: int) -> int:
    """The cap that a call gets when money is no object, and its caller set none."""
    wanted = min(price.models[0].max_output or UNKNOWN_MAX_OUTPUT, MAX_OUTPUT)
    # Some servers, such as vLLM, refuse a request whose input and cap together pass the window.
    for window in filter(None, (model.context_window for model in price.models)):
        free = window - price.input_tokens
        if free < _TIGHT_WINDOW:  # but the input is a bound, and may be far above the truth
            free = max(free, (window - likely_input) // 2)
        wanted = min(wanted, max(free, MIN_OUTPUT))
    return wanted


def first_offer(price: Price, room: Room) -> int:
    """Less than all that is affordable, since a lost reply uses up its whole offer."""
    affordable = price.affordable(room.unit, room.left)
    # Leave enough for a second attempt, unless the input is so large that the first would then be starved.
    half = price.affordable(room.unit, room.left / 2)
    modest = half if half >= max(MIN_OUTPUT, affordable // 4) else affordable
    return max(affordable // room.share, min(modest, USEFUL_OUTPUT))


def choose_cap(price: Price, rooms: Sequence[Room], wanted: int, *, insists: bool) -> int:
    """A call `insists` on all that it can get if its caller set the cap, or its last reply was cut."""
    offers = [wanted]
    for room in rooms:
        offers.append(price.affordable(room.unit, room.left) if insists else first_offer(price, room))
    return min(offers)


def show(unit: Unit, amount: float) -> str:
    amount = max(amount, 0)
    return f"${amount:.6f}" if unit == "usd" else f"{int(amount):,} tokens"


def most_cost(
    request: Request, models: Sequence[Model], budgets: Sequence[tuple[Unit, float]], *, was_cut: bool
) -> float:
    """The most that a request can have cost. Each of `budgets` is taken as unspent, when it offers most."""
    price = Price(models, Meter(request, [model.id for model in models]).most_tokens, request.tools)
    asked = request.settings.max_tokens
    output = asked or max(model.max_output or MAX_OUTPUT for model in models)
    for unit, amount in budgets:
        affordable = price.affordable(unit, amount)
        if affordable >= MIN_OUTPUT:  # or else the vendor counted the input, and the offer is not known
            first = max(affordable // ACCOUNT_SHARE, USEFUL_OUTPUT)
            output = min(output, affordable if asked or was_cut else first)
    return price.of("usd", output)
