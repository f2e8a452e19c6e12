"""The numbers that an agent takes."""

from __future__ import annotations

from typing import Any

from .errors import ConfigError

# The kind and the least value of each number that an agent takes.
NUMBERS = {
    **dict.fromkeys(["max_turns", "max_tokens", "max_result_chars"], (int, 1)),
    **dict.fromkeys(["max_usd", "timeout_s", "temperature", "top_p"], (float, 0)),
    "max_total_tokens": (int, 0),
}

MAX_DEPTH = 100  # of the JSON that tools take and give


def check_number(name: str, value: Any) -> Any:
    """`value` as the kind of number that `name` takes. Any other name, and `None`, pass."""
    if value is None or name not in NUMBERS:
        return value
    kind, least = NUMBERS[name]
    is_number = hasattr(value, "__float__") and not isinstance(value, bool)  # money may be a Decimal
    if not (is_number and least <= float(value) < float("inf") and (kind is float or value == int(value))):
        number = "a whole number" if kind is int else "a number"
        raise ConfigError(f"{name} must be {number} of {least} or more, not {value!r}")
    return kind(value)
