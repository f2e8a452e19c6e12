"""What a tool returned, as the model will see it: text that can be encoded, within a limit, and files."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.messages import encodable

if TYPE_CHECKING:
    from ..core.content import File

MAX_RESULT_CHARS = 100_000


def render(value: Any, max_chars: int | None = None) -> tuple[str | File, ...]:
    limit = MAX_RESULT_CHARS if max_chars is None else max_chars
    if type(value) is str and len(value) <= limit:
        return (encodable(value),)
    from .rendering import render_any

    return render_any(value, limit)
