"""A Budget: a cap on what many runs may spend together."""

from __future__ import annotations

import time
from datetime import datetime, timedelta, tzinfo
from datetime import timezone as fixed_zone
from typing import Any, Literal, cast

from ..core.errors import ConfigError
from ..core.ids import to_id
from ..core.numbers import check_number
from ..core.tuples import NamedTuple
from ..journal.records import BudgetTerms
from .accounts import Account, MemoryBackend
from .backend import Backend


class Spent(NamedTuple):
    """What an account has used. Lost replies count in full; calls that are under way do not count yet."""

    usd: float
    tokens: int


class Budget:
    """A hard cap across runs, threads, processes and machines, in dollars, tokens or both.

    `per` gives each user or session an account of its own. `period` renews it at midnight, or on the first of
    the month, in `timezone` (UTC by default). An account goes by the name, so changing an amount keeps what
    was spent. Accounts are kept in the agent's store; without one they live in this object.
    """

    def __init__(
        self,
        name: str,
        *,
        max_usd: float | None = None,
        max_total_tokens: int | None = None,
        per: Literal["user", "session"] | None = None,
        period: Literal["day", "month"] | None = None,
        timezone: str | None = None,
    ) -> None:
        self.name: str = to_id("a budget's name", "" if name is None else name)
        self.max_usd: float | None = check_number("max_usd", max_usd)
        self.max_total_tokens: int | None = check_number("max_total_tokens", max_total_tokens)
        if max_usd is None and max_total_tokens is None:
            raise ConfigError(f"budget {name!r} needs max_usd, max_total_tokens or both")
        if per not in (None, "user", "session"):
            raise ConfigError(f"a budget's per is 'user', 'session' or None, not {per!r}")
        if period not in (None, "day", "month"):
            raise ConfigError(f"a budget's period is 'day', 'month' or None, not {period!r}")
        if timezone is not None and period is None:
            raise ConfigError(f"budget {name!r} has a timezone but never renews; give it a period")
        self.per = per
        self.period = period
        self.timezone = getattr(timezone, "key", timezone)  # a ZoneInfo is stored by its name
        self._zone = zone_named(self.timezone)
        self._memory = MemoryBackend()
        self._has_used_a_store = False

    def spent(self, store: Backend | None = None, *, user_id: Any = None, session_id: Any = None) -> Spent:
        """What has been spent in the current period. Name the user, and the session, that `per` needs."""
        if self.per == "session" and session_id is None:
            raise ConfigError(f"budget {self.name!r} is per session; say which with session_id=")
        if store is None and self._has_used_a_store and self._memory.is_empty:
            raise ConfigError(f"budget {self.name!r} is kept in a store; pass that to spent")
        account = self.account(store, to_id("user_id", user_id), to_id("session_id", session_id))
        return Spent(*account.spent())

    def account(self, store: Backend | None, user_id: str | None, session_id: str | None) -> Account:
        """The account that this caller's next model call is charged to."""
        owner: list[str | None] = []
        if self.per == "user":
            owner = [user_id]
        elif self.per == "session":
            owner = [user_id, session_id]
        period, renews_at = self._period(time.time())
        self._has_used_a_store |= store is not None
        backend = cast(Backend, self._memory) if store is None else store
        return Account(backend, [self.name, owner, period], renews_at)

    def _period(self, now: float) -> tuple[str, float | None]:
        """The name of the period that `now` lies in, and when it ends."""
        if self.period is None:
            return "", None
        # Arithmetic on a zone's dates goes by its wall clock, so a day may have 23 or 25 hours.
        today = datetime.fromtimestamp(now, self._zone).replace(
            hour=0, minute=0, second=0, microsecond=0, fold=0
        )
        if self.period == "day":
            return f"{today:%Y-%m-%d}", (today + timedelta(days=1)).timestamp()
        next_month = (today.replace(day=28) + timedelta(days=4)).replace(day=1)
        return f"{today:%Y-%m}", next_month.timestamp()

    def when(self, at: float) -> str:
        """A time as it reads in this budget's zone."""
        return f"{datetime.fromtimestamp(at, self._zone):%Y-%m-%d %H:%M} {self.timezone or 'UTC'}"

    @property
    def terms(self) -> BudgetTerms:
        """The arguments that make this budget again."""
        return {
            "name": self.name,
            "max_usd": self.max_usd,
            "max_total_tokens": self.max_total_tokens,
            "per": self.per,
            "period": self.period,
            "timezone": self.timezone,
        }

    def __repr__(self) -> str:
        given = [
            f", {key}={value!r}" for key, value in self.terms.items() if key != "name" and value is not None
        ]
        return f"Budget({self.name!r}{''.join(given)})"


def zone_named(name: str | None) -> tzinfo:
    if name is None or name == "UTC":  # which needs no time zone data
        return fixed_zone.utc
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, OSError, TypeError, ValueError):
        raise ConfigError(f"there is no time zone {name!r}; give a name such as 'Europe/Berlin'") from None
