"""Evaluating an annotation that is text, with the names that were in reach where it was written."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from ..core.errors import ConfigError


def evaluate(text: str, names: dict[str, Any]) -> Any:
    try:
        try:
            return eval(text, names)
        except TypeError:
            from .old_unions import evaluate as with_old_unions

            return with_old_unions(text, names)
    except NameError as error:
        raise ConfigError(
            f"cannot resolve the annotation {text!r}: {error}; define or import it earlier, "
            "at the top level of the module and outside `if TYPE_CHECKING`"
        ) from error
    except Exception as error:
        raise ConfigError(f"the annotation {text!r} is not a type: {error}") from error


def enclosing_names(owner: Any) -> dict[str, Any]:
    """Names from the classes and functions around the owner, as far as they can still be found."""
    found: dict[str, Any] = {}
    around = getattr(owner, "__qualname__", "").split(".")[:-1]
    frame: FrameType | None = sys._getframe() if around else None
    while frame:
        if frame.f_code.co_name in around and frame.f_globals.get("__name__") == owner.__module__:
            found = {**frame.f_locals, **found}
        frame = frame.f_back
    for index, cell in enumerate(getattr(owner, "__closure__", None) or ()):
        try:
            found[owner.__code__.co_freevars[index]] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    holder = sys.modules.get(getattr(owner, "__module__", ""))
    for name in around:
        holder = getattr(holder, name, None)
        found.update(_classes_in(holder))
    found.update((variable.__name__, variable) for variable in getattr(owner, "__type_params__", ()))
    if isinstance(owner, type):
        found.update({owner.__name__: owner, **_classes_in(owner)})
    return found


def _classes_in(holder: Any) -> dict[str, Any]:
    # Not every attribute: in `date: date = None` the default would hide the type.
    return {name: item for name, item in getattr(holder, "__dict__", {}).items() if isinstance(item, type)}
