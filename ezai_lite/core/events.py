"""Everything that happens in a run. Hooks, streams, spans and tracers all read these and nothing else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from ..journal.result import Result
    from ..models import Model
    from .content import Content
    from .messages import Message, ToolCall
    from .usage import Usage


class Event:
    """Tell events apart by `kind`. `model` is `None` only if none could be chosen."""

    kind: ClassVar[str]
    run_id: str
    parent_run_id: str | None
    session_id: str | None
    user_id: str | None
    agent: str
    model: Model | None
    elapsed_s: float

    def __repr__(self) -> str:
        own = "".join(f", {name}={getattr(self, name)!r:.80}" for name in type(self).__annotations__)
        return f"{type(self).__name__}(agent={self.agent!r}{own})"

    if TYPE_CHECKING:  # lets `event.text` type-check after `event.kind == "text_delta"`

        def __getattr__(self, name: str) -> Any: ...


class RunStart(Event):
    """`input` is as the caller gave it, or `None` on a resume. A delegate's names its parent's call."""

    kind = "run_start"
    input: Content | None
    trigger: str
    parent_call_id: str | None


class LLMStart(Event):
    kind = "llm_start"
    turn: int
    messages: Sequence[Message]


class TextDelta(Event):
    kind = "text_delta"
    text: str


class ReasoningDelta(Event):
    kind = "reasoning_delta"
    text: str


class LLMDone(Event):
    kind = "llm_done"
    turn: int
    text: str
    tool_calls: Sequence[ToolCall]
    finish: str
    usage: Usage
    cost: float | None
    duration_s: float


class ToolStart(Event):
    kind = "tool_start"
    name: str
    call_id: str
    args: dict[str, Any] | None


class ToolDone(Event):
    """`output` is the text that the model gets; `error` is the same text if the call failed, else `None`."""

    kind = "tool_done"
    name: str
    call_id: str
    output: str
    error: str | None
    duration_s: float


class Compact(Event):
    """`tokens` crossed `limit`, and `summarised` messages were replaced by a summary."""

    kind = "compact"
    tokens: int
    limit: int
    summarised: int
    usage: Usage
    cost: float | None
    duration_s: float


class HandoffEvent(Event):
    """`agent` hands over to `target`."""

    kind = "handoff"
    target: str
    mode: str


class GuardrailEvent(Event):
    """`stage` is `input` or `output`; `outcome` is `passed`, `rewrote` or `tripped`."""

    kind = "guardrail"
    name: str
    stage: str
    outcome: str
    duration_s: float


class Retry(Event):
    kind = "retry"
    attempt: int
    error: Exception
    delay_s: float


class RunDone(Event):
    """Always the last event of a run. `error` is what the run raises, or `None`."""

    kind = "run_done"
    result: Result
    error: BaseException | None
    duration_s: float
