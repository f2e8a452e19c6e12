"""A tool's result as what a model can read: text, and Files for images and PDFs.

Nothing is dropped in silence: what no model takes, such as audio, is named in a note. No link is followed.
"""

from __future__ import annotations

import base64
import json
from typing import Any

from ..core import bounded_json
from ..core.content import File
from ..core.errors import MCPError
from .protocol import Json

READABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
MAX_COMPARED_CHARS = 1_000_000  # many texts, each within the bounds, could still fill the memory when parsed


def read_result(result: Json) -> list[str | File]:
    content, structured = result.get("content") or [], result.get("structuredContent")
    if not isinstance(content, list) or not all(isinstance(item, dict) for item in content):
        raise MCPError("sent a result whose content is not a list of items")
    parts = [part for part in map(_part, content) if part]
    if structured is not None and not _repeats(structured, parts):
        parts.append(json.dumps(structured, ensure_ascii=False))
    return parts


def _part(item: Json) -> str | File:
    kind, resource = item.get("type"), item.get("resource")
    if kind == "text":
        return _text(item, "text")
    if kind in ("image", "audio"):
        return _file(kind, item, "data")
    if kind == "resource" and isinstance(resource, dict):
        uri = _text(resource, "uri")
        return _file(uri, resource, "blob") if "blob" in resource else f"[{uri}]\n{_text(resource, 'text')}"
    if kind == "resource_link":
        about = " ".join(str(item[key]) for key in ("name", "description") if item.get(key))
        return f"[link to {_text(item, 'uri')}] {about}".rstrip()
    return f"[content of type {kind!r}, which cannot be shown]"


def _text(item: Json, key: str) -> str:
    value = item.get(key)
    if not isinstance(value, str):
        raise MCPError(f"sent a result with an item whose {key!r} is not text")
    return value


def _file(name: str, item: Json, key: str) -> str | File:
    try:
        data = base64.b64decode(_text(item, key))
    except ValueError:
        raise MCPError(f"sent a result with an item whose {key!r} is not Base64") from None
    media_type = str(item.get("mimeType") or "application/octet-stream").partition(";")[0].lower()
    if media_type in READABLE and data:
        return File(data=data, media_type=media_type, name=name)
    if media_type.startswith("text/") or media_type.endswith(("json", "xml")):
        return f"[{name}]\n{data.decode('utf-8-sig', 'replace')}"
    return f"[{name}: {len(data):,} bytes of {media_type}, which cannot be shown]"


def _repeats(structured: Any, parts: list[str | File]) -> bool:
    """Whether the text already says it, as it usually does; twice would double the tokens."""
    texts = [part for part in parts if isinstance(part, str)]
    if sum(map(len, texts)) > MAX_COMPARED_CHARS:
        return False
    values = [_parsed(text) for text in texts]
    if structured in values:
        return True
    # Servers wrap a lone value or a list in an object, as {"result": 42}, beside the text "42".
    if not isinstance(structured, dict) or len(structured) != 1 or not texts:
        return False
    (inner,) = structured.values()
    return inner in (texts, values, *texts, *values)


def _parsed(text: str) -> Any:
    try:
        return bounded_json.loads(text)
    except ValueError:
        return text
