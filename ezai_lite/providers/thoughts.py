"""Reasoning that a server leaves in the text, between tags at the very start of a reply.

The split is the same however the text was cut into pieces. A tag anywhere else is ordinary text.
"""

from __future__ import annotations

TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}


class Thoughts:
    """Turns pieces of text into pairs of a piece and its kind, `"text"` or `"reasoning"`."""

    def __init__(self) -> None:
        self._stage = "before"  # then "inside", "after" while only space has followed, and "text"
        self._held = ""  # what cannot be told from a tag yet
        self._closing = ""
        self._source: list[str] = []

    def feed(self, piece: str) -> list[tuple[str, str]]:
        """What this piece settles."""
        self._source.append(piece)
        text, self._held = self._held + piece, ""
        found = []
        if self._stage == "before":
            text = self._open(text)
        if self._stage == "inside":
            thought, closed, text = text.partition(self._closing)
            if closed:
                self._stage = "after"
            else:
                thought = self._hold_back(thought)
            found.append((thought, "reasoning"))
        if self._stage == "after":
            text = text.lstrip()
            if text:
                self._stage = "text"
        return [*found, (text, "text")]

    def close(self, *, answered: bool) -> list[tuple[str, str]]:
        """What is left. If the model `answered` with a tag that it never closed, that was its answer."""
        if self._stage != "inside":
            return [(self._held, "text")]
        return [(self._held, "reasoning"), ("".join(self._source) if answered else "", "text")]

    def _open(self, text: str) -> str:
        start = text.lstrip()
        for opening, closing in TAGS.items():
            if start.startswith(opening):
                self._stage, self._closing = "inside", closing
                return start[len(opening) :]
        if any(opening.startswith(start) for opening in TAGS):
            self._held = text
            return ""
        self._stage = "text"
        return text

    def _hold_back(self, thought: str) -> str:
        """Keep back an ending that may be the start of the closing tag."""
        at = thought.rfind(self._closing[0])
        if at < 0 or not self._closing.startswith(thought[at:]):
            return thought
        self._held = thought[at:]
        return thought[:at]
