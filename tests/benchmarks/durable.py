"""A stored run: ezai_lite with SQLiteStore, beside the hand-written loop as a DBOS workflow on SQLite."""

from .report import figure, print_table, verdict
from .venvs import DBOS

STORED = "ezai_lite-sqlite"
REPEATS = 3  # in each round
# Each row's title, workload and figure, and the least that DBOS may take, as a ratio.
ROWS = {
    "durable-cold": ("Cold start to first answer, CPU", "cold", "process_s", 4),
    "durable-short": ("CPU per turn, 10 turns, 10 tools", "short", "cpu_s", 3),
}


def print_durable(rig, names, rounds, with_dbos):
    drivers = [STORED, DBOS] * REPEATS if with_dbos else [STORED]
    for driver in dict.fromkeys(drivers):
        rig.figures(driver, "cold")  # makes its database, which a restart finds there
    rows = []
    for title, workload, key, ahead in map(ROWS.get, names):
        means = rig.means([(driver, workload, None) for driver in drivers], rounds)
        ms = {driver: got[key] * 1e3 for driver, got in zip(drivers, means)}
        rows.append([title, figure(ms[STORED], " ms")])
        if with_dbos:
            lead = ms[DBOS] / ms[STORED]
            rows[-1] += [figure(ms[DBOS], " ms"), figure(lead, "×"), f"≥ {ahead}: {verdict(lead >= ahead)}"]
    print_table(["On SQLite", "ezai_lite", "DBOS", "DBOS's ratio", "Target"][: len(rows[0])], rows)
