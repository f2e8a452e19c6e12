"""Turns an annotation into a Shape. A type is written inline unless it contains itself."""

from __future__ import annotations

import json
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, ForwardRef, get_origin

from ..core.errors import ConfigError
from . import forms
from .scope import Scope
from .shape import Shape

if TYPE_CHECKING:
    from .definitions import Definitions


def shape_of(annotation: Any) -> Shape:
    """The Shape of a type, or of a ready JSON Schema. A type that JSON cannot carry is a ConfigError."""
    if isinstance(annotation, dict):
        from .ready import ready_shape

        return ready_shape(annotation)
    describer = Describer()
    return describer.finish(describer.shape(annotation, Scope()))


class Describer:
    """Describes the types of one schema, and collects the definitions that they share."""

    def __init__(self) -> None:
        self._definitions: Definitions | None = None

    def named(self, key: Any, title: str, build: Callable[[], Shape]) -> Shape:
        """What `build` makes, or a reference to it if it turns out to contain itself."""
        if self._definitions is None:
            from .definitions import Definitions

            self._definitions = Definitions()
        return self._definitions.named(key, title, build)

    def finish(self, root: Shape) -> Shape:
        """`root` with a schema that is complete and its own."""
        schema = self._definitions.added_to(root.schema) if self._definitions else root.schema
        return Shape(json.loads(json.dumps(schema)), root.read)

    def field(self, name: str, annotation: Any, scope: Scope, note: str | None, default: Any = None) -> Shape:
        """A parameter's or a field's shape. `Annotated` text wins over `note`."""
        try:
            if type(default).__name__ == "FieldInfo":
                raise ConfigError("Field(...) cannot be a default; write Annotated[type, Field(...)]")
            shape = self.shape(annotation, scope)
        except ConfigError as error:
            raise ConfigError(f"{name}: {error}") from error.__cause__
        if note and get_origin(scope.evaluate(annotation)) is not Annotated:
            shape = shape.noting(description=note)
        elif note:
            shape = shape.noting(description=shape.schema.get("description", note))
        if isinstance(default, (str, int, float, Enum)):
            from .values import to_json

            shape = shape.noting(default=to_json(default))
        return shape

    def shape(self, annotation: Any, scope: Scope) -> Shape:
        if isinstance(annotation, (str, ForwardRef)):
            text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
            return self.named((scope, text), text, lambda: self.shape(scope.evaluate(annotation), scope))
        if annotation is Any:
            return forms.ANY
        kind = type(None) if annotation is None else get_origin(annotation) or annotation
        if isinstance(kind, type) and kind in forms.SCALARS:
            return forms.SCALARS[kind]
        from .constructs import construct_shape

        return construct_shape(self, annotation, scope)
