"""What a model cannot know or tends to get wrong: the time, sums, and what the user means."""

from __future__ import annotations

import datetime
import zoneinfo
from decimal import Decimal

from ...core.errors import ToolError
from ...core.signals import Question
from ..decorator import tool


@tool(idempotent=True)
def ask_user(question: str) -> str:
    """Ask the user something that you need to know in order to go on, and wait for the answer.

    Args:
        question: One clear question.
    """
    raise Question(question)


@tool(idempotent=True)
def current_time(timezone: str = "UTC") -> str:
    """The current date and time, in ISO 8601.

    Args:
        timezone: An IANA name such as Europe/Paris.
    """
    try:
        # Windows has no zone database until `tzdata` is installed, and UTC needs none.
        zone = datetime.timezone.utc if timezone.upper() in ("UTC", "") else zoneinfo.ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        remedy = "use UTC or an IANA name like Europe/Paris"
        if not zoneinfo.available_timezones():
            remedy = "use UTC, since this system has no zone database (the tzdata package is one)"
        raise ToolError(f"no time zone {timezone!r:.80}; {remedy}") from None
    return datetime.datetime.now(zone).isoformat(timespec="seconds")


@tool(idempotent=True)
def add(a: int | float, b: int | float) -> int | float:
    """Add two numbers."""
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return float(Decimal(str(a)) + Decimal(str(b)))  # 0.1 + 0.2 is 0.3
