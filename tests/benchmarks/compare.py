"""ezai_lite beside the hand-written loop and the peers, against the targets."""

from typing import NamedTuple

from .report import figure, print_table
from .venvs import BY_HAND, OURS


class Row(NamedTuple):
    """`ahead` is the least that the best peer may take, and `within` the most that we may, as ratios."""

    title: str
    workload: str
    key: str
    unit: str
    ahead: float
    within: float


ROWS = [
    Row("Cold start to first answer, CPU", "cold", "process_s", "ms", 5.5, 1.15),
    Row("The same without bytecode", "cold-source", "process_s", "ms", 5, 1.3),
    Row("Peak memory, cold", "cold", "peak_bytes", "MiB", 2.1, 1.1),
    Row("CPU per turn, 10 turns, 10 tools", "short", "cpu_s", "ms", 3.5, 0.7),
    Row("CPU per turn, 200 turns", "long", "cpu_s", "ms", 10, 0.45),
    Row("CPU per streamed chunk", "stream", "cpu_s", "µs", 7, 1.4),
    Row("32 calls of 100 ms each, wall", "parallel", "wall_s", "ms", 1, 1.08),
]
WORKLOADS = list(dict.fromkeys(row.workload for row in ROWS))
REPEATS = 4  # of the two quick drivers for each run of a peer: noise matters most in their ratio
UNITS = {"ms": 1e3, "µs": 1e6, "MiB": 2**-20}


def compare(rig, workloads, rounds, with_peers):
    """Each row's figure for each driver, in the row's unit."""
    measured = {}
    for workload in workloads:
        drivers = [OURS, BY_HAND]
        if with_peers:
            drivers *= REPEATS
            drivers += ["llm", "agno", "pydantic-ai"] if workload == "parallel" else ["llm", "agno"]
        medians = rig.medians([(driver, workload, None) for driver in drivers], rounds)
        measured[workload] = dict(zip(drivers, medians))
    return {
        row: {driver: got[row.key] * UNITS[row.unit] for driver, got in measured[row.workload].items()}
        for row in ROWS
        if row.workload in measured
    }


def best_peer(figures):
    return min((driver for driver in figures if driver not in (OURS, BY_HAND)), key=figures.get, default=None)


def print_comparison(results):
    header = ["Workload", OURS, "Hand-written", "Ratio", "Target", "Best peer", "Peer's ratio", "Target"]
    rows = [_cells(row, figures) for row, figures in results.items()]
    print_table(header[: len(rows[0])], rows)


def _cells(row, figures):
    ours, by_hand, unit = figures[OURS], figures[BY_HAND], f" {row.unit}"
    cells = [row.title, figure(ours, unit), figure(by_hand, unit), f"{ours / by_hand:.2f}×"]
    cells.append(f"≤ {row.within:g}: {_verdict(ours / by_hand <= row.within)}")
    if peer := best_peer(figures):
        lead = figures[peer] / ours
        cells += [f"{figure(figures[peer], unit)} ({peer})", figure(lead, "×")]
        cells.append(f"≥ {row.ahead:g}: {_verdict(lead >= row.ahead)}")
    return cells


def _verdict(met):
    return "met" if met else "**missed**"
