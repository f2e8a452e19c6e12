"""Models behind one small Protocol. A vendor's code is imported only when it is asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.completion import Completion, Delta, Request, ToolSpec
from ..core.exports import lazy_exports
from .choice import resolve
from .interface import FullProvider, Provider

if TYPE_CHECKING:
    from .anthropic import Anthropic
    from .azure import Azure
    from .bedrock import Bedrock
    from .compatible import Compatible
    from .embeddings import Embeddings
    from .fallback import Fallback
    from .gemini import Gemini
    from .ollama import Ollama
    from .openai import OpenAI
    from .openrouter import OpenRouter
    from .vertex import Vertex
    from .xai import XAI
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".anthropic": "Anthropic",
            ".azure": "Azure",
            ".bedrock": "Bedrock",
            ".compatible": "Compatible",
            ".embeddings": "Embeddings",
            ".fallback": "Fallback",
            ".gemini": "Gemini",
            ".ollama": "Ollama",
            ".openai": "OpenAI",
            ".openrouter": "OpenRouter",
            ".vertex": "Vertex",
            ".xai": "XAI",
        },
    )

__all__ = [
    "XAI",
    "Anthropic",
    "Azure",
    "Bedrock",
    "Compatible",
    "Completion",
    "Delta",
    "Embeddings",
    "Fallback",
    "FullProvider",
    "Gemini",
    "Ollama",
    "OpenAI",
    "OpenRouter",
    "Provider",
    "Request",
    "ToolSpec",
    "Vertex",
    "resolve",
]
