"""What is known of one model. An unknown figure is `None`; an unknown cost is never 0.

Capabilities, which say what a model can do:

    tools                         calls tools
    vision, pdf                   reads images, reads PDFs
    reasoning                     takes a reasoning effort
    structured_output             answers to a JSON Schema natively
    structured_output_with_tools  does so in a request that also offers tools
    embedding                     makes vectors, not replies

Quirks, which sit in the same collection and say what a request must avoid. Any release may change them:

    rejects_sampling                  temperature and top_p are refused
    rejects_sampling_while_reasoning  they are refused while reasoning is on
    rejects_both_sampling             either is taken, but not the two together
    reasons_by_default                reasoning is on when no effort is sent
    rejects_effort                    it reasons, but refuses to be told how much
    rejects_effort_none               reasoning cannot be turned off
    rejects_effort_minimal            that effort is refused; likewise rejects_effort_low,
                                      rejects_effort_medium, rejects_effort_xhigh and rejects_effort_max
    takes_effort_xhigh                Gemini: it has a level above "high"
    text_only                         images and PDFs are refused
    rejects_forced_tool               a tool choice of "required" or of one tool is refused
    adaptive_thinking                 Anthropic: reasoning is an effort, as it is taken to be for a new model
    thinking_budget                   Anthropic, Gemini: reasoning is set as a number of tokens
    binds_thinking                    Anthropic: a thinking block is valid only after an unchanged prefix
"""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from ..core.tuples import NamedTuple

if TYPE_CHECKING:
    from ..core.usage import Usage


class Model(NamedTuple):
    """Costs are USD per million tokens. A cache cost left as `None` is taken to be the input cost.

    Each of `tiers` is `(above, input_cost, output_cost, cache_read_cost, cache_write_cost)`, in rising order:
    a call with more than `above` input tokens pays those costs on all its tokens. Each of `price_changes` is
    `("YYYY-MM-DD", input_cost, output_cost, cache_read_cost, cache_write_cost, tiers)`, in order of date.
    """

    id: str
    provider: str = ""
    context_window: int | None = None
    max_output: int | None = None
    input_cost: float | None = None
    output_cost: float | None = None
    cache_read_cost: float | None = None
    cache_write_cost: float | None = None
    capabilities: Collection[str] = ()
    tiers: Sequence[Sequence[Any]] = ()
    price_changes: Sequence[Sequence[Any]] = ()

    def has(self, capability: str) -> bool:
        """Whether the model has a capability, such as `"tools"`."""
        return capability in self.capabilities

    @property
    def priced(self) -> bool:
        """Whether its input and output prices are known, which `max_usd` needs."""
        return self.input_cost is not None and self.output_cost is not None

    def cost(self, usage: Usage) -> float | None:
        """USD for one call, or `None` if the model has no price. Tiers make this wrong for a sum of calls."""
        if not self.priced:
            return None
        fresh, output, read, write = self._rates(usage.input)
        uncached = max(0, usage.input - usage.cache_read - usage.cache_write)
        return (
            uncached * fresh + usage.output * output + usage.cache_read * read + usage.cache_write * write
        ) / 1e6

    def max_cost(self, input_tokens: int, output_tokens: int) -> float:
        """The most that such a call can cost, however the cache treats it. Infinite without a price."""
        if not self.priced:
            return float("inf")
        fresh, output, read, write = self._rates(input_tokens)
        return (input_tokens * max(fresh, read, write) + output_tokens * output) / 1e6

    def current(self) -> Model:
        """This model with the price changes that are due (by UTC) applied."""
        if not self.price_changes or self.price_changes[0][0] > time.strftime("%Y-%m-%d", time.gmtime()):
            return self
        _, fresh, output, read, write, tiers = self.price_changes[0]
        changed = self._replace(
            input_cost=fresh, output_cost=output, cache_read_cost=read, cache_write_cost=write
        )
        return changed._replace(tiers=tiers, price_changes=self.price_changes[1:]).current()

    def _rates(self, input_tokens: int) -> list[float]:
        now = self.current()  # a server may hold one Model across a change of price
        rates: Sequence[Any] = (now.input_cost, now.output_cost, now.cache_read_cost, now.cache_write_cost)
        for tier in now.tiers:
            if input_tokens > tier[0]:
                rates = tier[1:]
        return [rates[0] if rate is None else rate for rate in rates]
