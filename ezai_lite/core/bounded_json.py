"""JSON from a stranger, read within bounds.

A limit on bytes does not bound memory: `[],` is 3 bytes of text and 64 as a list. So the values are counted
before any is made.
"""

from __future__ import annotations

import json
from typing import Any

MAX_VALUES = 500_000  # at most about 60 MB once parsed
MAX_DEPTH = 100

_PIECE_CHARS = 65_536


class TooLarge(ValueError):
    """The JSON is past a limit. The text, such as "nested too deeply", follows "JSON that is"."""


class TooDeep(TooLarge):
    """The limit is that on nesting."""


def loads(data: bytes | bytearray | str, *, max_depth: int | None = MAX_DEPTH, **options: Any) -> Any:
    """As `json.loads`, for UTF-8. Without `max_depth`, the interpreter's own limit applies."""
    try:
        if len(data) > MAX_VALUES and _too_many_values(data):
            raise TooLarge(f"over the limit of {MAX_VALUES:,} keys and values")
        text = data if isinstance(data, str) else data.decode("utf-8-sig", "surrogatepass")
        value = json.loads(text, **options)
    except RecursionError:
        raise TooDeep("nested too deeply") from None
    except MemoryError:  # one emoji makes a whole text take four bytes a character
        raise TooLarge("too large for the memory that is left") from None
    if max_depth is not None and _deeper_than(max_depth, value):
        raise TooDeep(f"nested deeper than the limit of {max_depth}")
    return value


def _too_many_values(data: bytes | bytearray | str) -> bool:
    """Every key and value but the outermost follows one of `[{,:`, so count those that are outside strings.

    Going piece by piece keeps the copies small, and stops early.
    """
    count, in_string, carried = 0, 0, ""
    for start in range(0, len(data), _PIECE_CHARS):
        raw = data[start : start + _PIECE_CHARS]
        piece = raw if isinstance(raw, str) else raw.decode("latin-1")  # only ASCII matters here
        piece = (carried + piece).replace("\\\\", "").replace('\\"', "")
        carried = "\\" if piece.endswith("\\") else ""  # an escape that ends in the next piece
        parts = piece.split('"')
        count += sum(map("".join(parts[in_string::2]).count, "[{,:"))
        if count > MAX_VALUES:
            return True
        in_string = (in_string + len(parts) - 1) % 2
    return False


def _deeper_than(limit: int, value: object) -> bool:
    level: list[Any] = [[value]]
    for _ in range(limit + 1):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inside for item in items if isinstance(item, (dict, list))]
        if not level:
            return False
    return True
