"""What a tool returned, as the model will see it: text that can be encoded, within a limit, and files."""

from __future__ import annotations

import json
from typing import Any

from ..core.content import File
from ..schema.values import encodable, to_json

MAX_RESULT_CHARS = 100_000


def render(value: Any, max_chars: int | None = None) -> tuple[str | File, ...]:
    """Text stays text, Files are read, and all else becomes JSON. `max_chars` bounds the text in all."""
    limit = MAX_RESULT_CHARS if max_chars is None else max_chars
    mixed = isinstance(value, (list, tuple)) and any(isinstance(item, File) for item in value)
    parts: list[str | File] = []
    size = 0
    for item in value if mixed else [value]:
        part = item.resolve() if isinstance(item, File) else item
        if isinstance(part, File):
            parts.append(part)
            continue
        plain = to_json(part, max_items=limit + 1)  # no item takes less than a character
        text = (
            plain
            if isinstance(part, str) and isinstance(plain, str)
            else json.dumps(plain, ensure_ascii=False)
        )
        if size <= limit:
            parts.append(encodable(text[: limit - size]))
            if size + len(text) > limit:
                parts[-1] = f"{parts[-1]}\n[truncated: the result was cut at {limit:,} characters]"
        size += len(text)
    return tuple(parts)
