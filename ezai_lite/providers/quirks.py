"""Facts about vendors that more than one module needs.

Settings are left out only where the catalog knows a model to refuse them; an unknown model gets them all.
"""

from __future__ import annotations

from collections.abc import Callable
from urllib.parse import quote

from .. import models
from ..core.completion import Settings
from ..models import Model

# What an effort means to the models that take a number of tokens instead.
THINKING_TOKENS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 24576}
# All that OpenAI and Anthropic read. Any other image in a history would have every later request refused.
MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def fit(
    settings: Settings, model: Model, with_tools: bool, leave_out: Callable[[Model, str], None]
) -> Settings:
    """`settings` as this model takes them. `leave_out` hears of each that was dropped."""

    def drop(field: str, why: str = "") -> None:
        nonlocal settings
        if getattr(settings, field) is not None:
            leave_out(model, f"{field}={getattr(settings, field)!r}{why}")
            settings = settings._replace(**{field: None})  # type: ignore[arg-type, unused-ignore]

    if not with_tools and "tools" not in (settings.extra or ()):
        settings = settings._replace(tool_choice=None)
    if model.has(f"rejects_effort_{settings.reasoning}") or cannot_reason(model):
        drop("reasoning")
    reasons = model.has("reasons_by_default") if settings.reasoning is None else settings.reasoning != "none"
    if model.has("rejects_sampling") or (reasons and model.has("rejects_sampling_while_reasoning")):
        why = "" if model.has("rejects_sampling") else " while reasoning"
        drop("temperature", why)
        drop("top_p", why)
    if settings.temperature is not None and model.has("rejects_both_sampling"):
        drop("top_p", " together with temperature")
    if settings.tool_choice not in ("auto", "none") and model.has("rejects_forced_tool"):
        drop("tool_choice")
    return settings


def cannot_reason(model: Model) -> bool:
    if model.id.startswith("ft:"):  # a fine-tune: ft:base:owner:suffix:id
        model = models.lookup(model.provider, model.id.split(":")[1]) or model
    if model.has("reasoning") or not model.capabilities:
        return False
    return models.lookup(model.provider, model.id) is not None


def gemini_resource(model: Model) -> str:
    return quote(model.id if model.id.startswith(("models/", "tunedModels/")) else f"models/{model.id}")
