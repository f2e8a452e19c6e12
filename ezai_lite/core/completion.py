"""What a provider is asked and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from .messages import HostedCall, Message, ToolCall
from .tuples import NamedTuple
from .usage import Usage

if TYPE_CHECKING:
    from ..models import Model
    from .errors import ProviderError
    from .stop import Flag

T = TypeVar("T")


class Settings(NamedTuple):
    """How the model is to answer. What is left as `None` is not sent.

    `max_tokens` caps one reply. `reasoning` is an effort such as `"low"`. `tool_choice` is `"auto"`,
    `"none"`, `"required"` or a tool's name. `extra` is merged into the vendor's request body.
    """

    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    reasoning: str | None = None
    tool_choice: str | None = None
    extra: Mapping[str, Any] | None = None


class ToolSpec:
    """A tool as the model sees it. If the vendor is to run it, `hosted` holds its options."""

    def __init__(
        self, name: str, description: str, parameters: dict[str, Any], hosted: dict[str, Any] | None = None
    ) -> None:
        self.name = name
        self.description = description
        self.parameters = parameters
        self.hosted = hosted
        self.cache: dict[Any, Any] = {}

    def derived(self, key: object, make: Callable[[ToolSpec], T]) -> T:
        """`make(self)`, such as this spec's wire form, worked out once for each key."""
        if key not in self.cache:
            self.cache[key] = make(self)
        made: T = self.cache[key]
        return made


class Request(NamedTuple):
    """One call to a model. Instructions are a leading system message.

    `deadline` is a `time.monotonic()` value. `on_retry(error, delay_s)` is called before each further
    attempt, and may raise to prevent it. `memo` is the provider's to keep work in, from one request of a
    conversation to the next.
    """

    model: str | Model
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    settings: Settings = Settings()
    output_schema: dict[str, Any] | None = None
    deadline: float | None = None
    cancel: Flag | None = None
    on_retry: Callable[[ProviderError, float], None] | None = None
    memo: dict[Any, Any] | None = None


class Delta(NamedTuple):
    """A piece of a streamed reply. `kind` is `"text"` or `"reasoning"`."""

    text: str
    kind: str = "text"


class HostedDelta(Delta):
    """A Delta without text, of the kind `"hosted"`: the vendor has finished `call`.

    Only a request with a hosted tool gets these. The reply's `hosted_calls` begin with the same calls.
    """

    call: HostedCall

    @classmethod
    def of(cls, call: HostedCall) -> HostedDelta:
        delta = cls("", "hosted")
        delta.call = call
        return delta


class Completion(NamedTuple):
    """A whole reply. `finish` is `stop`, `tool_calls`, `length`, `refusal` or `content_filter`.

    `model` is the one that answered, if the provider knows it; `refusal` is the model's reason, if any.
    """

    message: Message
    finish: str = "stop"
    usage: Usage = Usage()
    cost: float | None = None
    model: Model | None = None
    refusal: str = ""

    @property
    def text(self) -> str:
        """The reply's text."""
        return self.message.text

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that the reply asks for."""
        return list(self.message.tool_calls)


def with_cost(completion: Completion, asked: Model) -> Completion:
    """With its model and its cost filled in. What the vendor billed wins; without usage, none is known."""
    model, cost = completion.model or asked, completion.cost
    if cost is None and completion.usage.total:
        cost = model.cost(completion.usage)
    if model is completion.model and cost is completion.cost:
        return completion
    return completion._replace(model=model, cost=cost)
