"""Slack's markup. Only `<...>` can notify someone or label a link there, so a model's `<` is escaped."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

MAX_CHARS = 2_900  # a section takes 3,000, and a piece may gain two fences
FENCE = "```"

_REFERENCE = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_CODE = re.compile(r"(```.*?(?:```|\Z)|`[^`\n]+`)", re.DOTALL)
_LANGUAGE = re.compile(r"\A```[\w+#-]+\n")
_LINK = re.compile(r"!?\[([^\[\]\n]{0,500})\]\(([^\s()]{1,2000})\)")
_BOLD = re.compile(r"\*\*(?=\S)([^*\n]{1,500})\*\*")
_HEADING = re.compile(r"^#{1,6} +(.+)$", re.MULTILINE)
# Plain ASCII with no name before the host, since https://bank.com@evil.com is a disguise too.
_ADDRESS = re.compile(
    r"(?<![^\s(])https?://[\w.:-]{1,255}(?:[/?#][\w.:/?#@!$&+,;=%~-]{0,500}?)??(?=[.,;:!?)]{0,3}(?:\s|\Z))",
    re.ASCII,
)


def from_slack(text: str, own_id: str | None) -> str:
    """A message as its writer saw it, without the mention of us."""

    def plain(match: re.Match[str]) -> str:
        target, label = match.groups()
        if target == f"@{own_id}":
            return ""
        if target.startswith("!"):
            return label or f"@{target[1:]}"
        if target.startswith(("@", "#")):
            return target[0] + (label or target[1:])
        if label and label not in (target, target.partition(":")[2].lstrip("/")):
            return f"{label} ({target})"
        return label or target

    text = _REFERENCE.sub(plain, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def from_markdown(text: str) -> str:
    """A model's text for Slack. Every link shows its own address."""
    parts = _CODE.split(text)
    parts[0::2] = map(_prose, parts[0::2])
    parts[1::2] = [escape(_LANGUAGE.sub(f"{FENCE}\n", code)) for code in parts[1::2]]
    return "".join(parts)


def _prose(text: str) -> str:
    text = _LINK.sub(r"\1 (\2)", text)
    text = _HEADING.sub(lambda match: f"*{match[1].strip('* ')}*", text)
    text = _BOLD.sub(r"*\1*", text)
    shown, end = "", 0
    for address in _ADDRESS.finditer(text):
        shown += f"{escape(text[end : address.start()])}<{escape(address[0])}>"
        end = address.end()
    return shown + escape(text[end:])


def as_code(value: Any) -> str:
    """JSON in a code block, which no character in it can end, hide or reorder."""
    text = json.dumps(value, indent=2, ensure_ascii=False).replace("`", r"\u0060")
    visible = (char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)
    return f"{FENCE}\n{escape(''.join(visible))}\n{FENCE}"


def pieces(markup: str) -> Iterator[str]:
    """As many messages as the text needs. A code block that is cut is closed, and opened again."""
    while len(markup) > MAX_CHARS:
        cut = _last_break(markup[:MAX_CHARS])
        piece, markup = markup[:cut], markup[cut:]
        if piece.count(FENCE) % 2:
            piece, markup = f"{piece}\n{FENCE}", f"{FENCE}\n{markup}"
        if piece.strip():
            yield piece
    if markup.strip():
        yield markup


def _last_break(markup: str) -> int:
    for gap in "\n ":
        if (position := markup.rfind(gap)) > len(markup) // 2:
            return position + 1
    unfinished = re.search(r"(<[^<>]*|&\w{0,4}|`{1,3})\Z", markup)  # a link, an entity or a fence
    return unfinished.start() if unfinished else len(markup)
