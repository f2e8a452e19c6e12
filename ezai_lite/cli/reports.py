"""`validate`, `runs` and `models`: commands that only look."""

from __future__ import annotations

import json
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..agent import Agent
from ..core.errors import ConfigError
from ..journal.result import Result
from ..loader.evals import read_evals
from ..models import catalog
from ..providers.interface import fallback_entries_of, name_of
from ..tracing import format_spans
from .approval import explain_pause
from .arguments import FAILED
from .calls import describe, local_time
from .directory import opened
from .stored import Stored, stored
from .terminal import Terminal, brief
from .watching import as_json, dollars, spend

if TYPE_CHECKING:
    from ..store.budgets import Budget


def validate(args: Namespace, terminal: Terminal) -> int:
    with opened(args, terminal, offline=args.offline, channels=True, deliveries=True, strict=True) as loaded:
        agent = loaded.agent
        terminal.show(agent.name)
        for line in _inventory(agent, "the configured provider's default"):
            terminal.show(line)
        store = repr(agent.store).replace(os.path.realpath(loaded.path) + os.sep, "")
        terminal.show(_row("store", [store] if agent.store else []))
        terminal.show(_row("schedules", [f"{each.name} ({each.cron})" for each in loaded.schedules]))
        terminal.show(_row("channels", [channel.name for channel in loaded.channels]))
        if cases := read_evals(agent):
            terminal.show(_row("eval cases", [str(len(cases))]))
    for line in loaded.unchecked:
        terminal.note(f"not checked: {line}", "dim")
    if loaded.unlisted:
        terminal.note(f"in tools/, but not listed under 'tools': {', '.join(loaded.unlisted)}", "dim")
    if loaded.skipped:
        terminal.error("the agent loads, but without the skills named above")
        return FAILED
    terminal.show("OK")
    return 0


def _row(label: str, values: list[str]) -> str:
    return f"  {label + ':':<12}{', '.join(values) or 'none'}"


def _inventory(agent: Agent, no_model: str) -> Iterator[str]:
    provider = name_of(agent.provider)
    own = getattr(agent.model, "id", agent.model)
    model = fallback_entries_of(agent.provider) or [own or ("default" if provider else no_model)]
    yield _row("model", [f"{' or '.join(model)}{f' ({provider})' if provider else ''}"])
    yield _row("tools", [tool.name + " (needs approval)" * bool(tool.needs_approval) for tool in agent.tools])
    optional = {
        "skills": [skill.name for skill in agent.skills],
        "limits": [f"{name} {value:,}" for name, value in agent.limits.given.items()],
        "budgets": [_terms(budget) for budget in agent.budgets],
        "guardrails": [
            f"{getattr(each, '__name__', type(each).__name__)} ({stage})"
            for stage, guardrails in (("input", agent.guardrails), ("output", agent.output_guardrails))
            for each in guardrails
        ],
    }
    yield from (_row(label, values) for label, values in optional.items() if values)
    for handoff in agent.handoffs:
        yield _row("subagent", [f"{handoff.agent.name} ({handoff.mode})"])
        yield from (f"  {line}" for line in _inventory(handoff.agent, "its parent's"))


def _terms(budget: Budget) -> str:
    caps = []
    if budget.max_usd is not None:
        caps.append(f"${budget.max_usd:,g}")
    if budget.max_total_tokens is not None:
        caps.append(f"{budget.max_total_tokens:,} tokens")
    each = "".join(f" per {unit}" for unit in (budget.per, budget.period) if unit)
    return f"{budget.name} ({' and '.join(caps)}{each})"


def runs(args: Namespace, terminal: Terminal) -> None:
    with stored(args) as kept:
        if args.run_id is not None:
            _show_run(kept, args, terminal)
            return
        only = {"status": args.status, "session_id": args.session}
        found = kept.runs(args.limit, everyone=args.all, **only)
        if not found and not args.all and kept.runs(1, everyone=True, **only):
            # Renaming an agent, or its folder, makes its earlier runs another's.
            terminal.note(f"There are runs under other names than {kept.agent!r}; --all lists them.")
    if args.json:
        terminal.show_json([as_json(result) for result in found])
    elif found:
        rows = [["RUN", "STARTED", "STATUS", "TOKENS", "COST", "AGENT", "INPUT"], *map(_run_row, found)]
        if not args.all:
            rows = [[*row[:5], row[6]] for row in rows]
        terminal.show_table(rows, right=(3, 4))
    else:
        terminal.note(f"No runs in {kept.store!r}.")


def _run_row(result: Result) -> list[str]:
    spent = [f"{result.usage.total:,}", dollars(result.cost)]
    words = [brief(result.agent, 40), brief(result.input, 40)]
    return [brief(result.run_id, 256), local_time(result.started_at), result.status, *spent, *words]


def _show_run(kept: Stored, args: Namespace, terminal: Terminal) -> None:
    result = kept.find(args.run_id)
    if args.json:
        terminal.show_json(as_json(result))
        return
    terminal.show("\n".join(_story(result)))
    if result.pending:
        explain_pause(result, kept.store, args, terminal)


def _story(result: Result) -> Iterator[str]:
    yield f"run {brief(result.run_id, 256)}: {result.status}"
    facts = {
        "started": f"{local_time(result.started_at)}, by {result.trigger}",
        "agent": result.agent,
        "session": result.session_id,
        "user": result.user_id,
        "spent": spend(result),
        "error": result.error,
        "input": result.input,
    }
    yield from (_row(label, [brief(value, 1000)]) for label, value in facts.items() if value)
    for call in result.calls:
        arguments = brief(json.dumps(call.args, ensure_ascii=False))
        yield _row(
            "failed" if call.error else "call", [f"{brief(call.name)} {arguments} -> {brief(call.output)}"]
        )
    for decision in result.decisions:
        words = [decision.verdict]
        if decision.by is not None:
            words += ["by", brief(decision.by)]
        if decision.args is not None:
            words += ["with", brief(json.dumps(decision.args, ensure_ascii=False), 1000)]
        if decision.at is not None:
            words += ["at", local_time(decision.at)]
        yield _row("decided", [" ".join(words)])
    for block in result.text, format_spans(result.spans), *map(describe, result.pending):
        if block:
            yield f"\n{block}"


def models(args: Namespace, terminal: Terminal) -> None:
    named = {f"{model.provider}:{model.id}": model for model in catalog(args.provider)}
    found = {name: model for name, model in named.items() if args.search.lower() in name.lower()}
    if not found:
        raise ConfigError("the catalog has no such model; one that it lacks still runs, at an unknown cost")
    if args.json:
        terminal.show_json([model._asdict() for model in found.values()])
        return
    rows = [
        [
            name,
            *map(_figure, (m.context_window, m.max_output, m.input_cost, m.cache_read_cost, m.output_cost)),
        ]
        for name, m in found.items()
    ]
    terminal.show_table(
        [["MODEL", "WINDOW", "MAX OUT", "$ IN", "$ CACHED", "$ OUT"], *rows], right=range(1, 6)
    )
    terminal.note(
        "Prices are USD per million tokens; some models cost more on long prompts (see --json).", "dim"
    )


def _figure(value: Any) -> str:
    return "-" if value is None else f"{value:,}" if value > 999 else f"{value:g}"
