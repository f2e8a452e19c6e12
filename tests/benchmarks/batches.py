"""The tables for `agent.map`. Each figure takes up to minutes, so it is measured once."""

from .model import RATE
from .report import figure, print_table
from .venvs import OURS

TICKETS = 2_000
SIZES = (10_000, 100_000)


def print_rate(rig):
    rows = []
    for workload, title in {"rate": "no `Retry-After`", "rate-told": "`Retry-After: 1`"}.items():
        got = rig.figures(OURS, workload, TICKETS)
        each_second = (got["done"] - RATE) / got["wall_s"]  # the first second's worth was saved up
        rows.append([title, f"{TICKETS - got['done']}", figure(each_second), f"{each_second / RATE:.0%}"])
    print_table(["The 429 has", f"Failed, of {TICKETS:,}", "Answers a second", "Of the allowed rate"], rows)


def print_memory(rig):
    rows = []
    for workload, title in {"inputs": "No store", "inputs-kept": "SQLite and `batch_id`"}.items():
        few, many = (rig.figures(OURS, workload, size)["peak_bytes"] for size in SIZES)
        each = (many - few) / (SIZES[1] - SIZES[0])
        rows.append([title, figure(few / 2**20), figure(many / 2**20), f"{each:.0f}"])
    print_table(
        ["Peak memory, MiB", *(f"{size:,} inputs" for size in SIZES), "Bytes for each further one"], rows
    )


def print_account(rig):
    got = rig.figures(OURS, "account", 500)
    rate = figure(got["done"] / got["wall_s"])
    print_table(["One `Budget` account", "Model calls a second"], [["In a store that is 8 ms away", rate]])


TABLES = {"batch-account": print_account, "batch-rate": print_rate, "batch-memory": print_memory}
