"""Events as OpenTelemetry spans, named by the GenAI semantic conventions.

A span is open exactly as long as its step. All that is kept of a run goes at its `run_done`, which also
ends the steps that were cut short. No span is ever made current: a stream hands control back to its
caller between events, and a context left attached there would adopt the caller's own spans.
"""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Sequence
from typing import Any

from ..core import events
from ..core.errors import ConfigError
from ..core.events import Event
from ..core.log import log
from ..core.messages import Message
from ..core.usage import Usage
from ..core.version import __version__
from .console import one_line
from .logs import error_type

_PROVIDERS = {
    "gemini": "gcp.gemini",
    "xai": "x_ai",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
}
_FINISHES = {"tool_calls": "tool_call"}  # as the schema of `gen_ai.output.messages` spells them


class _Run:
    """A run's span, and its open steps: tools by call id, and the model's call under None."""

    def __init__(self, span: Any) -> None:
        self.span = span
        self.steps: dict[str | None, Any] = {}
        self.delegates: set[str] = set()


class OTelTracer:
    """Exports through `tracer_provider`, or the global one. Messages and tool data need `content=True`."""

    def __init__(self, tracer_provider: Any = None, *, content: bool = False) -> None:
        try:
            from opentelemetry import trace
        except ImportError:
            raise ConfigError("OTelTracer needs the `otel` extra: `pip install opentelemetry-api`") from None
        self._api = trace
        self._tracer = trace.get_tracer(log.name, __version__, tracer_provider)
        self._content = content
        # Callers choose run ids, so two runs of one id may overlap; events go to the newer.
        self._runs: dict[str, list[_Run]] = {}
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        if event.kind == "run_start":
            self._run_start(event)
        elif (handle := getattr(self, f"_on_{event.kind}", None)) and (run := self._find(event.run_id)):
            handle(run, event)

    def _find(self, run_id: str | None) -> _Run | None:
        with self._lock:
            return self._runs[run_id][-1] if run_id in self._runs else None

    def _run_start(self, event: events.RunStart) -> None:
        parent = self._find(event.parent_run_id)
        attributes = {**_genai("invoke_agent", event), "ezai.run_id": event.run_id}
        above = parent and parent.steps.get(event.parent_call_id, parent.span)
        run = _Run(
            self._start(f"invoke_agent {event.agent}", above, {**attributes, "ezai.trigger": event.trigger})
        )
        with self._lock:
            self._runs.setdefault(event.run_id, []).append(run)
            if parent:
                parent.delegates.add(event.run_id)

    def _on_llm_start(self, run: _Run, event: events.LLMStart) -> None:
        attributes = {**_genai("chat", event), "ezai.turn": event.turn}
        if self._content:
            attributes["gen_ai.input.messages"] = _json([_message(message) for message in event.messages])
        name = f"chat {event.model.id}" if event.model else "chat"
        self._open(run, None, self._start(name, run.span, attributes, kind=self._api.SpanKind.CLIENT))

    def _on_llm_done(self, run: _Run, event: events.LLMDone) -> None:
        # The provider is given again because a fallback may have answered.
        attributes = {**_genai("chat", event), **_spent(event.usage, event.cost)}
        attributes["gen_ai.response.model"] = attributes.pop("gen_ai.request.model")
        attributes["gen_ai.response.finish_reasons"] = [event.finish]
        if self._content:
            reply = _message(Message.assistant(event.text, event.tool_calls))
            reply["finish_reason"] = _FINISHES.get(event.finish, event.finish)
            attributes["gen_ai.output.messages"] = _json([reply])
        self._end(run.steps.pop(None, None), attributes)

    def _on_tool_start(self, run: _Run, event: events.ToolStart) -> None:
        name = one_line(event.name)
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": event.call_id,
            "gen_ai.tool.call.arguments": _json(event.args) if self._content else None,
        }
        self._open(run, event.call_id, self._start(f"execute_tool {name}", run.span, attributes))

    def _on_hosted_tool(self, run: _Run, event: events.HostedToolEvent) -> None:
        name = one_line(event.name)
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "extension",
        }
        span = self._start(f"execute_tool {name}", run.steps.get(None, run.span), attributes)
        content = {"gen_ai.tool.call.arguments": _json(event.args), "gen_ai.tool.call.result": event.output}
        self._end(span, content if self._content else {}, event.error)

    def _on_tool_done(self, run: _Run, event: events.ToolDone) -> None:
        result = {"gen_ai.tool.call.result": event.output if self._content else None}
        self._end(run.steps.pop(event.call_id, None), result, event.error)

    def _on_retry(self, run: _Run, event: events.RetryEvent) -> None:
        facts = {"ezai.attempt": event.attempt, "ezai.delay_s": event.delay_s}
        run.steps.get(None, run.span).add_event("retry", {**facts, "error.type": error_type(event.error)})

    def _on_guardrail(self, run: _Run, event: events.GuardrailEvent) -> None:
        facts = {"ezai.stage": event.stage, "ezai.outcome": event.outcome}
        self._past(run, f"guardrail {event.name}", event.duration_s, facts)

    def _on_compact(self, run: _Run, event: events.Compact) -> None:
        facts = {"ezai.tokens": event.tokens, "ezai.limit": event.limit, **_spent(event.usage, event.cost)}
        self._past(run, "compaction", event.duration_s, facts)

    def _on_handoff(self, run: _Run, event: events.HandoffEvent) -> None:
        self._past(run, f"handoff {event.target}", 0, {"ezai.target": event.target, "ezai.mode": event.mode})

    def _on_run_done(self, run: _Run, event: events.RunDone) -> None:
        result = event.result
        self._close(
            event.run_id, {"ezai.status": result.status, **_spent(result.usage, result.cost)}, event.error
        )

    def _close(self, run_id: str, attributes: dict[str, Any], error: BaseException | None) -> None:
        with self._lock:
            if run_id not in self._runs:
                return
            run = self._runs[run_id].pop()
            if not self._runs[run_id]:
                del self._runs[run_id]
            delegates = list(run.delegates)
        for delegate in delegates:  # one that was abandoned may never report its end
            self._close(delegate, {"ezai.cut_short": True}, error)
        for step in list(run.steps.values()):
            self._end(step, {"ezai.cut_short": True}, error)
        self._end(run.span, attributes, error)

    def _start(self, name: str, parent: Any, attributes: dict[str, Any], **options: Any) -> Any:
        """A span under `parent`, or without one under the caller's current span."""
        context = None if parent is None else self._api.set_span_in_context(parent)
        return self._tracer.start_span(name, context, attributes=_known(attributes), **options)

    def _open(self, run: _Run, key: str | None, span: Any) -> None:
        # A request that overflowed the window is sent again without ever being done.
        self._end(run.steps.get(key), {"ezai.cut_short": True})
        run.steps[key] = span

    def _past(self, run: _Run, name: str, duration_s: float, attributes: dict[str, Any]) -> None:
        self._start(name, run.span, attributes, start_time=time.time_ns() - int(duration_s * 1e9)).end()

    def _end(self, span: Any, attributes: dict[str, Any], error: BaseException | str | None = None) -> None:
        if span is None:
            return
        span.set_attributes(_known(attributes))
        if error is not None:
            span.set_attribute("error.type", error_type(error))
            span.set_status(self._api.StatusCode.ERROR, str(error) if self._content else None)
        span.end()


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _genai(operation: str, event: Event) -> dict[str, Any]:
    model = event.model
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.agent.name": event.agent,
        "gen_ai.conversation.id": event.session_id,
        "gen_ai.provider.name": _PROVIDERS.get(model.provider, model.provider or None) if model else None,
        "gen_ai.request.model": model.id if model else None,
    }


def _spent(usage: Usage, cost: float | None) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.input,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read or None,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write or None,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning or None,
        "ezai.cost_usd": cost,
    }


def _message(message: Message) -> dict[str, Any]:
    """Files are named, never exported."""
    parts: list[dict[str, Any]] = [
        {"type": "text", "content": part if isinstance(part, str) else repr(part)} for part in message.content
    ]
    if message.role == "tool":
        parts = [{"type": "tool_call_response", "id": message.call_id, "response": message.text}]
    parts += [
        {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.args} for c in message.tool_calls
    ]
    return {"role": message.role, "parts": parts}


def _json(value: Sequence[object] | dict[str, Any] | None) -> str:
    return json.dumps(value, default=str)
