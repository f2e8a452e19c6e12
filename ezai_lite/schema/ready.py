"""Validates values against a JSON Schema that somebody else wrote.

Nothing is fetched, and a value that fits is never changed. A keyword that is unknown, malformed or points
outside the schema passes: refusing a good value would make the tool unusable. So does `pattern`, because a
stranger's regular expression is in another dialect and can run for ever.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any
from urllib.parse import unquote

from ..core.errors import ConfigError
from .forms import together, unknown
from .options import none_fit
from .shape import Mismatch, Shape, Spot, copy_json, is_number, show
from .strict import parse_json, same

_TYPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "string": ("a string", lambda value: isinstance(value, str)),
    "integer": ("an integer", lambda value: is_number(value) and value % 1 == 0),
    "number": ("a number", is_number),
    "boolean": ("true or false", lambda value: isinstance(value, bool)),
    "null": ("null", lambda value: value is None),
    "array": ("an array", lambda value: isinstance(value, list)),
    "object": ("an object", lambda value: isinstance(value, dict)),
}
_BOUNDS: dict[str, tuple[str, str, Callable[[Any, Any], bool]]] = {
    "minimum": ("number", "at least {}", operator.ge),
    "maximum": ("number", "at most {}", operator.le),
    "exclusiveMinimum": ("number", "more than {}", operator.gt),
    "exclusiveMaximum": ("number", "less than {}", operator.lt),
    "multipleOf": (
        "number",
        "a multiple of {}",
        lambda a, b: not b or not Fraction(str(a)) % Fraction(str(b)),
    ),
    "minLength": ("string", "at least {} characters", operator.ge),
    "maxLength": ("string", "at most {} characters", operator.le),
    "minItems": ("array", "at least {} items", operator.ge),
    "maxItems": ("array", "at most {} items", operator.le),
    "minProperties": ("object", "at least {} keys", operator.ge),
    "maxProperties": ("object", "at most {} keys", operator.le),
}
_SKIPPED = {"pattern", "patternProperties", "propertyNames", "format", "not", "if", "contains"}
_SKIPPED |= {"dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties"}


def ready_shape(schema: dict[str, Any]) -> Shape:
    try:
        root = json.loads(json.dumps(schema), parse_constant=lambda name: ..., object_hook=_finite)
        json.dumps(root)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"a JSON Schema must be plain JSON: {error}") from error

    def read(value: Any, spot: Spot) -> Any:
        value = copy_json(value, spot)
        problems = _Validation(root).problems(root, value, spot)
        if problems and spot.loose:
            value = _Coercion(root).coerced(root, value, spot)
            problems = _Validation(root).problems(root, value, spot)
        if problems:
            raise together(problems)
        return value

    return Shape(root, read)


def _finite(node: dict[str, Any]) -> dict[str, Any]:
    """Without the keywords that hold NaN or Infinity, as Python servers write for "no limit"."""
    return {
        key: item
        for key, item in node.items()
        if item is not ... and not (type(item) is list and ... in item)
    }


def _target(root: dict[str, Any], schema: dict[str, Any]) -> Any:
    """The part of `root` that this schema's `$ref` names; None if there is none."""
    start, *steps = unquote(_get(schema, "$ref", str)).split("/")
    target: Any = root if start == "#" else None
    for step in steps:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target


def _item_schema(schema: dict[str, Any], index: int) -> Any:
    first, rest = _get(schema, "prefixItems", list), schema.get("items")
    if isinstance(rest, list):  # the spelling before 2020
        first, rest = rest, schema.get("additionalItems")
    return first[index] if index < len(first) else rest


def _property_schema(schema: dict[str, Any], name: str) -> Any:
    rest = "patternProperties" in schema or schema.get("additionalProperties")
    return _get(schema, "properties", dict).get(name, rest)


def _get(schema: dict[str, Any], keyword: str, kind: type) -> Any:
    found = schema.get(keyword)
    return found if isinstance(found, kind) else kind()


def _canonical(value: Any) -> Any:
    """A hashable form that is equal exactly when the JSON values are."""
    if isinstance(value, dict):
        return frozenset((key, _canonical(item)) for key, item in value.items())
    return ("array", *map(_canonical, value)) if isinstance(value, list) else (isinstance(value, bool), value)


class _Validation:
    def __init__(self, root: dict[str, Any]) -> None:
        self.root = root
        self.followed: dict[Any, list[Mismatch]] = {}
        self.skipped = False  # once a keyword was skipped, two options that pass may not really both fit

    def problems(self, schema: Any, value: Any, spot: Spot) -> list[Mismatch]:
        if not isinstance(schema, dict):
            return [spot.problem("not allowed here")] if schema is False else []
        self.skipped |= not _SKIPPED.isdisjoint(schema)
        if value is None and schema.get("nullable") is True:  # OpenAPI's spelling
            return []
        if expected := next(_unmet(schema, value), None):
            return [spot.wrong(expected, value)]
        found = [*self.reference(schema, value, spot), *self.combinations(schema, value, spot)]
        if isinstance(value, (dict, list)):
            found += (self.properties if isinstance(value, dict) else self.items)(schema, value, spot)
        return list(dict.fromkeys(found))

    def reference(self, schema: dict[str, Any], value: Any, spot: Spot) -> list[Mismatch]:
        target = _target(self.root, schema)
        if target is None:
            self.skipped |= "$ref" in schema
            return []
        # Each target is checked once for each place, which ends loops and keeps the time polynomial.
        key = (id(target), spot.path)
        if key not in self.followed:
            self.followed[key] = []
            self.followed[key] = self.problems(target, value, spot)
        return self.followed[key]

    def combinations(self, schema: dict[str, Any], value: Any, spot: Spot) -> Iterator[Mismatch]:
        for part in _get(schema, "allOf", list):
            yield from self.problems(part, value, spot)
        for keyword in ("anyOf", "oneOf"):
            outcomes = [self.problems(option, value, spot) for option in _get(schema, keyword, list)]
            if outcomes and all(outcomes):
                errors = [each[0] if len(each) == 1 else together(each) for each in outcomes]
                yield none_fit(errors, value, spot)
            elif keyword == "oneOf" and outcomes.count([]) > 1 and not self.skipped:
                yield spot.wrong("a value that fits exactly one of the options", value)

    def properties(self, schema: dict[str, Any], value: Any, spot: Spot) -> Iterator[Mismatch]:
        known = _get(schema, "properties", dict)
        for name in _get(schema, "required", list):
            if isinstance(name, str) and name not in value:
                yield spot.at(name).problem("required, but missing")
        for name, item in value.items():
            inner = _property_schema(schema, name)
            if name not in known and inner is False:
                yield unknown(spot.at(name), known)
            else:
                yield from self.problems(inner, item, spot.at(name))

    def items(self, schema: dict[str, Any], value: Any, spot: Spot) -> Iterator[Mismatch]:
        for index, item in enumerate(value):
            yield from self.problems(_item_schema(schema, index), item, spot.at(index))


class _Coercion:
    """Gives the parts of a value that do not fit the two readings that a function's arguments get.

    Text may stand for the JSON that it holds, and null for an optional property that was not given.
    """

    def __init__(self, root: dict[str, Any]) -> None:
        self.root = root
        self.done: dict[Any, tuple[Any, Any]] = {}  # with each value, so that its id stays its own

    def fits(self, schema: Any, value: Any, spot: Spot) -> bool:
        return not _Validation(self.root).problems(schema, value, spot)

    def coerced(self, schema: Any, value: Any, spot: Spot) -> Any:
        # Once for each place, as in validation: references may loop, or double at each step.
        key = (id(schema), id(value), spot.path)
        if key not in self.done:
            self.done[key] = value, value
            if isinstance(schema, dict) and not self.fits(schema, value, spot):
                read = self.unquoted if isinstance(value, str) else self.parts
                self.done[key] = value, read(schema, value, spot)
        return self.done[key][1]

    def unquoted(self, schema: dict[str, Any], text: str, spot: Spot) -> Any:
        try:
            inner = parse_json(text)
        except Mismatch:
            return text
        if isinstance(inner, str) or (isinstance(inner, float) and abs(inner) >= 2**53):  # digits may be lost
            return text
        inner = self.coerced(schema, inner, spot)
        return inner if self.fits(schema, inner, spot) else text

    def parts(self, schema: dict[str, Any], value: Any, spot: Spot) -> Any:
        for part in (_target(self.root, schema), *_get(schema, "allOf", list)):
            value = self.coerced(part, value, spot)
        for keyword in ("anyOf", "oneOf"):
            options = _get(schema, keyword, list)
            if not any(self.fits(option, value, spot) for option in options):
                tried = ((option, self.coerced(option, value, spot)) for option in options)
                value = next((made for option, made in tried if self.fits(option, made, spot)), value)
        if isinstance(value, list):
            return [self.coerced(_item_schema(schema, n), item, spot.at(n)) for n, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        made = {}
        for name, item in value.items():
            inner = _property_schema(schema, name)
            optional = name in _get(schema, "properties", dict) and name not in _get(schema, "required", list)
            if item is not None or not optional or self.fits(inner, None, spot.at(name)):
                made[name] = self.coerced(inner, item, spot.at(name))
        return made


def _unmet(schema: dict[str, Any], value: Any) -> Iterator[str]:
    """What the keywords about this value itself expect and do not get."""
    names = _get(schema, "type", list) or [schema.get("type")]
    known = all(isinstance(name, str) and name in _TYPES for name in names)
    if known and not any(_TYPES[name][1](value) for name in names):
        yield " or ".join(_TYPES[name][0] for name in names)
    if "const" in schema and not same(value, schema["const"]):
        yield show(schema["const"])
    if isinstance(schema.get("enum"), list) and not any(same(value, option) for option in schema["enum"]):
        yield f"one of {show(schema['enum'], 400)}"
    for keyword, (kind, wording, holds) in _BOUNDS.items():
        limit = schema.get(keyword)
        if (
            is_number(limit)
            and _TYPES[kind][1](value)
            and not holds(value if kind == "number" else len(value), limit)
        ):
            yield wording.format(limit)
    if (
        schema.get("uniqueItems") is True
        and isinstance(value, list)
        and len(set(map(_canonical, value))) < len(value)
    ):
        yield "items that all differ"
