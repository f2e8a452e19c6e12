"""Tools by name. A name is never given twice."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ..core.errors import ConfigError
from .definition import Tool, as_tool

_Added = TypeVar("_Added", bound="Tool | Callable[..., Any]")


class Registry(Mapping[str, Tool]):
    """A mapping of names to Tools, made from functions, Tools or another Registry."""

    def __init__(self, tools: Iterable[Tool | Callable[..., Any]] | Registry = ()) -> None:
        self._tools: dict[str, Tool] = {}
        if isinstance(tools, str) or not isinstance(tools, Iterable):
            raise ConfigError(f"tools takes a list of functions, not {tools!r:.80}; put it in [brackets]")
        for each in tools.values() if isinstance(tools, Registry) else tools:
            self.add(each)

    def add(self, function: _Added) -> _Added:
        """Add a tool and return what was given, so that this also works as a decorator."""
        made = as_tool(function)
        if made.name in self._tools:
            raise ConfigError(f"two tools are named {made.name!r}; rename one with tool(function, name=...)")
        self._tools[made.name] = made
        return function

    def __getitem__(self, name: str) -> Tool:
        return self._tools[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def __repr__(self) -> str:
        return f"Registry({list(self._tools)})"
