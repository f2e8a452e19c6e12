"""The conversation, in no vendor's dialect. A Message is never changed once made."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from .errors import ConfigError
from .tuples import NamedTuple

if TYPE_CHECKING:
    from .content import Content, File, Part

_PLAIN = (str, int)
ROLES = ("system", "user", "assistant", "tool")


def to_parts(content: Content) -> tuple[Part, ...]:
    """One part or several as a tuple, without empty text."""
    if isinstance(content, str):
        return (content,) if content else ()
    parts: Sequence[Any] = content if isinstance(content, (list, tuple)) else (content,)
    for part in parts:
        if not isinstance(part, str):
            from .content import check_part

            check_part(part)
    return tuple(filter(None, parts))


def encodable(text: str) -> str:
    """Lone surrogates, as in badly named files, would fail every later encoding."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


class ToolCall(NamedTuple):
    """A call that the model asked for. Arguments that are no JSON object give `args=None` and `raw`."""

    id: str
    name: str
    args: dict[str, Any] | None
    raw: str | None = None

    def copy(self) -> ToolCall:
        """This call with arguments of its own, for code that might change them."""
        return ToolCall(self.id, self.name, _copy_json(self.args), self.raw)


class Citation(NamedTuple):
    """A web page that a reply cites. `url` is an HTTP or HTTPS address.

    `text` is what the vendor ties to the page: a quotation from it (Anthropic), or else a part of the reply.
    """

    url: str
    title: str = ""
    text: str = ""


class HostedCall(NamedTuple):
    """A tool that the vendor ran while it replied: `web_search`, `code_execution`, or one of its own.

    `output` is the start of what the vendor shows of the result. `error` says why the call failed, if it did.
    """

    name: str
    args: dict[str, Any]
    output: str = ""
    error: str | None = None


def _copy_json(value: Any) -> Any:
    """Several times as quick as `copy.deepcopy`."""
    if isinstance(value, dict):
        return {key: item if type(item) in _PLAIN else _copy_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy_json(item) for item in value]
    return value


class Message:
    """One entry of a conversation.

    An assistant's may have `tool_calls`, readable `reasoning`, a vendor's opaque `state` (JSON that only the
    provider that wrote it reads) and `tokens`, the size of the context once it was written. Under a budget,
    `counted` is a fingerprint of that context. If the vendor ran tools of its own, it has their
    `hosted_calls` and `citations`. A tool's names its call by `call_id` and `name`. A `summary` stands in for
    all messages before it.
    """

    _FIELDS = (
        "tool_calls",
        "call_id",
        "name",
        "is_error",
        "reasoning",
        "state",
        "summary",
        "citations",
        "hosted_calls",
        "tokens",
        "counted",
    )
    __slots__ = ("role", "content", *_FIELDS)

    def __init__(
        self,
        role: str,
        content: Content = (),
        *,
        tool_calls: Sequence[ToolCall] = (),
        call_id: str = "",
        name: str = "",
        is_error: bool = False,
        reasoning: str = "",
        state: dict[str, Any] | None = None,
        summary: bool = False,
        tokens: int = 0,
        counted: str = "",
        citations: Sequence[Citation] = (),
        hosted_calls: Sequence[HostedCall] = (),
    ) -> None:
        if role not in ROLES:
            raise ConfigError(f"a message's role is one of {', '.join(ROLES)}, not {role!r}")
        self.role = role
        self.content = to_parts(content)
        self.tool_calls = tuple(tool_calls)
        self.call_id = call_id
        self.name = name
        self.is_error = is_error
        self.reasoning = reasoning
        self.state = state
        self.summary = summary
        self.tokens = tokens
        self.counted = counted
        self.citations = tuple(citations)
        self.hosted_calls = tuple(hosted_calls)

    @classmethod
    def system(cls, content: Content) -> Message:
        """Instructions to the model."""
        return cls("system", content)

    @classmethod
    def user(cls, content: Content) -> Message:
        """What the user says: text, or a list of text and Files."""
        return cls("user", content)

    @classmethod
    def assistant(cls, content: Content = (), tool_calls: Sequence[ToolCall] = ()) -> Message:
        """A reply of the model, which may ask for calls."""
        return cls("assistant", content, tool_calls=tool_calls)

    @classmethod
    def tool(cls, call: ToolCall, content: Content, *, is_error: bool = False) -> Message:
        """The result of `call`."""
        return cls("tool", content, call_id=call.id, name=call.name, is_error=is_error)

    @property
    def text(self) -> str:
        """The parts that are text, with a blank line between them."""
        content = self.content
        if len(content) == 1 and isinstance(content[0], str):  # nearly always, and this is asked often
            return content[0]
        return "\n\n".join([part for part in content if isinstance(part, str)]) if content else ""

    @property
    def files(self) -> list[File]:
        """The parts that are Files."""
        files = []
        for part in self.content:
            if not isinstance(part, str):
                from .content import File

                if isinstance(part, File):
                    files.append(part)
        return files

    def replace(self, **changes: Any) -> Message:
        """A copy with some fields changed."""
        return Message(**dict(zip(self.__slots__, _all_fields(self)), **changes))

    def resolved(self) -> Message:
        """This message with every path and Lazy read, leaving text and Files that hold bytes or a URL."""
        if not self.content or (len(self.content) == 1 and isinstance(self.content[0], str)):
            return self
        parts = tuple([part if isinstance(part, str) else part.resolve() for part in self.content])
        return self if parts == self.content else self.replace(content=parts)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON. References are read now, so the saved form does not depend on them."""
        whole = self.resolved()
        saved: dict[str, Any] = {"role": self.role, "content": whole.text}
        if len(whole.content) > 1 or whole.files:
            parts: Sequence[Any] = whole.content
            saved["content"] = [part if isinstance(part, str) else part.to_dict() for part in parts]
        saved.update((key, getattr(self, key)) for key in self._FIELDS if getattr(self, key))
        if self.tool_calls:
            saved["tool_calls"] = [
                {key: value for key, value in call._asdict().items() if key != "raw" or value is not None}
                for call in self.tool_calls
            ]
        for key in saved.keys() & _NOTES:
            saved[key] = [each._asdict() for each in saved[key]]
        return saved

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Message:
        """The Message that `to_dict` wrote."""
        try:
            content = saved.get("content") or ()
            if content and not isinstance(content, str):
                from .content import File

                content = [part if isinstance(part, str) else File.from_dict(part) for part in content]
            fields = {key: saved[key] for key in cls._FIELDS if key in saved}
            fields["tool_calls"] = [ToolCall(**call) for call in fields.get("tool_calls", ())]
            for key in fields.keys() & _NOTES:
                fields[key] = [_NOTES[key](**each) for each in fields[key]]
            return cls(saved["role"], content, **fields)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ConfigError(f"this is not what Message.to_dict wrote: {error!r}") from error

    def __eq__(self, other: object) -> bool:
        # All but `tokens` and `counted`, which are bookkeeping.
        return isinstance(other, Message) and _all_fields(self)[:-2] == _all_fields(other)[:-2]

    def __repr__(self) -> str:
        shown = "".join(f", {k}={getattr(self, k)!r}" for k in self._FIELDS[:4] if getattr(self, k))
        return f"Message({self.role!r}, {list(self.content)!r}{shown})"


_NOTES = {"citations": Citation, "hosted_calls": HostedCall}
_all_fields = attrgetter(*Message.__slots__)
