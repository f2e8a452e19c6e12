"""What a callable takes, seen through its methods, partials and decorators.

What a method or a partial has already bound is not a parameter. Python functions are read from their code,
because importing `inspect` alone would cost a large share of the start-up budget.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType, MethodType
from typing import Annotated, Any, get_args, get_origin

from ..core.errors import ConfigError
from ..core.run_context import RunContext
from ..core.tuples import NamedTuple
from ..schema.scope import Scope, annotations_of, form_of

MAX_LAYERS = 100
REQUIRED: Any = object()
POSITIONAL, EITHER, STAR, KEYWORD, STAR_STAR = range(5)  # numbered as in `inspect`
_STAR_FLAG, _STAR_STAR_FLAG, _ASYNC_FLAGS = 0x04, 0x08, 0x80 | 0x200
_CONTEXT_AS_TEXT = r"""['"]?(None *\| *)?([\w.]*(Optional|Union|Annotated)\[['"]?)*(\w+\.)*RunContext\["""


class Parameter(NamedTuple):
    name: str
    kind: int
    annotation: Any = Any
    default: Any = REQUIRED


def layers_of(function: Any) -> list[Any]:
    """A callable and all that it wraps, outermost first."""
    layers = [function]
    while len(layers) < MAX_LAYERS:
        if isinstance(function, partial):
            function = function.func
        elif isinstance(function, MethodType):
            function = function.__func__
        elif "__wrapped__" in getattr(function, "__dict__", ()):
            function = function.__wrapped__
        elif callable(function) and isinstance(type(function).__call__, FunctionType):
            function = MethodType(type(function).__call__, function)
        else:
            break
        layers.append(function)
    return layers


def is_async(function: Any) -> bool:
    """Only the outermost function counts: a decorator may well run a coroutine to its end."""
    codes = (layer.__code__ for layer in layers_of(function) if isinstance(layer, FunctionType))
    return bool(getattr(next(codes, None), "co_flags", 0) & _ASYNC_FLAGS)


class Signature:
    """`parameters` are those still open, and `fixed` names the ones that are already bound."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.layers = layers_of(function)
        self.scope = Scope(self.layers[-1])
        self.fixed: set[str] = set()
        bound = 0
        for layer in self.layers:
            if isinstance(layer, partial):
                bound += len(layer.args)
                self.fixed.update(layer.keywords)
            elif isinstance(layer, MethodType):
                bound += 1
            elif "__signature__" in getattr(layer, "__dict__", ()):
                break
        plain = isinstance(layer, FunctionType) and "__signature__" not in vars(layer)
        self.parameters = []
        for index, parameter in enumerate(from_code(layer) if plain else _from_inspect(layer)):
            if index < bound and parameter.kind <= EITHER:
                self.fixed.update([parameter.name] if parameter.kind == EITHER else [])
            elif parameter.name not in self.fixed:
                self.parameters.append(parameter)

    def of_kind(self, *kinds: int) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.kind in kinds]

    @property
    def named(self) -> list[Parameter]:
        return self.of_kind(POSITIONAL, EITHER, KEYWORD)

    def is_context(self, annotation: Any) -> bool:
        """Whether this annotation asks for the RunContext: bare, subscripted, optional or quoted."""
        try:
            hint = self.scope.evaluate(self.scope.evaluate(annotation))
        except ConfigError:
            # The `Deps` of `RunContext[Deps]` is often imported only for the type checker. Any other failure
            # is reported if and when the parameter has to be described.
            return bool(re.match(_CONTEXT_AS_TEXT, str(getattr(annotation, "__forward_arg__", annotation))))
        if get_origin(hint) is Annotated:
            return self.is_context(get_args(hint)[0])
        if form_of(hint) == "Union":
            return any(map(self.is_context, get_args(hint)))
        kind = get_origin(hint) or hint
        return isinstance(kind, type) and RunContext in kind.__mro__

    def arrange(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Values by name as the arguments of a call: by keyword wherever Python allows it."""
        keywords = dict(values)
        extra = [
            item
            for star in self.of_kind(STAR)
            if star.annotation is not Any
            for item in keywords.pop(star.name, ())
        ]
        leading = self.of_kind(POSITIONAL, EITHER) if extra else self.of_kind(POSITIONAL)
        given = [keywords.pop(each.name, each.default) for each in leading]
        return [value for value in given if value is not REQUIRED] + extra, keywords


def from_code(function: FunctionType) -> list[Parameter]:
    code, annotations = function.__code__, annotations_of(function)
    kinds = [POSITIONAL] * code.co_posonlyargcount + [EITHER] * (code.co_argcount - code.co_posonlyargcount)
    kinds += [KEYWORD] * code.co_kwonlyargcount
    kinds += [
        kind for kind, flag in ((STAR, _STAR_FLAG), (STAR_STAR, _STAR_STAR_FLAG)) if code.co_flags & flag
    ]
    defaults = dict(
        zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
    )
    defaults.update(function.__kwdefaults__ or {})
    return [
        Parameter(name, kind, annotations.get(name, Any), defaults.get(name, REQUIRED))
        for name, kind in zip(code.co_varnames, kinds)
    ]


def _from_inspect(function: Callable[..., Any]) -> list[Parameter]:
    import inspect

    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # some built-ins do not say
        return [Parameter("args", STAR), Parameter("kwargs", STAR_STAR)]
    return [
        Parameter(
            each.name,
            each.kind,
            Any if each.annotation is each.empty else each.annotation,
            REQUIRED if each.default is each.empty else each.default,
        )
        for each in found
    ]
