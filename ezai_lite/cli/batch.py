"""`batch`: one run for each line of a file, and one line of JSON for each run."""

from __future__ import annotations

import hashlib
import json
import os
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import closing, suppress
from typing import Any

from ..journal.result import Result
from ..runtime.batch import ending_of
from ..runtime.limits import Limits
from ..store.budgets import Budget
from .arguments import FAILED, PAUSED, UsageError, add_loading_options, command, whole_number
from .batch_file import read_inputs
from .directory import opened
from .driver import flagged_limits
from .stored import GET_A_STORE, is_durable
from .terminal import Terminal
from .watching import as_json

_FIELDS = ("status", "output", "error", "pending", "run_id", "usage", "cost", "unconfirmed_cost")


def add_arguments(parser: ArgumentParser) -> None:
    add_loading_options(parser)
    add = parser.add_argument
    add("file", metavar="FILE", help="one input on each line, as text or as JSON; - reads stdin")
    add("--concurrency", metavar="N", type=whole_number, default=8, help="runs at a time (default: 8)")
    add(
        "--batch-id", metavar="ID", help="the name that its runs are kept under (default: by the file's path)"
    )
    add("--user", metavar="ID", help="the user that the runs are for")
    add("--max-usd", metavar="USD", type=float, help="stop before the whole batch spends more")
    add("--max-total-tokens", metavar="N", type=whole_number, help="the same, in tokens")
    add("--max-turns", metavar="N", type=whole_number, help="stop a run after this many calls to the model")
    add("--timeout-s", metavar="SECONDS", type=float, help="stop a run after this long")


def batch(args: Namespace, terminal: Terminal) -> int:
    if not args.concurrency:
        raise UsageError("--concurrency must be 1 or more")
    flagged = flagged_limits(args)
    endings: Counter[str] = Counter()
    began, earlier = time.time(), 0
    with read_inputs(args.file) as inputs, opened(args, terminal) as loaded:
        agent = loaded.agent
        batch_id = args.batch_id or _batch_id(args.file, loaded.path)
        is_kept = is_durable(agent.store)
        if args.batch_id and not is_kept:
            raise UsageError(f"--batch-id needs a store to keep the runs in; {GET_A_STORE}")
        if not is_kept:
            terminal.warn(f"nothing is kept, so running this again pays for every line again; {GET_A_STORE}")
        budgets = _budgets(f"{agent.name}/{batch_id}", flagged)
        if budgets and (spent := budgets[0].spent(agent.store)).tokens:
            terminal.note(
                f"Earlier passes of the batch {batch_id!r} count against the cap: ${spent.usd:.4f} and "
                f"{spent.tokens:,} tokens. If this is another batch, give it a --batch-id.",
                "dim",
            )
        results = agent.map(
            inputs,
            concurrency=args.concurrency,
            batch_id=batch_id if is_kept else None,
            progress=True,
            user_id=args.user,
            limits=Limits(max_turns=args.max_turns, timeout_s=args.timeout_s),
            budgets=budgets,
        )
        try:
            with closing(results):
                for result in results:
                    is_earlier = result.status == "done" and (result.started_at or began) < began
                    row = {**inputs.labels.popleft(), **_fields(result), "earlier": is_earlier}
                    terminal.show(json.dumps(row))
                    endings[ending_of(result)] += 1
                    earlier += is_earlier
        finally:
            if earlier:
                advice = "to ask them afresh, give a new --batch-id"
                terminal.note(f"{earlier:,} of those done began in an earlier pass; {advice}.", "dim")
            if is_kept and endings["paused"]:
                terminal.note(f"To decide what is paused: {command(args, 'resume', 'RUN')}", "dim")
            if is_kept and (left := len(inputs) - endings["done"]):
                terminal.note(f"{left:,} have no answer above. Run this again to go on with them.", "dim")
    if endings["failed"]:
        return FAILED
    return PAUSED if endings["paused"] else 0


def _batch_id(file: str, directory: str) -> str:
    """Files of one name in two folders are two batches. Moving the agent with its files makes no new one."""
    if file == "-":
        return "stdin"
    path = os.path.realpath(os.path.expanduser(file))
    with suppress(ValueError):  # on Windows, it may be on another drive
        path = os.path.relpath(path, os.path.realpath(directory))
    digest = hashlib.sha256(os.fsencode(path.replace(os.sep, "/"))).hexdigest()
    return f"{os.path.basename(path)}-{digest[:8]}"


def _budgets(name: str, flagged: Limits) -> list[Budget]:
    """Whoever types --max-usd 5 means the batch, not each of its lines."""
    if flagged.max_usd is None and flagged.max_total_tokens is None:
        return []
    return [Budget(name, max_usd=flagged.max_usd, max_total_tokens=flagged.max_total_tokens)]


def _fields(result: Result) -> dict[str, Any]:
    """As `run --json` has them."""
    whole = as_json(result)
    return {name: whole[name] for name in _FIELDS}
