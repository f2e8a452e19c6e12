"""Applying guardrails. One that fails in any way rejects."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.content import Part
from ..core.errors import GuardrailTripped
from ..core.events import GuardrailEvent

if TYPE_CHECKING:
    from ..guardrails import Guardrail
    from .run import Run


def guard(run: Run, guardrails: Sequence[Guardrail], stage: str, text: str) -> str:
    for guardrail in guardrails:
        name, began = getattr(guardrail, "__name__", type(guardrail).__name__), time.monotonic()
        tripped = None
        try:
            verdict: object = guardrail(text)
            if verdict is not None and not isinstance(verdict, str):
                raise GuardrailTripped(f"guardrail {name} gave a {type(verdict).__name__}, not None or text")
        except GuardrailTripped as error:
            tripped = error
        except Exception as error:
            tripped = GuardrailTripped(f"guardrail {name} failed with {type(error).__name__}, so it rejects")
            tripped.__cause__ = error
        outcome = "tripped" if tripped else "passed" if verdict in (None, text) else "rewrote"
        run.emit_aside(
            GuardrailEvent, name=name, stage=stage, outcome=outcome, duration_s=time.monotonic() - began
        )
        if tripped:
            raise tripped
        text = verdict if isinstance(verdict, str) else text
    return text


def guard_input(run: Run, parts: Sequence[Part]) -> tuple[Part, ...]:
    """Typed text goes first, so that rejected input reads no reference."""
    checked = list(parts)
    for at in sorted(range(len(parts)), key=lambda at: not isinstance(parts[at], str)):
        part = parts[at]
        checked[at] = part = part if isinstance(part, str) else part.resolve()
        if isinstance(part, str):
            checked[at] = guard(run, run.agent.guardrails, "input", part)
    if not any(checked):
        raise GuardrailTripped("the guardrails left nothing of the input")
    return tuple(checked)
