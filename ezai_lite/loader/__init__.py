"""A directory as an Agent, with its schedules and channels. Loading a directory runs its code.

This package only translates files into the public API. It writes only to the cache of remote skills.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.errors import ConfigError
from ..tools import Registry, Tool
from .channels import read_channels
from .faults import Faults
from .plan import Planner
from .schedules import read_schedules

if TYPE_CHECKING:
    from ..agent import Agent
    from ..models import Model
    from ..providers import Provider
    from ..schedules import Schedule
    from ..store.store import Store

__all__ = ["Directory", "load", "load_directory"]


class Directory(NamedTuple):
    """What was loaded. Closing `agent` closes everything that the load opened.

    `skipped` says which files in `skills/` were left out, `unchecked` what `offline` could not look at, and
    `unlisted` names the tools in `tools/` that no agent has.
    """

    path: str
    agent: Agent
    schedules: list[Schedule]
    channels: list[Any]
    skipped: list[str]
    unchecked: list[str]
    unlisted: list[str]


def load(
    directory: str | os.PathLike[str],
    *,
    tools: Iterable[Callable[..., Any] | Tool] | Registry = (),
    provider: str | Provider | None = None,
    model: str | Model | None = None,
    store: Store | None = None,
    allowed_hosts: Iterable[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Agent:
    """The agent in `directory`. One ConfigError lists every fault, a line each.

    `tools` are there for agent.yaml to name. `provider`, `model` and `store` replace the top agent's.
    `allowed_hosts` and `cache_dir` are for remote skills.
    """
    return load_directory(
        directory,
        tools=tools,
        provider=provider,
        model=model,
        store=store,
        allowed_hosts=allowed_hosts,
        cache_dir=cache_dir,
        channels=False,
    ).agent


def load_directory(
    directory: str | os.PathLike[str],
    *,
    tools: Iterable[Callable[..., Any] | Tool] | Registry = (),
    provider: str | Provider | None = None,
    model: str | Model | None = None,
    store: Store | None = None,
    allowed_hosts: Iterable[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    offline: bool = False,
    channels: bool = True,
) -> Directory:
    """`load`, with the schedules and, unless `channels` is false, the channels and the secrets they need.

    With `offline`, nothing is fetched, no MCP server is started and no variable is required.
    """
    faults = Faults(_root(directory), offline)
    if allowed_hosts is not None and not isinstance(allowed_hosts, str):
        allowed_hosts = list(allowed_hosts)  # it is read once for each skill
    overrides = {"provider": provider, "model": model, "store": store}
    fetch_options = {"allowed_hosts": allowed_hosts, "cache_dir": cache_dir}
    with ExitStack() as opened:
        planner = Planner(faults, Registry(tools or ()), overrides, fetch_options, opened)
        plan = planner.read(faults.root)
        schedules = read_schedules(plan.folder.folder("schedules")) if plan else []
        served = read_channels(plan.folder.folder("channels"), plan.code) if plan and channels else []
        if plan:
            planner.check_prices(plan)
        faults.check()
        assert plan is not None
        if planner.tools and planner.used.isdisjoint(planner.tools):
            faults.warn("agent.yaml", f"'tools' lists none of the caller's: {list(planner.tools)!r:.200}")
        agent = planner.build(plan)
        opened.pop_all()
    unlisted = sorted(planner.defined - planner.used)
    return Directory(faults.root, agent, schedules, served, faults.skipped, faults.unchecked, unlisted)


def _root(directory: str | os.PathLike[str]) -> str:
    if not isinstance(directory, (str, os.PathLike)):
        raise ConfigError(f"load takes the path of an agent's directory, not {type(directory).__name__}")
    path = os.path.expanduser(directory)
    if os.path.isfile(path):
        raise ConfigError(f"{path}: this is a file; give the directory that it is in")
    if not os.path.isdir(path):
        raise ConfigError(f"{path!r:.200}: no such directory")
    return os.path.abspath(path)
