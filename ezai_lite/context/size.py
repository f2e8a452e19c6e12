"""How large a request is, without a tokenizer.

`most_tokens` is a bound, for budgets: no vendor's token is shorter than a byte. Files are the exception, as
their price does not follow their size. `likely_tokens` is a guess, for compaction.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..core.completion import Request
from ..core.content import File
from ..core.messages import Message

BYTES_PER_TOKEN = 4
MESSAGE_TOKENS = 16  # a vendor's framing of one message or call
TOOL_PROMPT_TOKENS = 100  # vendors add a prompt of their own once there are tools
CLAUDE_TOOL_PROMPT_TOKENS = 700
IMAGE_TOKENS = 6_000
DOCUMENT_TOKENS = 100_000  # for one known only by its URL


def _bytes(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode("utf-8", "replace"))


def _file_tokens(file: File) -> int:
    if file.media_type.startswith("image/"):
        return IMAGE_TOKENS
    return DOCUMENT_TOKENS if file.data is None else IMAGE_TOKENS + len(file.data)


def most_tokens(messages: Sequence[Message]) -> int:
    return sum(
        MESSAGE_TOKENS * (1 + len(m.tool_calls))
        + _bytes([m.text, m.reasoning, m.tool_calls, m.call_id, m.state or ""])
        + sum(map(_file_tokens, m.files))
        for m in messages
    )


def most_input_tokens(request: Request, model_id: str, measured: Message | None) -> int:
    """`measured` is a reply to a request with this same beginning: up to it, the vendor's count holds."""
    for at in range(len(request.messages) - 1, -1, -1):
        if request.messages[at] is measured and measured.tokens:
            framing = MESSAGE_TOKENS * (1 + len(measured.tool_calls))
            return measured.tokens + framing + most_tokens(request.messages[at + 1 :])
    size = _bytes(request.output_schema) + most_tokens(request.messages)
    if request.tools:
        size += CLAUDE_TOOL_PROMPT_TOKENS if "claude" in model_id else TOOL_PROMPT_TOKENS
        size += _bytes([[spec.name, spec.description, spec.parameters] for spec in request.tools])
    return size


def likely_tokens(messages: Sequence[Message]) -> int:
    """The vendor's own count up to the last reply that has one, and a guess for what follows it."""
    guess = 0
    for m in reversed(messages):
        if m.tokens:
            return m.tokens + guess
        guess += (_bytes([m.text, m.tool_calls]) + sum(map(_file_tokens, m.files))) // BYTES_PER_TOKEN
    return guess
