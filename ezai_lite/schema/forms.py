"""The shapes that all others are made of: scalars and records."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from .shape import Mismatch, Shape, Spot, copy_json, is_number, shorten

MAX_PROBLEMS = 5


def take(spot: Spot, value: Any, fits: Callable[[Any], bool], expected: str) -> Any:
    """`value` if it fits, or else the JSON inside it: models often quote lists and numbers."""
    if fits(value):
        return value
    if spot.loose and isinstance(value, str):
        from .strict import parse_json

        try:
            if fits(inner := parse_json(value)):
                return inner
        except Mismatch:
            pass
    raise spot.wrong(expected, value)


def _scalar(name: str, expected: str, fits: Callable[[Any], bool], make: Callable[[Any], Any]) -> Shape:
    return Shape({"type": name}, lambda value, spot: make(take(spot, value, fits, expected)))


def _whole(value: Any) -> bool:
    # From 2**53 on, a float has already lost digits.
    return type(value) is int or (is_number(value) and value.is_integer() and abs(value) < 2**53)


def _read_float(value: Any, spot: Spot) -> float:
    number = take(
        spot, value, lambda given: is_number(given) and abs(given) <= sys.float_info.max, "a number"
    )
    if not spot.loose and float(number) != number:  # in `float | int`, a long integer keeps its digits
        raise spot.wrong("a number", value)
    return float(number)


ANY = Shape({}, copy_json)
SCALARS: dict[type, Shape] = {
    str: _scalar("string", "a string", lambda value: isinstance(value, str), str),
    int: _scalar("integer", "an integer", _whole, int),
    float: Shape({"type": "number"}, _read_float),
    bool: _scalar("boolean", "true or false", lambda value: isinstance(value, bool), bool),
    type(None): _scalar("null", "null", lambda value: value is None, lambda value: None),
    object: ANY,
}


def is_object(value: Any) -> bool:
    return isinstance(value, dict)


def unknown(spot: Spot, known: Collection[str]) -> Mismatch:
    return spot.problem(f"unknown name (known: {shorten(', '.join(known), 400) or 'none'})")


def together(problems: Sequence[Mismatch]) -> Mismatch:
    """Several complaints as one, so that the model can mend them in one go."""
    more = f"; and {len(problems) - MAX_PROBLEMS} more" if len(problems) > MAX_PROBLEMS else ""
    return Mismatch(shorten("; ".join(map(str, problems[:MAX_PROBLEMS])), 2_000) + more)


def record(fields: Mapping[str, Shape], required: Sequence[str], rest: Shape | None = None) -> Shape:
    """An object with these fields, read into a dict. `rest` is the shape of others, if any may come."""

    def read(value: Any, spot: Spot) -> dict[str, Any]:
        given = take(spot, value, is_object, "an object")
        made = {}
        problems = [spot.at(name).problem("required, but missing") for name in required if name not in given]
        for name, each in given.items():
            field = fields.get(name, rest)
            try:
                if field is None:
                    raise unknown(spot.at(name), fields)
                made[name] = field.read(each, spot.at(name))
            except Mismatch as error:
                # Models write null for "not given".
                if each is not None or name in required or name not in fields:
                    problems.append(error)
        if problems:
            raise together(problems)
        return made

    schema = {
        "type": "object",
        "properties": {name: field.schema for name, field in fields.items()},
        "required": list(required),
        "additionalProperties": False if rest is None else rest.schema or True,
    }
    return Shape(schema, read)
