"""Files that look meant for the agent, but lie where it does not read. They are named, and never used."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ..core.errors import ConfigError
from ..core.text_file import read_text
from .code import Code
from .folder import YAML, Folder
from .forms import Entry

MAX_LOOKED_AT = 200  # in each folder, which may hold a whole virtualenv

_PROMPTS = ("agents.md", "agent.md", "claude.md", "gemini.md", "prompt.md", "system.md", "system_prompt.md")
_SERVER_LISTS = (
    *(".mcp.json", "mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"),
    *("claude_desktop_config.json", "mcp_config.json", "mcp_servers.json"),
)
_SKILLS = (".claude/skills", ".agents/skills", "skill.md")
_REMEDIES = {
    **dict.fromkeys(["agent.json", "agent.toml"], "settings go in agent.yaml"),
    **dict.fromkeys(["mcp.yaml", "mcp.yml"], "list its servers under 'mcp' in agent.yaml"),
    **dict.fromkeys(["schedules.yaml", "schedules.yml", "schedule.yaml"], "move it into schedules/"),
    **dict.fromkeys(["channels.yaml", "channels.yml"], "each channel is a file in channels/"),
    **dict.fromkeys(["http.yaml", "slack.yaml"], "move it into channels/"),
    **dict.fromkeys(["subagents.yaml", "subagents.yml"], "each subagent is a folder in subagents/"),
    **dict.fromkeys(["evals.yaml", "evals.yml"], "move it into evals/"),
    "tools.yaml": "tools are Python files in tools/",
    "skills.md": "move it into skills/",
    ".env.txt": "name it .env",
}
_OTHER_CODE = (".js", ".mjs", ".ts", ".ipynb")


def prompt_files(folder: Folder) -> list[str]:
    """The names of the files that other programs keep their instructions in."""
    return [name for name in folder.names if name.lower() in _PROMPTS]


def report_strays(folder: Folder, config: Entry, code: Code, used: set[str], *, given_tools: bool) -> None:
    """`used` holds the real paths that were read for this agent."""
    faults = folder.faults

    def report(name: str, remedy: str) -> None:
        path = os.path.join(folder.path, *name.split("/"))
        if os.path.exists(path) and os.path.realpath(path) not in used:
            faults.warn(path, f"this is not read; {remedy}")

    # These may be there for an editor. Once the agent has its own, only a strict check mentions them.
    has_prompt = "instructions" in config.value or "instructions.md" in map(str.lower, folder.names)
    if faults.strict or not has_prompt:
        for name in prompt_files(folder):
            report(name, f"to use it, write 'instructions: {name}' in agent.yaml")
    if faults.strict or "mcp" not in config.value:
        for name in _SERVER_LISTS:
            report(name, f"to start its servers, write 'mcp: {name}' in agent.yaml")

    spellings = {name.lower(): name for name in folder.names}
    if "skills" not in config.value and "skills" not in spellings:
        for name in _SKILLS:
            name = spellings.get(name, name)
            report(name, f"to use it, write 'skills: [{name}]' in agent.yaml")
    for name, remedy in _REMEDIES.items():
        report(spellings.get(name, name), remedy)
    if "instructions" in config.value and "instructions.md" in spellings:
        report(spellings["instructions.md"], "agent.yaml names another file under 'instructions'")
    if folder.path != faults.root:
        report(".env", "only the top agent's is")
    if not given_tools:  # a program that passes tools in may well have imported them from here
        for name in _unread_tools(folder, spellings, code):
            report(name, "tools are the Python files directly in tools/")
    for home, endings in ("schedules", YAML), ("channels", (*YAML, ".py")):
        for name in _unread_settings(folder, spellings.get(home), endings):
            report(name, f"only {' and '.join(endings)} files directly in {home}/ are")


def _unread_tools(folder: Folder, spellings: dict[str, str], code: Code) -> Iterator[str]:
    imported = code.files()
    beside = [name for name in folder.names if name.lower().endswith(".py")]
    for name in [*beside[:MAX_LOOKED_AT], *_walk(folder, spellings.get("tools"))]:
        path = os.path.join(folder.path, *name.split("/"))
        if path in imported or path in code.broken:
            continue
        if name.lower() == "tools.py" or (name.count("/") == 1 and name.lower().endswith(_OTHER_CODE)):
            yield name
        elif name.lower().endswith(".py"):
            with suppress(ConfigError):
                if "\n@tool" in read_text(path, path):
                    yield name


def _unread_settings(folder: Folder, home: str | None, endings: tuple[str, ...]) -> Iterator[str]:
    for name in _walk(folder, home):
        lower = name.lower()
        if name.count("/") > 1:
            if lower.endswith(YAML):
                yield name
        elif not lower.removesuffix(".txt").endswith(endings) and "/readme" not in lower:
            yield name


def _walk(folder: Folder, home: str | None) -> Iterator[str]:
    """The files under one of the agent's folders, as `home/a/b`, but for those hidden or turned off."""
    if home is None:
        return
    for parent, folders, files in islice(os.walk(os.path.join(folder.path, home)), MAX_LOOKED_AT):
        folders[:] = sorted(name for name in folders if _is_shown(name))
        relative = os.path.relpath(parent, folder.path).replace(os.sep, "/")
        yield from [f"{relative}/{name}" for name in sorted(files) if _is_shown(name)][:MAX_LOOKED_AT]


def _is_shown(name: str) -> bool:
    return name[0] not in "._~#" and not name.endswith(("~", "Thumbs.db", "desktop.ini", "node_modules"))
