"""One timed step of a run."""

from __future__ import annotations

from typing import Any

from .tuples import NamedTuple


class Span(NamedTuple):
    """Spans are listed parent first; `depth` gives the tree. `started_at` is a `time.time()` value.

    `attributes` is JSON that names and counts things. It never holds a prompt, an argument or a result.
    """

    name: str
    depth: int
    started_at: float
    duration_s: float
    attributes: dict[str, Any]
