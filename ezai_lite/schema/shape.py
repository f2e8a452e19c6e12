"""A Shape is a JSON Schema together with the function that checks and converts its values.

Conversion never changes its input, shares nothing mutable with it, and fails only with Mismatch.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any

from ..core.errors import EzaiError
from ..core.messages import encodable
from ..core.numbers import MAX_DEPTH

TOO_DEEP = f"the value is nested more than {MAX_DEPTH} levels deep"


class Mismatch(EzaiError):
    """A value does not fit. The text is written for the model that sent the value."""

    expected = ""  # with `path`, this lets a union word its options' complaints as one
    path: tuple[str | int, ...] | None = None


def shorten(text: str, limit: int = 80) -> str:
    return encodable(text if len(text) <= limit else text[: limit - 3] + "...")


def show(value: Any, limit: int = 80) -> str:
    from .values import to_json

    return shorten(json.dumps(to_json(value, max_items=limit), ensure_ascii=False), limit)


class Spot:
    """A place in the value being converted. If `loose`, text may stand for the JSON that it holds."""

    __slots__ = ("loose", "path", "tried")

    def __init__(self, path: tuple[str | int, ...], loose: bool, tried: dict[Any, Any]) -> None:
        self.path = path
        self.loose = loose
        self.tried = tried

    def at(self, key: str | int) -> Spot:
        if len(self.path) >= MAX_DEPTH:
            raise Mismatch(TOO_DEEP)
        return Spot((*self.path, key), self.loose, self.tried)

    def problem(self, text: str) -> Mismatch:
        steps = [f"[{key}]" if isinstance(key, int) else f".{shorten(str(key))}" for key in self.path]
        return Mismatch(f"{''.join(steps).removeprefix('.')}: {text}" if steps else text)

    def once(self, convert: Callable[[Any, Spot], Any], value: Any) -> Any:
        """Remember the outcome here, or the options of a recursive union would take exponential time."""
        key = (convert, self.path, self.loose)
        if key not in self.tried:
            try:
                self.tried[key] = convert(value, self)
            except Mismatch as error:
                self.tried[key] = error
        if isinstance(self.tried[key], Mismatch):
            raise self.tried[key].with_traceback(None)
        return self.tried[key]

    def wrong(self, expected: str, value: Any) -> Mismatch:
        error = self.problem(f"expected {expected}, got {show(value)}")
        error.expected, error.path = expected, self.path
        return error


class Shape:
    """`schema` is a JSON Schema. `read(value, spot)` converts a value that is part of a larger one."""

    __slots__ = ("read", "schema")

    def __init__(self, schema: dict[str, Any], read: Callable[[Any, Spot], Any]) -> None:
        self.schema = schema
        self.read = read

    def convert(self, value: Any) -> Any:
        """The Python value that this JSON value stands for. Raises Mismatch."""
        try:
            return self.read(value, Spot((), True, {}))
        except RecursionError:
            raise Mismatch(TOO_DEEP) from None

    def noting(self, **keywords: Any) -> Shape:
        """This shape with more keywords. Vendors refuse a `$ref` that has siblings."""
        schema = {"anyOf": [self.schema]} if keywords and "$ref" in self.schema else self.schema
        return Shape({**schema, **keywords}, self.read)


def is_number(value: Any) -> bool:
    return math.isfinite(value) if isinstance(value, float) else type(value) is int


def copy_json(value: Any, spot: Spot) -> Any:
    if isinstance(value, dict):
        return {key: copy_json(item, spot.at(key)) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [copy_json(item, spot.at(index)) for index, item in enumerate(value)]
    if value is None or isinstance(value, (str, bool)) or is_number(value):
        return value
    raise spot.wrong("a JSON value", value)
