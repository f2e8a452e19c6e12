"""Measure ezai_lite beside a hand-written requests loop and its peers, or as its jobs grow.

Every run is checked for the exact answer and calls. A wrong one is an error; a missed target is only shown.
"""

import argparse
from pathlib import Path

from . import batches, chart, compare, durable, growth
from .report import paste, print_conditions
from .rig import open_rig
from .venvs import DBOS, PEERS

GROUPS = {
    "start": ["cold", "cold-source"],
    "loop": ["short", "long", "stream", "parallel"],
    "durable": [*durable.ROWS],
    "jobs": [*growth.JOBS],
    "stores": ["durability", "lookups", "stored"],
    "batches": [*batches.TABLES],
}
COMPARED = [*compare.WORKLOADS, *durable.ROWS]
ROUNDS, LAMBDA_ROUNDS = 3, 101


def parse_arguments():
    groups = "; ".join(f"{group} ({', '.join(names)})" for group, names in GROUPS.items())
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description=__doc__,
        epilog=f"Groups: {groups}. Workloads of --growth: {', '.join(growth.WORKLOADS)}.",
    )
    add = parser.add_argument
    workloads = [*COMPARED, *growth.WORKLOADS]
    add("--only", action="append", choices=workloads, metavar="WORKLOAD", help="run this alone; may repeat")
    add("--group", action="append", choices=GROUPS, help="run this group of workloads alone; may repeat")
    add("--growth", action="store_true", help="jobs at ten times their size, and what a store costs")
    add("--lambda", action="store_true", dest="on_lambda", help="only a built zip beside bare boto3")
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--no-peers", action="store_true", help="compare with the hand-written loop alone")
    peers.add_argument("--peer", action="append", choices=PEERS, help="leave out the others; may repeat")
    add("--rounds", type=int, metavar="N", help=f"interleaved rounds ({ROUNDS}; --lambda {LAMBDA_ROUNDS})")
    add("--chart", type=Path, metavar="FILE.svg", help="also draw the headline figures")
    add("--paste", type=Path, metavar="FILE.md", help="also put the figures into this page's tables")
    profiled = [*compare.WORKLOADS, *growth.WORKLOADS]
    add("--profile", choices=profiled, metavar="WORKLOAD", help="only show where ezai_lite spends its time")
    args = parser.parse_args()
    named = [*(args.only or []), *(name for group in args.group or [] for name in GROUPS[group])]
    args.only = list(dict.fromkeys(named or (growth.WORKLOADS if args.growth else COMPARED)))
    args.peer = [] if args.no_peers else list(dict.fromkeys(args.peer or PEERS))
    if args.rounds is not None and args.rounds < 1:
        parser.error(f"--rounds must be 1 or more, not {args.rounds}")
    if args.chart and not args.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {args.chart.parent}")
    if args.chart and not set(args.only) & set(compare.WORKLOADS):
        parser.error(f"--chart needs one of the workloads {', '.join(compare.WORKLOADS)}")
    if args.paste and not args.paste.is_file():
        parser.error(f"--paste: there is no file {args.paste}")
    return args


def measure(rig, args):
    plain, stored, growing = (
        [name for name in args.only if name in kind]
        for kind in (compare.WORKLOADS, durable.ROWS, growth.WORKLOADS)
    )
    rounds, others = args.rounds or ROUNDS, []
    if plain:
        results = compare.compare(rig, plain, rounds, args.peer)
        compare.print_comparison(results)
        if args.peer:
            compare.print_peers(results, args.peer)
            others += args.peer
        if args.chart:
            args.chart.write_text(chart.draw(results), encoding="utf-8")
    if stored:
        durable.print_durable(rig, stored, rounds, with_dbos=not args.no_peers)
        others += [] if args.no_peers else [DBOS]
    if growing:
        growth.print_growth(rig, growing, rounds)
    print_conditions(rounds, others)


def main():
    args = parse_arguments()
    if args.on_lambda:
        from .cold_lambda import print_cold_start  # it needs moto, boto3 and awslambdaric

        print_cold_start(args.rounds or LAMBDA_ROUNDS)
    else:
        with open_rig() as rig:
            if args.profile:
                print(growth.profile(rig, args.profile))
            else:
                measure(rig, args)
    if args.paste:
        paste(args.paste)


main()
