"""A provider that says what it was told to, so that a test runs the real loop and the real tools."""

from __future__ import annotations

import json
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..core.completion import Completion, Delta, Request
from ..core.errors import ConfigError
from ..core.messages import Message, ToolCall
from ..core.usage import Usage
from ..schema import to_json

Step = Any


def call(name: str, /, **args: Any) -> ToolCall:
    """A step in which the model calls a tool."""
    return ToolCall("", name, args)


class ScriptedProvider:
    """Answers each request with the next of `steps`, and keeps what it was asked in `requests`.

    A step is text, a `call(...)`, a list of those for one reply, a Message, a Completion, an exception to
    raise, or a function of the Request that gives any of them. Any other object is answered as JSON.
    One function instead of a list answers every request.
    Replies report `usage` unless they are Completions.
    """

    name = "scripted"
    default_model = "scripted"

    def __init__(
        self, steps: Iterable[Step] | Callable[[Request], Step], *, usage: Usage | None = None
    ) -> None:
        if isinstance(steps, (str, ToolCall)):
            raise ConfigError("ScriptedProvider takes a list of steps; write ScriptedProvider([step])")
        self._always = steps if callable(steps) else None
        self._steps: deque[Step] = deque(() if callable(steps) else steps)
        self._lock = threading.Lock()
        self.usage = usage or Usage(input=10, output=5)
        self.requests: list[Request] = []

    def complete(self, request: Request) -> Completion:
        """The script's next step, as a reply."""
        with self._lock:
            self.requests.append(request)
            if not (self._always or self._steps):
                last = f"{request.messages[-1]!r:.200}"
                raise AssertionError(f"the script has no step for request {len(self.requests)}, after {last}")
            step = self._always or self._steps.popleft()
        reply = step(request) if callable(step) else step
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, Completion):
            return reply
        if not isinstance(reply, Message):
            parts = [reply] if isinstance(reply, ToolCall) or not isinstance(reply, (list, tuple)) else reply
            parts = [p if isinstance(p, (str, ToolCall)) else json.dumps(to_json(p)) for p in parts]
            text = "".join(part for part in parts if isinstance(part, str))
            reply = Message.assistant(text, [part for part in parts if not isinstance(part, str)])
        return Completion(reply, "tool_calls" if reply.tool_calls else "stop", self.usage)

    def stream(self, request: Request) -> Iterator[Delta | Completion]:
        """The script's next step, in pieces."""
        completion = self.complete(request)
        if completion.message.reasoning:
            yield Delta(completion.message.reasoning, "reasoning")
        yield from map(Delta, re.findall(r"\S+\s*|\s+", completion.text))
        yield completion

    def assert_done(self) -> None:
        """Fail if a step was never asked for."""
        if self._steps:
            raise AssertionError(
                f"{len(self._steps)} scripted steps were not used; the next is {self._steps[0]!r}"
            )
