"""The catalog of models: windows, output limits, capabilities and prices.

A vendor's table is imported when that vendor is first looked up, and the constants when first named.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.exports import lazy_exports
from .index import PROVIDERS, get, lookup
from .model import Model

__all__ = [
    "PROVIDERS",
    "XAI",
    "Anthropic",
    "Gemini",
    "Model",
    "OpenAI",
    "OpenRouter",
    "catalog",
    "get",
    "lookup",
]

if TYPE_CHECKING:
    from .constants import XAI, Anthropic, Gemini, OpenAI, OpenRouter
    from .listing import catalog
else:
    __getattr__ = lazy_exports(
        __name__, {".constants": "Anthropic Gemini OpenAI OpenRouter XAI", ".listing": "catalog"}
    )

    def __dir__():  # a notebook completes from this
        return sorted({*globals(), *__all__})
