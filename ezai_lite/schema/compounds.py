"""Shapes that are made of others: choices, unions, arrays, rows and maps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .forms import SCALARS, is_object, take
from .options import attempts, none_fit, read_best
from .shape import Mismatch, Shape, Spot, show
from .strict import same
from .values import to_json

_PLAIN_TYPES = ("string", "integer", "number", "boolean", "null")


def choice(options: Sequence[Any]) -> Shape:
    values = [to_json(option) for option in options]
    schema: dict[str, Any] = {"enum": values}
    kinds = {type(value) for value in values}
    if len(kinds) == 1 and (scalar := SCALARS.get(kinds.pop())):
        schema = {**scalar.schema, **schema}
    expected = f"one of {show(values, 400)}"

    def read(value: Any, spot: Spot) -> Any:
        value = take(spot, value, lambda given: any(same(given, known) for known in values), expected)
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
            return read_best(ordered, value, spot)
        for attempt in attempts(spot):
            errors = []
            for option in ordered:
                try:
                    return option.read(value, attempt)
                except Mismatch as error:
                    errors.append(error)
        raise none_fit(errors, value, spot)

    if SCALARS[float] in options:  # a number may be an integer already
        schemas = [option.schema for option in options if option is not SCALARS[int]]
    return Shape(
        {"anyOf": schemas} if schemas[1:] else schemas[0], lambda value, spot: spot.once(read, value)
    )


def _is_array(value: Any) -> bool:
    return isinstance(value, (list, tuple))


def array(item: Shape, make: Callable[[Any], Any]) -> Shape:
    def read(value: Any, spot: Spot) -> Any:
        given = take(spot, value, _is_array, "an array")
        items = [item.read(each, spot.at(index)) for index, each in enumerate(given)]
        try:
            return make(items)
        except TypeError:  # a set of Any was sent something unhashable
            raise spot.wrong("an array of plain values", value) from None

    return Shape({"type": "array", "items": item.schema}, read)


def row(items: Sequence[Shape]) -> Shape:
    size = len(items)

    def read(value: Any, spot: Spot) -> Any:
        given = take(spot, value, lambda v: _is_array(v) and len(v) == size, f"an array of {size} items")
        return tuple([item.read(given[index], spot.at(index)) for index, item in enumerate(items)])

    schemas = [item.schema for item in items] or [{}]
    schema: dict[str, Any] = {"type": "array", "items": schemas[0], "minItems": size, "maxItems": size}
    if any(other != schemas[0] for other in schemas):  # vendors insist on `items` even beside `prefixItems`
        schema.update(prefixItems=schemas, items={"anyOf": schemas})
    return Shape(schema, read)


def mapping(key: Shape, item: Shape, make: Callable[[Any], Any]) -> Shape:
    def read(value: Any, spot: Spot) -> Any:
        made = {}
        for name, each in take(spot, value, is_object, "an object").items():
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
