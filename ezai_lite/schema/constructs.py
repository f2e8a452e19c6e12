"""The Shape of an annotation that is more than a scalar: a container, or a construct of `typing`."""

from __future__ import annotations

import collections
from collections import abc
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args, get_origin

from ..core.errors import ConfigError
from . import compounds
from .scope import Scope, form_of
from .shape import Shape

if TYPE_CHECKING:
    from .classes import Describer


_ARRAYS: dict[Any, Any] = {
    **{kind: kind for kind in (list, tuple, set, frozenset, collections.deque)},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
}
_MAPS: dict[Any, Any] = {
    **dict.fromkeys((dict, abc.Mapping, abc.MutableMapping), dict),
    collections.OrderedDict: collections.OrderedDict,
}
_QUALIFIERS = ("Final", "Required", "NotRequired", "ReadOnly")


def construct_shape(describer: Describer, annotation: Any, scope: Scope) -> Shape:
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type) and (kind in _ARRAYS or kind in _MAPS):
        return _container(describer, annotation, kind, scope)
    form, arguments = form_of(annotation), get_args(annotation)
    if form == "Union":
        return compounds.union([describer.shape(option, scope) for option in arguments])
    if form == "Literal":
        return compounds.choice(arguments)
    if form in _QUALIFIERS:
        return describer.shape(arguments[0], scope)
    if get_origin(annotation) is Annotated:
        from .markers import marked

        return marked(describer.shape(arguments[0], scope), arguments[1:])
    if isinstance(annotation, TypeVar):
        return scope.variables.get(annotation) or describer.shape(annotation.__bound__ or Any, scope)
    if hasattr(annotation, "__supertype__"):  # a NewType
        return describer.shape(annotation.__supertype__, scope)
    if type(annotation).__name__ == "InitVar":
        return describer.shape(annotation.type, scope)
    from .classes import class_shape

    return class_shape(describer, annotation, scope)


def _container(describer: Describer, annotation: Any, kind: type, scope: Scope) -> Shape:
    arguments = get_args(annotation)
    if kind is tuple and hasattr(annotation, "__args__") and ... not in arguments:
        return compounds.row([describer.shape(item, scope) for item in arguments if item != ()])
    first, second = (
        describer.shape(item, scope) for item in [*(a for a in arguments if a is not ...), Any, Any][:2]
    )
    if _ARRAYS.get(kind) in (set, frozenset) and arguments:
        item = scope.evaluate(arguments[0])
        if (get_origin(item) or item).__hash__ is None:
            raise ConfigError(f"the items of {annotation} are not hashable; use a list")
    if kind in _ARRAYS:
        return compounds.array(first, _ARRAYS[kind])
    if any(each.get("type") in ("array", "object") for each in first.schema.get("anyOf", [first.schema])):
        raise ConfigError(f"the keys of {annotation} cannot be written in JSON; use a list of pairs")
    return compounds.mapping(first, second, _MAPS[kind])
