"""From a command's flags to a loaded directory, and from there to a stored run."""

from __future__ import annotations

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from ..channels.channel import interruptible
from ..core.errors import ConfigError
from ..core.ids import ANYONE
from ..loader import Directory, load_directory
from ..loader.translate import open_store
from ..tracing import LogTracer, format_spans
from .arguments import UsageError, program
from .terminal import Terminal

if TYPE_CHECKING:
    from ..core.events import Event
    from ..journal.result import Result
    from ..store.store import Store

GET_A_STORE = "add `store: agent.db` to agent.yaml, or pass --store agent.db"
RECENT = 1000  # runs that the start of an id is looked for among


def load_with_flags(args: Namespace, terminal: Terminal, **how: Any) -> Directory:
    """Closing the agent closes the store that `--store` named, too."""

    def trace(event: Event) -> None:
        if event.kind == "run_done" and event.parent_run_id is None:
            terminal.note(format_spans(event.result.spans), "dim")

    named = None if args.store is None else open_store(args.store)
    flags = vars(args)
    with redirect_stdout(sys.stderr):  # what the directory's code prints is no part of a report
        loaded = load_directory(
            args.directory,
            model=flags.get("model"),
            store=named,
            allowed_hosts=flags.get("allow_host") or None,
            cache_dir=flags.get("cache_dir"),
            **how,
        )
    agent = loaded.agent
    hooks = [*agent.hooks, *[LogTracer()] * terminal.verbose, *[trace] * terminal.traces]
    return loaded._replace(
        agent=agent.replace(hooks=hooks, resources=filter(None, [*agent.resources, named]))
    )


@contextmanager
def opened(
    args: Namespace, terminal: Terminal, *, offline: bool = False, channels: bool = False
) -> Iterator[Directory]:
    """The directory. Meanwhile what its tools print stays off stdout, and SIGTERM acts as Ctrl-C."""
    try:
        loaded = load_with_flags(args, terminal, offline=offline, channels=channels)
        with loaded.agent, interruptible(), redirect_stdout(sys.stderr):
            yield loaded
    except ConfigError as error:
        dotenv = os.path.join(args.directory, ".env")
        if os.path.isfile(dotenv) and ("variable" in str(error) or "_API_KEY" in str(error)):
            terminal.note(f"{dotenv} is not read; export its variables first", "yellow")
        raise


def is_durable(store: Store | None) -> bool:
    return store is not None and getattr(store, "path", None) != ":memory:"


def store_of(loaded: Directory) -> Store:
    if loaded.agent.store is None:
        unset = [line for line in loaded.unchecked if "variable" in line]
        raise ConfigError("\n".join([*unset, f"this agent has no store, so it keeps no runs; {GET_A_STORE}"]))
    return loaded.agent.store


def whose(args: Namespace) -> str | None:
    """Whose runs to look at. Without --user, whoever is at the terminal sees them all."""
    user: str | None = ANYONE if args.user is None else args.user
    return user


def exists(store: Store) -> bool:
    """Looking must not create a SQLite file, least of all one whose name was mistyped."""
    return os.path.exists(getattr(store, "path", "."))


def find_run(store: Store, args: Namespace) -> Result:
    if exists(store) and (result := store.result(args.run_id, user_id=whose(args))):
        return result
    recent = store.runs(user_id=whose(args), limit=RECENT) if exists(store) else []
    found = [each for each in recent if each.run_id.startswith(args.run_id)]
    if len(found) > 1:
        raise UsageError(f"{len(found)} runs begin with {args.run_id!r}; give more of the id")
    if not found:
        raise ConfigError(f"there is no run {args.run_id!r}; `{command(args, 'runs')}` lists them")
    return found[0]


def command(args: Namespace, name: str, *words: str) -> str:
    """A command on the same directory, ready to paste. A store's URL may hold a password, so is left out."""
    flags = []
    if store := vars(args).get("store"):
        flags += ["--store", "URL" if "://" in store else store]
    if name != "runs" and "store" in args:  # the flags that loaded it; those of `init` are in its files
        for key in "model", "user", "cache_dir":
            if value := vars(args).get(key):
                flags += [f"--{key.replace('_', '-')}", value]
        flags += [word for host in vars(args).get("allow_host", ()) for word in ("--allow-host", host)]
    return f"{program()} {shlex.join([name, args.directory.replace(os.sep, '/'), *words, *flags])}"
