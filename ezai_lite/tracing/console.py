"""A run's spans as an indented tree, and text made safe for a terminal."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Iterable
from typing import TextIO

from ..core.events import Event
from ..core.span import Span

# Controls but tab and newline; bidirectional overrides; lone surrogates, which no terminal can encode.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SUBJECTS = ("tool", "guardrail", "target", "model", "turn", "agent")
_NOTES = ("status", "stage", "outcome", "mode")
_COUNTS = ("tokens", "limit", "retries")
_MAX_NAME_CHARS = 80


def plain(text: str) -> str:
    """`text` without characters that command a terminal. It is safe on a stream, chunk by chunk."""
    return _UNSAFE.sub("", text)


def one_line(name: object) -> str:
    """A name, perhaps of a model's making, that cannot forge a line of output."""
    return " ".join(plain(str(name)[:_MAX_NAME_CHARS]).split())


def format_spans(spans: Iterable[Span]) -> str:
    """A line for each span: what it was, its time, and its tokens and cost where it has them."""
    rows = [(_label(span), _duration(span.duration_s), _details(span)) for span in spans]
    width = max((len(label) for label, _, _ in rows), default=0)
    return "\n".join(f"{label:<{width}}  {time:>8}  {details}".rstrip() for label, time, details in rows)


def _label(span: Span) -> str:
    keys = ("agent",) if span.name == "agent.run" else _SUBJECTS
    subject = next((span.attributes[key] for key in keys if span.attributes.get(key) is not None), "")
    return f"{'  ' * span.depth}{one_line(span.name)} {one_line(subject)}".rstrip()


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def _details(span: Span) -> str:
    known = span.attributes
    details = []
    if "input_tokens" in known:
        details.append(f"{known['input_tokens']:,} in, {known.get('output_tokens', 0):,} out")
        details.append("cost unknown" if known.get("cost") is None else f"${known['cost']:.6f}")
    details += [one_line(known[key]) for key in _NOTES if known.get(key)]
    details += [f"{key}={one_line(known[key])}" for key in _COUNTS if known.get(key)]
    if error := known.get("error"):
        details.append("error" if error is True else f"error: {one_line(error)}")
    return "  ".join(details)


class ConsoleTracer:
    """Prints the tree, delegates included, to `file` or standard error when a top-level run ends."""

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        if event.kind == "run_done" and event.parent_run_id is None:
            tree = format_spans(event.result.spans)
            with self._lock:
                print(f"{tree}\n", end="", file=self._file or sys.stderr, flush=True)
