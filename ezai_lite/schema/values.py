"""Any Python value as JSON. The work is bounded, and what has no JSON form becomes readable text."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sized
from enum import Enum
from typing import Any

MAX_DEPTH = 100
MAX_ITEMS = 1_000_000
_CUT = "[cut: too many items]"


def encodable(text: str) -> str:
    """Lone surrogates, as in badly named files, would fail every later encoding."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def to_json(value: Any, *, max_items: int = MAX_ITEMS) -> Any:
    """A value that `json.dumps` accepts. Cycles, and what lies beyond the limits, become markers."""
    return _Walk(max_items).visit(value)


class _Walk:
    def __init__(self, items_left: int) -> None:
        self.items_left = items_left
        self.inside: set[int] = set()

    def visit(self, value: Any) -> Any:
        self.items_left -= 1
        if isinstance(value, Enum):
            value = value.value
        if value is None or isinstance(value, (str, bool)):
            return value
        if isinstance(value, int):
            return value if value.bit_length() < 14_000 else hex(value)  # Python prints 4,300 digits at most
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value)
        if id(value) in self.inside:
            return "[circular]"
        if len(self.inside) >= MAX_DEPTH:
            return "[cut: too deep]"
        self.inside.add(id(value))
        try:
            return self.expand(value if type(value) in (dict, list) else _simplify(value))
        except Exception as error:  # the work that made this value is done, and must not look failed
            return f"[unreadable {type(value).__name__}: {type(error).__name__}]"
        finally:
            self.inside.remove(id(value))

    def expand(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return self.mapping(value)
        if isinstance(value, str) or not isinstance(value, Iterable):
            return self.visit(value)
        items: list[Any] = []
        for item in value:
            if self.items_left <= 0:
                return [*items, _CUT]
            items.append(self.visit(item))
        if isinstance(value, (set, frozenset)):  # their order differs between processes
            items.sort(key=lambda item: (0, item) if isinstance(item, (int, float)) else (1, str(item)))
        return items

    def mapping(self, value: Mapping[Any, Any]) -> dict[str, Any]:
        made: dict[str, Any] = {}
        for key, item in value.items():
            if self.items_left <= 0:
                return {**made, "...": _CUT}
            name = key if type(key) is str else self.visit(key)
            name = name if isinstance(name, str) else json.dumps(name, ensure_ascii=False)
            if name in made:  # 1 and "1" are two keys
                name = f"{name} ({len(made) + 1})"
            made[name] = self.visit(item)
        return made


def _simplify(value: Any) -> Any:
    """A mapping, an iterable or a scalar with the same content. Nothing is imported to recognise a class."""
    kind = type(value)
    if isinstance(value, (bytes, bytearray)):
        return value.decode("utf-8", "replace")
    if hasattr(kind, "model_dump"):
        if hasattr(kind, "__pydantic_serializer__"):
            return value.model_dump(mode="json", by_alias=True)
        return value.model_dump()
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(value, field.name) for field in fields(value)}
    for method in ("_asdict", "isoformat", "to_dict", "tolist"):
        if hasattr(kind, method):
            return getattr(value, method)()
    if isinstance(value, Iterator) or (isinstance(value, Iterable) and isinstance(value, Sized)):
        return dict(value) if hasattr(kind, "keys") and not isinstance(value, Mapping) else value
    if isinstance(value, BaseException):
        return f"{kind.__name__}: {value}"
    text = str(value)
    if text == object.__repr__(value):  # an address tells the model nothing
        attributes = getattr(value, "__dict__", {})
        return {key: item for key, item in attributes.items() if key[:1] != "_"} or kind.__name__
    return text
