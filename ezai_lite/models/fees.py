"""What the vendors charge for their hosted tools, on top of tokens. Written by hand, from litellm's data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .model import Model

if TYPE_CHECKING:
    from ..core.completion import ToolSpec

# What a search adds to the prompt is not known beforehand. Recorded ones added up to this many tokens.
PAGE_TOKENS = 10_000

_SEARCH_USD = 0.010
_SEARCH_USD_AT_AZURE_AND_GOOGLE = 0.014
_GROUNDED_PROMPT_USD = 0.035  # before Gemini 3, however many searches it took
_CONTAINER_USD = 0.03  # OpenAI's. Gemini's code costs only tokens, and Anthropic bills by the month.


def fees(model: Model, searches: int, containers: int) -> float:
    """USD for one reply's web searches, and for the new containers that its code ran in."""
    if re.search(r"gemini-[12]\.", model.id):
        return _GROUNDED_PROMPT_USD if searches else 0.0
    if model.provider == "anthropic" or "claude" in model.id:
        return searches * _SEARCH_USD
    if model.provider == "gemini" or "gemini" in model.id:
        return searches * _SEARCH_USD_AT_AZURE_AND_GOOGLE
    each = _SEARCH_USD_AT_AZURE_AND_GOOGLE if model.provider == "azure" else _SEARCH_USD
    return searches * each + containers * _CONTAINER_USD


def to_set_aside(model: Model, tools: Sequence[ToolSpec]) -> float:
    """USD that a budget keeps free for one request's hosted tools: all their fees, and the pages found."""
    hosted = {spec.name: spec.hosted for spec in tools if spec.hosted is not None}
    searches = hosted.get("web_search", {}).get("max_uses", 0)
    return fees(model, searches, "code_execution" in hosted) + model.max_cost(searches * PAGE_TOKENS, 0)
