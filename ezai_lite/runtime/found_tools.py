"""Tools that stay out of the prompt until a search has found them.

What was found is read from the conversation, so it survives a resume and reaches a session's next message.
"""

from __future__ import annotations

from ..core.completion import Request
from .invocation import Invocation


class FoundTools:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._searches = {tool.name: tool for tool in invocation.active.agent.specs if tool.hidden}
        self._names: dict[str, None] = {}
        self._extended: Request | None = None

    def add_to(self, base: Request) -> Request:
        """`base` with the found tools after its own. It is the same object until more are found."""
        invocation = self._invocation
        known = len(self._names)
        for message in invocation.state.conversation():
            if message.role == "tool" and message.name in self._searches and not message.is_error:
                self._names.update(dict.fromkeys(self._searches[message.name].found(message.text)))
        if self._extended is None or len(self._names) > known:
            ctx, toolbox = invocation.context(), invocation.active.agent.toolbox
            found = [toolbox[name] for name in self._names if name in toolbox]
            offered = [tool for tool in found if tool not in base.tools and tool.is_offered(ctx)]
            self._extended = base._replace(tools=(*base.tools, *offered))
        return self._extended
