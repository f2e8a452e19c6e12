"""The tool that runs a skill's scripts. No shell reads its arguments."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from ..core.errors import ToolError
from ..core.run_context import RunContext
from ..tools import Tool
from .bundle import bundled_files, path_inside
from .skill import Skill

NAME = "run_skill_script"
# By ending, since a script that was copied or unpacked has often lost its permission to be executed.
_INTERPRETERS = {".py": "python3", ".sh": "bash", ".js": "node", ".mjs": "node", ".cjs": "node"}
_MAX_LISTED = 50


def script_tool(skills: Sequence[Skill]) -> Tool:
    """`run_skill_script`, for skills that each have a folder and a workspace."""
    homes = {
        skill.name: (os.path.realpath(skill.folder), skill.scripts)
        for skill in skills
        if skill.folder and skill.scripts
    }

    def needs_approval(name: str, script: str, arguments: Sequence[str] = ()) -> bool:
        # In `allow_commands` a call is written as these words. The first keeps it apart from any program.
        return homes[name][1].needs_approval(shlex.join([NAME, name, script, *arguments]))

    def run(ctx: RunContext, name: str, script: str, arguments: Sequence[str] = ()) -> str:
        folder, workspace = homes[name]  # the schema admits no other
        words = _command(folder, script)
        if not words:
            known = [file for file in bundled_files(folder) if _command(folder, file)][:_MAX_LISTED]
            raise ToolError(
                f"skill {name!r} has no script {script!r:.200}; it has {', '.join(known) or 'none'}"
            )
        # Python would leave its caches in the skill's folder, which may be pinned.
        variables = {"SKILL_ROOT": folder, "PYTHONDONTWRITEBYTECODE": "1"}
        return workspace.run([*words, *arguments], ctx, readable=[folder], env=variables)

    properties = {
        "name": {"type": "string", "enum": list(homes), "description": "The skill."},
        "script": {"type": "string", "description": "As the skill lists it, such as scripts/check.py."},
        "arguments": {"type": "array", "items": {"type": "string"}},
    }
    return Tool(
        name=NAME,
        description="Run a skill's script in the workspace's folder, and give its output and exit code.",
        parameters={"type": "object", "properties": properties, "required": ["name", "script"]},
        function=run,
        parallel=False,
        needs_approval=needs_approval,
    )


def _command(folder: str, script: str) -> list[str]:
    """The words that start this script; none if it is no script of this folder."""
    path = path_inside(folder, script)
    if path is None:
        return []
    if interpreter := _INTERPRETERS.get(os.path.splitext(path)[1].lower()):
        return [interpreter, path]
    return [path] if os.access(path, os.X_OK) else []
