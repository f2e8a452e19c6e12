"""What the model gets of skills: a catalog in its prompt, and a tool that loads one.

The model chooses `file`, so it is served only if it lies in the skill's folder once links are followed,
and is not hidden (`.env`, `.git`). What the model is told holds no path of the host.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import islice

from ..core.errors import ConfigError, ToolError
from ..core.text_file import MAX_TEXT_BYTES, read_text
from ..tools import Tool
from .parse import SKILL_FILE
from .skill import Skill

MAX_LISTED_FILES = 200
MAX_FILE_CHARS = 100_000


def catalog(skills: Iterable[Skill]) -> str:
    """The section of the system prompt, a line for each skill; empty if there are none."""
    lines = [f"- {skill.name}: {' '.join(skill.description.split())}" for skill in skills]
    lead = "When one of these skills fits the task, first call `load_skill` with its name, then follow it."
    return "\n".join(["## Skills", "", lead, "", *lines]) if lines else ""


def skill_tools(skills: Iterable[Skill]) -> list[Tool]:
    """`load_skill`, or nothing if there are no skills."""
    by_name = {skill.name: skill for skill in skills}
    if not by_name:
        return []

    def load_skill(name: str, file: str | None = None) -> str:
        skill = by_name[name]  # the schema admits no other
        if not file or str(file).lower() == SKILL_FILE:
            return "\n\n".join(filter(None, [skill.body or skill.description, _listing(skill)]))
        path = _inside(skill.folder, str(file)) if skill.folder else None
        if path is None:
            known = _listing(skill) or "It has no files; call again without `file`."
            raise ToolError(f"skill {name!r} has no file {file!r:.200}. {known}")
        try:
            text = read_text(path, str(file))
        except ConfigError as error:
            raise ToolError(str(error)) from None
        return text if len(text) <= MAX_FILE_CHARS else f"{text[:MAX_FILE_CHARS]}\n[the rest is cut off]"

    properties: dict[str, object] = {"name": {"type": "string", "enum": list(by_name)}}
    # Small models fill in whatever parameter they see, so `file` is shown only where it can be of use.
    if any(skill.folder for skill in by_name.values()):
        about = "A file that the skill lists. Leave it out to get the instructions."
        properties["file"] = {"type": ["string", "null"], "description": about}
    return [
        Tool(
            name="load_skill",
            description="Load the instructions of a skill.",
            parameters={"type": "object", "properties": properties, "required": ["name"]},
            function=load_skill,
            idempotent=True,
            max_result_chars=2 * MAX_TEXT_BYTES,  # half a procedure is worse than none
        )
    ]


def _listing(skill: Skill) -> str:
    files = list(islice(_bundled(skill.folder), MAX_LISTED_FILES + 1)) if skill.folder else []
    if len(files) > MAX_LISTED_FILES:
        files[-1] = "(and more)"
    lead = "Files of this skill, which `load_skill` returns when given `file`:"
    return "\n- ".join([lead, *files]) if files else ""


def _bundled(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in ("__pycache__", "node_modules"))
        for name in sorted(names):
            file = os.path.relpath(os.path.join(parent, name), folder).replace(os.sep, "/")
            if file.lower() != SKILL_FILE and file.isprintable() and _inside(folder, file):
                yield file


def _inside(folder: str, file: str) -> str | None:
    """The real path of a file that the model may read."""
    parts = file.replace("\\", "/").split("/")
    # Decided before the disk is touched: on Windows, merely resolving //host/share opens a connection.
    if len(file) > 1024 or not parts[0] or any(os.path.splitdrive(part)[0] for part in parts):
        return None
    root = os.path.join(os.path.realpath(folder), "")
    try:
        path = os.path.realpath(os.path.join(root, *parts))
        # After a loop of links, realpath gives up and leaves later links unresolved; a second pass shows it.
        settled = path == os.path.realpath(path)
    except (OSError, ValueError):
        return None
    hidden = any(part.startswith(".") for part in path[len(root) :].split(os.sep))
    return path if settled and path.startswith(root) and not hidden and os.path.isfile(path) else None
