"""Which reasoning efforts a model takes."""

from __future__ import annotations

from .. import models
from ..models import Model
from .rules import EFFORTS, Rules

# What an effort means to the models that take a number of tokens instead.
THINKING_TOKENS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 24576}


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
