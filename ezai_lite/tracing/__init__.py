"""Tracers: hooks that show, log or export what runs do. Each is imported when it is first used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.exports import lazy_exports

if TYPE_CHECKING:
    from .console import ConsoleTracer, format_spans, plain
    from .hooks import Recorder, Tee
    from .logs import LogTracer
    from .otel import OTelTracer
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".console": "ConsoleTracer format_spans plain",
            ".hooks": "Recorder Tee",
            ".logs": "LogTracer",
            ".otel": "OTelTracer",
        },
    )

__all__ = ["ConsoleTracer", "LogTracer", "OTelTracer", "Recorder", "Tee", "format_spans", "plain"]
