"""`prune`: deleting old runs or a user's data, after showing what will go."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable
from datetime import datetime, timezone
from functools import partial
from typing import TYPE_CHECKING

from .arguments import FAILED, UsageError
from .calls import local_time
from .keyboard import ask
from .stored import stored
from .terminal import Terminal, brief, row

if TYPE_CHECKING:
    from ..store.forgetting import Deleted

SHOWN = 5  # ids of each kind


def prune(args: Namespace, terminal: Terminal) -> int:
    if (args.older_than is None) == (args.user is None):
        raise UsageError("give one of --older-than AGE, such as 30d, and --user ID")
    with stored(args) as kept:
        delete: Callable[..., Deleted]
        if args.user is not None:
            what = f"all that is kept of user {args.user!r}, with any agent"
            delete = partial(kept.store.delete_user, args.user)
        else:
            # One time for both calls, so that no run grows old enough while the question waits.
            cutoff = datetime.now(timezone.utc) - args.older_than
            whose = "every agent" if args.all else repr(kept.agent)
            what = f"the runs of {whose} that ended before {local_time(cutoff.timestamp())}"
            delete = partial(kept.store.prune, cutoff, agent=None if args.all else kept.agent)
        if not kept.exists:
            terminal.note(f"Nothing to delete: there is no {kept.store!r}.")
            return 0
        if not args.yes and any(going := delete(dry_run=True)):
            terminal.show(f"From {kept.store!r}, this deletes {what}: {_counts(going)}.")
            _list(going, terminal)
            if not _is_confirmed(terminal):
                terminal.note("Nothing was deleted. --yes deletes without asking.")
                return FAILED
        # Also when nothing is listed, since this finishes the clearing up of a deletion that was killed.
        gone = delete()
    terminal.show(f"Deleted {_counts(gone)}." if any(gone) else f"Nothing to delete among {what}.")
    return 0


def _counts(deleted: Deleted) -> str:
    nouns = {"run": deleted.runs, "session": deleted.sessions, "memory item": deleted.memory}
    return ", ".join(f"{len(ids):,} {noun}{'s' * (len(ids) > 1)}" for noun, ids in nouns.items() if ids)


def _list(deleted: Deleted, terminal: Terminal) -> None:
    for kind, ids in deleted._asdict().items():
        shown = [brief(id, 60) for id in ids[:SHOWN]]
        if len(ids) > SHOWN:
            shown.append(f"and {len(ids) - SHOWN:,} more")
        if shown:
            terminal.show(row(kind, shown))


def _is_confirmed(terminal: Terminal) -> bool:
    answer = sys.stdin and ask("This cannot be undone. Delete? [y]es, [n]o: ", sys.stdin, terminal)
    return str(answer).lower() in ("y", "yes")
