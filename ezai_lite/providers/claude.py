"""What Claude asks of a request, in whichever format it is reached."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..core.completion import Settings
from ..models import Model
from .codec import JSON, to_json
from .efforts import THINKING_TOKENS
from .rules import Rules

DEFAULT_MAX_TOKENS = 16_384
MIN_THINKING_TOKENS = 1024
MAX_UNIONS = 16
MAX_OPTIONAL = 24


def thinking(settings: Settings, model: Model, rules: Rules, warn: Callable[[Model, str], None]) -> JSON:
    """`max_tokens`, which is required, and the reasoning that must fit inside it."""
    effort, cap = settings.reasoning, settings.max_tokens
    most = model.max_output or (4096 if "claude-3" in model.id else DEFAULT_MAX_TOKENS)
    most = min(most, rules.max_output or most)
    body: JSON = {"max_tokens": cap or min(most, DEFAULT_MAX_TOKENS)}
    if effort is None:
        return body
    if effort == "none":
        return {**body, "thinking": {"type": "disabled"}}
    if not model.has("thinking_budget"):
        level = "low" if effort == "minimal" else effort
        return {**body, "thinking": {"type": "adaptive"}, "output_config": {"effort": level}}
    budget = THINKING_TOKENS.get(effort, 0)
    cap = cap or min(most, budget + DEFAULT_MAX_TOKENS)
    if not budget or cap <= MIN_THINKING_TOKENS:
        warn(model, f"reasoning={effort!r} with max_tokens={cap}")
        return body
    budget = max(MIN_THINKING_TOKENS, budget if budget < cap else cap // 2)
    return {"max_tokens": cap, "thinking": {"type": "enabled", "budget_tokens": budget}}


def grammar(schema: JSON) -> JSON | None:
    """The schema as Anthropic can enforce it: closed, without cycles, and with few unions."""
    from .schemas import FORMATS, inlined, strict

    flat, whole = inlined(schema)
    closed = strict(flat, (*FORMATS, "uri"), MAX_OPTIONAL) if whole else None
    unions = len(re.findall(r'"(anyOf|type)":\[', to_json(closed)))
    return closed if unions <= MAX_UNIONS else None


def schema_in_words(schema: JSON) -> str:
    """What is added to the instructions for a schema that has no `grammar`."""
    return f"\n\nAnswer with nothing but JSON that fits this schema: {to_json(schema)}"


def binds(model: Model) -> bool:
    """Whether thinking is valid only after an unchanged prefix. An unknown model is most likely a new one."""
    return model.has("binds_thinking") or not model.capabilities
