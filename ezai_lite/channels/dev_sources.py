"""The files that an agent is made from, as opposed to those that its tools read and write."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from ..core.errors import ConfigError
from ..core.text_file import read_text
from ..core.yaml_text import Node, parse_yaml

MAX_WATCHED = 5000

Stamp = tuple[int, int]  # when a file was written, and its size

_SETTINGS = ("agent.yaml", "agent.yml")
_TEXT = (".md", ".markdown")
_YAML = (".yaml", ".yml")
_OWN_FILES = (*_SETTINGS, "instructions.md", "instructions.markdown", ".env")
# The endings that are read in each of an agent's folders.
_FOLDERS = {"tools": (".py",), "skills": _TEXT, "schedules": _YAML + _TEXT, "channels": (".py", *_YAML)}
_KEYS_WITH_PATHS = ("instructions", "mcp", "skills")
_MAY_FIX_A_LOAD = (".py", ".json", ".txt", *_YAML, *_TEXT)


class Sources:
    """Tells when `directory` needs loading again. `also` are further files to watch."""

    def __init__(self, directory: str, also: Iterable[str]) -> None:
        self._directory = directory
        self._also = [os.path.expanduser(path) for path in also]
        self._loaded = self._seen = _stamps(self._known())
        self._loaded_at = time.time_ns()  # when the load began: what is saved during one needs another
        self._is_broken = False

    def mark_loaded(self, *, is_broken: bool) -> None:
        self._is_broken = is_broken

    def have_changed(self) -> bool:
        """Whether a source has changed since the load, and is now at rest: an editor saves in steps."""
        known = _stamps(self._known())
        # A load that failed may have tripped over any file, and no tool runs that could be writing one.
        others = _walk(self._directory, _MAY_FIX_A_LOAD) if self._is_broken else self._imported()
        now = time.time_ns()
        newer = {path: stamp for path, stamp in _stamps(others).items() if self._loaded_at < stamp[0] <= now}
        before, self._seen = self._seen, {**known, **newer}
        if self._seen != before or (known == self._loaded and not newer):
            return False
        self._loaded, self._loaded_at = known, now
        return True

    def _known(self) -> Iterator[str]:
        yield from self._also
        yield from _agent_files(self._directory, set())

    def _imported(self) -> Iterator[str]:
        """The directory's modules that lie outside the usual folders."""
        inside = os.path.join(self._directory, "")
        for module in list(sys.modules.values()):
            origin = getattr(getattr(module, "__spec__", None), "origin", None)
            if isinstance(origin, str) and origin.startswith(inside) and "site-packages" not in origin:
                yield origin


def _agent_files(folder: str, visited: set[str]) -> Iterator[str]:
    """The sources of one agent and its subagents. Names match in any letter case, as they do for a load."""
    if os.path.realpath(folder) in visited:  # a link may lead back up
        return
    visited.add(os.path.realpath(folder))
    for path in _listed(folder):
        name = os.path.basename(path).lower()
        if name in _OWN_FILES or (name.endswith(".py") and name[0] != "."):
            yield path
        if name in _SETTINGS:
            for named in _named_in(path, _stamps([path]).get(path)):
                yield named
                yield from _walk(named, _TEXT)  # a skill may be a folder
        elif name in _FOLDERS:
            yield from _walk(path, _FOLDERS[name])
        elif name == "subagents":
            for subagent in _listed(path):
                yield from _agent_files(subagent, visited)


@lru_cache(maxsize=256)
def _named_in(settings: str, stamp: Stamp | None) -> list[str]:
    """The paths that an agent.yaml gives, such as that of a list of MCP servers. `stamp` is for the cache."""
    try:
        config = parse_yaml(read_text(settings, settings), settings)
    except ConfigError:  # the load reports it
        return []
    names = list(_paths_in(config, _KEYS_WITH_PATHS))
    folder = os.path.dirname(settings)
    spellings = {os.path.basename(path).lower(): path for path in _listed(folder)}
    paths = [os.path.join(folder, os.path.expanduser(name)) for name in names if "\0" not in name]
    return paths + [spellings[name.lower()] for name in names if name.lower() in spellings]


def _paths_in(node: Node, keys: tuple[str, ...]) -> Iterator[str]:
    """The values of these keys. Each is a path, a map with a `file` or a `source`, or a list of either."""
    if node.kind != "map":
        return
    for key, value in node.value:
        if key.text.lower() in keys:
            for entry in value.value if value.kind == "list" else [value]:
                if isinstance(entry.value, str) and entry.value.strip():
                    yield entry.value.strip()
                yield from _paths_in(entry, ("file", "source"))


def _listed(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError:
        return []


def _walk(top: str, endings: tuple[str, ...]) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in ("__pycache__", "node_modules"))
        for name in sorted(names):
            if name.lower().endswith(endings) and name[0] != ".":
                yield os.path.join(folder, name)


def _stamps(paths: Iterable[str]) -> dict[str, Stamp]:
    found = {}
    for path in islice(paths, MAX_WATCHED):
        if os.path.isfile(path):  # not a folder or a pipe, whose times change for other reasons
            with suppress(OSError):  # it may be gone already
                status = os.stat(path)
                found[path] = (status.st_mtime_ns, status.st_size)
    return found
