"""The options of a workspace, and the tools that follow from them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...core.errors import ConfigError
from ...core.run_context import RunContext
from ..definition import Tool
from .commands import AllowList, run_command
from .files import Files
from .finding import Finder
from .folder import Folder, PathName
from .sandbox import Bubblewrap


class Workspace:
    """Tools that read, write, edit, list and search the files of one folder: `Agent(tools=workspace.tools)`.

    Args:
        root: The folder. A relative path is fixed now, so a later change of directory does not move it.
        read_only: Leave out `write_file` and `edit_file`.
        closed: Patterns that cannot be read or changed, besides `.env`, `.git` and any SQLiteStore.
        protected: Patterns that cannot be changed, besides the code that this program has imported.
        allow_paths: Patterns that are neither closed nor protected after all.
        shell: Add the `shell` tool. Each command waits for approval.
        allow_commands: Commands that need no approval. A last word `*` stands for any arguments.
        sandbox: True runs commands under bubblewrap. A list of words is put before each command instead.
        network: Let commands under bubblewrap use the network.
        readable: More folders that commands under bubblewrap may read, such as a virtualenv.
        env: More variables for commands.
        timeout_s: When a command is ended.
    """

    def __init__(
        self,
        root: PathName,
        *,
        read_only: bool = False,
        closed: Iterable[PathName] = (),
        protected: Iterable[PathName] = (),
        allow_paths: Iterable[PathName] = (),
        shell: bool = False,
        allow_commands: Iterable[str] = (),
        sandbox: bool | Sequence[str] = False,
        network: bool = False,
        readable: Iterable[PathName] = (),
        env: Mapping[str, str] | None = None,
        timeout_s: float = 120,
    ) -> None:
        _check(root, {"read_only": read_only, "shell": shell, "network": network}, env or {}, timeout_s)
        self._folder = Folder(
            root, _texts("closed", closed), _texts("protected", protected), _texts("allow_paths", allow_paths)
        )
        self.root = self._folder.root
        self._read_only = read_only
        self._allowed = AllowList(_texts("allow_commands", allow_commands))
        self._env = dict(env or {})
        self._timeout_s = timeout_s
        self._prefix: list[str] = []
        self._bubblewrap = None
        if sandbox is True:
            paths = [os.path.abspath(os.path.expanduser(path)) for path in _texts("readable", readable)]
            self._bubblewrap = Bubblewrap(self._folder, read_only=read_only, network=network, readable=paths)
        elif sandbox is not False:
            self._prefix = [word.replace("{root}", self.root) for word in _texts("sandbox", sandbox)]
            if not self._prefix:
                raise ConfigError("sandbox is an empty list; give True, or the words to put before a command")
        self.tools = self._make_tools(shell)

    def _make_tools(self, shell: bool) -> list[Tool]:
        # None runs in parallel, so that the calls of one reply take effect in the order of the reply.
        files, finder = Files(self._folder), Finder(self._folder)
        tools = [
            Tool(function=function, parallel=False, idempotent=True)
            for function in (files.read_file, finder.list_files, finder.search_files)
        ]
        if not self._read_only:
            tools.append(Tool(function=files.write_file, parallel=False, idempotent=True))
            tools.append(Tool(function=files.edit_file, parallel=False))
        if shell:
            self.check_commands()
            tools.append(
                Tool(function=self._shell, name="shell", parallel=False, needs_approval=self.needs_approval)
            )
        return tools

    def _shell(self, command: str, ctx: RunContext) -> str:
        """Run a command with sh in the workspace's folder, and give its output and exit code.

        Each command starts afresh and gets no input. What it leaves in the background is ended.
        """
        return self.run(["sh", "-c", command], ctx)

    def check_commands(self) -> None:
        """Raise ConfigError if this workspace cannot run commands as its options promise."""
        if os.name != "posix":
            raise ConfigError("a workspace's commands need Linux or macOS; on Windows, use WSL")
        if self._read_only and not (self._bubblewrap or self._prefix):
            raise ConfigError("a command could change a read_only workspace; add sandbox=True")

    def needs_approval(self, command: str) -> bool:
        """Whether `allow_commands` leaves this command to be approved."""
        return command not in self._allowed

    def protect(self, path: PathName) -> None:
        """Add one pattern or absolute path to `protected`."""
        self._folder.protect(path)

    def run(
        self,
        words: Sequence[str],
        ctx: RunContext,
        *,
        readable: Iterable[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> str:
        """Run a program as `shell` would, for a tool of your own. That tool must ask for approval."""
        self.check_commands()
        prefix = self._bubblewrap.prefix(readable, ctx.stop) if self._bubblewrap else self._prefix
        variables = {**self._env, **(env or {})}
        return run_command([*prefix, *words], self.root, variables, self._timeout_s, ctx.stop)

    def __repr__(self) -> str:
        return f"Workspace({self.root!r})"


def _check(root: Any, switches: dict[str, Any], env: Any, timeout_s: Any) -> None:
    if not isinstance(root, (str, os.PathLike)):
        raise ConfigError(f"Workspace takes the path of a folder, not {root!r:.80}")
    for option, value in switches.items():
        if not isinstance(value, bool):  # "false" would turn it on
            raise ConfigError(f"Workspace: {option} takes True or False, not {value!r:.80}")
    if not isinstance(env, Mapping) or not all(isinstance(text, str) for text in (*env, *env.values())):
        raise ConfigError("Workspace: env takes a dict whose names and values are text")
    if type(timeout_s) not in (int, float) or not timeout_s > 0:
        raise ConfigError(f"Workspace: timeout_s takes a positive number, not {timeout_s!r:.80}")


def _texts(option: str, given: Any) -> list[str]:
    """A list of texts or paths. One text alone is refused: it would be read letter by letter."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        items = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in given]
        if all(isinstance(item, str) and item.strip() for item in items):
            return items
    raise ConfigError(f"Workspace: {option} takes a list of texts, none of them empty, not {given!r:.80}")
