"""One venv for each peer, and a lean one that ezai_lite and the hand-written loop share.

Each holds only what its package requires: the start-up hook of setuptools would count towards a cold start.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("EZAI_CACHE") or ROOT / ".cache").resolve() / "bench"

OURS, BY_HAND = "ezai_lite", "by_hand"
LEAN = ["requests", "pyyaml"]
PEERS = {
    "llm": ["llm==0.36"],
    "agno": ["agno==3.1.10", "openai"],
    "pydantic-ai": ["pydantic-ai-slim[openai]==2.82.0"],
    "openai-agents": ["openai-agents==0.28.0"],
    "smolagents": ["smolagents[openai]==1.26.0"],
    "strands": ["strands-agents[openai]==1.70.0"],
    "langchain": ["langchain==1.7.1", "langchain-openai"],
    "mirascope": ["mirascope[openai]==2.8.2"],
}
DBOS = "dbos"  # no agent library: it makes the hand-written loop durable
PACKAGES = {**PEERS, DBOS: ["dbos==3.4.0", "requests"]}


def python_of(driver):
    """The interpreter of a driver's venv, which is made unless it is whole and up to date."""
    folder, wanted = _folder(driver), PACKAGES.get(driver, LEAN)
    stamp, contents = folder / "contents.txt", "\n".join([sys.version, sys.base_prefix, *wanted])
    if not stamp.exists() or stamp.read_text() != contents:
        print(f"installing {' '.join(wanted)}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        venv.create(folder, symlinks=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        if subprocess.run([*pip, "--target", _site(driver), *wanted]).returncode:
            sys.exit(f"pip could not install {' '.join(wanted)}; --no-peers needs only {' and '.join(LEAN)}")
        stamp.write_text(contents)
    return folder / "bin" / "python"


def versions(driver):
    """The packages in a driver's venv that decide its figures."""
    shown = ["requests", "urllib3"]
    if driver in PACKAGES:
        shown = [re.match(r"[\w-]+", PACKAGES[driver][0])[0], "openai"]
    found = {each.metadata["Name"]: each.version for each in distributions(path=[_site(driver)])}
    return [f"{name} {found[name]}" for name in shown if name in found]


def _folder(driver):
    return CACHE / sys.implementation.cache_tag / (driver if driver in PACKAGES else "lean")


def _site(driver):
    return sysconfig.get_path("purelib", "posix_prefix", {"base": _folder(driver)})
