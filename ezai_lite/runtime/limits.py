"""What a run may spend."""

from __future__ import annotations

from typing import Any

from ..core.errors import LimitExceeded
from ..core.numbers import check_number

DEFAULT_MAX_TURNS = 20


class Limits:
    """A limit covers the run, its delegates and its earlier resumes; `timeout_s` covers one invocation.

    Without `max_turns`, the run and each of its delegates may take 20 turns of their own.
    """

    max_turns: int = DEFAULT_MAX_TURNS
    max_total_tokens: int | None = None
    max_usd: float | None = None
    timeout_s: float | None = None

    def __init__(
        self,
        max_turns: int | None = None,
        max_total_tokens: int | None = None,
        max_usd: float | None = None,
        timeout_s: float | None = None,
    ) -> None:
        given = {
            "max_turns": max_turns,
            "max_total_tokens": max_total_tokens,
            "max_usd": max_usd,
            "timeout_s": timeout_s,
        }.items()
        vars(self).update({name: check_number(name, value) for name, value in given if value is not None})

    @property
    def given(self) -> dict[str, Any]:
        """The fields that were set, which are those that override."""
        return dict(vars(self))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Limits are immutable; make new ones with Limits({name}=...)")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Limits) and self.given == other.given

    def __repr__(self) -> str:
        return f"Limits({', '.join(f'{name}={value!r}' for name, value in self.given.items())})"


def exceeded(run_id: str, name: str, limit: float, why: str) -> LimitExceeded:
    message = f"{name}={limit} stops the run: {why}; resume it with a larger limit to go on"
    return LimitExceeded(message, limit=name, run_id=run_id)
