"""Skills found on disk.

What the caller names must load. What is merely found in a folder is reported, and spoils nothing else.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Union

from ..core.errors import ConfigError
from ..core.log import log
from ..core.text_file import read_text
from .parse import SKILL_FILE, parse_skill
from .skill import Skill

if TYPE_CHECKING:
    from ..tools.workspace import Workspace

SkillSource = Union[Skill, str, "os.PathLike[str]"]

_ENDINGS = (".md", ".markdown")
_NOT_SKILLS = ("readme.md", "license.md", "changelog.md", "contributing.md")


def load_skills(
    items: SkillSource | Iterable[SkillSource],
    on_error: Callable[[ConfigError], object] | None = None,
    *,
    scripts: Workspace | None = None,
) -> list[Skill]:
    """Skills from Skills, files, skills' own folders and folders of skills.

    A broken file inside a folder of skills goes to `on_error`, or else to the log as a warning. With
    `scripts`, the model can run these skills' scripts in that Workspace.
    """
    report = on_error or (lambda error: log.warning("skipped a skill: %s", error))
    found: dict[str, tuple[Skill, str]] = {}
    for item in [items] if isinstance(items, (Skill, str, os.PathLike)) else items:
        for skill, origin in _expand(item, report):
            if skill.name in found:
                first = found[skill.name][1]
                raise ConfigError(f"two skills are named {skill.name!r} ({first} and {origin}); rename one")
            if scripts is not None:
                skill = skill.replace(scripts=scripts)
            found[skill.name] = skill, origin
    return [skill for skill, _ in found.values()]


def _expand(item: SkillSource, report: Callable[[ConfigError], object]) -> Iterator[tuple[Skill, str]]:
    if isinstance(item, Skill):
        yield item, "a Skill object"
        return
    if not isinstance(item, (str, os.PathLike)):
        raise ConfigError(f"skills are Skill objects or paths, not {type(item).__name__}")
    path = os.fspath(item)
    if not os.path.exists(path):
        raise ConfigError(f"{path}: no such skill file or folder")
    file = _own_file(path) if os.path.isdir(path) else path
    if file:
        yield _load(file), file
        return
    for name in _names(path):
        try:
            file = _skill_at(os.path.join(path, name))
            if file:
                yield _load(file), file
        except ConfigError as error:
            report(error)


def _skill_at(path: str) -> str | None:
    """The skill file that an entry of a folder of skills stands for."""
    name = os.path.basename(path).lower()
    if not os.path.isdir(path):
        if name.endswith(".md.txt"):
            raise ConfigError(f"{path}: a skill's file name ends in .md; remove the '.txt'")
        return path if name.endswith(_ENDINGS) and name not in _NOT_SKILLS else None
    file = _own_file(path)
    if not file:
        for inner in _names(path):
            below = os.path.join(path, inner)
            if ".md" in inner.lower() or (os.path.isdir(below) and _own_file(below)):
                raise ConfigError(f"{path}: no SKILL.md here; add one, or move {inner!r} up a level")
    return file


def _own_file(folder: str) -> str | None:
    return next((os.path.join(folder, name) for name in _names(folder) if name.lower() == SKILL_FILE), None)


def _names(folder: str) -> list[str]:
    """Sorted, so that the prompt is the same on every machine; without what editors leave behind."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith((".", "~")))
    except OSError as error:
        raise ConfigError(f"{folder}: cannot be read: {error.strerror}") from None


def _load(path: str) -> Skill:
    folder, file = os.path.split(os.path.abspath(path))
    in_folder = file.lower() == SKILL_FILE
    # A bare "SKILL.md" does not show the folder that names it.
    origin = os.path.join(folder, file) if os.path.dirname(path) in ("", os.curdir) and in_folder else path
    skill = parse_skill(read_text(path, origin), origin)
    if not in_folder:
        return skill
    if skill.name != os.path.basename(folder):
        log.warning("%s: the name %r differs from the folder's; the name is used", origin, skill.name)
    return skill.replace(folder=folder)
