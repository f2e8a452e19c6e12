"""Any Python value as JSON. The work is bounded, and what has no JSON form becomes readable text."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any

from ..core.numbers import MAX_DEPTH

MAX_ITEMS = 1_000_000
CUT = "[cut: too many items]"
_MAX_HEX_BYTES = 64  # enough for a digest or an id


def to_json(
    value: Any, *, max_items: int = MAX_ITEMS, attach: Callable[[Any], str | None] | None = None
) -> Any:
    """A value that `json.dumps` accepts. Cycles, and what lies beyond the limits, become markers.

    `attach` is offered each object that is not plain JSON. If it gives a text, that stands for the object.
    """
    return _Walk(max_items, attach).visit(value)


class _Walk:
    def __init__(self, items_left: int, attach: Callable[[Any], str | None] | None) -> None:
        self.attach = attach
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
            return self.expand(value)
        except Exception as error:  # the work that made this value is done, and must not look failed
            return f"[unreadable {type(value).__name__}: {type(error).__name__}]"
        finally:
            self.inside.remove(id(value))

    def expand(self, value: Any) -> Any:
        if type(value) is dict:
            return self.mapping(value.items())
        if type(value) is list:
            return self.array(value)
        if self.attach and (mention := self.attach(value)) is not None:
            return mention
        if isinstance(value, bytes):
            return _bytes_as_text(value)
        from .objects import Pairs, simplify

        content = simplify(value)
        if isinstance(content, Pairs):
            return self.mapping(content.pairs)
        if isinstance(content, Mapping):
            return self.mapping(content.items())
        if isinstance(content, (str, bytes)) or not isinstance(content, Iterable):
            return self.visit(content)
        return self.array(content)

    def array(self, value: Iterable[Any]) -> list[Any]:
        items: list[Any] = []
        try:
            for item in value:
                if self.items_left <= 0:
                    return [*items, CUT]
                items.append(self.visit(item))
        except Exception as error:  # a cursor or a generator failed, after these items
            return [*items, f"[cut: {type(error).__name__} while reading the rest]"]
        if isinstance(value, (set, frozenset)):  # their order differs between processes
            items.sort(key=lambda item: (0, item) if isinstance(item, (int, float)) else (1, str(item)))
        return items

    def mapping(self, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        made: dict[str, Any] = {}
        for key, item in pairs:
            if self.items_left <= 0:
                return {**made, "...": CUT}
            name = key if type(key) is str else self.visit(key)
            name = name if isinstance(name, str) else json.dumps(name, ensure_ascii=False)
            while name in made:  # 1 and "1" are two keys, and a row may have two columns of one name
                name = f"{name} ({len(made) + 1})"
            made[name] = self.visit(item)
        return made


def _bytes_as_text(data: bytes) -> str:
    """Text with any stray byte spelled out. What is not text would be noise, so it becomes a short note."""
    undecodable = len(data) - len(data.decode("utf-8", "ignore").encode())
    if b"\0" not in data and undecodable * 5 <= len(data):
        return data.decode("utf-8", "backslashreplace")
    if len(data) <= _MAX_HEX_BYTES:
        return f"[{len(data)} bytes, in hex: {data.hex()}]"
    return f"[{len(data):,} bytes of binary data, not shown]"
