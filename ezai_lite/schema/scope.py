"""What the names in an annotation mean. Only the annotations that are needed are ever evaluated."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, ForwardRef, get_origin

from ..core.errors import ConfigError
from ..core.run_context import RunContext


def annotations_of(owner: Any) -> dict[str, Any]:
    """The unevaluated annotations of a function, or of one class without its bases."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)
    return dict(vars(owner).get("__annotations__", {}) if isinstance(owner, type) else owner.__annotations__)


def form_of(annotation: Any) -> str:
    """The name of a `typing` construct, the same for every version and for `typing_extensions`."""
    origin = get_origin(annotation)
    if getattr(origin, "__module__", "") not in ("types", "typing", "typing_extensions"):
        return ""
    name: str = getattr(origin, "_name", None) or getattr(origin, "__name__", "")
    return name.replace("UnionType", "Union")


class Scope:
    """The names that a function or a class could see where it was defined."""

    def __init__(self, owner: Any = None, outer: Scope | None = None) -> None:
        self.owner = owner
        self.outer = outer
        self.variables: dict[Any, Any] = {}  # what a generic class's type variables stand for
        self._names: dict[str, Any] | None = None

    def evaluate(self, annotation: Any) -> Any:
        """A quoted annotation's value; any other as it is."""
        if not isinstance(annotation, (str, ForwardRef)):
            return annotation
        text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
        # An inherited TypedDict key remembers its own module.
        module = sys.modules.get(getattr(annotation, "__forward_module__", None) or "")
        names = {**self.names(), **vars(module), **self._enclosing()} if module else self.names()
        try:
            try:
                return eval(text, names)
            except TypeError:
                from .old_unions import evaluate

                return evaluate(text, names)
        except NameError as error:
            raise ConfigError(
                f"cannot resolve the annotation {text!r}: {error}; define or import it earlier, "
                "at the top level of the module and outside `if TYPE_CHECKING`"
            ) from error
        except Exception as error:
            raise ConfigError(f"the annotation {text!r} is not a type: {error}") from error

    def names(self) -> dict[str, Any]:
        if self._names is None:
            module = sys.modules.get(getattr(self.owner, "__module__", ""))
            self._names = {
                "RunContext": RunContext,  # linters move this import under TYPE_CHECKING
                **(self.outer.names() if self.outer else {}),
                **getattr(self.owner, "__globals__", getattr(module, "__dict__", {})),
            }
            self._names.update(self._enclosing())
        return self._names

    def _enclosing(self) -> dict[str, Any]:
        """Names from the classes and functions around the owner, as far as they can still be found."""
        owner = self.owner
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
