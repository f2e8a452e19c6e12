"""A server's tools, from all its pages. Neither odd paging nor one odd tool costs us the others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..core.errors import MCPError
from ..core.stop import Stop
from ..core.tuples import NamedTuple
from .headers import mirrored
from .protocol import UNKNOWN_METHOD, Json, Link, Rejected
from .session import ask

MAX_PAGES = 1_000
MAX_TOOLS = 10_000
MAX_IDLE_PAGES = 10  # a server that filters after paging may send a few empty pages before a full one


class Listing(NamedTuple):
    """The tools that can be called, and the names of all, with those that were left out."""

    tools: list[Json]
    names: list[str]


def list_tools(link: Link, mirrors: bool, warn: Callable[[str], None], stop: Stop) -> Listing:
    """With `mirrors`, arguments will be repeated in headers, so a tool's marks for that must be sound."""
    listed = _all_pages(link, warn, stop)
    usable = []
    for name, tool in listed.items():
        if isinstance(tool.get("execution"), dict) and tool["execution"].get("taskSupport") == "required":
            continue
        try:
            schema = tool["inputSchema"] = tool.get("inputSchema") or {}
            if not isinstance(schema, dict) or schema.get("type", "object") != "object":
                raise MCPError("its inputSchema does not describe an object")
            if mirrors:
                mirrored(schema)
            usable.append(tool)
        except MCPError as error:
            warn(f"has a tool {name!r} that is left out: {error}")
    return Listing(usable, list(listed))


def _all_pages(link: Link, warn: Callable[[str], None], stop: Stop) -> dict[str, Json]:
    tools: dict[str, Json] = {}
    cursors: list[Any] = []
    idle, nameless = 0, False
    while idle < MAX_IDLE_PAGES:
        try:
            page = ask(link, "tools/list", {"cursor": cursors[-1]} if cursors else {}, stop)
        except Rejected as error:
            # An empty cursor is a real one by the specification, but some servers mean "no more" by it.
            ended = not cursors[-1] if cursors else error.code == UNKNOWN_METHOD
            if not ended:
                raise
            break
        listed, cursor, known = page.get("tools") or [], page.get("nextCursor"), len(tools)
        if not isinstance(listed, list):
            raise MCPError("sent a list of tools that is not a list")
        for tool in listed:
            if isinstance(tool, dict) and isinstance(tool.get("name"), str) and tool["name"]:
                tools[tool["name"]] = tool
            else:
                nameless = True
        if len(tools) > MAX_TOOLS or len(cursors) >= MAX_PAGES:
            raise MCPError(f"lists more than the limit of {MAX_TOOLS:,} tools or {MAX_PAGES:,} pages")
        if cursor is None or cursor in cursors:
            break
        cursors.append(cursor)
        idle = idle + 1 if len(tools) == known else 0
    else:
        warn(f"sent {MAX_IDLE_PAGES} pages in a row with no new tool, so the rest were not asked for")
    if nameless:
        warn("lists a tool without a name, which is left out")
    return tools
