"""The lists of servers that Claude, Cursor and VS Code keep, read into plain entries.

Reading starts nothing and needs no variable to be set. What is malformed is a ConfigError, and what is only
doubtful or unsupported is a warning. Neither quotes a value, since any value may be a secret.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core import bounded_json
from ..core.errors import ConfigError
from ..core.spelling import did_you_mean
from ..core.text_file import read_text
from ..core.tuples import NamedTuple
from .config import Http, OAuth, Stdio

_TOP_KEYS = ("mcpServers", "servers", "mcp_servers", "mcp")  # VS Code's settings.json has mcp.servers
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_TYPE_KEYS = ("type", "transport", "transportType")
_OWN_KEYS = ("optional", "tools", "needs_approval", "timeout_s", "connect_timeout_s", "protocol")
_READ_KEYS = (
    *("command", "args", "env", "envFile", "cwd", "headers", "oauth", "auth", "disabled", "enabled"),
    *_URL_KEYS,
    *_TYPE_KEYS,
    *_OWN_KEYS,
)
# These only tell an editor how to show or debug a server, or which questions to skip.
_HARMLESS_KEYS = ("name", "description", "dev", "gallery", "version", "autoApprove", "alwaysAllow")
_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
_OAUTH_KEYS = {
    "clientid": "client_id",
    "clientsecret": "client_secret",
    "callbackport": "callback_port",
    "scope": "scopes",
    "scopes": "scopes",
}

_STRING = r'("(?:[^"\\\n]|\\.)*"?)'  # left open, it still matches, so that nothing is scanned twice
_COMMENT = _STRING + r"|//.*|/\*[\s\S]*?(?:\*/|\Z)|\xa0"  # a list copied from a web page has no-break spaces
_TRAILING_COMMA = _STRING + r"|,(?=\s*[}\]])"
_VARIABLE = r"\$\{(?:(env|input):(?!-))?((?:[^${}:]|:(?!-))+)(?::-([^${}]*))?\}"


@dataclass
class ListedServer:
    """One entry of a list. `transport` is "stdio", "http" or "sse", and `oauth` has keywords for `OAuth`.

    `disabled` marks a server that is switched off or cannot be used. `unset` names the variables that had no
    value; they stay in the text as written. `env_file` is a path for the caller to read. `options` has the
    keywords of `Stdio` and `Http` that the entry sets, such as `optional`.
    """

    name: str
    transport: str
    command: list[str] = field(default_factory=list, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    env_file: str | None = None
    cwd: str | None = None
    url: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    oauth: dict[str, Any] | None = field(default=None, repr=False)
    disabled: bool = False
    unset: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    def server(self, **options: Any) -> Stdio | Http:
        """The entry as a server for `connect_all`. `options` are added to its own, or replace them."""
        if self.unset:
            raise ConfigError(f"MCP server {self.name!r}: the variable {self.unset[0]} is not set")
        own: dict[str, Any]
        if self.transport == "stdio":
            own = {"name": self.name, "command": self.command, "env": self.env, "cwd": self.cwd}
            if len(self.command) == 1 and re.match(r"[\w.-]+ ", self.command[0]):
                own["command"] = self.command[0]  # Cursor takes a whole line, such as "npx -y server"
            return Stdio(**{**own, **self.options, **options})
        headers = {name: value for name, value in self.headers.items() if value.strip()}  # as ${KEY:-} leaves
        own = {"name": self.name, "url": self.url, "headers": headers}
        if self.transport == "sse":
            own["transport"] = "sse"
        if self.oauth is not None:
            own["auth"] = OAuth(**self.oauth)
        return Http(**{**own, **self.options, **options})


class ServerList(NamedTuple):
    """Every server of a list, in its order, and what the user should be told about them."""

    servers: list[ListedServer]
    warnings: list[str]


def read_servers(
    source: str | os.PathLike[str] | Mapping[str, Any],
    variables: Mapping[str, str],
    *,
    folder: str | os.PathLike[str] = ".",
    origin: str | None = None,
) -> ServerList:
    """Read a list from a path, or from the same map already parsed. `variables` is often `os.environ`.

    A relative path starts at `folder`, and commands run there unless the file belongs to a project of its
    own. `origin` names the list in messages.
    """
    workspace = beside = os.path.abspath(folder)
    if isinstance(source, Mapping):
        reader = _Reader(origin or "the server list", variables, workspace, beside)
        return reader.read(source)
    path = os.path.normpath(os.path.join(workspace, os.path.expanduser(source)))
    beside = os.path.dirname(path)
    above, editor = os.path.split(beside)
    if editor in (".vscode", ".cursor") and above != os.path.expanduser("~"):
        workspace = above
    elif os.path.basename(path) == ".mcp.json":
        workspace = beside
    reader = _Reader(origin or os.fspath(source), variables, workspace, beside)
    return reader.read(reader.parse(read_text(path, reader.origin)))


class _Reader:
    def __init__(self, origin: str, variables: Mapping[str, str], workspace: str, beside: str) -> None:
        self.origin = origin
        self.workspace = workspace
        self.warnings: list[str] = []
        self.input_defaults: dict[str, str] = {}
        self.variables = {
            "CLAUDE_PLUGIN_ROOT": beside,
            "CLAUDE_PROJECT_DIR": workspace,
            "workspaceFolder": workspace,
            "workspaceRoot": workspace,
            "workspaceFolderBasename": os.path.basename(workspace),
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
            **variables,
        }

    def parse(self, text: str) -> object:
        """JSON with comments and trailing commas. They become spaces, so that an error's place is true."""
        for extra in (_COMMENT, _TRAILING_COMMA):
            text = re.sub(extra, lambda match: match[1] or re.sub(".", " ", match[0]), text)
        try:
            return bounded_json.loads(text.rstrip() or "{}", object_pairs_hook=self._object)
        except json.JSONDecodeError as error:
            advice = "; write each backslash twice" if "escape" in error.msg else ""
            if error.doc.startswith("`", error.pos):
                advice = "; remove the ``` lines around it"
            raise ConfigError(
                f"{self.origin}:{error.lineno}: not JSON at column {error.colno}: {error.msg}{advice}"
            ) from None
        except ValueError as error:
            raise ConfigError(f"{self.origin}: cannot be read as JSON: {error}") from None

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        made: dict[str, Any] = {}
        for key, value in pairs:
            if key in made and not _is_remark(key):
                self.warnings.append(f"{self.origin}: {key!r:.80} is given twice; the last one counts")
            made[key] = value
        return made

    def read(self, document: object) -> ServerList:
        if not isinstance(document, Mapping):
            raise ConfigError(f'{self.origin}: a server list looks like {{"mcpServers": {{"name": ...}}}}')
        servers = []
        for name, given in self._entries(document).items():
            if not _is_remark(name) or _is_server(given):
                servers.append(_EntryReader(self, str(name), given).read())
        if not servers:
            self.warnings.append(f"{self.origin}: lists no servers")
        return ServerList(servers, self.warnings)

    def _entries(self, document: Mapping[str, Any]) -> Mapping[str, Any]:
        inputs = document.get("inputs")
        for each in inputs if isinstance(inputs, list) else ():
            if isinstance(each, Mapping) and isinstance(each.get("default"), str):
                self.input_defaults[str(each.get("id"))] = each["default"]
        tops = [key for key in _TOP_KEYS if key in document and not _is_server(document[key])]
        if not tops:  # a plugin's list has no top key
            bare = {name: given for name, given in document.items() if name != "inputs" or _is_server(given)}
            if any(map(_is_server, bare.values())) or all(map(_is_remark, bare)):
                return bare
            raise ConfigError(
                f"{self.origin}: has no 'mcpServers' or 'servers', and no entry with a command or url"
            )
        entries: dict[str, Any] = {}
        for key in tops:
            found = document[key] or {}
            if not isinstance(found, Mapping):
                raise ConfigError(f"{self.origin}: {key!r} must map each server's name to its settings")
            entries.update(self._entries(found) if key == "mcp" else found)
        for name, given in document.items():
            if _is_server(given):  # a brace in the wrong place
                self.warnings.append(f"{self.origin}: {name!r:.80} is outside {tops[0]!r}, and is left out")
        return entries


class _EntryReader:
    def __init__(self, reader: _Reader, name: str, given: Any) -> None:
        self.reader = reader
        self.where = f"{reader.origin}: MCP server {name!r:.80}"
        if not isinstance(given, Mapping):
            raise ConfigError(f"{self.where} must be an object with a command or a url")
        self.given = {str(key): value for key, value in given.items() if value is not None}
        self.entry = ListedServer(name, "stdio")

    def read(self) -> ListedServer:
        entry, given = self.entry, self.given
        entry.disabled = self._flag("disabled", False) or not self._flag("enabled", True)
        url_key = next((key for key in _URL_KEYS if key in given), "url")
        has_command = bool(given.get("command"))
        if url_key in given and not has_command:
            entry.transport = "http"
        if type_key := next((key for key in _TYPE_KEYS if given.get(key)), None):
            kind = self._text(type_key, given[type_key])
            entry.transport = _TRANSPORTS.get(_plain(kind), entry.transport)
            if _plain(kind) not in _TRANSPORTS:
                self._leave_out(f"has the type {kind!r:.40}, but only stdio, http and sse are supported")
        for key in given:
            if key not in _READ_KEYS + _HARMLESS_KEYS and not _is_remark(key):
                hint = did_you_mean(key, _READ_KEYS)
                self._warn(f"has {key!r:.80}, which is ignored" + (f"; {hint}" if hint else ""))
        if entry.transport == "stdio":
            self._read_process()
        else:
            entry.url = self._text(url_key, given.get(url_key, "")).strip()
            entry.headers = self._texts("headers")
            self._read_oauth()
            if not entry.url:
                self._leave_out("has an empty url")
        self._read_options()
        if has_command and given.get(url_key):
            self._warn(f"has both a command and a url; it is read as {entry.transport}")
        return entry

    def _read_process(self) -> None:
        entry, given = self.entry, self.given
        command, args = given.get("command", ""), given.get("args", [])
        if not isinstance(args, list):
            raise ConfigError(f'{self.where}: args must be a list, such as ["-y", "server"]')
        words = command if isinstance(command, list) else [command]
        entry.command = [self._text("command", word).strip() for word in words]
        if not any(entry.command):
            self._leave_out("has no command")
        entry.command += [self._text("each of args", word) for word in args]
        entry.env = self._texts("env")
        entry.cwd = self._path("cwd") or self.reader.workspace
        entry.env_file = self._path("envFile")

    def _read_oauth(self) -> None:
        key = "oauth" if "oauth" in self.given else "auth"
        given = self.given.get(key, False)
        if not isinstance(given, Mapping):
            if not isinstance(given, bool) and given != "oauth":
                self._warn(f"has {key!r} in a form that is ignored")
            return
        oauth: dict[str, Any] = {}
        for name, value in given.items():
            option = _OAUTH_KEYS.get(_plain(str(name)))
            if option is None:
                self._warn(f"has {name!r:.80} in {key!r}, which is ignored")
            elif value is not None:
                words = value if option == "scopes" and isinstance(value, list) else [value]
                if text := " ".join(self._text(f"{key}.{name}", word) for word in words):
                    oauth[option] = text
        if "scopes" in oauth:
            oauth["scopes"] = oauth["scopes"].split()
        if re.fullmatch(r"[0-9]{1,5}(\.0)?", oauth.get("callback_port", "")):
            oauth["callback_port"] = int(float(oauth["callback_port"]))
        self.entry.oauth = oauth

    def _read_options(self) -> None:
        """Our own keys, which `Stdio` and `Http` check. A map from YAML may have every scalar as text."""
        for key in _OWN_KEYS:
            value = self.given.get(key)
            if value is None or (key, value) == ("tools", ["*"]):  # Copilot's way to say all
                continue
            if key in ("optional", "needs_approval") and isinstance(value, str):
                value = self._flag(key, False)
            elif key.endswith("_s") and re.fullmatch(r"[0-9]+(\.[0-9]+)?", self._text(key, value)):
                value = float(self._text(key, value))
            self.entry.options[key] = value

    def _flag(self, key: str, default: bool) -> bool:
        word = self._text(key, self.given.get(key, default)).lower()
        if word not in ("true", "false"):
            raise ConfigError(f"{self.where}: {key} must be true or false")
        return word == "true"

    def _path(self, key: str) -> str | None:
        text = os.path.expanduser(self._text(key, self.given.get(key, "")))
        if not text or re.match(r"[A-Za-z]:[\\/]", text):  # a Windows path is whole on any system
            return text or None
        return os.path.normpath(os.path.join(self.reader.workspace, text))

    def _texts(self, key: str) -> dict[str, str]:
        given = self.given.get(key) or {}
        if not isinstance(given, Mapping):
            raise ConfigError(f'{self.where}: {key} must be an object, such as {{"NAME": "value"}}')
        return {
            str(name): self._text(f"{key}[{name!r:.80}]", value)
            for name, value in given.items()
            if value is not None  # VS Code's way to leave a variable out
        }

    def _text(self, key: str, value: object) -> str:
        if isinstance(value, (int, float)):
            return str(value).lower()
        if not isinstance(value, str):
            raise ConfigError(f"{self.where}: {key} must be text")
        if "\0" in value:
            raise ConfigError(f"{self.where}: {key} holds a NUL")
        if re.match(r"[A-Za-z]:[\b\f\n\r\t]", value):  # "C:\tools" is valid JSON, with a tab in it
            raise ConfigError(f"{self.where}: {key} looks like a Windows path; write each backslash twice")
        return re.sub(_VARIABLE, self._fill, value)

    def _fill(self, match: re.Match[str]) -> str:
        kind, name, default = match.groups()
        variables = self.reader.variables
        if kind == "input" and name not in variables:  # an editor would ask; here "api-key" is API_KEY
            default = self.reader.input_defaults.get(name, default)
            name = re.sub(r"\W", "_", name).upper()
        if default is not None:
            return variables.get(name) or default
        if name not in variables and name not in self.entry.unset:
            self.entry.unset.append(name)
        return variables.get(name, match[0])

    def _warn(self, what: str) -> None:
        if not self.entry.disabled:
            self.reader.warnings.append(f"{self.where} {what}")

    def _leave_out(self, why: str) -> None:
        self._warn(f"{why}, so it is left out")
        self.entry.disabled = True


def _is_server(given: object) -> bool:
    return isinstance(given, Mapping) and any(
        isinstance(given.get(key), (str, list)) for key in ("command", "type", *_URL_KEYS)
    )


def _is_remark(key: object) -> bool:
    """Plain JSON has no comments, so people write keys such as "//", "_comment" and "$schema"."""
    return str(key).startswith(("//", "_", "$", "#", "comment"))


def _plain(word: str) -> str:
    return re.sub("[-_ ]", "", word).lower()
