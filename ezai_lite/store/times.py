"""The points in time that callers name."""

from __future__ import annotations

import math
import time
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import Union

from ..core.errors import ConfigError

When = Union[datetime, date, timedelta, float]


def timestamp(name: str, when: When, zone: tzinfo = timezone.utc) -> float:
    """A `time.time()` value. A timedelta is that long ago, and a date begins at midnight in `zone`."""
    if isinstance(when, timedelta):
        if when < timedelta(0):
            raise ConfigError(f"{name} is a length of time before now, so it cannot be negative: {when!r}")
        return time.time() - when.total_seconds()
    if isinstance(when, datetime):
        try:
            return when.timestamp()
        except (OSError, OverflowError, ValueError):  # `datetime.min` and `max` have no local time
            return when.replace(tzinfo=timezone.utc).timestamp()
    if isinstance(when, date):
        return datetime(when.year, when.month, when.day, tzinfo=zone).timestamp()
    if isinstance(when, (int, float)) and not isinstance(when, bool) and not math.isnan(when):
        return when
    raise ConfigError(f"{name} is a datetime, a date, a timedelta or a timestamp, not {when!r:.80}")
