"""Measure ezai_lite beside a hand-written requests loop and its peers, or as its jobs grow.

Every run is checked for the exact answer and calls. A wrong one is an error; a missed target is only shown.
"""

import argparse
from pathlib import Path

from . import chart, compare, growth
from .report import print_conditions
from .rig import open_rig


def parse_arguments():
    workloads = [*compare.WORKLOADS, *growth.WORKLOADS]
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description=__doc__,
        epilog=f"Workloads: {', '.join(compare.WORKLOADS)}. Of --growth: {', '.join(growth.WORKLOADS)}.",
    )
    named = {"choices": workloads, "metavar": "WORKLOAD"}
    parser.add_argument("--only", action="append", help="run this workload alone; may be repeated", **named)
    parser.add_argument("--no-peers", action="store_true", help="compare with the hand-written loop alone")
    parser.add_argument("--rounds", type=int, metavar="N", help="interleaved rounds (7; --growth 3)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the headline figures")
    mode.add_argument("--growth", action="store_true", help="jobs at ten times their size, and durability")
    mode.add_argument("--lambda", action="store_true", dest="on_lambda", help="a built zip beside bare boto3")
    mode.add_argument("--profile", help="show where ezai_lite spends its time", **named)
    args = parser.parse_args()
    known = growth.WORKLOADS if args.growth else compare.WORKLOADS
    args.only = list(dict.fromkeys(args.only or known))
    for name in args.only:
        if name not in known:
            parser.error(f"--only {name} {'does not go with' if args.growth else 'needs'} --growth")
    if args.rounds is None:
        args.rounds = 3 if args.growth else 7
    if args.rounds < 1:
        parser.error(f"--rounds must be 1 or more, not {args.rounds}")
    if args.chart and not args.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {args.chart.parent}")
    return args


def main():
    args = parse_arguments()
    if args.on_lambda:
        from .cold_lambda import print_cold_start  # it needs moto, boto3 and awslambdaric

        print_cold_start(args.rounds)
        return
    with open_rig() as rig:
        if args.profile:
            print(growth.profile(rig, args.profile))
        elif args.growth:
            growth.print_growth(rig, args.only, args.rounds)
            print_conditions(args.rounds)
        else:
            results = compare.compare(rig, args.only, args.rounds, not args.no_peers)
            compare.print_comparison(results)
            print_conditions(args.rounds, dict.fromkeys(name for row in results.values() for name in row))
            if args.chart:
                args.chart.write_text(chart.draw(results), encoding="utf-8")


main()
