"""Fits settings to what a model takes, by its catalog entry and its server's rules.

Settings are changed only where the model is known to refuse them; an unknown model gets them all.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from urllib.parse import quote

from ..core.completion import Request, Settings
from ..models import Model
from .efforts import nearest_effort
from .rules import Rules


def fit(
    request: Request, model: Model, rules: Rules, offered: Collection[str], warn: Callable[..., None]
) -> Settings:
    """The request's settings as this model takes them.

    `offered` names the tools that are sent, besides the hosted ones. `warn` is `Codec.leave_out`.
    """
    settings = request.settings
    usable = [*offered, *(spec.name for spec in request.tools if spec.hosted is not None)]
    if settings.tool_choice not in usable and any(
        spec.name == settings.tool_choice for spec in request.tools
    ):
        settings = settings._replace(tool_choice=None)  # that tool was left out

    def drop(field: str, why: str = "") -> None:
        nonlocal settings
        if getattr(settings, field) is not None:
            warn(model, f"{field}={getattr(settings, field)!r}{why}")
            settings = settings._replace(**{field: None})  # type: ignore[arg-type, unused-ignore]

    if not usable and "tools" not in (settings.extra or ()):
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


def gemini_resource(model: Model) -> str:
    return quote(model.id if model.id.startswith(("models/", "tunedModels/")) else f"models/{model.id}")
