"""What the model gets of skills: a catalog in its prompt, and a tool that loads one.

What the model is told holds no path of the host.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from ..core.errors import ConfigError, ToolError
from ..core.text_file import MAX_TEXT_BYTES, read_text
from ..tools import Tool
from .bundle import bundled_files, path_inside
from .parse import SKILL_FILE
from .skill import Skill

MAX_LISTED_FILES = 200
MAX_FILE_CHARS = 100_000


def catalog(skills: Iterable[Skill]) -> str:
    """The section of the system prompt, a line for each skill; empty if there are none."""
    lines = [f"- {skill.name}: {' '.join(skill.description.split())}" for skill in skills if skill.offered]
    lead = "When one of these skills fits the task, first call `load_skill` with its name, then follow it."
    return "\n".join(["## Skills", "", lead, "", *lines]) if lines else ""


def skill_tools(skills: Iterable[Skill]) -> list[Tool]:
    """`load_skill`, and `run_skill_script` if scripts are turned on; nothing if no skill is offered."""
    by_name = {skill.name: skill for skill in skills if skill.offered}
    if not by_name:
        return []

    def load_skill(name: str, file: str | None = None) -> str:
        skill = by_name[name]  # the schema admits no other
        if not file or str(file).lower() == SKILL_FILE:
            return "\n\n".join(filter(None, [skill.body or skill.description, _listing(skill)]))
        path = path_inside(skill.folder, str(file)) if skill.folder else None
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
    tools = [
        Tool(
            name="load_skill",
            description="Load the instructions of a skill.",
            parameters={"type": "object", "properties": properties, "required": ["name"]},
            function=load_skill,
            idempotent=True,
            max_result_chars=2 * MAX_TEXT_BYTES,  # half a procedure is worse than none
        )
    ]
    if runnable := [skill for skill in by_name.values() if skill.scripts and skill.folder]:
        from .scripts import script_tool

        tools.append(script_tool(runnable))
    return tools


def _listing(skill: Skill) -> str:
    files = list(islice(bundled_files(skill.folder), MAX_LISTED_FILES + 1)) if skill.folder else []
    if len(files) > MAX_LISTED_FILES:
        files[-1] = "(and more)"
    lead = "Files of this skill, which `load_skill` returns when given `file`:"
    if skill.scripts:
        lead = f"Run this skill's scripts with `run_skill_script`, whatever command is shown above.\n{lead}"
    return "\n- ".join([lead, *files]) if files else ""
