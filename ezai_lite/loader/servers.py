"""The key `mcp`: servers written out, an editor's list of them, or such a list pasted in. None is started."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..core.spelling import suggest
from ..runtime.teams import MAX_DEPTH
from . import keys
from .faults import Faults
from .folder import Folder, root_of
from .forms import Entry, Pasted, lacks, read_form
from .programs import Program
from .toolbox import Toolbox

if TYPE_CHECKING:
    from ..mcp import Http, ListedServer, Stdio

_LOCAL, _REMOTE = ("command", "env", "cwd"), ("url", "headers", "oauth", "token")


class Servers:
    """One agent's servers. Without a `toolbox`, a `token` function is not looked up.

    `usable` lacks those that are switched off or want a variable. `files` are the lists that were read.
    `searched` names those whose tools the model is to find with `find_tools`. `programs` and `variable_files`
    are also those of servers that are not usable now, since a later load may start them.
    """

    def __init__(self, config: Entry, folder: str, faults: Faults, toolbox: Toolbox | None) -> None:
        self.folder = folder
        self.faults = faults
        self.toolbox = toolbox
        self.usable: list[Stdio | Http] = []
        self.names: list[str] = []
        self.files: list[str] = []
        self.searched: set[str] = set()
        self.programs: list[Program] = []
        self.variable_files: list[str] = []
        for entry in config.items("mcp"):
            if not isinstance(entry.value, dict):
                self._read_list(entry, {})
            elif "file" in entry.value:
                options = entry.plain()
                del options["file"]
                self._read_list(entry.value["file"], options)
            else:
                self._read_written(entry)

    def _name(self, name: str, where: str) -> None:
        if name in self.names:
            self.faults.add(where, f"two MCP servers are named {name!r}; rename one")
        self.names.append(name)
        if self.faults.offline:
            self.faults.postpone(where, f"MCP server {name!r} was not asked for its tools")

    def _read_written(self, entry: Entry) -> None:
        from ..mcp import Http, OAuth, Stdio

        faults, options = self.faults, entry.plain()
        if "name" in options:
            self._name(options["name"], entry.where)
            if options.pop("search", False):
                self.searched.add(options["name"])
        cwd = os.path.join(self.folder, os.path.expanduser(options.get("cwd", "")))
        if command := options.get("command"):
            words = [command] if isinstance(command, str) else command
            self.programs.append(Program(words, cwd, options.get("env", {})))
        if not entry.whole:
            return
        transport = options.pop("transport", "http" if "url" in options else "stdio")
        own, other = (_LOCAL, _REMOTE) if transport == "stdio" else (_REMOTE, _LOCAL)
        strays = [key for key in other if key in options]
        for key in strays:
            faults.add(
                entry.value[key].where, f"{key!r} is not for transport {transport}; change one of them"
            )
        if strays or lacks(entry, f"name {own[0]}", faults):
            return
        with faults.at(entry.where):
            if transport == "stdio":
                self.usable.append(Stdio(**{**options, "cwd": cwd}))
                return
            if transport == "sse":  # `http` is left to find out, since editors call both kinds that
                options["transport"] = "sse"
            oauth, token = options.pop("oauth", None), options.pop("token", None)
            if oauth is not None and token is not None:
                raise ConfigError("give 'oauth' or 'token', not both")
            if isinstance(oauth, dict):
                options["auth"] = OAuth(**oauth)
            elif token is not None:
                options["auth"] = self._token_function(entry.value["token"])
            self.usable.append(Http(**options))

    def _token_function(self, entry: Entry) -> Any:
        if self.toolbox is None:
            return None
        if entry.value.rpartition(".")[0] not in self.toolbox.modules:  # it may be the token: do not quote it
            raise ConfigError(
                "token takes FILE.NAME of a function in tools/; a fixed token goes in 'headers'"
            )
        return self.toolbox.find(entry)

    def _read_list(self, entry: Entry, options: dict[str, Any]) -> None:
        """`options` are for each of its servers."""
        from ..mcp import read_servers

        if isinstance(entry.value, Pasted):
            source, where = entry.value.data, entry.where
            self._take_search(source)
        else:
            source = where = os.path.join(self.folder, os.path.expanduser(entry.value.strip()))
            if not os.path.isfile(source):
                problem = "mcp takes a list of servers, or the path of a JSON file of them"
                self.faults.add(entry.where, f"there is no file {entry.value!r:.80}; {problem}")
                return
            self.files.append(source)
        with self.faults.at():
            listed, warnings = read_servers(source, os.environ, folder=self.folder, origin=where)
            for warning in warnings:
                self.faults.warn("", warning)
            for server in listed:
                with self.faults.at(where):
                    self._add_listed(server, where, dict(options))

    def _take_search(self, pasted: dict[str, Any]) -> None:
        """`search` concerns the agent and not the connection, so the reader of lists does not know it."""
        servers = pasted.get("mcpServers") or pasted.get("servers") or pasted
        for name, given in servers.items() if isinstance(servers, dict) else ():
            if isinstance(given, dict) and str(given.get("search")).lower() == "true":
                del given["search"]
                self.searched.add(name)

    def _add_listed(self, listed: ListedServer, where: str, options: dict[str, Any]) -> None:
        self.programs.append(Program(listed.command, listed.cwd or self.folder, listed.env))
        self.variable_files += filter(None, [listed.env_file])
        if listed.disabled:
            if self.faults.offline:
                self.faults.postpone(where, f"MCP server {listed.name!r} is off, and will not be started")
            return
        self._name(listed.name, where)
        if options.pop("search", False):
            self.searched.add(listed.name)
        optional = bool({**listed.options, **options}.get("optional"))
        for variable in listed.unset:
            self.faults.unset(f"{where}: MCP server {listed.name!r}", variable, optional=optional)
        if listed.unset:
            return
        if listed.env_file and os.path.isfile(listed.env_file):
            from .env import read_env

            values = read_env(listed.env_file, lambda problem: self.faults.warn("", problem))
            options["env"] = {**values, **listed.env}
        elif listed.env_file:
            self.faults.warn(where, f"MCP server {listed.name!r}: there is no envFile {listed.env_file}")
        self.usable.append(listed.server(**options))


def find_server(directory: str, name: str) -> Stdio | Http:
    """The server of this name, the agent's or a subagent's. Only `mcp` is read, and no code is run."""
    faults = Faults(root_of(directory), offline=True)
    names: list[str] = []
    level = [faults.root]
    for _ in range(MAX_DEPTH + 1):
        folders = [Folder(path, faults) for path in level]
        for folder in folders:
            if path := folder.settings():
                servers = Servers(
                    read_form(path, keys.AGENT, faults, only=["mcp"]), folder.path, faults, None
                )
                names += servers.names
                for server in servers.usable:
                    if server.name == name:
                        return server
        homes = [folder.folder("subagents") for folder in folders]
        level = sorted({os.path.realpath(path) for home in homes for path in home.subfolders().values()})
    faults.check()
    if name in names:
        unset = [line for line in faults.unchecked if "variable" in line]
        raise ConfigError("\n".join([*unset, f"MCP server {name!r} needs a variable that is not set"]))
    raise ConfigError(f"no MCP server {name!r:.80}; {suggest(name, names)}")
