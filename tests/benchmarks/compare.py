"""ezai_lite beside the hand-written loop and the peers, against the targets."""

from typing import NamedTuple

from .report import figure, print_table, verdict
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
    Row("Peak memory, cold", "cold", "peak_bytes", "MiB", 2.1, 1.07),
    Row("CPU per turn, 10 turns, 10 tools", "short", "cpu_s", "ms", 3.5, 0.7),
    Row("CPU per turn, 200 turns", "long", "cpu_s", "ms", 10, 0.45),
    Row("CPU per streamed chunk", "stream", "cpu_s", "µs", 7, 1.25),
    Row("32 calls of 100 ms each, wall", "parallel", "wall_s", "ms", 1, 1.08),
]
WORKLOADS = list(dict.fromkeys(row.workload for row in ROWS))
REPEATS = 6  # of the two quick drivers for each run of a peer: noise matters most in their ratio
FINALISTS = 2  # of the peers for each row: all of them in every round would take too long
UNITS = {"ms": 1e3, "µs": 1e6, "MiB": 2**-20}


def compare(rig, workloads, rounds, peers):
    """Each row's figure for each driver, in the row's unit.

    Every peer runs once, and the best of them then take turns with ezai_lite and the hand-written loop.
    """
    results = {}
    for workload in workloads:
        rows = [row for row in ROWS if row.workload == workload]
        measured = _means(rig, peers, workload, 1) if len(peers) > FINALISTS else {}
        finalists = dict.fromkeys(peer for row in rows for peer in _best(row, measured)) or peers
        drivers = [OURS, BY_HAND] * (REPEATS if peers else 1)
        measured.update(_means(rig, [*drivers, *finalists], workload, rounds))
        for row in rows:
            results[row] = {driver: got[row.key] * UNITS[row.unit] for driver, got in measured.items()}
    return {row: results[row] for row in ROWS if row in results}


def _means(rig, drivers, workload, rounds):
    return dict(zip(drivers, rig.means([(driver, workload, None) for driver in drivers], rounds)))


def _best(row, measured):
    return sorted(measured, key=lambda peer: measured[peer][row.key])[:FINALISTS]


def best_peer(figures):
    return min((driver for driver in figures if driver not in (OURS, BY_HAND)), key=figures.get, default=None)


def print_comparison(results):
    header = ["Workload", OURS, "Hand-written", "Ratio", "Target", "Best peer", "Peer's ratio", "Target"]
    rows = [_cells(row, figures) for row, figures in results.items()]
    print_table(header[: len(rows[0])], rows)


def print_peers(results, peers):
    rows = [
        [f"{row.title}, {row.unit}", *(figure(got[peer]) for peer in peers)] for row, got in results.items()
    ]
    print_table(["Workload", *peers], rows)


def _cells(row, figures):
    ours, by_hand, unit = figures[OURS], figures[BY_HAND], f" {row.unit}"
    cells = [row.title, figure(ours, unit), figure(by_hand, unit), f"{ours / by_hand:.2f}×"]
    cells.append(f"≤ {row.within:g}: {verdict(ours / by_hand <= row.within)}")
    if peer := best_peer(figures):
        lead = figures[peer] / ours
        cells += [f"{figure(figures[peer], unit)} ({peer})", figure(lead, "×")]
        cells.append(f"≥ {row.ahead:g}: {verdict(lead >= row.ahead)}")
    return cells
