"""What a directory's YAML files need from the place where it is deployed. None of its code runs here."""

from __future__ import annotations

import os
import posixpath
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..channels.policy import is_loopback
from ..loader import keys
from ..loader.faults import Faults
from ..loader.folder import YAML, Folder, stem
from ..loader.forms import Entry, expand, read_form
from ..loader.servers import Servers
from ..loader.workspaces import options_of
from ..mcp import Stdio
from ..skills.remote import cache_path, fetch_skill

_WRITABLE = "/tmp"  # on Lambda, and nothing else is


class Needs:
    """Reading raises one ConfigError for all that cannot work on Lambda.

    `variables` says of each one that the files name whether it must be set. `named` are the paths that they
    name, `unused` the files that must stay behind, and `store` is what agent.yaml gives for that key.
    """

    def __init__(self, root: str) -> None:
        self._faults = Faults(root, offline=True)
        self._asked = _Asked(root)
        self._remote_skills: list[tuple[str, dict[str, Any]]] = []
        self._seen: set[str] = set()
        self.named: set[str] = set()
        self.unused: list[str] = []
        self.store = ""
        self.has_token = self.listens_to_others = False
        top = Folder(root, self._faults)
        self._read_agent(top)
        self._read_store(top)
        self._read_services(top)
        self._faults.check()
        self.variables = self._asked.variables

    @property
    def uses_postgres(self) -> bool:
        return self.store.startswith(("postgres://", "postgresql://"))

    def fetch_skills(self, target: str, allowed_hosts: list[str] | None, cache_dir: str | None) -> None:
        """Make `target` a cache that holds the directory's remote skills, and no others."""
        for where, options in self._remote_skills:
            with self._faults.at(where):
                fetch_skill(**options, allowed_hosts=allowed_hosts, cache_dir=cache_dir)
                located = {key: options[key] for key in ("source", "ref", "folder") if key in options}
                cached = cache_path(**located, cache_dir=cache_dir)
                os.makedirs(target, exist_ok=True)
                if os.path.isfile(cached):
                    shutil.copy(cached, target)
                # This unpacks a skill's folder, and fetches again what the user's cache could not keep.
                is_cached = os.path.isfile(cached)
                fetch_skill(**options, allowed_hosts=allowed_hosts, cache_dir=target, offline=is_cached)
        self._faults.check()

    def _read_agent(self, folder: Folder) -> None:
        real = os.path.realpath(folder.path)
        if real in self._seen:
            return
        self._seen.add(real)
        if path := folder.settings():
            config = read_form(path, keys.AGENT, self._faults, ["store"])
            self._read_paths(config, folder.path)
            self._check_workspace(config)
            self._read_servers(config, folder.path)
            with _no_variables():
                bare = read_form(path, keys.AGENT, self._asked, ["store"])
                Servers(bare, folder.path, self._asked, None)
            provider = bare.plain().get("provider")
            if isinstance(provider, dict) and provider.get("api_key"):
                where = bare.value["provider"].where
                self._faults.warn(where, "this api_key goes into the zip; write it as ${NAME} instead")
        for path in folder.folder("subagents").subfolders().values():
            self._read_agent(Folder(path, self._faults))

    def _read_paths(self, config: Entry, folder: str) -> None:
        if entry := config.value.get("instructions"):
            self._name(entry.value.strip(), folder, entry.where)
        for entry in config.items("skills"):
            given = entry.plain()
            if isinstance(given, dict):
                if "source" in given:  # the load reports one without
                    self._remote_skills.append((entry.where, given))
            elif "://" in given or given.lower().startswith("github.com/"):
                self._remote_skills.append((entry.where, {"source": given}))
            else:
                self._name(given, folder, entry.where)

    def _name(self, name: str, folder: str, where: str) -> None:
        path = os.path.normpath(os.path.join(folder, name))
        is_inside = os.path.join(path, "").startswith(os.path.join(self._faults.root, ""))
        if os.path.isabs(os.path.expanduser(name)) or not is_inside:
            remedy = "copy or link it into the directory, and give its path from there"
            self._faults.add(where, f"{name!r:.80} would not be found on Lambda; {remedy}")
        self.named.add(path)

    def _check_workspace(self, config: Entry) -> None:
        given = options_of(config)
        if not given:
            return
        where, path = config.value["workspace"].where, posixpath.normpath(given.get("path", _WRITABLE))
        runs_commands = given.get("shell") or given.get("scripts")
        if given.get("sandbox") is True:
            self._faults.add(
                where, "Lambda has no bubblewrap, so the function would not start; drop 'sandbox'"
            )
        elif given.get("sandbox"):
            self._faults.warn(where, "'sandbox' starts a program, and Lambda has only what the zip holds")
        if path.startswith(f"{_WRITABLE}/"):
            problem = f"{_WRITABLE} starts empty on Lambda, so there is no {path!r:.80}"
            self._faults.add(where, f"{problem}; make {_WRITABLE} itself the workspace")
        elif runs_commands and given.get("read_only") and not isinstance(given.get("sandbox"), list):
            problem = "commands in a read_only workspace need a sandbox, which Lambda lacks"
            self._faults.add(
                where, f"{problem}; drop 'read_only' and use the path {_WRITABLE}, or run no commands"
            )
        elif path != _WRITABLE and not given.get("read_only"):
            remedy = f"use the path {_WRITABLE}" + ", or add 'read_only: true'" * (not runs_commands)
            self._faults.add(where, f"this workspace cannot be written on Lambda; {remedy}")

    def _read_servers(self, config: Entry, folder: str) -> None:
        servers = Servers(config, folder, self._faults, None)
        for path in servers.files:
            self._name(os.path.relpath(path, folder), folder, config.value["mcp"].where)
        for server in servers.usable:
            if isinstance(server, Stdio):
                problem = "starts a program, and Lambda has only Python and what the zip holds"
                self._faults.warn(config.value["mcp"].where, f"MCP server {server.name!r} {problem}")

    def _read_store(self, top: Folder) -> None:
        if path := top.settings():
            config = read_form(path, keys.AGENT, self._faults, only=["store"])
            self.store = config.plain().get("store", "").strip()
            if self.uses_postgres:  # any other store is replaced, and so needs no variable
                with _no_variables():
                    read_form(path, keys.AGENT, self._asked, only=["store"])

    def _read_services(self, top: Folder) -> None:
        for path in top.folder("channels").files(YAML):
            if stem(path).lower() != "http":
                self.unused.append(path)
                self._faults.warn(path, "only the HTTP channel is served on Lambda, so this is left out")
                continue
            host = read_form(path, keys.HTTP, self._faults).plain().get("host", "localhost")
            self.listens_to_others = not is_loopback(host.strip("[]"))
            with _no_variables():
                read_form(path, keys.HTTP, self._asked)
            self.has_token = "token" in read_form(path, {"token": str}, self._asked, only=["token"]).plain()
        for path in top.folder("schedules").files(YAML):
            for schedule in read_form(path, keys.SCHEDULES, self._faults).value:
                if destination := schedule.plain().get("deliver"):
                    with _no_variables():
                        expand(destination, path, self._asked)


class _Asked(Faults):
    """Collects the variables that are asked for. Faults and warnings are the other reading's to report."""

    def __init__(self, root: str) -> None:
        super().__init__(root, offline=True)
        self.variables: dict[str, bool] = {}

    def unset(self, where: str, variable: str, *, optional: bool = False, remedy: str = "") -> None:
        self.variables[variable] = self.variables.get(variable, False) or not optional

    def warn(self, where: str, problem: str) -> None:
        pass


@contextmanager
def _no_variables() -> Iterator[None]:
    """The loader tells only of the variables that are missing, so for a moment all are."""
    saved = dict(os.environ)
    os.environ.clear()
    try:
        yield
    finally:
        os.environ.update(saved)
