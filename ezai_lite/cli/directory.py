"""From a command's flags to a loaded directory."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from ..channels.channel import interruptible
from ..loader import Directory, load_directory
from ..models import Model
from ..providers.choice import priced
from ..providers.interface import fallback_entries_of, is_provider, name_of
from ..tracing import LogTracer, format_spans
from .stored import flagged_store
from .terminal import Terminal

if TYPE_CHECKING:
    from ..agent import Agent
    from ..core.events import Event


def load_with_flags(args: Namespace, terminal: Terminal, **how: Any) -> Directory:
    """Closing the agent closes the store that `--store` named, too.

    `how` has keywords of `load_directory`. Channels and deliveries need secrets, so are off unless asked for.
    """

    def trace(event: Event) -> None:
        if event.kind == "run_done" and event.parent_run_id is None:
            terminal.note(format_spans(event.result.spans), "dim")

    named = flagged_store(args)
    flags = vars(args)
    with redirect_stdout(sys.stderr):  # what the directory's code prints is no part of a report
        loaded = load_directory(
            args.directory,
            model=flags.get("model"),
            store=named,
            allowed_hosts=flags.get("allow_host") or None,
            cache_dir=flags.get("cache_dir"),
            **{"channels": False, "deliveries": False, **how},
        )
    agent = loaded.agent
    hooks = [*agent.hooks, *[LogTracer()] * terminal.verbose, *[trace] * terminal.traces]
    return loaded._replace(
        agent=agent.replace(hooks=hooks, resources=filter(None, [*agent.resources, named]))
    )


@contextmanager
def opened(args: Namespace, terminal: Terminal, **how: bool) -> Iterator[Directory]:
    """The directory. Meanwhile what its tools print stays off stdout, and SIGTERM acts as Ctrl-C."""
    loaded = load_with_flags(args, terminal, **how)
    with loaded.agent, interruptible(), redirect_stdout(sys.stderr):
        yield loaded


def team_of(agent: Agent) -> Iterator[Agent]:
    """The agent, and its subagents at any depth."""
    yield agent
    for handoff in agent.handoffs:
        yield from team_of(handoff.agent)


def models_of(agent: Agent) -> Iterator[tuple[Model, bool]]:
    """Each model of the team, and whether its provider has settings of its own, which may hold its key."""
    vendor = name_of(agent.provider)
    if entries := fallback_entries_of(agent.provider):
        yield from ((priced(entry, ""), False) for entry in entries)
    elif agent.model:
        yield priced(agent.model, vendor), is_provider(agent.provider)
    elif vendor:
        yield Model("*", provider=vendor), is_provider(agent.provider)
    for handoff in agent.handoffs:
        yield from models_of(handoff.agent)
