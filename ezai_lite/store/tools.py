"""Tools that let the model edit the current user's memory. It enters every prompt, hence the limits."""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import Any

from ..core.errors import ToolError
from ..core.run_context import RunContext
from ..tools import tool

MAX_FACTS = 200
MAX_KEY_CHARS = 200
MAX_FACT_CHARS = 2_000


def _memory(ctx: RunContext) -> MutableMapping[str, Any]:
    if ctx.memory is None:
        raise ToolError("There is no user memory in this run: it needs a store and a user_id.")
    return ctx.memory


@tool(idempotent=True)
def remember(key: str, value: str, ctx: RunContext) -> str:
    """Save a fact about the user for later conversations.

    Args:
        key: A short name for the fact. Using it again replaces the fact.
        value: The fact.
    """
    memory = _memory(ctx)
    if len(key) > MAX_KEY_CHARS or len(value) > MAX_FACT_CHARS:
        raise ToolError(f"A key may have {MAX_KEY_CHARS} characters and a fact {MAX_FACT_CHARS}; shorten it.")
    if key not in memory and len(memory) >= MAX_FACTS:
        raise ToolError(f"Memory is limited to {MAX_FACTS} facts; forget one first.")
    memory[key] = value
    return "Saved."


@tool(idempotent=True)
def forget(key: str, ctx: RunContext) -> str:
    """Delete a saved fact about the user.

    Args:
        key: The name that the fact was saved under.
    """
    missing = object()
    return "No fact has that key." if _memory(ctx).pop(key, missing) is missing else "Forgotten."
