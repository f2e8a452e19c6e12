"""JSON read and compared strictly, so that no value changes its meaning on the way."""

from __future__ import annotations

import json
from typing import Any

from .shape import TOO_DEEP, Mismatch, Spot, copy_json, show


def same(first: Any, second: Any) -> bool:
    """Equality as JSON has it: 1 is 1.0, but is not true."""
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(item, second[key]) for key, item in first.items())
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def _one_value_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made: dict[str, Any] = {}
    for key, value in pairs:
        if key in made and not same(made[key], value):
            raise Mismatch(f"the key {show(key)} is given twice, with different values")
        made[key] = value
    return made


def parse_json(text: str) -> Any:
    """Strict JSON: no NaN, no key with two values, and at most MAX_DEPTH levels. Raises Mismatch."""
    try:
        return copy_json(json.loads(text, object_pairs_hook=_one_value_each), Spot((), False, {}))
    except RecursionError:
        raise Mismatch(TOO_DEEP) from None
    except ValueError as error:
        raise Mismatch(f"expected JSON, got {show(text)} ({error})") from None
