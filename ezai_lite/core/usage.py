"""Token counts, in one convention for every vendor."""

from __future__ import annotations

from operator import add

from .tuples import NamedTuple


class Usage(NamedTuple):
    """`input` includes cached and cache-written tokens; `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def total(self) -> int:
        """Input and output tokens together."""
        return self.input + self.output

    def __add__(self, other: Usage) -> Usage:  # type: ignore[override]
        return Usage(*map(add, self, other))


def add_costs(first: float | None, second: float | None) -> float | None:
    """A sum with an unknown part is unknown."""
    return None if first is None or second is None else first + second
