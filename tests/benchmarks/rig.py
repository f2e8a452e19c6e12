"""Runs one workload with one driver in a fresh process.

Every process starts in one scratch folder, which holds a new, compiled copy of the package and of `worker`.
It inherits no variable, so no key or proxy can reach it, and it writes no bytecode.
"""

import compileall
import contextlib
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from ast import literal_eval
from collections import defaultdict
from pathlib import Path

from .model import serve
from .venvs import BY_HAND, CACHE, OURS, ROOT, python_of

VARIABLES = 40  # requests scans the environment for proxies, so its size is part of the workload
TIMEOUT_S = 900


@contextlib.contextmanager
def open_rig():
    CACHE.mkdir(parents=True, exist_ok=True)
    # Not in the system's temporary folder, which is often memory: a store's commits must meet a disk.
    with tempfile.TemporaryDirectory(prefix="run-", dir=CACHE) as folder, serve() as url:
        for package in (ROOT / OURS, Path(__file__).with_name("worker")):
            shutil.copytree(package, Path(folder, package.name), ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(folder, quiet=1)
        yield Rig(Path(folder), url)


class Rig:
    def __init__(self, folder, url):
        self.folder = folder
        self.url = url

    def means(self, jobs, rounds):
        """The mean figures of each `(driver, workload, size)`. The jobs take turns at going first.

        One that is listed several times is run that often. A shared machine flips between a quick and a slow
        state. The means of jobs that take turns move together, but each median lands in either state.
        """
        samples = {job: defaultdict(list) for job in jobs}
        for turn in range(rounds):
            print(f"{jobs[0][1]}: round {turn + 1} of {rounds}", file=sys.stderr)
            first = turn % len(jobs)
            for job in jobs[first:] + jobs[:first]:
                for name, value in self.figures(*job).items():
                    samples[job][name].append(value)
        return [{name: statistics.fmean(values) for name, values in samples[job].items()} for job in jobs]

    def figures(self, driver, workload, size=None, *, mode="time"):
        """What the worker measured, and `process_s`: the CPU that its whole process took."""
        python_of(driver)  # an installation is a child process too, and must not be counted
        before = children_cpu_s()
        last_line = self._run(driver, workload, size, mode).stdout.splitlines()[-1]
        return {**literal_eval(last_line), "process_s": children_cpu_s() - before}

    def profile(self, workload, size=None):
        """Where ezai_lite spends its time in a workload."""
        calls = self._run(OURS, workload, size, "profile").stderr.replace(f"{self.folder}/", "")
        if not workload.startswith("cold"):
            return calls
        ours, by_hand = (self._import_ms(driver, workload) for driver in (OURS, BY_HAND))
        extra = sorted(((ms, name) for name, ms in ours.items() if name not in by_hand), reverse=True)
        shared = sum(ms for name, ms in ours.items() if name in by_hand)
        return "\n".join(
            [
                f"{shared:8.2f} ms  imports that the hand-written loop has too",
                f"{sum(ms for ms, _ in extra):8.2f} ms  the {len(extra)} further ones:",
                *(f"{ms:8.2f} ms  {name}" for ms, name in extra),
                f"\nThe first run, after the agent is built:\n{calls}",
            ]
        )

    def _import_ms(self, driver, workload):
        """Each module's own time. It is wall time, so the least of several tries is nearest to the truth."""
        tries = defaultdict(list)
        for _ in range(5):
            log = self._run(driver, workload, None, "time", "-X", "importtime").stderr
            for own_us, name in re.findall(r"import time: +(\d+) \|.*\| +(\S+)", log):
                tries[name].append(int(own_us) / 1e3)
        return {name: min(times) for name, times in tries.items()}

    def _run(self, driver, workload, size, mode, *options):
        arguments = [driver, workload, str(size or ""), mode, self.url]
        done = subprocess.run(
            [python_of(driver), *options, "-c", "from worker import main; main()", *arguments],
            cwd=self.folder,
            env=self._environment(workload),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        if done.returncode:
            sys.exit(f"{driver} failed {workload} with status {done.returncode}:\n{done.stderr[-4000:]}")
        return done

    def _environment(self, workload):
        variables = {
            "PATH": os.defpath,
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1",
            "OPENAI_BASE_URL": self.url,  # so that no default can point at a real service
            "AGNO_TELEMETRY": "false",
            "AWS_EC2_METADATA_DISABLED": "true",
            "DO_NOT_TRACK": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_OFFLINE": "1",
            "LANGSMITH_TRACING": "false",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "OTEL_SDK_DISABLED": "true",
            "PYDANTIC_AI_NO_BANNER": "1",
        }
        variables.update({f"FILLER_{index}": "-" * 20 for index in range(len(variables), VARIABLES)})
        if workload == "cold-source":
            variables["PYTHONPYCACHEPREFIX"] = str(self._bytecode_without_packages())
        return variables

    def _bytecode_without_packages(self):
        """A bytecode tree for the standard library and `worker` alone.

        Python then looks nowhere else, so every package, ours and requests included, is compiled from source.
        """
        tree = self.folder / "bytecode"
        if not tree.exists():
            for top in (Path(sysconfig.get_path("stdlib")), self.folder / "worker"):
                inside = [path for path in top.iterdir() if path.name not in ("site-packages", "test")]
                for compiled in (each for path in inside for each in path.rglob("*.pyc")):
                    link = tree.joinpath(*compiled.parts[1:-2], compiled.name)
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(compiled)
        return tree


def children_cpu_s():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
