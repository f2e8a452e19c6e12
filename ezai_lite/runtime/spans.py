"""One run's events, folded into its tree of spans."""

from __future__ import annotations

import time
from typing import Any

from ..core import events
from ..core.events import Event
from ..core.span import Span
from ..core.usage import Usage


class _Node:
    __slots__ = ("attributes", "children", "duration_s", "name", "started_at")

    def __init__(self, name: str, attributes: dict[str, Any], duration_s: float | None = None) -> None:
        self.name = name
        self.attributes = attributes
        self.started_at = time.time() - (duration_s or 0.0)
        self.duration_s = duration_s
        self.children: list[_Node] = []

    def add(self, name: str, attributes: dict[str, Any], duration_s: float | None = None) -> _Node:
        child = _Node(name, attributes, duration_s)
        self.children.append(child)
        return child

    def close(self) -> None:
        if self.duration_s is None:
            self.duration_s = max(0.0, time.time() - self.started_at)

    def flatten(self, depth: int, into: list[Span]) -> list[Span]:
        if self.duration_s is None:
            self.close()
        into.append(Span(self.name, depth, self.started_at, self.duration_s or 0.0, self.attributes.copy()))
        for child in self.children:
            child.flatten(depth + 1, into)
        return into


def _spent(usage: Usage, cost: float | None) -> dict[str, Any]:
    return {"input_tokens": usage.input, "output_tokens": usage.output, "cost": cost}


class SpanTree:
    """A delegate's tree hangs from the span of its parent's call."""

    def __init__(self, parent: SpanTree | None) -> None:
        self._parent = parent
        self._root = self._llm = _Node("agent.run", {})
        self._turn: _Node | None = None
        self._turn_is_over = True
        self._calls: dict[str, _Node] = {}

    def see(self, event: Event) -> None:
        if event.kind in _HANDLERS:
            _HANDLERS[event.kind](self, event)

    def finish(
        self, status: str, error: BaseException | None, usage: Usage, cost: float | None
    ) -> list[Span]:
        self._root.attributes.update(_spent(usage, cost), status=status)
        if error is not None:
            self._root.attributes["error"] = type(error).__name__
        return self._root.flatten(0, [])

    def _current(self, *, opens: bool = False, ago_s: float = 0.0) -> _Node:
        """The turn that a step belongs to. A step that `opens` one begins the next, once a reply is in."""
        if self._turn is None or (opens and self._turn_is_over):
            if self._turn:
                self._turn.close()
            self._turn = self._root.add("turn", {})
            self._turn.started_at -= ago_s
            self._turn_is_over = not opens
        return self._turn

    def _on_run_start(self, event: events.RunStart) -> None:
        self._root.attributes.update(agent=event.agent, run_id=event.run_id)
        if self._parent and event.parent_call_id:
            self._parent._calls[event.parent_call_id].children.append(self._root)

    def _on_llm_start(self, event: events.LLMStart) -> None:
        turn = self._current(opens=True)
        turn.attributes.update(turn=event.turn, agent=event.agent)
        self._llm = turn.add("llm.complete", {})
        self._name_model(event)

    def _name_model(self, event: Event) -> None:
        if event.model:
            self._llm.attributes.update(model=event.model.id, provider=event.model.provider)

    def _on_retry(self, event: events.RetryEvent) -> None:
        if self._llm is not self._root and self._llm.duration_s is None:
            self._llm.attributes["retries"] = event.attempt

    def _on_hosted_tool(self, event: events.HostedToolEvent) -> None:
        node = self._llm.add("tool.hosted", {"tool": event.name}, 0.0)  # no vendor says how long it took
        if event.error is not None:
            node.attributes["error"] = True

    def _on_llm_done(self, event: events.LLMDone) -> None:
        self._name_model(event)
        self._llm.attributes.update(_spent(event.usage, event.cost), finish=event.finish)
        self._llm.duration_s = event.duration_s
        self._turn_is_over = True

    def _on_tool_start(self, event: events.ToolStart) -> None:
        attributes = {"tool": event.name, "call_id": event.call_id}
        self._calls[event.call_id] = self._current().add("tool.execute", attributes)

    def _on_tool_done(self, event: events.ToolDone) -> None:
        node = self._calls[event.call_id]
        node.duration_s = event.duration_s
        if event.error is not None:
            node.attributes["error"] = True

    def _on_compact(self, event: events.Compact) -> None:
        attributes = {"tokens": event.tokens, "limit": event.limit, **_spent(event.usage, event.cost)}
        self._current(opens=True, ago_s=event.duration_s).add("compaction", attributes, event.duration_s)

    def _on_handoff(self, event: events.HandoffEvent) -> None:
        self._current().add("handoff", {"target": event.target, "mode": event.mode}, 0.0)

    def _on_guardrail(self, event: events.GuardrailEvent) -> None:
        attributes = {"guardrail": event.name, "stage": event.stage, "outcome": event.outcome}
        (self._turn or self._root).add("guardrail", attributes, event.duration_s)


_HANDLERS = {name[4:]: method for name, method in vars(SpanTree).items() if name.startswith("_on_")}
