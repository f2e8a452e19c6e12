"""What the wire formats share of hosted tools: whether one can run, and its calls, sources and fees."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..core.completion import HostedDelta, Request, ToolSpec
from ..core.errors import ConfigError
from ..core.messages import Citation, HostedCall
from ..models import Model
from ..models.fees import fees
from .reply import Reply
from .rules import Rules

MAX_HOSTED_CHARS = 2000  # of a hosted tool's output; the whole is in the message's state

Obstacle = Callable[[ToolSpec, Request, Model], str]  # a codec's `hosted_obstacle`


def check(request: Request, model: Model, rules: Rules, origin: str, obstacle: Obstacle) -> None:
    """Raise if the request has a hosted tool that cannot be run. Leaving it out would hide that."""
    for spec in [spec for spec in request.tools if spec.hosted is not None]:
        if spec.name not in rules.hosted:
            raise ConfigError(
                f"{origin} cannot run the hosted tool {spec.name!r}; use OpenAI's Responses API, "
                "Anthropic or Gemini, or write a tool of your own"
            )
        if why := obstacle(spec, request, model):
            raise ConfigError(f"{model.id} cannot run the hosted tool {spec.name!r}: {why}")


def note_call(reply: Reply, name: str, args: Any, output: str = "", error: str | None = None) -> None:
    """Note a call that the vendor has run itreply."""
    args = args if isinstance(args, dict) else {}
    why = error and str(error)[:MAX_HOSTED_CHARS]
    call = HostedCall(name + "", args, output[:MAX_HOSTED_CHARS] + "", why or None)
    reply.hosted_calls.append(call)
    reply.unshown.append(HostedDelta.of(call))


def cite(reply: Reply, url: Any, title: Any = None, text: Any = None) -> None:
    """Note a source. Users will click on it, so anything but a web page is left out."""
    if isinstance(url, str) and url.lower().startswith(("https://", "http://")):
        reply.citations.append(Citation(url, (title or "") + "", (text or "") + ""))


def cite_span(reply: Reply, citation: Mapping[str, Any], text: str) -> None:
    """Note a source in OpenAI's form, which marks a span of `text`."""
    span = text[citation.get("start_index") or 0 : citation.get("end_index") or 0]
    cite(reply, citation.get("url"), citation.get("title"), span)


def fees_of(reply: Reply, request: Request, model: Model) -> float:
    """USD for a reply's searches, and for its container unless the conversation had it already."""
    container = reply.state.get("container")
    is_new = container and all((m.state or {}).get("container") != container for m in request.messages)
    return fees(model, reply.searches, 1 if is_new else 0)
