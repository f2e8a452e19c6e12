"""`spend`: what the stored runs cost."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from ..store.budgets import zone_named
from .stored import stored
from .terminal import Terminal, brief
from .times import moment
from .watching import dollars

if TYPE_CHECKING:
    from ..store.spending import Spending


def spend(args: Namespace, terminal: Terminal) -> None:
    zone = zone_named(args.timezone)
    totals: dict[str | None, Spending] = {}
    with stored(args) as kept:
        if kept.exists:
            totals = kept.store.spending(
                args.by,
                since=moment(args.since, zone),
                before=moment(args.before, zone),
                user_id=kept.user,
                agent=None if args.all else kept.agent,
                timezone=args.timezone,
            )
        if not (args.all or kept.runs(1)) and kept.runs(1, everyone=True):
            terminal.note(f"There are runs under other names than {kept.agent!r}; --all counts them.")
    if args.json:
        terminal.show_json([{args.by: key, **each._asdict()} for key, each in totals.items()])
    elif totals:
        _show(totals, args, terminal)
    else:
        terminal.note(f"No such spending in {kept.store!r}.")


def _show(totals: dict[str | None, Spending], args: Namespace, terminal: Terminal) -> None:
    heading = f"DAY ({args.timezone})" if args.by == "day" else args.by.upper()
    nameless = "(no user)" if args.by == "user" else "(unknown)"
    rows = [[heading, "RUNS", "TOKENS", "COST"]]
    for key, each in totals.items():
        rows.append([nameless if key is None else brief(key, 60), f"{each.runs:,}", *_figures([each])])
    # One run may be in several rows, so those counts have no sum.
    everything = list(totals.values())
    terminal.show_table([*rows, ["total", "", *_figures(everything)]], right=(1, 2, 3))
    if any(each.usd is None for each in everything):
        terminal.note("+ leaves out calls to a model with no known price.", "dim")
    if lost := sum(each.unconfirmed_usd for each in everything):
        terminal.note(f"Replies that were lost may have cost up to {dollars(lost)} more.", "dim")


def _figures(parts: list[Spending]) -> list[str]:
    cost = dollars(sum(each.known_usd for each in parts))
    if any(each.usd is None for each in parts):
        cost += "+"
    return [f"{sum(each.tokens for each in parts):,}", cost]
