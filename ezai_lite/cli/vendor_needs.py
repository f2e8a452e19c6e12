"""The parts that a directory uses. It is loaded in a fresh process, which then shows what that imported."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import ConfigError
from ..loader import Directory
from ..loader.folder import root_of
from ..loader.plan import origin_of
from ..providers.choice import VENDORS
from .arguments import LIBRARY
from .directory import models_of, team_of
from .terminal import Terminal
from .vendor_parts import named_parts, part_of

_PROBE = """\
import importlib, json, sys
library, directory, report, path = json.loads(sys.argv[1])
sys.path[:] = path
errors, loader = (importlib.import_module(library + name) for name in (".core.errors", ".loader"))
try:
    loaded = loader.load_directory(directory, offline=True, env_file=True)
except errors.ConfigError as error:
    sys.exit(str(error))
modules = list(sys.modules)
with loaded.agent:
    importlib.import_module(library + ".cli.vendor_needs").write_report(loaded, modules, report)
"""


def parts_for(directory: str, terminal: Terminal) -> list[str]:
    """This runs the directory's code, but fetches nothing and starts no server."""
    with tempfile.TemporaryDirectory(prefix="ezai-vendor-") as scratch:
        report = os.path.join(scratch, "report")
        given = json.dumps([LIBRARY, root_of(directory), report, list(map(str, sys.path))])
        done = subprocess.run(
            [sys.executable, "-c", _PROBE, given], stdin=subprocess.DEVNULL, capture_output=True
        )
        if not os.path.isfile(report):
            raise ConfigError(done.stderr.decode(errors="replace").strip() or f"{directory} does not load")
        parts, doubts = json.loads(Path(report).read_bytes())
    for doubt in doubts:
        terminal.warn(f"{doubt}; if that takes a further part, name it with --with")
    return named_parts(parts)


def write_report(loaded: Directory, modules: Iterable[str], path: str) -> None:
    """`modules` are those that loading imported. A run also imports its provider."""
    own = [name.removeprefix(f"{LIBRARY}.") for name in modules if name.startswith(f"{LIBRARY}.")]
    parts = set(filter(None, map(part_of, own)))
    doubts = [line for line in loaded.unchecked if "variable" in line and "agent.y" in line]
    vendors = [model.provider for model, _ in models_of(loaded.agent)]
    parts.update(vendor for vendor in vendors if vendor in VENDORS)
    if not (loaded.agent.model or loaded.agent.provider) or not all(vendors):
        doubts.append("the environment will choose a provider, since agent.yaml names none")
    for origin in map(origin_of, team_of(loaded.agent)):
        if origin and origin.servers.searched:
            parts.add("tool-search")
    Path(path).write_text(json.dumps([sorted(parts), doubts]))
