"""When older history gives way to a summary, where the cut falls, and what the summariser is asked."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.errors import ConfigError
from ..core.messages import Message
from .size import likely_tokens

if TYPE_CHECKING:
    from ..models import Model

PROMPT = (
    "Summarise the conversation below for an assistant that must carry on with nothing but your summary. "
    "Keep the user's goals and open requests, decisions, names, ids and figures, and which actions were "
    "already carried out. Write only the summary."
)


class Compaction:
    """Summarise above `at_tokens`, or above `at_share` of the model's window; the lower wins if both are set.

    With neither, the share is 0.8. The latest `keep_messages` stay as they are.
    """

    def __init__(
        self,
        *,
        at_tokens: int | None = None,
        at_share: float | None = None,
        keep_messages: int = 6,
        prompt: str | None = None,
    ) -> None:
        if at_tokens is not None and not (isinstance(at_tokens, int) and at_tokens > 0):
            raise ConfigError(f"at_tokens must be a whole number above 0, not {at_tokens!r}")
        if at_share is not None and not (isinstance(at_share, (int, float)) and 0 < at_share <= 1):
            raise ConfigError(f"at_share must be above 0 and at most 1, not {at_share!r}")
        if not (isinstance(keep_messages, int) and keep_messages >= 0):
            raise ConfigError(f"keep_messages must be a whole number, not {keep_messages!r}")
        self.at_tokens = at_tokens
        self.at_share = 0.8 if at_tokens is None and at_share is None else at_share
        self.keep_messages = keep_messages
        self.prompt = prompt or PROMPT

    def limit(self, model: Model) -> int:
        limits = [self.at_tokens] if self.at_tokens else []
        if self.at_share and model.context_window:
            limits.append(int(self.at_share * model.context_window))
        if not limits:
            raise ConfigError(
                f"the context window of {model.id!r} is not known, so there is no share of it; "
                "set Compaction(at_tokens=), or pass a Model with context_window"
            )
        return min(limits)

    def cut(self, context: Sequence[Message], limit: int) -> int:
        """How many messages to summarise, or 0. A cut never parts calls from their results.

        The newest exchange always stays, and with it what fits in `keep_messages` and in half of `limit`.
        """
        first_reply = next((i for i, m in enumerate(context) if m.role == "assistant"), len(context))
        cuts = [i for i in range(first_reply + 1, len(context)) if context[i].role != "tool"]
        for cut in cuts:
            if len(context) - cut <= self.keep_messages:
                kept = [message.replace(tokens=0) for message in context[cut:]]
                if likely_tokens(kept) <= limit // 2:
                    return cut
        return cuts[-1] if cuts else 0

    def question(self, messages: Sequence[Message], max_chars: int | None) -> Message:
        """The summariser's request: plain text, which suits any vendor. The longest entries shrink to fit."""
        entries = [_entry(message) for message in messages]
        longest = max(map(len, entries))
        while max_chars and longest > 200 and sum(min(len(entry), longest) for entry in entries) > max_chars:
            longest = longest * 3 // 4
        clipped = [
            e if len(e) <= longest else f"{e[: longest // 2]} […] {e[-longest // 2 :]}" for e in entries
        ]
        return Message.user("\n\n".join([self.prompt, *clipped]))


def _entry(message: Message) -> str:
    calls = [f"[calls {c.name} {json.dumps(c.args, ensure_ascii=False)}]" for c in message.tool_calls]
    files = [f"[file {file.name}]" for file in message.files]
    who = f"result of {message.name}" if message.role == "tool" else message.role
    return " ".join([f"{who}:", message.text, *files, *calls])


def summary_message(text: str) -> Message:
    return Message("user", f"Summary of the conversation so far:\n\n{text}", summary=True)
