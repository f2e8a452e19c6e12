"""Figures as Markdown."""

import os
import platform
import re
import sys
from itertools import takewhile
from pathlib import Path

from ezai_lite import __version__

from .venvs import OURS, PACKAGES, versions

_printed = []  # each table's lines


def figure(value, unit=""):
    """Three significant digits, and never an exponent."""
    digits = 0 if value >= 99.95 else 1 if value >= 9.995 else 2 if value >= 0.9995 else 3
    return f"{value:,.{digits}f}{unit}"


def verdict(met):
    return "met" if met else "**missed**"


def print_table(header, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows]]
    _printed.append(lines)
    print(*lines, "", sep="\n", flush=True)


def paste(page):
    """Put each printed row in the page's table of the same header, in place of the row of the same title."""
    lines = page.read_text(encoding="utf-8").split("\n")
    for header, _, *rows in _printed:
        if header not in lines:
            print(f"{page} has no table with the header {header}", file=sys.stderr)
            continue
        start = lines.index(header) + 2
        old = list(takewhile(lambda line: line.startswith("|"), lines[start:]))
        lines[start : start + len(old)] = {row.split(" | ")[0]: row for row in old + rows}.values()
    page.write_text("\n".join(lines), encoding="utf-8")


def print_conditions(rounds, drivers=()):
    packages = [f"{OURS} {__version__} with {' and '.join(versions(OURS))}"]
    packages += [" with ".join(versions(driver)) for driver in drivers if driver in PACKAGES]
    print(f"Means of {rounds} interleaved round(s), a fresh process each, over plain HTTP on loopback.")
    print(f"{'; '.join(packages)}.")
    print(
        f"{platform.python_implementation()} {platform.python_version()} on {platform.system()} "
        f"{platform.machine()}, {os.cpu_count()} cores of {_processor()}, "
        f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') / 2**30:.0f} GiB; "
        f"load average {os.getloadavg()[0]:.1f}."
    )


def _processor():
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return named[1] if named else platform.processor() or "an unnamed processor"
