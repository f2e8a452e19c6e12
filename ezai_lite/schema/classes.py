"""Shapes of classes and aliases. What a constructor raises is a Mismatch: the class refused the value."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from ..core.errors import ConfigError
from ..core.tuples import NamedTuple
from . import forms
from .compounds import choice
from .docstring import parse_docstring
from .formats import format_shape
from .forms import take
from .scope import Scope, annotations_of, form_of
from .shape import Shape, Spot, copy_json, shorten, show

if TYPE_CHECKING:
    from typing import Protocol

    class Describer(Protocol):
        """What describes the types that a class is made of."""

        def shape(self, annotation: Any, scope: Scope) -> Shape: ...
        def field(
            self, name: str, annotation: Any, scope: Scope, note: str | None, default: Any = None
        ) -> Shape: ...
        def named(self, key: Any, title: str, build: Callable[[], Shape]) -> Shape: ...


class _Field(NamedTuple):
    name: str
    required: bool
    default: Any = None
    note: str | None = None


def class_shape(describer: Describer, annotation: Any, outer: Scope) -> Shape:
    kind = get_origin(annotation) or annotation
    build: Callable[[Describer, Any, Scope], Shape]
    if type(kind).__name__ == "TypeAliasType":
        build = _alias
    elif not isinstance(kind, type):
        raise _undescribable(annotation)
    elif issubclass(kind, Enum) and len(kind):
        return choice(list(kind))
    elif hasattr(kind, "model_json_schema") and hasattr(kind, "model_validate"):
        build = _model
    elif any(
        hasattr(kind, mark) for mark in ("__dataclass_fields__", "__required_keys__", "_field_defaults")
    ):
        build = _record
    elif shape := format_shape(kind):
        return shape
    else:
        raise _undescribable(annotation)
    scope = Scope(kind, outer)
    arguments = [describer.shape(argument, outer) for argument in get_args(annotation)]
    scope.variables.update(zip(getattr(kind, "__parameters__", ()), arguments))
    key = (kind, *[argument.read for argument in arguments])
    return describer.named(key, kind.__name__, lambda: build(describer, kind, scope))


def _undescribable(annotation: Any) -> ConfigError:
    name = annotation.__qualname__ if type(annotation) is type else repr(annotation)
    return ConfigError(
        f"{name} cannot be described in JSON Schema; use a scalar, a container, an Enum, a dataclass or a "
        "TypedDict, or keep it from the model with functools.partial or RunContext.deps"
    )


def _alias(describer: Describer, alias: Any, scope: Scope) -> Shape:
    try:
        value = alias.__value__
    except NameError as error:
        raise ConfigError(f"cannot resolve the alias {alias.__name__}: {error}") from error
    return describer.shape(value, scope)


def _record(describer: Describer, kind: Any, scope: Scope) -> Shape:
    """A dataclass, a TypedDict or a NamedTuple."""
    hints = dict(_hints(describer, kind, scope))
    prose, notes = parse_docstring(kind.__doc__)
    for base in kind.__mro__[1:]:  # an inherited field keeps its description
        if annotations_of(base):
            notes = {**parse_docstring(base.__doc__)[1], **notes}
    shapes, required = {}, []
    for field in _fields(kind, hints):
        annotation, home = hints.get(field.name, (Any, scope))
        note = field.note or notes.get(field.name)
        shapes[field.name] = describer.field(
            f"{kind.__name__}.{field.name}", annotation, home, note, field.default
        )
        required += [field.name] * field.required
    record = forms.record(shapes, required)

    def read(value: Any, spot: Spot) -> Any:
        fields = record.read(value, spot)
        try:
            return kind(**fields)
        except Exception as error:
            raise spot.problem(f"not a valid {kind.__name__}: {shorten(str(error), 400)}") from error

    written = prose and not prose.startswith(f"{kind.__name__}(")  # Python makes up the others
    return Shape({**record.schema, "description": prose} if written else record.schema, read)


def _hints(describer: Describer, kind: Any, scope: Scope) -> Iterator[tuple[str, tuple[Any, Scope]]]:
    """Each annotation, with the scope of the class that wrote it. Later ones override."""
    generic = {get_origin(base): get_args(base) for base in vars(kind).get("__orig_bases__", ())}
    for base in reversed(kind.__bases__):
        home = Scope(base, scope)
        arguments = [describer.shape(argument, scope) for argument in generic.get(base, ())]
        home.variables.update(zip(getattr(base, "__parameters__", ()), arguments))
        yield from _hints(describer, base, home)
    for name, annotation in annotations_of(kind).items():
        yield name, (annotation, scope)


def _fields(kind: Any, hints: dict[str, tuple[Any, Scope]]) -> Iterator[_Field]:
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import MISSING

        for name, field in kind.__dataclass_fields__.items():
            # `fields()` would leave out InitVars, which the constructor needs.
            if field.init and field._field_type.name != "_FIELD_CLASSVAR":
                required = field.default is MISSING and field.default_factory is MISSING
                yield _Field(name, required, field.default, field.metadata.get("description"))
    elif issubclass(kind, tuple):
        defaults = kind._field_defaults
        yield from (_Field(name, name not in defaults, defaults.get(name)) for name in kind._fields)
    else:
        for name, (annotation, scope) in hints.items():
            # `__required_keys__` cannot see inside a quoted annotation.
            hint = scope.evaluate(annotation)
            while get_origin(hint) is Annotated or form_of(hint) == "ReadOnly":
                hint = get_args(hint)[0]
            stated = {"Required": True, "NotRequired": False}
            yield _Field(name, stated.get(form_of(hint), name in kind.__required_keys__))


def _model(describer: Describer, kind: Any, scope: Scope) -> Shape:
    """A class with pydantic's methods, which describes and validates itself."""
    try:
        schema = dict(kind.model_json_schema())
    except Exception as error:
        raise ConfigError(f"{kind.__name__} cannot be described in JSON Schema: {error}") from error
    definitions = schema.pop("$defs", {})

    def inline(node: Any) -> Any:
        if not isinstance(node, dict):
            return [inline(item) for item in node] if isinstance(node, list) else node
        if "oneOf" in node:  # a discriminator's mapping points at definitions that are about to move
            node = {key: item for key, item in node.items() if key != "discriminator"}
        name = str(node.get("$ref")).removeprefix("#/$defs/")
        rest = {key: inline(item) for key, item in node.items() if key != "$ref" or name not in definitions}
        if name not in definitions:
            return rest
        target = describer.named((kind, name), name, lambda: Shape(inline(definitions[name]), copy_json))
        return target.noting(**rest).schema

    top = definitions.get(str(schema.get("$ref")).removeprefix("#/$defs/"), schema)

    def read(value: Any, spot: Spot) -> Any:
        if top.get("type") == "object":
            value = take(spot, value, forms.is_object, "an object")
        return _validated(kind, copy_json(value, spot), spot)

    return Shape(inline(schema), read)


def _validated(kind: Any, value: Any, spot: Spot) -> Any:
    try:
        if not spot.loose and hasattr(kind, "__pydantic_validator__"):
            return kind.model_validate_json(json.dumps(value), strict=True)
        if hasattr(kind, "model_validate_json"):  # a strict model takes dates as text only this way
            return kind.model_validate_json(json.dumps(value))
        return kind.model_validate(value)
    except Exception as error:
        errors = getattr(error, "errors", None)
        problems = [
            Spot((*spot.path, *each["loc"]), False, {}).problem(
                f"{each['msg']}, got {show(each.get('input'))}"
            )
            for each in (errors() if callable(errors) else ())
        ]
        raise forms.together(problems or [spot.problem(f"not a valid {kind.__name__}: {error}")]) from error
