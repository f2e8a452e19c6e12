"""A result that is more than a short text, as text within a limit and as files."""

from __future__ import annotations

import json
from typing import Any

from ..core.content import MAX_FILE_BYTES, File, Lazy
from ..core.errors import ConfigError
from ..core.messages import encodable
from ..schema.values import to_json


def render_any(value: Any, limit: int) -> tuple[str | File, ...]:
    """Text stays text, Files are read, and all else becomes JSON. `limit` bounds the text in all.

    A file deeper in the value is named at its place in the JSON, and attached after it.
    """
    mixed = isinstance(value, (list, tuple)) and any(isinstance(item, File) for item in value)
    parts: list[str | File] = []
    nested: list[File] = []
    size = 0

    def attach(inner: Any) -> str | None:
        try:
            content = _content(inner)
        except ConfigError as error:  # the rest of the result is still good
            return f"[not attached: {error}]"
        if not isinstance(content, File):
            return content
        nested.append(content)
        return f"[attachment {len(nested)}: {content.name}, {content.media_type}]"

    for item in value if mixed else [value]:
        part = _content(item)
        if isinstance(part, File):
            parts.append(part)
            continue
        part = item if part is None else part
        plain = to_json(part, max_items=limit + 1, attach=attach)  # no item takes less than a character
        if isinstance(part, str) and isinstance(plain, str):
            text = plain
        else:
            text = json.dumps(plain, ensure_ascii=False)
        if size <= limit:
            parts.append(encodable(text[: limit - size]))
            if size + len(text) > limit:
                parts[-1] = f"{parts[-1]}\n[truncated: the result was cut at {limit:,} characters]"
        size += len(text)
    return (*parts, *nested)


def _content(value: Any) -> str | File | None:
    """What a File, a Lazy, or the bytes of an image or a PDF stand for. None for any other value."""
    if isinstance(value, (File, Lazy)):
        return value.resolve()
    if isinstance(value, bytes) and len(value) <= MAX_FILE_BYTES:
        file = File(data=value)
        if not file.media_type.startswith("text/"):
            return file
    return None
