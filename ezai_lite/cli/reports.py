"""`validate` and `models`: commands that only look."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..agent import Agent
from ..core.errors import ConfigError
from ..evals.expectations import unknown_names
from ..loader import Directory
from ..loader.evals import read_evals
from ..loader.plan import origin_of
from ..models import catalog
from ..providers.interface import fallback_entries_of, name_of
from .arguments import FAILED
from .directory import opened, team_of
from .terminal import Terminal, row

if TYPE_CHECKING:
    from ..schedules import Schedule
    from ..store.budgets import Budget


def validate(args: Namespace, terminal: Terminal) -> int:
    with opened(args, terminal, offline=args.offline, channels=True, deliveries=True, strict=True) as loaded:
        agent = loaded.agent
        terminal.show(agent.name)
        for line in _inventory(agent, loaded.path, "the configured provider's default"):
            terminal.show(line)
        store = repr(agent.store).replace(os.path.realpath(loaded.path) + os.sep, "")
        terminal.show(row("store", [store] if agent.store else []))
        terminal.show(row("schedules", [_schedule(each) for each in loaded.schedules]))
        terminal.show(row("channels", [channel.name for channel in loaded.channels]))
        if cases := read_evals(agent):
            terminal.show(row("eval cases", [str(len(cases))]))
        mistakes = [
            f"eval case {case.name!r}: {each}" for case in cases for each in unknown_names(case, agent)
        ]
        if mistakes and not _may_have_more_tools(loaded, args.offline):
            raise ConfigError("\n".join(mistakes))
        for mistake in mistakes:
            terminal.warn(f"{mistake} (unless it comes with what was not checked)")
    for line in loaded.unchecked:
        terminal.note(f"not checked: {line}", "dim")
    if loaded.unlisted:
        terminal.note(f"in tools/, but not listed under 'tools': {', '.join(loaded.unlisted)}", "dim")
    if loaded.skipped:
        terminal.error("the agent loads, but without the skills named above")
        return FAILED
    terminal.show("OK")
    return 0


def _may_have_more_tools(loaded: Directory, offline: bool) -> bool:
    """Whether a server was not asked, or a skill or a workspace was left out for now."""
    servers = [origin.servers for origin in map(origin_of, team_of(loaded.agent)) if origin]
    if any(each.names and (offline or len(each.usable) < len(each.names)) for each in servers):
        return True
    return any(re.search(r"agent\.ya?ml", line, re.IGNORECASE) for line in loaded.unchecked)


def _schedule(schedule: Schedule) -> str:
    """A URL is a secret, but for its host."""
    target = schedule.deliver
    if target is None:
        return f"{schedule.name} ({schedule.cron})"
    name = urlsplit(target).hostname if isinstance(target, str) else getattr(target, "__name__", "a function")
    return f"{schedule.name} ({schedule.cron}; delivers to {name})"


def _workspace(options: dict[str, Any]) -> str:
    traits = ["read-only" if options.get("read_only") else "writable"]
    if commands := [key for key in ("shell", "scripts") if options.get(key)]:
        sandbox = options.get("sandbox")
        under = "bubblewrap" if sandbox is True else sandbox[0] if sandbox else "no sandbox"
        traits.append(f"{' and '.join(commands)} under {under}")
    return f"{options.get('path', 'not known')} ({'; '.join(traits)})"


def _inventory(agent: Agent, root: str, no_model: str) -> Iterator[str]:
    provider = name_of(agent.provider)
    own = getattr(agent.model, "id", agent.model)
    model = fallback_entries_of(agent.provider) or [own or ("default" if provider else no_model)]
    yield row("model", [f"{' or '.join(model)}{f' ({provider})' if provider else ''}"])
    origin = origin_of(agent)
    yield row("prompt", [origin.prompt.removeprefix(root + os.sep)] if origin and origin.prompt else [])
    yield row("tools", [tool.name + " (needs approval)" * bool(tool.needs_approval) for tool in agent.tools])
    optional = {
        "workspace": [_workspace(origin.workspace)] if origin and origin.workspace else [],
        "skills": [skill.name for skill in agent.skills],
        "limits": [f"{name} {value:,}" for name, value in agent.limits.given.items()],
        "budgets": [_terms(budget) for budget in agent.budgets],
        "guardrails": [
            f"{getattr(each, '__name__', type(each).__name__)} ({stage})"
            for stage, guardrails in (("input", agent.guardrails), ("output", agent.output_guardrails))
            for each in guardrails
        ],
    }
    yield from (row(label, values) for label, values in optional.items() if values)
    for handoff in agent.handoffs:
        yield row("subagent", [f"{handoff.agent.name} ({handoff.mode})"])
        yield from (f"  {line}" for line in _inventory(handoff.agent, root, "its parent's"))


def _terms(budget: Budget) -> str:
    caps = []
    if budget.max_usd is not None:
        caps.append(f"${budget.max_usd:,g}")
    if budget.max_total_tokens is not None:
        caps.append(f"{budget.max_total_tokens:,} tokens")
    each = "".join(f" per {unit}" for unit in (budget.per, budget.period) if unit)
    return f"{budget.name} ({' and '.join(caps)}{each})"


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
