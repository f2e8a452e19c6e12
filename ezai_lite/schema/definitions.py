"""The `$defs` of one schema: the types that contain themselves, and so cannot be written inline."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .shape import Shape


class Definitions:
    def __init__(self) -> None:
        self._shapes: dict[Any, Shape] = {}
        self._references: dict[Any, str] = {}
        self._open: set[Any] = set()
        self._schemas: dict[str, dict[str, Any]] = {}

    def named(self, key: Any, title: str, build: Callable[[], Shape]) -> Shape:
        if key in self._open:
            if key not in self._references:
                name = "".join(filter(str.isalnum, title.encode("ascii", "ignore").decode())) or "Type"
                taken = name in self._references.values()
                self._references[key] = f"{name}_{len(self._references)}" if taken else name
            reference = {"$ref": f"#/$defs/{self._references[key]}"}
            return Shape(reference, lambda value, spot: self._shapes[key].read(value, spot))
        if key not in self._shapes:
            self._open.add(key)
            shape = build()
            self._open.remove(key)
            if key in self._references:
                self._schemas[self._references[key]] = shape.schema
                shape = Shape({"$ref": f"#/$defs/{self._references[key]}"}, shape.read)
            self._shapes[key] = shape
        return self._shapes[key]

    def added_to(self, root: dict[str, Any]) -> dict[str, Any]:
        """Vendors refuse a `$ref` at the top, so there the definition itself stands."""
        if not self._schemas:
            return root
        schema = self._schemas.get(root.get("$ref", "").rpartition("/")[2], root)
        return {**schema, "$defs": self._schemas}
