"""Applying guardrails. One that fails in any way rejects."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..core.content import Part
from ..core.errors import GuardrailTripped
from ..core.events import GuardrailEvent

if TYPE_CHECKING:
    from ..guardrails import Guardrail

Emit = Callable[..., None]

_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|[\"\\/bfnrt])")
_SPACED_ESCAPE = re.compile(_ESCAPE.pattern + " ?")


def _silent(*_: object, **__: object) -> None:
    """For a check that is no part of a run."""


def guard(guardrails: Sequence[Guardrail], stage: str, text: str, emit: Emit = _silent) -> str:
    for guardrail in guardrails:
        name, began = getattr(guardrail, "__name__", type(guardrail).__name__), time.monotonic()
        outcome = "tripped"
        try:
            rewritten: object = guardrail(text)
            if rewritten is not None and not isinstance(rewritten, str):
                raise GuardrailTripped(
                    f"guardrail {name} gave a {type(rewritten).__name__}, not None or text"
                )
            outcome = "passed" if rewritten in (None, text) else "rewrote"
            text = text if rewritten is None else rewritten
        except GuardrailTripped:
            raise
        except Exception as error:
            raise GuardrailTripped(
                f"guardrail {name} failed with {type(error).__name__}, so it rejects"
            ) from error
        finally:
            emit(GuardrailEvent, name=name, stage=stage, outcome=outcome, duration_s=time.monotonic() - began)
    return text


def guard_json(guardrails: Sequence[Guardrail], stage: str, text: str, emit: Emit) -> str:
    """Escapes would hide a word from a pattern, or join it to the one before. So guardrails see JSON in which
    only quotes, backslashes and control characters are escaped, the last with a space after each.
    """

    def legible(escape: re.Match[str]) -> str:
        char = json.loads(f'"{escape[0]}"')
        return json.dumps(char, ensure_ascii=_is_half(char))[1:-1] + (" " if char < " " else "")

    def unspaced(escape: re.Match[str]) -> str:
        return escape[0].rstrip() if json.loads(f'"{escape[0]}"') < " " else escape[0]

    shown = _ESCAPE.sub(legible, text)
    checked = guard(guardrails, stage, shown, emit)
    return text if checked == shown else _SPACED_ESCAPE.sub(unspaced, checked)


def _is_half(char: str) -> bool:
    return "\ud800" <= char <= "\udfff"


def guard_typed(guardrails: Sequence[Guardrail], parts: Sequence[Part], emit: Emit = _silent) -> list[Part]:
    """Check the input's own text. It goes first, so that rejected input reads no reference."""
    checked = [guard(guardrails, "input", part, emit) if isinstance(part, str) else part for part in parts]
    if not any(checked):
        raise GuardrailTripped("the guardrails left nothing of the input")
    return checked


def guard_references(guardrails: Sequence[Guardrail], parts: Sequence[Part], emit: Emit) -> list[Part]:
    """Read the input's references, and check those that turn out to be text."""
    checked = list(parts)
    for at, part in enumerate(parts):
        if not isinstance(part, str):
            read = part.resolve()
            checked[at] = guard(guardrails, "input", read, emit) if isinstance(read, str) else read
    return checked
