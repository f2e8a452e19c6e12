"""How a built function starts: its handler, its bytecode, and the cache of `start_cache.py`."""

from __future__ import annotations

import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from ..core.children import PACKAGES_VARIABLE
from .arguments import LIBRARY
from .build_files import DEPENDENCIES
from .vendor import write_folder

_CACHE_MODULE = "ezai_start_cache"
_CACHED = " ".join([LIBRARY, *DEPENDENCIES])
_FIRST_IMPORTS = f"requests yaml {LIBRARY}.loader.rehearsal"
_HANDLER = '''\
"""The function's entry point. `ezai build` wrote this file."""

import gc
import os

gc.disable()  # what loading makes is kept for good, so looking for garbage in it only slows a cold start

import {cache}

HERE = os.path.dirname(os.path.abspath(__file__))
{cache}.use(HERE)
os.environ[{packages!a}] = HERE  # for MCP servers, commands and skills' scripts

from {library}.loader.function import directory_handler

handler = directory_handler(
    os.path.join(HERE, "agent", {folder!a}),
    needs_token={needs_token},
    model={model!a},
    allowed_hosts={hosts!a},
    cache_dir=os.path.join(HERE, "skills"),
)
gc.freeze()
gc.enable()
'''


def add_handler(
    stage: Path, folder: str, *, needs_token: bool, model: str | None, hosts: list[str] | None
) -> None:
    """`folder` is the name of the agent's directory."""
    handler = _HANDLER.format(
        library=LIBRARY,
        cache=_CACHE_MODULE,
        packages=PACKAGES_VARIABLE,
        folder=folder,
        needs_token=needs_token,
        model=model,
        hosts=hosts,
    )
    cache_module = (files(LIBRARY) / "cli" / "start_cache.py").read_bytes()
    write_folder(str(stage), {"handler.py": handler.encode(), f"{_CACHE_MODULE}.py": cache_module})


def precompile(stage: Path, python: str) -> str | None:
    """Lambda cannot write bytecode for itself. Return a warning if cold starts will be slow."""
    is_ours = python == "{}.{}".format(*sys.version_info)
    program = sys.executable if is_ours else shutil.which(f"python{python}")
    if program is None or not _add_bytecode(stage, program):
        return f"the zip has no bytecode, so cold starts are slower; install python{python}"
    # These options let it see the zip's packages, and none of this machine's.
    command = [program, "-E", "-S", "-B", f"{_CACHE_MODULE}.py", _CACHED, _FIRST_IMPORTS]
    done = subprocess.run(command, cwd=stage, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        return f"the zip has no start cache, so cold starts are slower: {reason:.200}"
    return None


def _add_bytecode(stage: Path, program: str) -> bool:
    command = [program, "-I", "-m", "compileall", "-qq", "-d", "/var/task"]
    command += ["-x", r"^\.[/\\](agent|skills)[/\\]"]  # an agent's files need none
    # A zip loses the exact times that ordinary bytecode goes by, and a check by hash reads the source too. So
    # only the handler is checked, since someone may edit it in AWS's console.
    for mode, *places in ("unchecked-hash", "."), ("checked-hash", "-f", "handler.py"):
        subprocess.run([*command, f"--invalidation-mode={mode}", *places], cwd=stage, capture_output=True)
    return (stage / "__pycache__").is_dir()
