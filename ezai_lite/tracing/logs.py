"""Events as `logging` records.

Fields are copied by name, so a field added to an event stays out of the log until it is listed here.
"""

from __future__ import annotations

import json
import logging
from typing import Any

from ..core.events import Event
from ..core.log import log

_FACTS = {
    "run_start": ("trigger", "parent_call_id"),
    "llm_start": ("turn",),
    "llm_done": ("turn", "finish", "duration_s"),
    "hosted_tool": ("name",),
    "tool_start": ("name", "call_id"),
    "tool_done": ("name", "call_id", "duration_s"),
    "compact": ("tokens", "limit", "summarised", "duration_s"),
    "handoff": ("target", "mode"),
    "guardrail": ("name", "stage", "outcome", "duration_s"),
    "retry": ("attempt", "delay_s"),
    "run_done": ("duration_s",),
}
_IDS = ("run_id", "agent", "parent_run_id", "session_id", "user_id")


class LogTracer:
    """Logs each event but the deltas, with its fields in the message and as the dict `record.ezai`.

    Failures and retries are warnings. Prompts, arguments, results and error messages need `content=True`.
    """

    def __init__(
        self, logger: logging.Logger | None = None, *, level: int = logging.INFO, content: bool = False
    ) -> None:
        self._logger = logger or log.getChild("trace")
        self._level = level
        self._content = content

    def __call__(self, event: Event) -> None:
        if event.kind not in _FACTS:
            return
        failed = getattr(event, "error", None) is not None
        level = max(self._level, logging.WARNING) if failed else self._level
        if not self._logger.isEnabledFor(level):
            return
        fields = {**_facts(event), **(_content(event) if self._content else {})}
        # As ASCII JSON, no value can break the line or command a terminal.
        shown = " ".join(f"{k}={json.dumps(v, default=str)}" for k, v in fields.items() if v is not None)
        self._logger.log(level, "%s %s", event.kind, shown, extra={"ezai": {"kind": event.kind, **fields}})


def error_type(error: BaseException | str) -> str:
    """What may be said of an error without its message. A tool's error is only text."""
    return "tool_error" if isinstance(error, str) else type(error).__name__


def _facts(event: Event) -> dict[str, Any]:
    facts = {name: getattr(event, name) for name in (*_IDS, *_FACTS[event.kind], "elapsed_s")}
    facts.update({name: round(facts[name], 6) for name in facts if name.endswith("_s")})
    if event.model is not None and event.kind in ("llm_start", "llm_done", "retry"):
        facts.update(provider=event.model.provider, model=event.model.id)
    if event.kind == "run_done":
        facts["status"] = event.result.status
    if event.kind == "llm_done" or event.kind == "compact" or event.kind == "run_done":
        spent = event.result if event.kind == "run_done" else event
        facts.update({f"{name}_tokens": n for name, n in spent.usage._asdict().items()}, cost=spent.cost)
    if (error := getattr(event, "error", None)) is not None:
        facts["error"] = error_type(error)
    return facts


def _content(event: Event) -> dict[str, Any]:
    content: dict[str, Any] = {}
    if event.kind == "llm_start":
        # The newest message only: the whole history on each turn would grow with its square. Not the input
        # of `run_start`, which the guardrails have not yet redacted.
        content["input"] = event.messages[-1].text if event.messages else ""
    elif event.kind == "llm_done":
        content["text"] = event.text
    elif event.kind == "run_done":
        content["text"] = event.result.text
    elif event.kind == "tool_start":
        content["args"] = event.args
    elif event.kind == "hosted_tool":
        content.update(args=event.args, output=event.output)
    elif event.kind == "tool_done":
        content["output"] = event.output
    if isinstance(error := getattr(event, "error", None), BaseException):
        content["error_message"] = str(error)
    return content
