"""How large a request is, without a tokenizer.

A `Meter` gives a bound, for budgets: no vendor's token is shorter than a byte. Files are the exception, as
their price does not follow their size. `likely_tokens` is a guess, for compaction.
"""

from __future__ import annotations

import binascii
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


def _encoded(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode("utf-8", "replace")


def _bytes(value: object) -> int:
    return len(_encoded(value))


def _file_tokens(file: File) -> int:
    if file.media_type.startswith("image/"):
        return IMAGE_TOKENS
    return DOCUMENT_TOKENS if file.data is None else IMAGE_TOKENS + len(file.data)


class Meter:
    """The most input tokens that a request can have, on any of these models.

    A reply's `tokens` is the vendor's count of all up to its end. That holds for a later request too, in any
    process, if the model and the messages are still the same. The reply's `counted` lets us tell.
    """

    def __init__(self, request: Request, model_ids: Sequence[str]) -> None:
        system = [message for message in request.messages[:1] if message.role == "system"]
        tools = [[spec.name, spec.description, spec.parameters] for spec in request.tools]
        preamble = _encoded([[message.text for message in system], tools, request.output_schema])
        preamble_tokens = len(preamble) + MESSAGE_TOKENS * len(system)
        if tools:
            is_claude = any("claude" in id for id in model_ids)
            preamble_tokens += CLAUDE_TOOL_PROMPT_TOKENS if is_claude else TOOL_PROMPT_TOKENS
        self._preamble = f"{binascii.crc32(preamble):08x}"
        self._conversation = binascii.crc32(_encoded(model_ids))
        can_reuse = len(model_ids) == 1  # of a Fallback's tokenizers, any may have made the count

        tokens = preamble_tokens
        for message in request.messages[len(system) :]:
            words = _words(message)
            self._conversation = binascii.crc32(words, self._conversation)
            framing = MESSAGE_TOKENS * (1 + len(message.tool_calls))
            tokens += framing + len(words) + _unworded_tokens(message)
            if can_reuse and message.tokens and message.counted.startswith(f"{self._conversation:08x}"):
                if message.counted.endswith(self._preamble):
                    tokens = message.tokens + framing
                else:  # the count includes other instructions or tools, and today's come on top
                    tokens = min(tokens, message.tokens + framing + preamble_tokens)
        self.most_tokens = tokens

    def fingerprint(self, reply: Message) -> str:
        return f"{binascii.crc32(_words(reply), self._conversation):08x}{self._preamble}"


def _words(message: Message) -> bytes:
    """What a message says. Call ids are left out, as they may be renamed when history is put together."""
    calls = [[call.name, call.args, call.raw] for call in message.tool_calls]
    files = [[file.url, len(file.data or b"")] for file in message.files]
    return _encoded([message.text, message.reasoning, calls, files])


def _unworded_tokens(message: Message) -> int:
    ids = message.call_id + "".join([call.id for call in message.tool_calls])
    state = _bytes(message.state) if message.state else 0
    return len(ids.encode("utf-8", "replace")) + state + sum(map(_file_tokens, message.files))


def likely_tokens(messages: Sequence[Message]) -> int:
    """The vendor's own count up to the last reply that has one, and a guess for what follows it."""
    guess = 0
    for m in reversed(messages):
        if m.tokens:
            return m.tokens + guess
        guess += (_bytes([m.text, m.tool_calls]) + sum(map(_file_tokens, m.files))) // BYTES_PER_TOKEN
    return guess
