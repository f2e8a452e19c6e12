"""Standard classes that travel as text. A class is recognised by its name, so none is imported here."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from .shape import Shape, Spot, is_number

FLOAT_DIGITS = 15  # a JSON number with more may have been rounded by the time it is parsed
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
MAX_DECIMAL_CHARS = 1_000


def _moment(kind: Any, text: str) -> Any:
    # Before 3.11, fromisoformat knows no Z and only three or six decimals.
    text = re.sub(r"\.(\d+)", lambda match: "." + match[1].ljust(6, "0")[:6], text, count=1)
    return kind.fromisoformat(re.sub("[Zz]$", "+00:00", text))


def _construct(kind: Any, text: str) -> Any:
    return kind(text)


_FORMATS: dict[str, tuple[str | None, str, Callable[[Any, str], Any]]] = {
    "datetime.datetime": ("date-time", 'a date and time such as "2026-01-31T09:30:00Z"', _moment),
    "datetime.date": ("date", 'a date such as "2026-01-31"', _moment),
    "datetime.time": ("time", 'a time such as "09:30:00"', _moment),
    "uuid.UUID": ("uuid", "a UUID", _construct),
    "pathlib.PurePath": (None, "a path", _construct),
}


def format_shape(kind: type) -> Shape | None:
    for base in kind.__mro__:
        name = f"{base.__module__.partition('.')[0]}.{base.__name__}"
        if name == "decimal.Decimal":
            return _decimal(kind)
        if name in _FORMATS:
            return _text(kind, *_FORMATS[name])
    return None


def _text(kind: type, name: str | None, expected: str, parse: Callable[[Any, str], Any]) -> Shape:
    def read(value: Any, spot: Spot) -> Any:
        try:
            if isinstance(value, str) and value and "\0" not in value:
                return parse(kind, value)
        except ValueError:
            pass
        raise spot.wrong(expected, value)

    return Shape({"type": "string", "format": name} if name else {"type": "string"}, read)


def _decimal(kind: type) -> Shape:
    def read(value: Any, spot: Spot) -> Any:
        text = repr(value) if is_number(value) and abs(value) < 10**MAX_DECIMAL_CHARS else value
        if not isinstance(text, str) or len(text) > MAX_DECIMAL_CHARS or not _DECIMAL.fullmatch(text):
            raise spot.wrong('a decimal number such as "12.50"', value)
        if isinstance(value, float) and (
            abs(value) >= 10**FLOAT_DIGITS or float(f"{value:.{FLOAT_DIGITS}g}") != value
        ):
            raise spot.wrong(f"a string, since a number of over {FLOAT_DIGITS} digits is not exact", value)
        return kind(text)

    return Shape({"anyOf": [{"type": "string"}, {"type": "number"}]}, read)
