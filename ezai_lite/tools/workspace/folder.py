"""Which paths the model may use, and the only ways to open them.

A path is judged once its links are followed. It is then opened one name at a time with links refused, so a
link that a running command puts in its way meanwhile leads nowhere. Windows has no such opening.
"""

from __future__ import annotations

import glob
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Union

from ...core.errors import ConfigError, ToolError
from .patterns import Parts, Patterns

PathName = Union[str, "os.PathLike[str]"]

MAX_PATH_CHARS = 1_024
MAX_DEPTH = 100
_CLOSED = (".git", ".env", ".env.*", "*.env", ".envrc")
_SAMPLES = Patterns([".env.example", ".env.sample", ".env.template"])
_STORE_ENDING = re.compile(r"-(wal|shm|journal|claims)$", re.IGNORECASE)
# Never opened, since closing a file drops every lock that the host program holds on it.
_DATABASES = (".db", ".sqlite", ".sqlite3", "-wal", "-shm")
_BY_FOLDER = os.open in os.supports_dir_fd
# Without O_NONBLOCK, opening a named pipe would wait for ever.
_FLAGS = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_FOLDER_FLAGS = _FLAGS | getattr(os, "O_DIRECTORY", 0)


class Folder:
    """`closed` paths cannot be read or changed, and `protected` ones cannot be changed, but for `allowed`."""

    def __init__(
        self,
        root: PathName,
        closed: Iterable[PathName],
        protected: Iterable[PathName],
        allowed: Iterable[PathName],
    ) -> None:
        self.root = os.path.realpath(os.path.expanduser(root))
        if not os.fspath(root) or not os.path.isdir(self.root):
            raise ConfigError(f"the workspace {os.fspath(root)!r} is not a folder; create it first")
        self._closed_by_default = self._patterns(_CLOSED)
        self._closed = self._patterns(closed)
        self._allowed = self._patterns(allowed)
        # Python's own folder counts where it lies inside, as a project's virtualenv does.
        self._protected_paths = [*protected, sys.prefix]
        self._protected = self._patterns(self._protected_paths)

    def protect(self, path: PathName) -> None:
        """Keep one more path from being changed."""
        self._protected_paths.append(path)
        self._protected = self._patterns(self._protected_paths)

    def _patterns(self, entries: Iterable[PathName]) -> Patterns:
        """An absolute entry is one path, which matters only if it is inside. Any other is a pattern."""
        patterns = []
        for entry in map(os.path.expanduser, entries):
            if not os.path.isabs(entry):
                patterns.append(entry.replace(os.sep, "/"))
            path = os.path.normpath(os.path.join(self.root, entry))
            real = os.path.realpath(path)
            # A pattern that names a link also means what the link leads to.
            if (os.path.isabs(entry) or real != path) and (parts := self._below(real)):
                patterns.append(_literal(parts))
        return Patterns(patterns)

    def _below(self, path: str) -> Parts | None:
        """An absolute path as parts below the root; None if it is elsewhere."""
        prefix = os.path.join(self.root, "")
        if not os.path.normcase(os.path.join(path, "")).startswith(os.path.normcase(prefix)):
            return None
        return tuple(filter(None, path[len(prefix) :].split(os.sep)))

    def resolve(self, path: str, *, to_change: bool = False) -> Parts:
        """Where a path from the model leads. Raises ToolError if the model may not go there."""
        if len(path) > MAX_PATH_CHARS or "\0" in path or re.search("[\ud800-\udfff]", path):
            raise ToolError(f"{path!r:.200} is not a path of up to {MAX_PATH_CHARS:,} characters")
        outside = ToolError(f"{path!r:.200} is outside the workspace; give a path relative to its folder")
        joined = os.path.join(self.root, path)
        # Decided before the disk is touched: on Windows, merely resolving //host/share opens a connection.
        if os.path.splitdrive(joined)[0].lower() != os.path.splitdrive(self.root)[0].lower():
            raise outside
        real = os.path.realpath(joined)
        parts = self._below(real)
        # After a loop of links, realpath gives up and leaves later links unresolved; a second pass shows it.
        if parts is None or real != os.path.realpath(real):
            raise outside
        if os.name == "nt" and any(":" in part or part.endswith((".", " ")) for part in parts):
            raise ToolError(f"{path!r:.200} is not a plain file name")  # Windows would open another file
        if len(parts) > MAX_DEPTH:
            raise ToolError(f"{path!r:.200} is more than {MAX_DEPTH} folders deep")
        if not parts:
            raise ToolError("that is the workspace's own folder; list_files shows what is in it")
        spellings = (parts, (self._below(os.path.normpath(joined)) or parts)[:MAX_DEPTH])
        if any(map(self.is_closed, spellings)):
            raise ToolError(f"{path!r:.200} is closed to these tools")
        if to_change and any(map(self.protection(), spellings)):
            raise ToolError(f"{path!r:.200} is protected: it can be read but not changed")
        return parts

    def is_closed(self, parts: Parts) -> bool:
        """Whether the model may neither read nor change this path."""
        by_default = self._closed_by_default.match(parts) and not (
            _SAMPLES.match(parts[-1:]) and not self._closed_by_default.match(parts[:-1])
        )
        closed = by_default or self._closed.match(parts) or self._is_store(parts)
        return closed and not self._allowed.match(parts)

    def _is_store(self, parts: Parts) -> bool:
        # A SQLiteStore is known by the empty lock file beside it, which takes no opening of either.
        database = _STORE_ENDING.sub("", os.sep.join((self.root, *parts)))
        lock = f"{database}-claims"
        return os.access(lock, os.F_OK) and os.path.isfile(database) and os.path.getsize(lock) == 0

    def protection(self) -> Callable[[Parts], bool]:
        """A test for the paths that may not be changed: those listed, and this program's code as of now."""
        files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        code = set()
        folders: dict[str, Parts | None] = {}
        for file in files:
            if isinstance(file, str):
                folder, name = os.path.split(file)
                if folder not in folders:
                    folders[folder] = self._below(os.path.realpath(folder))
                if (inside := folders[folder]) is not None:
                    # A package is protected whole, since it may import its other modules later.
                    code.add(inside if inside and name == "__init__.py" else (*inside, name))
        loaded = Patterns(map(_literal, code))
        return lambda parts: (
            (self._protected.match(parts) or loaded.match(parts)) and not self._allowed.match(parts)
        )

    def walk(self, enter: Callable[[Parts], bool]) -> Iterator[tuple[Parts, bool]]:
        """Each file and folder, and whether it is a folder. Links are left out; `enter` picks the folders."""
        waiting: list[Parts] = [()]
        for folder in waiting:  # level by level, so that a walk which is cut short has seen the top
            try:
                entries = self._entries(folder)
            except OSError:
                continue
            for name, is_folder in entries:
                yield (*folder, name), is_folder
                if is_folder and self.can_walk((*folder, name)) and enter((*folder, name)):
                    waiting.append((*folder, name))

    def can_walk(self, folder: Parts) -> bool:
        """Whether `walk` can see into this folder."""
        return len(folder) < MAX_DEPTH and os.access(os.path.join(self.root, *folder), os.R_OK | os.X_OK)

    def _entries(self, folder: Parts) -> list[tuple[str, bool]]:
        with self._within((*folder, os.curdir)) as (handle, name):
            listing = list(os.scandir(name if handle is None else handle))
            return sorted((entry.name, entry.is_dir()) for entry in listing if not _is_link(entry))

    def read(self, parts: Parts, limit: int) -> bytes:
        """The first `limit` bytes of a regular file."""
        if parts[-1].lower().endswith(_DATABASES):
            raise OSError(0, "it is a database")
        with self._within(parts) as (handle, name):
            _regular(name, handle)
            with open(os.open(name, os.O_RDONLY | _FLAGS, dir_fd=handle), "rb") as file:
                return file.read(limit) or b""

    def write(self, parts: Parts, data: bytes) -> None:
        """Make or replace a file all at once, keeping its mode and, where that is allowed, its owner."""
        with self._within(parts, create=True) as (handle, name):
            old = None
            with suppress(FileNotFoundError):
                old = _regular(name, handle)
            if old and not old.st_mode & 0o222:
                raise PermissionError(0, "the file is read-only")
            draft = os.path.join(os.path.dirname(name), f".ezai-{os.urandom(8).hex()}.tmp")
            mode = stat.S_IMODE(old.st_mode) & 0o777 if old else 0o666
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _FLAGS
            try:
                with open(os.open(draft, flags, mode, dir_fd=handle), "wb") as file:
                    if old and _BY_FOLDER:
                        os.fchmod(file.fileno(), mode)  # the umask may have narrowed it
                        with suppress(OSError):
                            os.fchown(file.fileno(), old.st_uid, old.st_gid)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(draft, name, src_dir_fd=handle, dst_dir_fd=handle)
            except BaseException:
                with suppress(OSError):
                    os.remove(draft, dir_fd=handle)
                raise

    @contextmanager
    def _within(self, parts: Parts, create: bool = False) -> Iterator[tuple[int | None, str]]:
        """The open folder that holds this path, and the name to use with it."""
        if not _BY_FOLDER:
            path = os.path.join(self.root, *parts)
            if create:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            yield None, path
            return
        with ExitStack() as opened:
            handle = os.open(self.root, _FOLDER_FLAGS)
            opened.callback(os.close, handle)
            for name in parts[:-1]:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=handle)
                handle = os.open(name, _FOLDER_FLAGS, dir_fd=handle)
                opened.callback(os.close, handle)
            yield handle, parts[-1]


def _literal(parts: Parts) -> str:
    return "/" + "/".join(map(glob.escape, parts))


def _is_link(entry: os.DirEntry[str]) -> bool:
    if os.name == "nt":  # a junction is a link too
        return bool(getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0))
    return entry.is_symlink()


def _regular(name: str, handle: int | None) -> os.stat_result:
    found = os.stat(name, dir_fd=handle, follow_symlinks=False)
    if stat.S_ISDIR(found.st_mode):
        raise IsADirectoryError(0, "it is a folder; list_files shows what is in it")
    if not stat.S_ISREG(found.st_mode):
        raise OSError(0, "it is not a regular file")
    return found
