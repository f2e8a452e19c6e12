"""What the agent in control brings to each request. It is worked out once an invocation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from ..core.completion import ToolSpec
from ..core.messages import Message

if TYPE_CHECKING:
    from .output import Output
    from .run import Run

T = TypeVar("T")


class Setup:
    def __init__(self, run: Run) -> None:
        agent = run.agent
        self.system = agent.context.system(agent.instructions, agent.skills_catalog, run.context())
        self.tools: tuple[ToolSpec, ...] = agent.specs
        self.output = expected_output(run)
        self.output_schema = None
        if self.output:
            native = getattr(run.provider, "native_output", None)
            if native and native(run.model, bool(self.tools)):
                self.output_schema = self.output.schema
            else:
                self.tools += (self.output.tool,)
        # Whoever answers, the promises of those who handed over still hold.
        self.guardrails = distinct(g for agent in reversed(run.lineup) for g in agent.output_guardrails)
        self.memo: dict[Any, Any] = {}
        self.last_reply: Message | None = None
        self.can_summarise = True


def expected_output(run: Run) -> Output | None:
    """The answering agent's `output_type`, or else the nearest one among those who handed over."""
    return next((agent.output for agent in reversed(run.lineup) if agent.output), None)


def distinct(functions: Iterable[T]) -> list[T]:
    """A function that several agents of a team share applies once. Not every callable can be hashed."""
    kept: list[T] = []
    for function in functions:
        if function not in kept:
            kept.append(function)
    return kept
