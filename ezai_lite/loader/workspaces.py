"""The key `workspace`. A model must not change what the next load will run, so that is protected."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..core.spelling import suggest
from .code import Code
from .faults import Faults
from .forms import Entry, lacks
from .programs import Program, Source, imported_names, program_sources, requirements

if TYPE_CHECKING:
    from ..tools import Workspace

_SCRIPT_TOOL = "run_skill_script"
# Whether or not they exist: a new one would be read too.
_AGENT_FILES = (
    *("agent.yaml", "agent.yml", "instructions.md", "instructions.markdown"),
    *("tools", "skills", "subagents", "schedules", "channels", "evals"),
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


def options_of(config: Entry) -> dict[str, Any]:
    """What `workspace` gives, in its long form."""
    given = config.plain().get("workspace", {})
    return given if isinstance(given, dict) else {"path": given}


def check_allowed(config: Entry, skills: list[str], faults: Faults) -> None:
    """Report each entry of `allow_commands` that no tool could ever run."""
    options, workspace = options_of(config), config.value["workspace"]
    for entry in workspace.items("allow_commands") if "allow_commands" in options else ():
        first, skill = [*entry.value.split(), "*"][:2]
        key = "scripts" if first == _SCRIPT_TOOL else "shell"
        if not (options.get(key) or (first == "*" and options.get("scripts"))):
            faults.flaw(entry.where, f"allow_commands has {entry.value!r:.80}, which needs '{key}: true'")
        elif key == "scripts" and skill.strip("'\"") not in ("*", *skills) and not faults.unchecked:
            faults.flaw(
                entry.where, f"allow_commands: there is no skill {skill!r:.80}; {suggest(skill, skills)}"
            )


def sources(
    folder: str, config: Entry, code: Code, named: Iterable[str], servers: Iterable[Program]
) -> Iterator[Source]:
    """What loading or building one agent reads, runs or installs, or would. agent.yaml gives `named`."""
    yield from ((_beside(folder, name), "") for name in [*_AGENT_FILES, *named])
    # A module beside agent.yaml hides an installed one, so writing stripe.py there would change a tool.
    for name in imported_names(code.files()):
        yield os.path.join(folder, f"{name}.py"), ""
        yield os.path.join(folder, name, "__init__.py"), ""
    yield from requirements(os.path.join(folder, "requirements.txt"))
    options = options_of(config)
    if isinstance(options.get("sandbox"), list):
        root = _beside(folder, options["path"])
        yield from program_sources(
            Program([word.replace("{root}", root) for word in options["sandbox"]], root)
        )
    for server in servers:
        yield from program_sources(server)


def protect(workspace: Workspace, found: Iterable[Source]) -> None:
    """Keep what lies in the workspace from being changed."""
    top = os.path.join(workspace.root, "")
    for path, pattern in found:
        real = os.path.join(os.path.realpath(path), "")
        if real.startswith(top) and pattern:
            workspace.protect(os.path.join(os.curdir, glob.escape(real[len(top) :]), pattern))
        elif real.startswith(top) and real != top:
            workspace.protect(path)
        elif top.startswith(real):  # a pattern may reach down into the workspace
            step, _, rest = pattern.partition("/")
            if step == "**" or (step == "*" and top[len(real) :].count(os.sep) == 1):
                workspace.protect(os.path.join(os.curdir, pattern if step == "**" else rest))


def _beside(folder: str, path: str) -> str:
    return os.path.join(folder, os.path.expanduser(path))
