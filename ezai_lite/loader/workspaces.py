"""The key `workspace`. A model must not change what the next load will run, so that is protected."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ..core.errors import ConfigError
from ..core.text_file import read_text
from .code import Code
from .faults import Faults
from .forms import Entry, lacks

if TYPE_CHECKING:
    from ..tools import Workspace

# Whether or not they exist: a new one would be read too.
_AGENT_FILES = (
    *("agent.yaml", "agent.yml", "instructions.md", "instructions.markdown"),
    *("tools", "skills", "subagents", "schedules", "channels", "evals"),
)
_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+\.*(\w+)|(?:from[ \t]+\.+[ \t]+)?import[ \t]+([\w., ]+))", re.MULTILINE
)


def read_workspace(config: Entry, folder: str, store_path: str | None, faults: Faults) -> Workspace | None:
    """Its paths start at the agent's folder. `store_path` is the SQLite file to keep closed, if any."""
    entry = config.value.get("workspace")
    if entry is None or (isinstance(entry.value, dict) and lacks(entry, "path", faults)):
        return None
    from ..tools import Workspace

    options = entry.plain() if isinstance(entry.value, dict) else {"path": entry.value}
    path, scripts = options.pop("path"), options.pop("scripts", False)
    with faults.at(entry.where):
        root = _beside(folder, path)
        if not path.strip() or not os.path.isdir(root):
            raise ConfigError(f"workspace takes the path of a folder, such as '.'; there is no {path!r:.80}")
        options["readable"] = [_beside(folder, each) for each in options.get("readable", ())]
        if store_path and os.path.isabs(store_path):  # one that is not made yet cannot be recognised
            endings = ("", "-wal", "-shm", "-journal", "-claims")
            options["closed"] = [*options.get("closed", ()), *(store_path + each for each in endings)]
        workspace = Workspace(root, **options)
        if scripts:
            workspace.check_commands()
        return workspace
    return None


def runs_scripts(config: Entry) -> bool:
    """Whether `workspace` lets the agent's skills run their scripts."""
    given = config.plain().get("workspace")
    return isinstance(given, dict) and given.get("scripts") is True


def sources(folder: str, code: Code, named: Iterable[str]) -> Iterator[str]:
    """The paths that loading one agent reads, or would read. `named` are those that agent.yaml gives."""
    yield from (_beside(folder, name) for name in [*_AGENT_FILES, *named])
    # A module beside agent.yaml hides an installed one, so writing stripe.py there would change a tool.
    for path in code.files():
        with suppress(ConfigError):
            for found in _IMPORT.findall(read_text(path, path)):
                for name in re.findall(r"(?:^|,) *(\w+)", "".join(found)):
                    yield os.path.join(folder, f"{name}.py")
                    yield os.path.join(folder, name, "__init__.py")


def protect(workspace: Workspace, paths: Iterable[str]) -> None:
    """Keep those of `paths` that lie in the workspace from being changed."""
    for path in paths:
        if os.path.realpath(path).startswith(os.path.join(workspace.root, "")):
            workspace.protect(path)


def _beside(folder: str, path: str) -> str:
    return os.path.join(folder, os.path.expanduser(path))
