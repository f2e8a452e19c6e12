"""The headers in which a modern HTTP request repeats parts of its body, so that proxies can route it.

The model writes these values, so whatever could end or bend a header travels as Base64.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from typing import Any

from ..core.errors import MCPError
from .protocol import Json

Path = tuple[str, ...]


def is_token(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) is not None


def is_bearer_token(text: str) -> bool:
    return re.fullmatch("[!-~]+", text) is not None


def mirrored(schema: Json) -> dict[str, Path]:
    """Each header that a schema's `x-mcp-header` marks ask for, with the path to its argument."""
    found: dict[str, Path] = {}
    for marked, path in _marks(schema, ()):
        name, kind = marked["x-mcp-header"], marked.get("type")
        kinds = [k for k in kind if k != "null"] if isinstance(kind, list) else [kind]
        if not is_token(name) or name.lower() in map(str.lower, found):
            raise MCPError(f"x-mcp-header {name!r} is not a header name, or is used twice")
        if not path or kinds not in (["string"], ["integer"], ["boolean"]):
            raise MCPError(f"x-mcp-header {name!r} is not on a plain string, integer or boolean property")
        found[name] = path
    return found


def _marks(node: object, path: Path | None) -> Iterator[tuple[Json, Path | None]]:
    """Every marked schema. Its path is None once the way to it leaves `properties`."""
    if isinstance(node, list):
        for item in node:
            yield from _marks(item, None)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key == "x-mcp-header":
                yield node, path
            elif key == "properties" and isinstance(value, dict):
                for name, inner in value.items():
                    yield from _marks(inner, None if path is None else (*path, name))
            elif key not in ("const", "default", "enum", "examples"):  # these hold data, not schemas
                yield from _marks(value, None)


def call_headers(tool: Json, args: Json) -> dict[str, str]:
    headers = {"Mcp-Name": _wrap(tool["name"])}
    for name, path in mirrored(tool["inputSchema"]).items():
        value: Any = args
        for step in path:
            value = value.get(step) if isinstance(value, dict) else None
        if value is not None:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            headers[f"Mcp-Param-{name}"] = _wrap(text)
    return headers


def _wrap(text: str) -> str:
    wrapped = text.startswith("=?base64?") and text.endswith("?=")
    if text.isascii() and text.isprintable() and text == text.strip() and not wrapped:
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
