"""Everything that happens in a run. Hooks, streams, spans and tracers all read these and nothing else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar, Union

if TYPE_CHECKING:
    from typing_extensions import TypeAlias, dataclass_transform  # checkers bring their own copy

    from ..journal.result import Output, Result
    from ..models import Model
    from .content import Content
    from .messages import Citation, Message, ToolCall
    from .usage import Usage
else:
    Output = TypeVar("Output", covariant=True)

    def dataclass_transform(**options):
        return lambda marked: marked


# To a checker these are dataclasses, with a typed constructor. Real ones would double our start-up time.
@dataclass_transform(kw_only_default=True, eq_default=False)
class _Fields:
    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields


class BaseEvent(_Fields):
    """Tell events apart by `kind` or `isinstance`. `model` is `None` only if none could be chosen.

    A test can make one from its fields, such as `TextDelta(text="Hi")`; those below are optional.
    """

    run_id: str = ""
    parent_run_id: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    agent: str = ""
    model: Model | None = None
    elapsed_s: float = 0.0

    def stamp(self, origin: BaseEvent, elapsed_s: float) -> None:
        """Take from `origin` the fields that this event was not given."""
        self.__dict__ = origin.__dict__ | self.__dict__
        self.elapsed_s = elapsed_s

    def __repr__(self) -> str:
        names = [name for name in vars(self) if not hasattr(BaseEvent, name)]
        own = "".join(f", {name}={getattr(self, name)!r:.80}" for name in names)
        return f"{type(self).__name__}(agent={self.agent!r}{own})"


class RunStart(BaseEvent):
    """`input` is as the caller gave it, or `None` on a resume. A delegate's names its parent's call."""

    kind: ClassVar[Literal["run_start"]] = "run_start"
    input: Content | None
    trigger: str
    parent_call_id: str | None


class LLMStart(BaseEvent):
    """The model is about to be asked."""

    kind: ClassVar[Literal["llm_start"]] = "llm_start"
    turn: int
    messages: Sequence[Message]


class TextDelta(BaseEvent):
    """A piece of the answer, in a stream."""

    kind: ClassVar[Literal["text_delta"]] = "text_delta"
    text: str


def text_delta(origin: BaseEvent, text: str, elapsed_s: float) -> TextDelta:
    """Made without keywords, whose packing and unpacking would be a seventh of a chunk's cost."""
    event = object.__new__(TextDelta)
    fields = event.__dict__ = origin.__dict__.copy()
    fields["text"], fields["elapsed_s"] = text, elapsed_s
    return event


class ReasoningDelta(BaseEvent):
    """A piece of the model's reasoning, in a stream."""

    kind: ClassVar[Literal["reasoning_delta"]] = "reasoning_delta"
    text: str


class HostedToolEvent(BaseEvent):
    """The vendor has run a tool of its own, such as `web_search`, in the middle of its reply.

    `output` is the start of what the vendor shows of the result. `error` is `None` unless it failed.
    """

    kind: ClassVar[Literal["hosted_tool"]] = "hosted_tool"
    name: str
    args: dict[str, Any]
    output: str
    error: str | None


class LLMDone(BaseEvent):
    """The model has replied."""

    kind: ClassVar[Literal["llm_done"]] = "llm_done"
    turn: int
    text: str
    tool_calls: Sequence[ToolCall]
    finish: str
    usage: Usage
    cost: float | None
    duration_s: float
    citations: Sequence[Citation] = ()


class ToolStart(BaseEvent):
    """A call is about to run, or to be answered without running."""

    kind: ClassVar[Literal["tool_start"]] = "tool_start"
    name: str
    call_id: str
    args: dict[str, Any] | None


class ToolDone(BaseEvent):
    """`output` is the text that the model gets; `error` is the same text if the call failed, else `None`."""

    kind: ClassVar[Literal["tool_done"]] = "tool_done"
    name: str
    call_id: str
    output: str
    error: str | None
    duration_s: float


class Compact(BaseEvent):
    """`tokens` crossed `limit`, and `summarised` messages were replaced by a summary."""

    kind: ClassVar[Literal["compact"]] = "compact"
    tokens: int
    limit: int
    summarised: int
    usage: Usage
    cost: float | None
    duration_s: float


class HandoffEvent(BaseEvent):
    """`agent` hands over to `target`."""

    kind: ClassVar[Literal["handoff"]] = "handoff"
    target: str
    mode: str


class GuardrailEvent(BaseEvent):
    """`stage` is `input` or `output`; `outcome` is `passed`, `rewrote` or `tripped`."""

    kind: ClassVar[Literal["guardrail"]] = "guardrail"
    name: str
    stage: str
    outcome: str
    duration_s: float


class RetryEvent(BaseEvent):
    """A request to the model failed, and is sent again after `delay_s`."""

    kind: ClassVar[Literal["retry"]] = "retry"
    attempt: int
    error: Exception
    delay_s: float


class RunDone(BaseEvent, Generic[Output]):
    """Always the last event of a run. `error` is what the run raises, or `None`."""

    kind: ClassVar[Literal["run_done"]] = "run_done"
    result: Result[Output]
    error: BaseException | None
    duration_s: float


# A checker narrows by `kind` only in a union, and `isinstance` on Python 3.9 needs a class.
if TYPE_CHECKING:
    Progress: TypeAlias = (
        RunStart
        | LLMStart
        | TextDelta
        | ReasoningDelta
        | HostedToolEvent
        | LLMDone
        | ToolStart
        | ToolDone
        | Compact
        | HandoffEvent
        | GuardrailEvent
        | RetryEvent
    )
    Event: TypeAlias = Progress | RunDone
    EventOf: TypeAlias = Progress | RunDone[Output]  # of an agent whose output's type is known
else:
    Event = BaseEvent
    EventOf = Union[BaseEvent, RunDone[Output]]
