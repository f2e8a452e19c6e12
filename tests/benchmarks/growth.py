"""Each job at its usual size and at ten times that, and what a store's durability costs.

Time is the client's CPU. Memory is the most that Python held at once beyond what it held before the job,
taken in a pass of its own, since tracing allocations is slow.
"""

from typing import NamedTuple

from . import batches, history
from .report import figure, print_table
from .venvs import OURS

FACTOR = 10
SLACK = 1.5  # how far past what the job needs a ratio may be before it is more than noise


class Job(NamedTuple):
    """`time` and `memory` are the growth that the job itself calls for."""

    title: str
    usual: int
    time: float
    memory: float


JOBS = {
    "turns": Job("Turns in one run", 200, FACTOR, FACTOR),
    "tools": Job("Tools, defined and sent for 10 turns", 50, FACTOR, FACTOR),
    "result-cut": Job("Bytes of a tool's result, cut", 1_000_000, 1, 1),
    "result-uncut": Job("Bytes of a tool's result, uncut", 1_000_000, FACTOR, FACTOR),
    "sessions": Job("Stored messages; go on with one of many sessions", 10_000, 1, 1),
    "compacted": Job("Stored messages; go on with one compacted session", 10_000, 1, 1),
    "runs": Job("Runs in one process", 1_000, FACTOR, 1),
}
WORKLOADS = [*JOBS, "durability", *history.TABLES, *batches.TABLES]


def print_growth(rig, workloads, rounds):
    rows = {name: _grow(rig, name, rounds) for name in workloads if name in JOBS}
    if rows:
        header = ["Job", "Size", "CPU, ms", "Ratio", "Needed", "Memory, MiB", "Ratio", "Needed", "Growth"]
        verdicts = {False: "as needed", True: "**too fast**"}
        print_table(header, [[*cells, verdicts[too_fast]] for cells, too_fast in rows.values()])
    if "durability" in workloads:
        _print_durability(rig, rounds)
    for name, print_one in history.TABLES.items():
        if name in workloads:
            print_one(rig, rounds)
    for name, print_rows in batches.TABLES.items():
        if name in workloads:
            print_rows(rig)
    for name, (_, too_fast) in rows.items():
        if too_fast:
            print(f"Profile of `{name}` at the larger size:\n\n```text\n{profile(rig, name).strip()}\n```\n")


def profile(rig, name):
    return rig.profile(name, JOBS[name].usual * FACTOR if name in JOBS else None)


def _grow(rig, name, rounds):
    """A job's cells, and whether it grows too fast."""
    job = JOBS[name]
    sizes = [job.usual, job.usual * FACTOR]
    memory = [rig.figures(OURS, name, size, mode="memory")["heap_bytes"] / 2**20 for size in sizes]
    timed = [name, "wire"] if name == "turns" else [name]
    means = rig.means([(OURS, each, size) for each in timed for size in sizes], rounds)
    usual, large, *wire = [figures["cpu_s"] * 1e3 for figures in means]
    # Every turn sends all earlier ones again. What those further bytes cost any client is needed as well.
    needed = job.time + (max(0, wire[1] - FACTOR * wire[0]) / usual if wire else 0)
    cells, too_fast = [job.title, f"{sizes[0]:,} → {sizes[1]:,}"], False
    for (before, after), allowed in [((usual, large), needed), (memory, job.memory)]:
        cells += [f"{figure(before)} → {figure(after)}", figure(after / before, "×"), f"{allowed:.0f}×"]
        too_fast |= after / before > allowed * SLACK
    return cells, too_fast


def _print_durability(rig, rounds):
    [got] = rig.means([(OURS, "durability", None)], rounds)
    titles = {"none": "No store", "store": "SQLite", "limit": "SQLite, under a token limit"}
    titles["budget"] = "SQLite, under a `Budget`"
    rows = []
    for case, title in titles.items():
        wall, cpu, commits = (got[f"{case}_{key}"] for key in ("wall_s", "cpu_s", "commits"))
        added, bare = wall - got["none_wall_s"], commits * got["fsync_s"]
        rows.append([title, f"{commits:.1f}", *(f"{value * 1e3:.2f}" for value in (cpu, wall, added, bare))])
    header = ["Per turn, of 10", "Commits", "CPU, ms", "Wall, ms", "Added wall, ms", "As bare fsyncs, ms"]
    print_table(header, rows)
    print(f"Writing one 4 KiB page and a bare fsync take {figure(got['fsync_s'] * 1e3)} ms on this disk.\n")
