"""Models behind one small Protocol. A vendor's code is imported only when it is asked for."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..core.completion import Completion, Delta, Request
from .choice import Provider, resolve

if TYPE_CHECKING:
    from .anthropic import Anthropic
    from .embeddings import Embeddings
    from .fallback import Fallback
    from .gemini import Gemini
    from .ollama import Ollama
    from .openai import XAI, OpenAI, OpenRouter

__all__ = [
    "XAI",
    "Anthropic",
    "Completion",
    "Delta",
    "Embeddings",
    "Fallback",
    "Gemini",
    "Ollama",
    "OpenAI",
    "OpenRouter",
    "Provider",
    "Request",
    "resolve",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "openai" if name in ("OpenRouter", "XAI") else name.lower()
        return getattr(import_module(f".{module}", __name__), name)
