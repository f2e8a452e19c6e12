"""The arguments that make bubblewrap confine a command to a Folder. Their order matters: later mounts win."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable

from ...core.errors import ConfigError
from ...core.stop import Stop
from .folder import Folder
from .patterns import Parts

_SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_PROBE_S = 10


class Bubblewrap:
    """A command sees the system's programs, the `readable` paths and the folder; home is simply not there."""

    def __init__(self, folder: Folder, *, read_only: bool, network: bool, readable: Iterable[str]) -> None:
        program = shutil.which("bwrap")
        if program is None:
            raise ConfigError("sandbox=True needs bubblewrap, on Linux; install it, or give a command prefix")
        self._folder = folder
        self._bind = "--ro-bind" if read_only else "--bind"
        self._start = [program, "--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent"]
        self._start += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for path in (*_SYSTEM, *readable):
            self._start += ["--ro-bind-try", path, path]
        if network:
            resolver = os.path.realpath("/etc/resolv.conf")  # often a link into /run
            self._start += ["--share-net", "--ro-bind-try", resolver, resolver]
        self._probe()

    def _probe(self) -> None:
        # Containers and some distributions forbid it. Better to learn that now than at the first command.
        try:
            done = subprocess.run([*self._start, "true"], capture_output=True, timeout=_PROBE_S, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ConfigError(f"bubblewrap cannot run here: {error}") from None
        if done.returncode:
            raise ConfigError(f"bubblewrap cannot run here: {done.stderr.decode(errors='replace').strip()}")

    def prefix(self, readable: Iterable[str], stop: Stop) -> list[str]:
        """What goes before one command, which may also read `readable`."""
        root, words = self._folder.root, list(self._start)
        for path in readable:
            words += ["--ro-bind", path, path]
        words += [self._bind, root, root, *self._covers(stop), "--remount-ro", "/", "--chdir", root]
        return [*words, "--setenv", "HOME", "/tmp", "--setenv", "TMPDIR", "/tmp", "--"]

    def _covers(self, stop: Stop) -> list[str]:
        """Mounts that hide what is closed, and make what is protected read-only."""
        folder, is_protected = self._folder, self._folder.protection()
        hidden: dict[Parts, bool] = {}
        frozen: set[Parts] = set()
        for parts, is_folder in folder.walk(lambda parts: not folder.is_closed(parts)):
            stop.check()
            closed = folder.is_closed(parts)
            if closed and parts[-1] != ".git":  # `git status` has to read it, but no hook may be planted
                hidden[parts] = is_folder
            elif is_folder and not folder.can_walk(parts):
                hidden[parts] = True  # nobody can tell what is in it, and a command could still get in
            elif closed or (is_protected(parts) and (len(parts) == 1 or not is_protected(parts[:-1]))):
                frozen.add(parts)
        # A mount cannot be renamed. Without these, a command could move a folder out from under its pattern.
        holders = {parts[:depth] for parts in (*hidden, *frozen) for depth in range(1, len(parts))}
        words = []
        for parts in sorted({*hidden, *frozen, *holders}):
            path = os.path.join(folder.root, *parts)
            if hidden.get(parts):
                words += ["--tmpfs", path, "--remount-ro", path]
            elif parts in hidden:
                words += ["--ro-bind", os.devnull, path]
            else:
                words += ["--ro-bind" if parts in frozen or is_protected(parts) else self._bind, path, path]
        return words
