"""Figures as Markdown."""

import os
import platform
import re
from pathlib import Path

from ezai_lite import __version__

from .venvs import OURS, PEERS, versions


def figure(value, unit=""):
    """Three significant digits, and never an exponent."""
    digits = 0 if value >= 99.95 else 1 if value >= 9.995 else 2 if value >= 0.9995 else 3
    return f"{value:,.{digits}f}{unit}"


def print_table(header, rows):
    for cells in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_conditions(rounds, drivers=()):
    packages = [f"{OURS} {__version__} with {' and '.join(versions(OURS))}"]
    packages += [" with ".join(versions(driver)) for driver in drivers if driver in PEERS]
    print(f"Medians of {rounds} interleaved round(s), a fresh process each, over plain HTTP on loopback.")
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
