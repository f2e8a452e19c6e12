"""Applying guardrails. One that fails in any way rejects."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

from ..core.content import Part
from ..core.errors import GuardrailTripped, is_host_timeout
from ..core.events import Event, GuardrailEvent
from ..core.run_context import RunContext
from ..tools.signature import EITHER, POSITIONAL, REQUIRED, STAR, Signature, from_code

if TYPE_CHECKING:
    from ..guardrails import Guardrail

_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|[\"\\/bfnrt])")
_SPACED_ESCAPE = re.compile(_ESCAPE.pattern + " ?")


class Checks:
    """The guardrails of one `stage`, `input` or `output`. Without `emit`, the check is no part of a run."""

    def __init__(
        self,
        guardrails: Sequence[Guardrail],
        stage: str,
        ctx: RunContext,
        emit: Callable[[Event], None] | None = None,
    ) -> None:
        self._guardrails = guardrails
        self._stage = stage
        self._ctx = ctx
        self._emit = emit

    def of_text(self, text: str) -> str:
        for guardrail in self._guardrails:
            name = getattr(guardrail, "__name__", type(guardrail).__name__)
            began = time.monotonic()
            outcome = "tripped"
            try:
                checked = self._apply(guardrail, name, text)
                outcome = "passed" if checked == text else "rewrote"
                text = checked
            finally:
                if self._emit:
                    duration_s = time.monotonic() - began
                    self._emit(
                        GuardrailEvent(name=name, stage=self._stage, outcome=outcome, duration_s=duration_s)
                    )
        return text

    def _apply(self, guardrail: Guardrail, name: str, text: str) -> str:
        try:
            rewritten: object = with_context(guardrail)(text, self._ctx)
        except Exception as error:
            if isinstance(error, GuardrailTripped) or is_host_timeout(error):
                raise
            raise GuardrailTripped(
                f"guardrail {name} failed with {type(error).__name__}, so it rejects"
            ) from error
        if rewritten is None:
            return text
        if not isinstance(rewritten, str):
            raise GuardrailTripped(f"guardrail {name} gave a {type(rewritten).__name__}, not None or text")
        return rewritten

    def of_json(self, text: str) -> str:
        """Escapes would hide a word from a pattern, or join it to the one before. So guardrails see JSON in
        which only quotes, backslashes and control characters are escaped, the last with a space after each.
        """
        shown = _ESCAPE.sub(_legible, text)
        checked = self.of_text(shown)
        return text if checked == shown else _SPACED_ESCAPE.sub(_unspaced, checked)

    def of_typed(self, parts: Sequence[Part]) -> list[Part]:
        """Check the input's own text. It goes first, so that rejected input reads no reference."""
        checked = [self.of_text(part) if isinstance(part, str) else part for part in parts]
        if not any(checked):
            raise GuardrailTripped("the guardrails left nothing of the input")
        return checked

    def of_references(self, parts: Sequence[Part]) -> list[Part]:
        """Read the input's references, and check those that turn out to be text."""
        checked = list(parts)
        for at, part in enumerate(parts):
            if not isinstance(part, str):
                read = part.resolve()
                checked[at] = self.of_text(read) if isinstance(read, str) else read
        return checked


def _legible(escape: re.Match[str]) -> str:
    char = json.loads(f'"{escape[0]}"')
    is_half_a_pair = "\ud800" <= char <= "\udfff"
    return json.dumps(char, ensure_ascii=is_half_a_pair)[1:-1] + (" " if char < " " else "")


def _unspaced(escape: re.Match[str]) -> str:
    return escape[0].rstrip() if json.loads(f'"{escape[0]}"') < " " else escape[0]


def with_context(guardrail: Callable[..., Any]) -> Callable[[str, RunContext], Any]:
    """Any guardrail as a function of the text and the context. It gets the context if it wants it."""
    signature = Signature(guardrail)
    name = _context_name(signature)
    if name is None:
        return lambda text, ctx: guardrail(text)
    leading = signature.of_kind(POSITIONAL, EITHER)[1:]
    names = [each.name for each in leading]
    if name not in names:
        return lambda text, ctx: guardrail(text, **{name: ctx})
    between = [each.default for each in leading[: names.index(name)]]
    return lambda text, ctx: guardrail(text, *between, ctx)


def _context_name(signature: Signature) -> str | None:
    outermost = signature.layers[0]
    own = from_code(outermost) if isinstance(outermost, FunctionType) else []
    if len(own) == 1 and own[0].kind != STAR:
        return None  # a decorator that takes the text alone supplies the other arguments itself
    after_text = signature.named[1:]
    for each in after_text:
        if signature.is_context(each.annotation):
            return each.name
    if after_text and after_text[0].default is REQUIRED:
        return after_text[0].name
    return None
