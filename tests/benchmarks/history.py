"""Look-ups in a store of ten times the size, and what a run stores beside the first release."""

import io
import shutil
import subprocess
import tarfile

from .report import figure, print_table
from .rig import Rig
from .venvs import OURS, ROOT

FIRST_RELEASE = "bab1d0f"
RUNS = 10_000
LOOKUPS = {
    "newest": "The newest 20 runs",
    "user": "One user's 20 runs",
    "paused": "The 50 paused runs",
    "sessions": "One user's 4 sessions",
    "recover": "`recover` with nothing to do",
}
STORED = {
    "turn_commits": "Commits for each further turn",
    "commits": "Commits in all",
    "first_bytes": "Bytes of rows, the first run in a store",
    "bytes": "Bytes of rows, each of 100 runs",
    "file_bytes": "Bytes of the file, each of 100 runs",
}


def print_lookups(rig, rounds):
    [got] = rig.means([(OURS, "lookups", RUNS)], rounds)
    rows = []
    for name, title in LOOKUPS.items():
        few, many = got[f"{name}_few"], got[f"{name}_many"]
        rows.append([title, figure(few * 1e3), figure(many * 1e3), figure(many / few, "×")])
    print_table(["CPU, ms", f"Among {RUNS:,} runs", f"Among {10 * RUNS:,}", "Ratio"], rows)


def print_stored(rig, rounds):
    """Counts do not vary, so one round does."""
    now, first = rig.figures(OURS, "stored"), _first_release(rig)
    if first is None:
        print(f"Git does not have the commit {FIRST_RELEASE} here, so there is nothing to compare with.\n")
        print_table(
            ["A run of 10 turns", "Now"], [[title, f"{now[key]:,.0f}"] for key, title in STORED.items()]
        )
        return
    then = first.figures(OURS, "stored")
    rows = [
        [title, f"{then[key]:,.0f}", f"{now[key]:,.0f}", figure(now[key] / then[key], "×")]
        for key, title in STORED.items()
    ]
    print_table(["A run of 10 turns", "First release", "Now", "Ratio"], rows)


def _first_release(rig):
    archive = subprocess.run(["git", "archive", FIRST_RELEASE, OURS], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return None
    folder = rig.folder / "first-release"
    shutil.copytree(rig.folder / "worker", folder / "worker")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return Rig(folder, rig.url)


TABLES = {"lookups": print_lookups, "stored": print_stored}
