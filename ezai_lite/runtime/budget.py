"""Token and dollar limits, checked before a model call against the journals of every run that shares them.

A call first journals the most that it can spend. That reservation counts in full until the call reports its
usage, so parallel delegates, cut streams and kills cannot overspend. Callers hold the tree's lock.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..context.size import most_input_tokens
from ..core.completion import Request
from ..core.errors import ConfigError, LimitExceeded
from .limits import exceeded

if TYPE_CHECKING:
    from .run import Run

MIN_OUTPUT = 16  # the smallest cap that every vendor takes
USEFUL_OUTPUT = 4_096  # rather than take a cap below this, wait for other delegates' calls to settle
MAX_OUTPUT = 32_768
UNKNOWN_MAX_OUTPUT = 8_192
# What the vendors call the output cap, and the number of replies.
_OUTPUT_KEYS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict"),
    *("n", "candidateCount"),
)


class Reservation:
    """What one request may spend. `cap` is its output cap, and 0 while nothing is reserved for it."""

    def __init__(self, run: Run, request: Request) -> None:
        self.run = run
        self.request = request
        self.cap = 0
        if key := _output_key(request.settings.extra or {}):
            raise ConfigError(
                f"{key!r} in Settings.extra would undo the budget's cap on output; use Settings.max_tokens"
            )
        self.models = getattr(run.provider, "fallback_models", None) or [run.model]
        measured = run.setup.last_reply if len(self.models) == 1 else None  # tokenizers differ
        self.input_tokens = max(most_input_tokens(request, model.id, measured) for model in self.models)

    def make(self, *, crowded: bool) -> LimitExceeded | None:
        """Reserve, or say why not."""
        asked = self.request.settings.max_tokens
        wanted = asked or min(self.run.model.max_output or UNKNOWN_MAX_OUTPUT, MAX_OUTPUT)
        affordable, refusal = self._affordable(3 * wanted)
        if affordable < min(wanted, USEFUL_OUTPUT if crowded else MIN_OUTPUT):
            return refusal
        # Unless told how much, leave room for a sibling, or for a second attempt.
        self._reserve(min(wanted, affordable, asked or max(USEFUL_OUTPUT, affordable // 3)))
        return None

    def renew(self) -> None:
        """An attempt may have been billed and lost; its reservation stays, and the next needs its own."""
        cap, self.cap = self.cap, 0
        affordable, refusal = self._affordable(cap)
        if affordable < cap:
            raise refusal
        self._reserve(cap)

    def _affordable(self, most: int) -> tuple[int, LimitExceeded]:
        """How many output tokens, up to `most`, every limit can pay for; and the error of the tightest."""
        tokens = self.input_tokens
        offers = [(most, LimitExceeded())]
        for owner in self.run.lineage:
            states = list(owner.state.tree())
            reserved = [record for state in states for record in state.reserved]
            held = f" (in full for {len(reserved)} call(s) that reported no usage)" if reserved else ""
            if (limit := owner.limits.get("max_total_tokens")) is not None:
                spent = sum(state.usage.total for state in states) + sum(r["tokens"] for r in reserved)
                why = f"{spent:,} are spent or reserved{held}, and the next call may read {tokens:,}"
                offers.append((limit - spent - tokens, exceeded(owner.id, "max_total_tokens", limit, why)))
            if (limit := owner.limits.get("max_usd")) is not None:
                usd = sum(state.known_cost for state in states) + sum(r["usd"] for r in reserved)
                for model in self.models:
                    if not model.priced:
                        raise ConfigError(
                            f"max_usd needs a price, and none is known for {model.id!r}; "
                            "pass a Model with input_cost and output_cost, or use max_total_tokens"
                        )
                    reading = model.max_cost(tokens, 0)
                    left, each = limit - usd - reading, (model.max_cost(tokens, most) - reading) / most
                    why = (
                        f"${usd:.6f} is spent or reserved{held}, "
                        f"and the next call's input may cost ${reading:.6f}"
                    )
                    affordable = int(left / each * (1 - 1e-9)) if each > 0 else most if left >= 0 else 0
                    offers.append((affordable, exceeded(owner.id, "max_usd", limit, why)))
        return min(offers, key=lambda offer: offer[0])

    def _reserve(self, cap: int) -> None:
        tokens = self.input_tokens
        usd = max((model.max_cost(tokens, cap) for model in self.models if model.priced), default=0.0)
        self.run.commit({"type": "reserve", "tokens": tokens + cap, "usd": usd})
        self.cap = cap


def _output_key(extra: Mapping[str, Any]) -> str | None:
    places = [extra, extra.get("generationConfig"), extra.get("options")]  # Gemini's and Ollama's
    return next(
        (k for place in places if isinstance(place, Mapping) for k in _OUTPUT_KEYS if k in place), None
    )
