"""A run as it happens: the answer on stdout, and the activity on stderr."""

from __future__ import annotations

import json
from collections.abc import Generator
from contextlib import closing
from typing import Any

from ..channels.replies import summary
from ..core.events import Event
from ..journal.result import Result
from .terminal import Terminal, brief
from .wording import reword


def watch(events: Generator[Event, None, None], terminal: Terminal, *, answer: bool = True) -> Result:
    """Show a stream to its end. Without `answer`, stdout is left alone."""
    asked = False
    with terminal.watching(), closing(events):
        for event in events:
            if event.parent_run_id is None and answer:
                asked = asked or event.kind == "llm_start"
                if event.kind == "text_delta":
                    terminal.write(event.text)
                elif event.kind == "llm_done" and event.finish != "length":
                    terminal.end_line()
            if line := _activity(event):
                indent = "  " if event.parent_run_id is None else f"    {brief(event.agent)}: "
                terminal.note(indent + line, "yellow" if getattr(event, "error", None) else "dim")
        assert event.kind == "run_done"
        result: Result = event.result
        if answer and not asked:  # a finished run that was resumed streams nothing
            terminal.write(result.text)
    return result


def _activity(event: Event) -> str:
    if event.kind == "tool_start":
        return f"-> {brief(event.name)} {brief(json.dumps(event.args, ensure_ascii=False))}"
    if event.kind == "tool_done":
        return f"<- {brief(event.name)}{' failed' if event.error else ''}: {brief(event.output)}"
    if event.kind == "hosted_tool":
        call = f"{brief(event.name)} {brief(json.dumps(event.args, ensure_ascii=False))}"
        return f"-> {call} (at the vendor){f' failed: {brief(event.error)}' if event.error else ''}"
    if event.kind == "retry":
        return f"trying again in {event.delay_s:.1f} s: {brief(event.error)}"
    if event.kind == "compact":
        return f"summarised {event.summarised} earlier messages"
    if event.kind == "guardrail" and event.outcome == "rewrote":
        return f"{brief(event.name)} rewrote the {event.stage}"
    return ""


def sources(result: Result) -> list[str]:
    """The pages that the answer cites, each once. The address is first, since a title can say anything."""
    titles = {each.url: each.title for each in result.citations}
    lines = [f"  {brief(url, 2000)}  {brief(title, 80)}".rstrip() for url, title in titles.items()]
    return ["Sources:", *lines] if lines else []


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}" if cost >= 0.01 else f"${cost:.6f}"


def spend(*results: Result) -> str:
    """What these runs used together. If the cost of one is unknown, so is the sum."""
    costs = [each.cost for each in results if each.cost is not None]
    cost = sum(costs) if len(costs) == len(results) else None
    tokens_in, tokens_out = sum(r.usage.input for r in results), sum(r.usage.output for r in results)
    return f"{tokens_in:,} tokens in, {tokens_out:,} out, cost {dollars(cost)}"


def as_json(result: Result) -> dict[str, Any]:
    """What a served agent tells a client, and what only its operator sees."""
    return {
        **summary(result),
        **{key: getattr(result, key) for key in ("user_id", "trigger", "text", "stop_reason")},
        "error": result.error and reword(result.error),
        **{
            key: [each._asdict() for each in getattr(result, key)]
            for key in ("calls", "citations", "decisions", "spans")
        },
        "pending": [{**each._asdict(), "note": each.note, "until": each.until} for each in result.pending],
    }
