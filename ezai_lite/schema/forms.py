"""The shapes that all others are made of: scalars, choices, unions, arrays, maps and records."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from .shape import Mismatch, Shape, Spot, copy_json, is_number, same, shorten, show
from .values import to_json

MAX_PROBLEMS = 5
_PLAIN_TYPES = ("string", "integer", "number", "boolean", "null")


def _scalar(name: str, expected: str, fits: Callable[[Any], bool], make: Callable[[Any], Any]) -> Shape:
    return Shape({"type": name}, lambda value, spot: make(spot.take(value, fits, expected)))


def _whole(value: Any) -> bool:
    # From 2**53 on, a float has already lost digits.
    return type(value) is int or (is_number(value) and value.is_integer() and abs(value) < 2**53)


def _read_float(value: Any, spot: Spot) -> float:
    number = spot.take(value, lambda given: is_number(given) and abs(given) <= sys.float_info.max, "a number")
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


def choice(options: Sequence[Any]) -> Shape:
    values = [to_json(option) for option in options]
    schema: dict[str, Any] = {"enum": values}
    kinds = {type(value) for value in values}
    if len(kinds) == 1 and (scalar := SCALARS.get(kinds.pop())):
        schema = {**scalar.schema, **schema}
    expected = f"one of {show(values, 400)}"

    def read(value: Any, spot: Spot) -> Any:
        value = spot.take(value, lambda given: any(same(given, known) for known in values), expected)
        return next(option for option, known in zip(options, values) if same(value, known))

    return Shape(schema, read)


def union(options: Sequence[Shape]) -> Shape:
    schemas = [option.schema for option in options]
    has_rivals = sum(each.get("type") not in _PLAIN_TYPES for each in schemas) > 1
    formats = [each.get("format") for each in schemas]
    ordered = list(options)
    if "date" in formats and "date-time" in formats[: formats.index("date")]:  # a day is not its midnight
        ordered.insert(formats.index("date-time"), ordered.pop(formats.index("date")))

    def read(value: Any, spot: Spot) -> Any:
        if has_rivals:
            from .options import read_best

            return read_best(ordered, value, spot)
        for attempt in spot.attempts():
            errors = []
            for option in ordered:
                try:
                    return option.read(value, attempt)
                except Mismatch as error:
                    errors.append(error)
        raise spot.none_fit(errors, value)

    if SCALARS[float] in options:  # a number may be an integer already
        schemas = [option.schema for option in options if option is not SCALARS[int]]
    return Shape(
        {"anyOf": schemas} if schemas[1:] else schemas[0], lambda value, spot: spot.once(read, value)
    )


def _is_array(value: Any) -> bool:
    return isinstance(value, (list, tuple))


def is_object(value: Any) -> bool:
    return isinstance(value, dict)


def array(item: Shape, make: Callable[[Any], Any]) -> Shape:
    def read(value: Any, spot: Spot) -> Any:
        given = spot.take(value, _is_array, "an array")
        items = [item.read(each, spot.at(index)) for index, each in enumerate(given)]
        try:
            return make(items)
        except TypeError:  # a set of Any was sent something unhashable
            raise spot.wrong("an array of plain values", value) from None

    return Shape({"type": "array", "items": item.schema}, read)


def row(items: Sequence[Shape]) -> Shape:
    size = len(items)

    def read(value: Any, spot: Spot) -> Any:
        given = spot.take(value, lambda v: _is_array(v) and len(v) == size, f"an array of {size} items")
        return tuple([item.read(given[index], spot.at(index)) for index, item in enumerate(items)])

    schemas = [item.schema for item in items] or [{}]
    schema: dict[str, Any] = {"type": "array", "items": schemas[0], "minItems": size, "maxItems": size}
    if any(other != schemas[0] for other in schemas):  # vendors insist on `items` even beside `prefixItems`
        schema.update(prefixItems=schemas, items={"anyOf": schemas})
    return Shape(schema, read)


def mapping(key: Shape, item: Shape, make: Callable[[Any], Any]) -> Shape:
    def read(value: Any, spot: Spot) -> Any:
        made = {}
        for name, each in spot.take(value, is_object, "an object").items():
            inner = spot.at(name)
            converted = key.read(name, Spot(inner.path, True, {}))  # JSON has to quote every key
            if converted in made:
                raise inner.problem("this key is given twice")
            made[converted] = item.read(each, inner)
        return make(made)

    schema: dict[str, Any] = {"type": "object", "additionalProperties": item.schema or True}
    if key.schema.get("type") == "string" and len(key.schema) > 1:
        schema["propertyNames"] = key.schema
    elif key is SCALARS[int]:
        schema["propertyNames"] = {"pattern": "^-?[0-9]+$"}
    return Shape(schema, read)


def unknown(spot: Spot, known: Collection[str]) -> Mismatch:
    return spot.problem(f"unknown name (known: {shorten(', '.join(known), 400) or 'none'})")


def together(problems: Sequence[Mismatch]) -> Mismatch:
    """Several complaints as one, so that the model can mend them in one go."""
    more = f"; and {len(problems) - MAX_PROBLEMS} more" if len(problems) > MAX_PROBLEMS else ""
    return Mismatch(shorten("; ".join(map(str, problems[:MAX_PROBLEMS])), 2_000) + more)


def record(fields: Mapping[str, Shape], required: Sequence[str], rest: Shape | None = None) -> Shape:
    """An object with these fields, read into a dict. `rest` is the shape of others, if any may come."""

    def read(value: Any, spot: Spot) -> dict[str, Any]:
        given = spot.take(value, is_object, "an object")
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
