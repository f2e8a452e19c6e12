"""Fits settings to what a model takes, by its catalog entry and its server's rules.

Settings are changed only where the model is known to refuse them; an unknown model gets them all.
"""

from __future__ import annotations

from collections.abc import Callable
from urllib.parse import quote

from .. import models
from ..core.completion import Settings
from ..models import Model
from .rules import EFFORTS, Rules

# What an effort means to the models that take a number of tokens instead.
THINKING_TOKENS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 24576}


def fit(
    settings: Settings, model: Model, rules: Rules, with_tools: bool, warn: Callable[..., None]
) -> Settings:
    """`settings` as this model takes them. `warn` is `Codec.leave_out`."""

    def drop(field: str, why: str = "") -> None:
        nonlocal settings
        if getattr(settings, field) is not None:
            warn(model, f"{field}={getattr(settings, field)!r}{why}")
            settings = settings._replace(**{field: None})  # type: ignore[arg-type, unused-ignore]

    if not with_tools and "tools" not in (settings.extra or ()):
        settings = settings._replace(tool_choice=None)
    if settings.reasoning is not None:
        effort = nearest_effort(settings.reasoning, model, rules)
        if effort is None:
            drop("reasoning")
        elif effort != settings.reasoning:
            warn(model, f"reasoning={settings.reasoning!r}", f"{effort!r} is sent instead")
            settings = settings._replace(reasoning=effort)
    if settings.max_tokens and rules.max_output and settings.max_tokens > rules.max_output:
        settings = settings._replace(max_tokens=rules.max_output)
    reasons = model.has("reasons_by_default") if settings.reasoning is None else settings.reasoning != "none"
    for field in ("temperature", "top_p"):
        if model.has("rejects_sampling") or field in rules.without:
            drop(field)
        elif reasons and model.has("rejects_sampling_while_reasoning"):
            drop(field, " while reasoning")
    if settings.temperature is not None and model.has("rejects_both_sampling"):
        drop("top_p", " together with temperature")
    forced = settings.tool_choice not in ("auto", "none")
    if forced and (model.has("rejects_forced_tool") or "forced_tool" in rules.without):
        drop("tool_choice")
    if forced and settings.tool_choice not in (None, "required") and "named_tool" in rules.without:
        warn(model, f"tool_choice={settings.tool_choice!r}", "'required' is sent instead")
        settings = settings._replace(tool_choice="required")
    return settings


def nearest_effort(asked: str, model: Model, rules: Rules) -> str | None:
    """The effort that the model takes and that is nearest to `asked`, the cheaper of two; `None` if none."""
    taken = [effort for effort in rules.efforts if not model.has(f"rejects_effort_{effort}")]
    if not taken or model.has("rejects_effort") or cannot_reason(model):
        return None
    if asked not in EFFORTS:  # a word of the vendor's own
        return asked
    return min(taken, key=lambda effort: abs(EFFORTS.index(effort) - EFFORTS.index(asked)))


def cannot_reason(model: Model) -> bool:
    if model.id.startswith("ft:"):  # a fine-tune: ft:base:owner:suffix:id
        model = models.lookup(model.provider, model.id.split(":")[1]) or model
    if model.has("reasoning") or not model.capabilities:
        return False
    return models.lookup(model.provider, model.id) is not None


def gemini_resource(model: Model) -> str:
    return quote(model.id if model.id.startswith(("models/", "tunedModels/")) else f"models/{model.id}")
