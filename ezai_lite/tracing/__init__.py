"""Tracers: hooks that show, log or export what runs do.

Every run imports this package for its spans, so each name is imported only when it is first used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .console import ConsoleTracer, format_spans, plain
    from .hooks import Recorder, Tee
    from .logs import LogTracer
    from .otel import OTelTracer

__all__ = ["ConsoleTracer", "LogTracer", "OTelTracer", "Recorder", "Tee", "format_spans", "plain"]

_HOMES = {"LogTracer": ".logs", "OTelTracer": ".otel", "Recorder": ".hooks", "Tee": ".hooks"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, ".console"), __name__), name)
