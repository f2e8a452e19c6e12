"""`eval`: run a directory's cases, and say which failed and why."""

from __future__ import annotations

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import evals
from ..core.errors import ConfigError
from ..evals import Case, Comparison, Report
from ..loader.evals import read_evals
from ..store.budgets import Budget
from .arguments import FAILED, UsageError, add_loading_options, whole_number
from .directory import opened
from .terminal import Terminal, brief
from .watching import dollars

_MOST_REASONS = 5  # for one case, whose repeats may each fail in other words


def add_arguments(parser: ArgumentParser) -> None:
    add_loading_options(parser)
    add = parser.add_argument
    add("--only", metavar="TEXT", default="", help="run only the cases with this in their name")
    add("--repeat", metavar="N", type=whole_number, default=1, help="run each case this many times")
    add("--concurrency", metavar="N", type=whole_number, default=8, help="how many at once (default: 8)")
    add("--judge-model", metavar="MODEL", help="the model that grades rubrics (default: the agent's)")
    add("--max-usd", metavar="USD", type=float, help="the most to spend in all, with the judge")
    add("--max-total-tokens", metavar="N", type=whole_number, help="the same, in tokens")
    add("--json", action="store_true", help="print the report as JSON")
    add("--save", metavar="FILE", help="write the report as JSON, for --compare")
    add("--compare", metavar="FILE", help="say what has changed since this report")
    add("--junit", metavar="FILE", help="write JUnit XML")


def evaluate(args: Namespace, terminal: Terminal) -> int:
    # All that can be refused is refused before any money is spent.
    budgets = _check_flags(args)
    earlier = _read_report(args.compare) if args.compare else None
    with opened(args, terminal) as loaded:
        cases = _chosen(read_evals(loaded.agent), args)
        report = evals.evaluate(
            loaded.agent,
            cases,
            repeat=args.repeat,
            concurrency=args.concurrency,
            judge_model=args.judge_model,
            budgets=budgets,
        )

    changes = None
    if earlier is not None:
        changes = report.compare(earlier)
        if args.only:  # the others were left out, not removed
            changes = changes._replace(removed=[])
    if args.json:
        terminal.show_json({**report.to_dict(), "comparison": changes and changes._asdict()})
    else:
        _show_report(report, terminal)
        if changes:
            _show_changes(changes, args.compare, terminal)
    if args.save:
        _write(args.save, json.dumps(report.to_dict(), indent=2) + "\n")
    if args.junit:
        _write(args.junit, report.to_junit())
    if report.stopped:
        terminal.error(f"the eval stopped early: {report.stopped}")
    return 0 if report else FAILED


def _check_flags(args: Namespace) -> list[Budget]:
    """Returns the budget that they ask for, if any."""
    if args.store is not None:
        raise UsageError("an eval keeps no runs, so it takes no --store; --save writes its report")
    if not (args.repeat and args.concurrency):
        raise UsageError("--repeat and --concurrency take 1 or more")
    for path in filter(None, [args.save, args.junit]):
        if os.path.isdir(os.path.expanduser(path)):
            raise UsageError(f"{path} is a folder; give the name of a file to write")
    if args.max_usd is None and args.max_total_tokens is None:
        return []
    try:
        return [Budget("eval", max_usd=args.max_usd, max_total_tokens=args.max_total_tokens)]
    except ConfigError as error:
        raise UsageError(str(error).replace("max_usd", "--max-usd")) from None


def _read_report(path: str) -> Report:
    try:
        return Report.from_dict(json.loads(Path(path).expanduser().read_bytes()))
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError, ConfigError) as error:
        raise ConfigError(f"{path}: --compare takes a report that --save or --json wrote; {error}") from None


def _chosen(cases: list[Case], args: Namespace) -> list[Case]:
    if not cases:
        example = os.path.join(args.directory, "evals", "greeting.yaml")
        raise ConfigError(f"there are no cases; write a file such as {example}, with input and contains")
    chosen = [case for case in cases if args.only.lower() in case.name.lower()]
    if not chosen:
        raise UsageError(f"no case has {args.only!r:.80} in its name")
    return chosen


def _write(path: str, text: str) -> None:
    file = Path(path).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")


def _show_report(report: Report, terminal: Terminal) -> None:
    rows = [["result", "case", "passed", "tokens", "cost"]]
    for case in report.cases:
        result = "ok" if case.passed else case.status.upper()
        passes = f"{case.passes}/{len(case.attempts)}"
        rows.append([result, brief(case.name, 70), passes, f"{case.tokens:,}", dollars(case.cost)])
    terminal.show_table(rows, right=(2, 3, 4))
    for case in report.cases:
        if not case.passed:
            terminal.show(f"\n{brief(case.name)}")
            for reason in case.reasons[:_MOST_REASONS]:
                terminal.show(f"  {brief(reason, 400)}")
            if case.reasons[_MOST_REASONS:]:
                terminal.show(f"  and {len(case.reasons) - _MOST_REASONS} more, which --json lists")
    totals = f"{report.passed} passed, {report.failed} failed on {report.model}"
    terminal.show(f"\n{totals}; {report.tokens:,} tokens, cost {dollars(report.cost)}")


def _show_changes(changes: Comparison, path: str, terminal: Terminal) -> None:
    terminal.show(f"\nSince {path}:")
    lines = [
        f"  {label + ':':<9}{brief(name)}"
        for label in ("broke", "fixed", "added", "removed")
        for name in getattr(changes, label)
    ]
    terminal.show("\n".join(lines) or "  nothing broke, and nothing was fixed")
    if changes.tokens_before:
        terminal.show(f"  tokens:  {changes.tokens_before:,} -> {changes.tokens_after:,}")
        before, after = changes.cost_before, changes.cost_after
        percent = f" ({after / before - 1:+.0%})" if before and after is not None else ""
        terminal.show(f"  cost:    {dollars(before)} -> {dollars(after)}{percent}")
