"""Five-field cron expressions, and the instants at which they fire. Nothing here reads a clock.

The rules are those of Debian's cron. When clocks change, a job at a fixed time fires once that day, and a job
that recurs (`*` leads its minute or hour, or it names every hour) follows the clock on the wall.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from datetime import timezone as fixed_zone

from ..core.errors import ConfigError
from ..core.tuples import NamedTuple

MAX_LENGTH = 1000
_HORIZON_DAYS = 41 * 366  # 29 February can take 40 years to fall on a given weekday again
_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)
_UTC = fixed_zone.utc

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class _Field(NamedTuple):
    title: str
    low: int
    high: int
    names: str = ""

    def parse(self, text: str) -> list[int]:
        return sorted({value for term in text.split(",") for value in self._term(term)})

    def _term(self, term: str) -> range:
        span, slash, step = term.partition("/")
        if slash and not (step.isdecimal() and 0 < int(step) <= self.high + 1):
            raise ValueError(f"the step in {self.title} {term!r} must be from 1 to {self.high + 1}")
        if span == "*":
            first, last = self.low, self.high
        else:
            start, dash, end = span.partition("-")
            first = self._value(start)
            last = self._value(end) if dash else self.high if slash else first
            if self is _WEEKDAY and last == 0 < first:
                last = 7  # as in mon-sun
            if first > last:
                raise ValueError(
                    f"{self.title} {span!r} runs backwards; write {first}-{self.high},{self.low}-{last}"
                )
        return range(first, last + 1, int(step or 1))

    def _value(self, text: str) -> int:
        if text.isdecimal() and self.low <= int(text) <= self.high:
            return int(text)
        for value, name in enumerate(self.names.split(), self.low):
            if len(text) >= 3 and name.startswith(text):
                return value
        named = f", or a name such as {self.names[:3]}" if self.names else ""
        raise ValueError(f"{self.title} {text!r} must be from {self.low} to {self.high}{named}")


_WEEKDAY = _Field("day of week", 0, 7, "sunday monday tuesday wednesday thursday friday saturday")
_MONTHS = "january february march april may june july august september october november december"
_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of month", 1, 31),
    _Field("month", 1, 12, _MONTHS),
    _WEEKDAY,
)


class CronFields(NamedTuple):
    """The values that each field names; Sunday is 0. With `either_day`, one of the two days need match."""

    minutes: list[int]
    hours: list[int]
    days: list[int]
    months: list[int]
    weekdays: list[int]
    either_day: bool


class Cron:
    """A cron expression in a time zone: an IANA name or a `tzinfo`, and UTC by default."""

    def __init__(self, expression: str, timezone: str | tzinfo | None = None) -> None:
        self.expression = expression
        self.timezone = _zone(timezone)
        try:
            texts = _split(expression)
            self._minutes, self._hours, self._days, self._months, weekdays = map(_Field.parse, _FIELDS, texts)
        except ValueError as error:
            raise ConfigError(f"cron {expression!r:.80}: {error}") from None
        self._weekdays = {day % 7 for day in weekdays}
        any_minute, any_hour, any_day, _, any_weekday = (text.startswith("*") for text in texts)
        self._either_day = not (any_day or any_weekday)
        self._recurs = any_minute or any_hour or len(self._hours) == 24
        self.next_after(datetime(2030, 1, 1))  # refuses an expression that never fires

    def __repr__(self) -> str:
        return f"Cron({self.expression!r}, {str(self.timezone)!r})"

    @property
    def fields(self) -> CronFields:
        """What the expression means, for writing it in another scheduler's notation."""
        weekdays = sorted(self._weekdays)
        return CronFields(self._minutes, self._hours, self._days, self._months, weekdays, self._either_day)

    def next_after(self, moment: datetime) -> datetime:
        """The first firing later than `moment`, in this cron's zone.

        A naive `moment` is read as the time on the wall in that zone, and the answer is then naive too.
        """
        if not isinstance(moment, datetime):
            raise ConfigError(f"next_after takes a datetime, not {moment!r}")
        naive = moment.utcoffset() is None
        try:
            after = (moment.replace(tzinfo=self.timezone) if naive else moment).astimezone(_UTC)
            found = self._search(after.replace(tzinfo=None))
        except OverflowError:
            raise ConfigError(f"{moment} is too near the end of the calendar for {self!r}") from None
        local = self._local(found)
        return local.replace(tzinfo=None) if naive else local

    # From here on every datetime is naive: an `instant` is in UTC, and a `wall` is in the cron's zone.

    def _search(self, after: datetime) -> datetime:
        # If clocks are about to go back, times earlier on the wall are still to come.
        start = after + min(self._offsets(after))
        repeats: list[datetime] = []
        for wall in self._walls(start):
            instants = self._firings(wall)
            if instants and instants[0] > after:
                return min([instants[0], *repeats])
            repeats += [instant for instant in instants if instant > after]
        raise ConfigError(f"cron {self.expression!r} never fires; check that such a day and time exist")

    def _walls(self, start: datetime) -> Iterator[datetime]:
        for count in range(_HORIZON_DAYS):
            day = start + count * _DAY
            by_date, by_weekday = day.day in self._days, day.isoweekday() % 7 in self._weekdays
            if day.month in self._months and by_date + by_weekday >= (1 if self._either_day else 2):
                for hour in self._hours:
                    for minute in self._minutes:
                        if count or (hour, minute) >= (start.hour, start.minute):
                            yield datetime(day.year, day.month, day.day, hour, minute)

    def _firings(self, wall: datetime) -> list[datetime]:
        if self._recurs:
            return self._instants(wall)
        while not (instants := self._instants(wall)):
            wall += _MINUTE
        return instants[:1]

    def _instants(self, wall: datetime) -> list[datetime]:
        """When the wall clock shows this: never in a gap, twice in a repeated hour."""
        guesses = sorted(wall - offset for offset in self._offsets(wall))
        return [instant for instant in guesses if self._local(instant).replace(tzinfo=None) == wall]

    def _offsets(self, around: datetime) -> set[timedelta]:
        return {self._local(around + shift).utcoffset() or timedelta() for shift in (-_DAY, _DAY)}

    def _local(self, instant: datetime) -> datetime:
        return instant.replace(tzinfo=_UTC).astimezone(self.timezone)


def _split(expression: str) -> list[str]:
    if not isinstance(expression, str) or len(expression) > MAX_LENGTH:
        raise ValueError(f"expected text of at most {MAX_LENGTH} characters, such as '0 9 * * mon-fri'")
    text = expression.strip().lower()
    if text.startswith("@") and text not in _ALIASES:
        raise ValueError(f"the names are {', '.join(_ALIASES)}")
    fields = _ALIASES.get(text, text).split()
    if len(fields) != 5:
        raise ValueError(f"expected 5 fields (minute, hour, day, month, day of week), not {len(fields)}")
    return fields


def _zone(timezone: str | tzinfo | None) -> tzinfo:
    if isinstance(timezone, tzinfo):
        return timezone
    name = "UTC" if timezone is None else str(timezone).strip()
    if name.upper() == "UTC":
        return _UTC  # needs no zone database
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError, ImportError, TypeError):  # a name is looked up as a path
        remedy = _zone_remedy(name[:80], zoneinfo.available_timezones())
        raise ConfigError(f"no time zone {timezone!r:.80}; {remedy}") from None


def _zone_remedy(name: str, known: set[str]) -> str:
    """A zone is suggested only for a slip in its spelling: MST is not near PST, nor Dubai near Mumbai."""
    from difflib import get_close_matches

    if not known:
        return "this system has no zone database, so pip install tzdata"
    region, _, place = name.lower().replace(" ", "_").rpartition("/")
    places = {
        zone.lower().rpartition("/")[2]: zone
        for zone in sorted(known, reverse=True)
        if "/" in zone and zone.lower().startswith(region) and not zone.startswith("Etc/")
    }
    # Without a region, too many places are a letter or two apart.
    if near := get_close_matches(place, places, 1, cutoff=0.83 if region else 1):
        return f"did you mean {places[near[0]]!r}?"
    return "use 'UTC' or the IANA name of a place, such as 'Europe/Paris', not an abbreviation or an offset"
