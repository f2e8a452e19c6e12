"""Keeps a large set of tools out of the prompt until the model asks for some of them.

A search keeps no state. What it found is read back from its result in the conversation, so it survives a
resume, another process and the session's next message.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from ..core.errors import ConfigError
from ..core.run_context import RunContext
from ..schema.shape import shorten
from .definition import Tool
from .ranking import Document, Ranking, words
from .registry import Registry

MAX_QUERY_CHARS = 1_000
_SUMMARY_CHARS = 200
_TOPICS = 30
_FOUND = "You can now call these tools:"
_AGAIN = "If none of them fits, search again with other words."


class ToolSearch(Tool):
    """The tool `find_tools(query)`. The model is sent one of `tools` only after a search has found it.

    One search finds up to `limit` tools. `options` are those of any Tool, such as `name` or `description`.
    """

    def __init__(
        self, tools: Iterable[Tool | Callable[..., Any]] | Registry, *, limit: int = 5, **options: Any
    ) -> None:
        if type(limit) is not int or limit < 1:
            raise ConfigError(f"ToolSearch's limit takes a positive int, not {limit!r:.80}")
        self.hidden = Registry(tools)
        self.limit = limit
        if any(each.hidden for each in self.hidden.values()):
            raise ConfigError("a ToolSearch cannot hold another; give one of them all the tools")
        defaults: dict[str, Any] = {
            "name": "find_tools",
            "description": self._describe(),
            "idempotent": True,
            "max_result_chars": (limit + 1) * 2 * _SUMMARY_CHARS,  # a cut line would hide a tool
        }
        super().__init__(function=self._find, **{**defaults, **options})

    def _describe(self) -> str:
        """The commonest words of the tools' names tell the model what is worth looking for."""
        # A tool with `when` is left out: not every run may know of it.
        public = [name for name, each in self.hidden.items() if each.when is None]
        common = Counter(word for name in public for word in words(name) if not word.isdigit())
        topics = ", ".join(word for word, _ in common.most_common(_TOPICS))
        lead = "Find more tools, which you can then call. Use it before saying that you cannot do something."
        return f"{lead} Their names include: {topics}." if topics else lead

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(map(_document, self.hidden.values()))

    def _find(self, query: str, ctx: RunContext) -> str:
        """
        Args:
            query: A few words for the action and what it acts on, or a tool's name.
        """
        lines: list[str] = []
        for name in self._ranking.best(query[:MAX_QUERY_CHARS]):
            each = self.hidden[name]
            if each.is_offered(ctx):
                # On one line, so that a description cannot pass for another tool's entry.
                lines.append(f"- {name}: {shorten(' '.join(each.description.split()), _SUMMARY_CHARS)}")
            if len(lines) == self.limit:
                break
        return "\n".join([_FOUND, *lines, _AGAIN]) if lines else "No tool matches. Try other words."

    def found(self, result_text: str) -> list[str]:
        """The names of the tools that this result of a search lists."""
        listed = result_text.partition(_FOUND)[2]
        return [name for name in re.findall(r"^- ([\w-]+):", listed, re.MULTILINE) if name in self.hidden]


def _document(tool: Tool) -> Document:
    properties = tool.parameters.get("properties")
    details = []
    for name, schema in properties.items() if isinstance(properties, dict) else ():
        details.append(name)
        if isinstance(schema, dict):
            details += [str(schema.get("description", "")), str(schema.get("enum", ""))]
    return Document(tool.name, tool.description, " ".join(details))
