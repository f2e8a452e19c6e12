"""A directory as an Agent, with its schedules and channels. Loading a directory runs its code.

This package only translates files into the public API. It writes only to the cache of remote skills.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..core.log import log
from ..core.tuples import NamedTuple
from ..tools import Registry, Tool
from .channels import read_channels
from .faults import Faults
from .folder import root_of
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
    env_file: bool | str | os.PathLike[str] = False,
) -> Agent:
    """The agent in `directory`. One ConfigError lists every fault, a line each.

    `tools` are there for agent.yaml to name. `provider`, `model` and `store` replace the top agent's.
    `allowed_hosts` and `cache_dir` are for remote skills. `env_file` is a file of variables to add to
    `os.environ` first, or True for the directory's own `.env`; those that are set already win.
    """
    return load_directory(
        directory,
        tools=tools,
        provider=provider,
        model=model,
        store=store,
        allowed_hosts=allowed_hosts,
        cache_dir=cache_dir,
        env_file=env_file,
        channels=False,
        deliveries=False,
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
    deliveries: bool = True,
    strict: bool = False,
    env_file: bool | str | os.PathLike[str] = False,
) -> Directory:
    """`load`, with the schedules and, unless `channels` is false, the channels and the secrets they need.

    With `offline`, nothing is fetched, no MCP server is started and no variable is required. Without
    `deliveries`, schedules lack their `deliver` URLs and need no variable for them. With `strict`, a setting
    that cannot work is a fault, and not only a warning.
    """
    faults = Faults(root_of(directory), offline, strict)
    _load_variables(env_file, faults.root)
    if allowed_hosts is not None and not isinstance(allowed_hosts, str):
        allowed_hosts = list(allowed_hosts)  # it is read once for each skill
    overrides = {"provider": provider, "model": model, "store": store}
    fetch_options = {"allowed_hosts": allowed_hosts, "cache_dir": cache_dir}
    with ExitStack() as opened:
        planner = Planner(faults, Registry(tools or ()), overrides, fetch_options, opened)
        plan = planner.read(faults.root)
        schedules, served = [], []
        if plan:
            schedules = read_schedules(plan.folder.folder("schedules"), plan.toolbox, deliveries=deliveries)
            if channels:
                served = read_channels(plan.folder.folder("channels"), plan.code, has_store=planner.has_store)
            planner.check_prices(plan)
            planner.warn_of_unused(plan)
        faults.check()
        assert plan is not None
        planner.protect_sources(plan)
        if planner.tools and planner.used.isdisjoint(planner.tools):
            faults.warn("agent.yaml", f"'tools' lists none of the caller's: {list(planner.tools)!r:.200}")
        agent = planner.build(plan)
        opened.pop_all()
    unlisted = sorted(planner.defined - planner.used)
    return Directory(faults.root, agent, schedules, served, faults.skipped, faults.unchecked, unlisted)


def _load_variables(env_file: bool | str | os.PathLike[str], root: str) -> None:
    if env_file is False:
        return
    from .env import load_env, load_own_env

    if env_file is True:
        load_own_env(root, log.warning)
    elif isinstance(env_file, (str, os.PathLike)):
        load_env([os.path.expanduser(env_file)], log.warning)
    elif env_file:
        raise ConfigError(f"env_file takes True or a path, not {type(env_file).__name__}")
