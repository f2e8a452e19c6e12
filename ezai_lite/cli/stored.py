"""A directory's stored runs. Getting at them needs the store alone, and runs none of the directory's code."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..core.ids import ANYONE
from ..loader.stores import IN_MEMORY, open_store, read_name_and_store
from .arguments import UsageError, command

if TYPE_CHECKING:
    from ..journal.result import Result
    from ..loader.stores import Opened
    from ..store.store import Store

GET_A_STORE = "add `store: agent.db` to agent.yaml, or pass --store agent.db"
RECENT = 1000  # runs that the start of an id is looked for among


class Stored:
    """`agent` is the name that the directory's runs are stored under, and `user` whose runs to look at."""

    def __init__(self, store: Store, agent: str, args: Namespace) -> None:
        self.store = store
        self.agent = agent
        self._args = args
        # Without --user, whoever is at the terminal sees everyone's.
        self.user: str | None = ANYONE if args.user is None else args.user

    @property
    def exists(self) -> bool:
        return exists(self.store)

    def runs(self, limit: int, *, everyone: bool = False, **only: Any) -> list[Result]:
        """The agent's latest runs; with `everyone`, those of all the agents that share the store.

        `only` has further keywords of `Store.runs`.
        """
        if not self.exists:
            return []
        agent = None if everyone else self.agent
        return self.store.runs(user_id=self.user, agent=agent, limit=limit, **only)

    def find(self, run_id: str) -> Result:
        """The run with this id, or the one whose id begins with it. The agent's own come first.

        `last` is the agent's newest.
        """
        if self.exists and (result := self.store.result(run_id, user_id=self.user)):
            return result
        if run_id == "last" and (newest := self.runs(1)):
            return newest[0]
        for everyone in False, True:
            found = [each for each in self.runs(RECENT, everyone=everyone) if each.run_id.startswith(run_id)]
            if len(found) > 1:
                raise UsageError(f"{len(found)} runs begin with {run_id!r}; give more of the id")
            if found:
                return found[0]
        raise ConfigError(f"there is no run {run_id!r}; `{command(self._args, 'runs')}` lists them")


@contextmanager
def stored(args: Namespace) -> Iterator[Stored]:
    """The runs of a command that takes DIR, --store and --user."""
    agent, store = read_name_and_store(args.directory, with_store=args.store is None)
    store = flagged_store(args) or store
    if store is None:
        raise ConfigError(f"this agent has no store, so it keeps no runs; {GET_A_STORE}")
    with closing(store):
        yield Stored(store, agent, args)


def flagged_store(args: Namespace) -> Opened | None:
    """What --store names. For `--store none` it is one that keeps nothing, so that agent.yaml's is unused."""
    if args.store is None:
        return None
    return open_store(args.store) or open_store(IN_MEMORY)


def exists(store: Store | None) -> bool:
    """Looking must not create a SQLite file, least of all one whose name was mistyped."""
    return os.path.exists(getattr(store, "path", "."))


def is_durable(store: Store | None) -> bool:
    """Whether what is stored outlasts this process."""
    return store is not None and getattr(store, "path", None) != IN_MEMORY
