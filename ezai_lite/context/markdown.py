"""Instructions written as titled sections."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Union

from ..core.content import Content
from ..core.errors import ConfigError
from ..core.messages import to_parts
from ..core.run_context import RunContext

Instructions = Union[Content, "Markdown", Callable[[RunContext], Union[Content, "Markdown", None]], None]


class Markdown:
    """`Markdown().section("role", "You book meetings.")`. Each call gives a new Markdown."""

    def __init__(self, sections: Sequence[tuple[str, Sequence[Instructions]]] = ()) -> None:
        self._sections = tuple(sections)

    def section(self, title: str, *body: Instructions) -> Markdown:
        """Add paragraphs under a heading. A list gives bullets; an empty section is left out."""
        return Markdown([*self._sections, (title, body)])

    def render(self, ctx: RunContext | None = None) -> str:
        """The text as the model gets it."""
        blocks = []
        for title, body in self._sections:
            if text := "\n\n".join(filter(None, (_paragraph(part, ctx or RunContext()) for part in body))):
                blocks.append(f"## {title}\n\n{text}")
        return "\n\n".join(blocks)

    __str__ = render


def _paragraph(part: Instructions, ctx: RunContext) -> str:
    if isinstance(part, (list, tuple)):
        return "\n".join(f"- {to_text(item, ctx)}" for item in part)
    return to_text(part, ctx)


def to_text(instructions: Instructions, ctx: RunContext) -> str:
    """Read every reference and call every function that instructions are made of."""
    given = instructions(ctx) if callable(instructions) else instructions
    if isinstance(given, Markdown):
        return given.render(ctx)
    texts = []
    for part in to_parts(given or ()):
        text = part if isinstance(part, str) else part.resolve()
        if not isinstance(text, str):
            raise ConfigError(f"instructions hold only text; pass {text!r} in the run's input")
        texts.append(text)
    return "\n\n".join(texts)
