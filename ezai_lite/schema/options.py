"""Trying the options of a union, and picking the one that uses the keys it was given.

A pydantic model ignores keys that it does not know, so one whose fields all have defaults fits any object.
Taking the first option that fits would then turn a refusal into an approval.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from .shape import Mismatch, Shape, Spot, shorten
from .strict import parse_json

Path = tuple[Any, ...]


def attempts(spot: Spot) -> list[Spot]:
    """An option that fits as it is beats one that fits after coercion: "5" stays text in `int | str`."""
    exact = Spot(spot.path, False, spot.tried)
    return [exact, spot] if spot.loose else [exact]


def none_fit(errors: Sequence[Mismatch], value: Any, spot: Spot) -> Mismatch:
    """The complaint of the option that came nearest; if none was even the right kind, what all expect."""
    near = [error for error in errors if error.path != spot.path]
    if near:
        return min(near, key=lambda error: len(str(error)))
    return spot.wrong(" or ".join(dict.fromkeys(error.expected for error in errors)), value)


def read_best(options: Sequence[Shape], value: Any, spot: Spot) -> Any:
    """The value as the first option that ignores nothing, or else as the one that ignores least."""
    sent = _unquoted(value)
    partial: list[tuple[list[Path], Any]] = []
    for attempt in attempts(spot):
        errors = []
        for option in options:
            try:
                made = option.read(value, attempt)
            except Mismatch as error:
                errors.append(error)
                continue
            if not (ignored := list(_ignored(sent, made, ()))):
                return made
            partial.append((ignored, made))
    if not partial:
        raise none_fit(errors, value, spot)
    ignored, made = min(partial, key=lambda each: len(each[0]))
    # A stray key is harmless. One that an option knows shows that another option was meant.
    known = {name for option in options for name in _names(option.schema)}
    telling = [path[-1] for path in ignored if path[-1] in known]
    uses_none = isinstance(sent, dict) and all((key,) in ignored for key in sent if sent[key] is not None)
    if not (telling or uses_none):
        return made
    keys = shorten(", ".join(map(str, telling or sent)), 200)
    near = "".join(f"; {error}" for error in errors[:2] if error.path != spot.path)
    raise spot.problem(f"no option takes all of these keys, so {keys} would be lost{near}")


def _unquoted(value: Any) -> Any:
    try:
        return parse_json(value) if isinstance(value, str) else value
    except Mismatch:
        return value


def _names(schema: Any) -> Iterator[str]:
    """The names of properties in a schema, at any depth."""
    if isinstance(schema, dict):
        if isinstance(schema.get("properties"), dict):
            yield from schema["properties"]
        schema = list(schema.values())
    for inner in schema if isinstance(schema, list) else ():
        yield from _names(inner)


def _ignored(given: Any, made: Any, path: Path) -> Iterator[Path]:
    """The keys in `given`, at any depth, that left no trace in `made`."""
    if isinstance(given, list) and isinstance(made, Sequence):
        for index, (item, result) in enumerate(zip(given, made)):
            yield from _ignored(item, result, (*path, index))
    elif isinstance(given, dict) and hasattr(made, "model_fields_set"):
        yield from _ignored_by_model(given, made, path)
    elif isinstance(given, dict):
        for key, item in given.items():
            result = made.get(key) if isinstance(made, dict) else getattr(made, str(key), None)
            yield from _ignored(item, result, (*path, key))


def _ignored_by_model(given: dict[str, Any], model: Any, path: Path) -> Iterator[Path]:
    if getattr(model, "__pydantic_root_model__", False):
        yield from _ignored(given, model.root, path)
        return
    used = {}
    for name in model.model_fields_set:
        alias = getattr(type(model).model_fields.get(name), "validation_alias", None)
        for spelling in (name, *getattr(alias, "choices", [alias])):
            used[getattr(spelling, "path", [spelling])[0]] = name
    # Null is how models write "not given". And a validator may have set fields from keys of other names.
    given = {key: item for key, item in given.items() if item is not None or key in used}
    renamed = len(model.model_fields_set) >= len(given)
    for key, item in given.items():
        if key in used:
            yield from _ignored(item, getattr(model, used[key], None), (*path, key))
        elif not renamed:
            yield (*path, key)
