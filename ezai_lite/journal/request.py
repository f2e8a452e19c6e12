"""The request that follows from a run's state. The loop sends it, and `store.request` rebuilds it."""

from __future__ import annotations

from ..core.completion import Request
from ..core.messages import Message
from .state import RunState

CONTINUE = (
    "Your reply was cut off at the output limit. Continue from exactly where it stopped; repeat nothing."
)


def next_request(base: Request, state: RunState, withheld: str = "") -> Request:
    """`base` has the instructions, tools and settings. `withheld` is cut text that is not journaled."""
    messages = [*base.messages, *state.context]
    if so_far := state.partial + withheld:
        messages += [Message.assistant(so_far), Message.user(CONTINUE)]
    settings = base.settings
    # Forced on every turn, a tool would be called for ever.
    if settings.tool_choice not in (None, "auto", "none") and not is_agents_first_turn(state):
        settings = settings._replace(tool_choice=None)
    return Request(base.model, messages, base.tools, settings, base.output_schema, memo=base.memo)


def is_agents_first_turn(state: RunState) -> bool:
    """Whether the agent in control has yet to reply."""
    if not state.turns and "fork" in state.start:
        return state.start["fork"]["is_agents_first_turn"]
    return state.turns == state.turns_at_handoff
