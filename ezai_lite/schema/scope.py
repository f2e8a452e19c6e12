"""What the names in an annotation mean. Only the annotations that are needed are ever evaluated."""

from __future__ import annotations

import sys
from typing import Any, ForwardRef, get_origin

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
        from .quoted import enclosing_names, evaluate

        text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
        # An inherited TypedDict key remembers its own module.
        module = sys.modules.get(getattr(annotation, "__forward_module__", None) or "")
        names = {**self.names(), **vars(module), **enclosing_names(self.owner)} if module else self.names()
        return evaluate(text, names)

    def names(self) -> dict[str, Any]:
        if self._names is None:
            from .quoted import enclosing_names

            module = sys.modules.get(getattr(self.owner, "__module__", ""))
            self._names = {
                "RunContext": RunContext,  # linters move this import under TYPE_CHECKING
                **(self.outer.names() if self.outer else {}),
                **getattr(self.owner, "__globals__", getattr(module, "__dict__", {})),
            }
            self._names.update(enclosing_names(self.owner))
        return self._names
