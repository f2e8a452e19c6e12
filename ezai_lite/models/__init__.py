"""The catalog of models: windows, output limits, capabilities and prices.

A vendor's table is imported when that vendor is first looked up, and the constants when first named.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .index import PROVIDERS, catalog, get, lookup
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
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import constants

        return getattr(constants, name)

    def __dir__():
        return __all__
