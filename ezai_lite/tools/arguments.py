"""How the model's arguments become a call of one function.

The model can never set a RunContext parameter, nor one that a partial has bound.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..core.errors import ConfigError
from ..core.run_context import RunContext
from ..schema import Mismatch, Shape, forms, shape_of
from ..schema.describe import Describer
from ..schema.shape import Spot
from .signature import POSITIONAL, REQUIRED, STAR, STAR_STAR, Parameter, Signature


class Arguments:
    """`schema` is a ready JSON Schema, or `None` to derive one from the signature."""

    def __init__(
        self, signature: Signature, schema: dict[str, Any] | None, notes: Mapping[str, str], flatten: bool
    ) -> None:
        self._signature = signature
        self._contexts = [each for each in signature.named if signature.is_context(each.annotation)]
        self._visible = [each for each in signature.named if each not in self._contexts]
        self._hidden = signature.fixed | {each.name for each in self._contexts if each.kind != POSITIONAL}
        self._defaults = {each.name: each.default for each in self._visible if each.default is not REQUIRED}
        self._takes = None if signature.of_kind(STAR_STAR) else {each.name for each in signature.parameters}
        self._is_all_by_keyword = not (self._contexts or signature.of_kind(POSITIONAL, STAR))
        self.flattened = ""  # the parameter whose fields are the arguments, if any
        if schema is not None:
            self.shape = self._ready(schema)
        else:
            self.shape = self._flat(notes) if flatten else self._derived(notes)
        properties = self.shape.schema.get("properties")
        self.names = [*properties] if isinstance(properties, dict) else []
        for name in self.names:
            stated = self.shape.schema["properties"][name]
            if isinstance(stated, dict) and "default" in stated:
                self._defaults.setdefault(name, stated["default"])

    def _ready(self, schema: dict[str, Any]) -> Shape:
        stated = (schema.get("type") or "object") if isinstance(schema, dict) else None
        # Foreign schemas also say ["object", "null"] or "OBJECT". Arguments are an object in any case.
        if "object" not in [str(name).lower() for name in (stated if isinstance(stated, list) else [stated])]:
            raise ConfigError(f'parameters takes a JSON Schema with "type": "object", not {schema!r:.80}')
        return shape_of({"type": "object", **{key: schema[key] for key in schema if key != "type"}})

    def _derived(self, notes: Mapping[str, str]) -> Shape:
        signature, describer = self._signature, Describer()

        def describe(each: Parameter) -> Shape:
            return describer.field(
                each.name, each.annotation, signature.scope, notes.get(each.name), each.default
            )

        fields = {each.name: describe(each) for each in self._visible}
        rest = next(map(describe, signature.of_kind(STAR_STAR)), None)
        for star in signature.of_kind(STAR):
            if star.annotation is not Any:
                from ..schema.compounds import array

                fields[star.name] = array(describe(star), list)
            elif rest and not signature.named:
                raise ConfigError(
                    "it takes only *args and **kwargs; use functools.wraps in its decorator, "
                    "or give a schema with Tool(parameters=...)"
                )
        required = [each.name for each in self._visible if each.default is REQUIRED]
        return describer.finish(forms.record(fields, required, rest))

    def _flat(self, notes: Mapping[str, str]) -> Shape:
        if len(self._visible) == 1:
            describer, only = Describer(), self._visible[0]
            shape = describer.finish(describer.field(only.name, only.annotation, self._signature.scope, None))
            if "properties" in shape.schema:
                self.flattened = only.name
                for name in notes.keys() & shape.schema["properties"].keys():
                    shape.schema["properties"][name].setdefault("description", notes[name])
                return shape
        raise ConfigError("flatten=True needs exactly one parameter, which is a dataclass or the like")

    def bind(self, args: dict[str, Any]) -> dict[str, Any]:
        bound = self.shape.convert(args)
        if self.flattened:
            return {self.flattened: bound}
        # A ready schema, or **kwargs, may let through names that the function must not or cannot get.
        takes = self._takes
        problems: list[Mismatch] = [
            forms.unknown(Spot((name,), False, {}), self.names)
            for name in bound
            if name in self._hidden or (takes is not None and name not in takes)
        ]
        if problems:
            raise forms.together(problems)
        return dict(bound)

    def in_full(self, bound: dict[str, Any]) -> dict[str, Any]:
        """The arguments under the model's names for them, with defaults filled in."""
        if not self.flattened:
            return {**self._defaults, **bound}
        whole = bound[self.flattened]
        return (
            dict(whole)
            if isinstance(whole, dict)
            else {name: getattr(whole, name) for name in self.names if hasattr(whole, name)}
        )

    def call(self, function: Callable[..., Any], bound: dict[str, Any], ctx: RunContext | None) -> Any:
        if self._is_all_by_keyword:
            return function(**bound)
        args, keywords = self._signature.arrange({**bound, **{each.name: ctx for each in self._contexts}})
        # `def call(ctx, /, **arguments)` can take an argument that is named like its context.
        keywords.update((each.name, bound[each.name]) for each in self._contexts if each.name in bound)
        return function(*args, **keywords)
