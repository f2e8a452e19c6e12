"""Ages and dates as flags take them."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError
from datetime import datetime, timedelta, tzinfo

_UNITS = {
    **dict.fromkeys(["s", "sec", "second"], "seconds"),
    **dict.fromkeys(["min", "minute"], "minutes"),
    **dict.fromkeys(["h", "hr", "hour"], "hours"),
    **dict.fromkeys(["d", "day"], "days"),
    **dict.fromkeys(["w", "week"], "weeks"),
}
_AGES = "an age such as 90min, 12h, 30d or 8w"


def age(text: str) -> timedelta:
    """A number and its unit. A bare `m` is refused: whoever meant months would prune nearly everything."""
    found = re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?) *([a-z]+?)s?", text.strip().lower())
    if not found or found[2] not in _UNITS:
        raise ArgumentTypeError(f"takes {_AGES}, not {text!r:.80}")
    return timedelta(**{_UNITS[found[2]]: float(found[1])})


def when(text: str) -> str:
    """Checks a flag's text for `moment`, which may need a zone that another flag gives."""
    moment(text)
    return text


def moment(text: str | None, zone: tzinfo | None = None) -> datetime | None:
    """That long ago, or an ISO date. Without an offset it is in `zone`, or else on this machine's clock."""
    if text is None:
        return None
    midnight = datetime.now(zone).replace(hour=0, minute=0, second=0, microsecond=0)
    days = {"today": midnight, "yesterday": midnight - timedelta(days=1)}
    try:
        if text.lower() in days:
            return days[text.lower()].astimezone()
        if "-" in text:
            given = datetime.fromisoformat(text.replace("Z", "+00:00"))
            return given.replace(tzinfo=given.tzinfo or zone).astimezone()
        return datetime.now().astimezone() - age(text)
    except (ArgumentTypeError, ValueError, OverflowError, OSError):
        dates = "a date such as 2026-03-01 or 2026-03-01T09:30, today or yesterday"
        raise ArgumentTypeError(f"takes {_AGES}, {dates}, not {text!r:.80}") from None
