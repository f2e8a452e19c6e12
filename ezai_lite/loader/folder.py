"""Finding an agent's files, in any letter case. A name that nearly fits is never passed over in silence."""

from __future__ import annotations

import os

from ..core.errors import ConfigError
from .faults import Faults

YAML = (".yaml", ".yml")
_ALIKE = 0.86  # the share of two names that must match, for one to be a slip for the other


class Folder:
    """A folder's entries, sorted, without hidden files and editors' leavings."""

    def __init__(self, path: str, faults: Faults) -> None:
        self.path = path
        self.faults = faults
        self.names: list[str] = []
        try:
            listed = sorted(os.listdir(path)) if path else []
        except OSError as error:
            faults.add(path, f"cannot be read as a folder: {error.strerror}")
        else:
            self.names = [name for name in listed if name[0] not in ".~#" and name[-1] != "~"]

    def settings(self) -> str | None:
        """The path of its agent.yaml."""
        return self.file("agent", YAML)

    def instructions(self) -> str | None:
        """The path of its instructions.md."""
        return self.file("instructions", (".md", ".markdown"))

    def subfolders(self) -> dict[str, str]:
        """Each folder's path by its name. A leading `_` keeps one out; a broken link stays in."""
        paths = {name: os.path.join(self.path, name) for name in self.names if name[0] != "_"}
        return {name: path for name, path in paths.items() if os.path.isdir(path) or os.path.islink(path)}

    def file(self, stem: str, endings: tuple[str, ...]) -> str | None:
        """The path of the one file with this stem and any of these endings."""
        path = self._one([stem + ending for ending in endings])
        if path is None and (near := self._near(stem, endings[0])):
            self.faults.add(near, f"this file is not read; name it {stem}{endings[0]}")
        return path

    def folder(self, name: str) -> Folder:
        """The folder of this name; an empty one if there is none."""
        path = self._one([name])
        if path is None and (near := self._near(name, "")) and os.path.isdir(near):
            self.faults.warn(near, f"this folder is not read; did you mean {name!r}?")
        return Folder(path or "", self.faults)

    def files(self, endings: tuple[str, ...]) -> list[str]:
        """The paths with any of these endings. A leading `_` keeps a file out."""
        found = []
        for name in self.names:
            path = os.path.join(self.path, name)
            if name.lower().removesuffix(".txt").endswith(endings) and name[0] != "_":
                if name.lower().endswith(".txt"):
                    self.faults.add(path, "this file is not read; remove the '.txt' from its name")
                else:
                    found.append(path)
        return found

    def _one(self, spellings: list[str]) -> str | None:
        found = [os.path.join(self.path, name) for name in self.names if name.lower() in spellings]
        for other in found[1:]:
            self.faults.add(other, f"{found[0]} is here too; keep one of them")
        return found[0] if found else None

    def _near(self, stem: str, ending: str) -> str | None:
        for name in self.names:
            bare = name.lower().strip().removesuffix(".txt")
            if bare == stem or _are_alike(bare, stem + ending):
                return os.path.join(self.path, name)
        return None


def _are_alike(one: str, other: str) -> bool:
    # A letter that only one name has cannot match. That settles most pairs, and spares importing difflib.
    if len({*one} ^ {*other}) > (1 - _ALIKE) * len(one + other):
        return False
    from difflib import SequenceMatcher

    return SequenceMatcher(None, one, other).ratio() > _ALIKE


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def root_of(directory: str | os.PathLike[str]) -> str:
    """The absolute path of the directory that a caller named."""
    if not isinstance(directory, (str, os.PathLike)):
        raise ConfigError(f"load takes the path of an agent's directory, not {type(directory).__name__}")
    path = os.path.expanduser(directory)
    if os.path.isfile(path):
        raise ConfigError(f"{path}: this is a file; give the directory that it is in")
    if not os.path.isdir(path):
        raise ConfigError(f"{path!r:.200}: no such directory")
    return os.path.abspath(path)


def is_agent(path: str) -> bool:
    """Whether a folder has one of the two files that make it an agent."""
    folder = Folder(path, Faults(path, offline=True))
    return bool(folder.settings() or folder.instructions())
