"""Where a server is and how its tools may be used. Making a config checks it and starts nothing.

Values of `env` and `headers` are secrets, and so may be a command's arguments and a URL's path.
"""

from __future__ import annotations

import json
import os
import re
import shlex
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Union
from urllib.parse import unquote, unquote_plus, urlsplit

from ..core.errors import ConfigError
from .headers import is_token
from .protocol import MODERN, VERSIONS

TIMEOUT_S = 60.0
GRANTS = ("authorization_code", "client_credentials")
SHOWN_CHARS = 2_000
KEPT_TOKENS = 64
MIN_SECRET_CHARS = 4  # masking every "1" for DEBUG=1 would hide the message and protect nothing

# A URL's password, and what follows a name such as --api-key, token= or Authorization:.
_LABELLED = (
    r"""(?i)://[^\s/:]*:(\S+)@|(?:key|token|secret|password|authorization)[=: ]+(?:bearer )?([^\s&"']+)"""
)
_KEY_LIKE = r"[\w.~+%=-]{12,}"

Rule = Union[bool, Callable[..., bool]]
Approval = Union[Rule, Sequence[str], Mapping[str, Rule]]


class Server:
    """What `Stdio` and `Http` share. Tools are named here as the server names them, without the prefix."""

    def __init__(
        self,
        name: str,
        tools: Sequence[str] | None,
        needs_approval: Approval,
        timeout_s: float,
        connect_timeout_s: float | None,
        protocol: str | None,
        optional: bool,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f"an MCP server needs a name to prefix its tools with, not {name!r}")
        self.name = name
        self.tools = None if tools is None else self._names("tools", tools)
        self.needs_approval = self._approval(needs_approval)
        self.timeout_s = self._seconds("timeout_s", timeout_s)
        self.connect_timeout_s = self._seconds(
            "connect_timeout_s", timeout_s if connect_timeout_s is None else connect_timeout_s
        )
        self.protocol = None if protocol is None else str(protocol)  # a program's own YAML gives a date
        if self.protocol not in (None, *VERSIONS):
            raise self.mistake(f"protocol is {self.protocol!r}; use one of {', '.join(VERSIONS)}")
        if not isinstance(optional, bool):
            raise self.mistake(f"optional takes True or False, not {optional!r}")
        self.optional = optional
        self._secrets: list[str] = []
        self._tokens: deque[str] = deque(maxlen=KEPT_TOKENS)

    def mistake(self, what: str) -> ConfigError:
        return ConfigError(f"MCP server {self.name!r}: {what}")

    def mask(self, text: str) -> str:
        """`text` with a star for each character of a secret, so that cutting it later exposes nothing."""
        for secret in (*self._tokens.copy(), *self._secrets):
            text = text.replace(secret, "*" * len(secret))
        return text

    def conceal(self, *secrets: str) -> None:
        """Also mask these, which were got at run time. Only the latest are remembered."""
        for secret in secrets:
            if len(secret) >= MIN_SECRET_CHARS and secret not in self._tokens.copy():
                self._tokens.append(secret)

    def clean(self, text: str) -> str:
        """The server's words without secrets, colours or anything else that a terminal would obey."""
        text = re.sub(r"\x1b\[[\d;]*m|[\0-\x08\x0b-\x1f\x7f-\x9f]", "", self.mask(text))
        return re.sub(r"\*{4,}", "***", text).strip()

    def describe(self, what: str) -> str:
        """A sentence about this server that is safe to show."""
        return f"MCP server {self.name!r} {self.clean(what)[:SHOWN_CHARS]}"

    def _hide(self, values: Iterable[str], place: str) -> None:
        """Mask `values` and the secrets in `place`, a command or URL, in each form that a server may echo."""
        found = set(values)
        for text in (place, *found):
            found.update("".join(groups) for groups in re.findall(_LABELLED, text))
        for value in list(found):  # the token of "Bearer token", or a key inside some JSON
            found.update(value.split()[-1:], re.findall(_KEY_LIKE, value))
        forms = {f for v in found for f in (v, json.dumps(v)[1:-1], unquote(v), unquote_plus(v))}
        self._secrets = sorted((f for f in forms if len(f) >= MIN_SECRET_CHARS), key=len, reverse=True)

    def _names(self, option: str, names: object) -> tuple[str, ...]:
        if not isinstance(names, (list, tuple, set, frozenset)) or not all(isinstance(n, str) for n in names):
            raise self.mistake(f"{option} takes a list of tool names, not {names!r}")
        return tuple(names)

    def _approval(self, given: Any) -> Rule | dict[str, Rule]:
        if isinstance(given, bool) or callable(given):
            return given  # type: ignore[no-any-return]
        if not isinstance(given, Mapping):
            return dict.fromkeys(self._names("needs_approval", given), True)
        for name, rule in given.items():
            if not isinstance(name, str) or not (isinstance(rule, bool) or callable(rule)):
                raise self.mistake(f"needs_approval[{name!r}] is {rule!r}; use True, False or a function")
        return dict(given)

    def _seconds(self, option: str, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 < value < 1e9:
            raise self.mistake(f"{option} takes a positive number of seconds, not {value!r}")
        return value

    def _texts(self, option: str, given: object) -> dict[str, str]:
        if not isinstance(given, Mapping):
            raise self.mistake(f"{option} takes a mapping of names to text, not {type(given).__name__}")
        return {str(name): self._text(f"{option}[{name!r}]", value) for name, value in given.items()}

    def _text(self, option: str, value: object) -> str:
        if not isinstance(value, (str, int, float, os.PathLike)):
            raise self.mistake(f"{option} must be text, not {type(value).__name__}")
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        return str(value).lower() if isinstance(value, bool) else str(value)


class Stdio(Server):
    """A server that we run as a child process. It sees `env` and a few basics such as PATH, nothing more."""

    def __init__(
        self,
        name: str,
        command: str | Sequence[str | os.PathLike[str]],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        tools: Sequence[str] | None = None,
        needs_approval: Approval = False,
        timeout_s: float = TIMEOUT_S,
        connect_timeout_s: float | None = None,
        protocol: str | None = None,
        optional: bool = False,
    ) -> None:
        super().__init__(name, tools, needs_approval, timeout_s, connect_timeout_s, protocol, optional)
        words = self._split(command) if isinstance(command, str) else command
        if not isinstance(words, (list, tuple)) or not words:
            raise self.mistake('command takes a program and its arguments, such as ["python", "server.py"]')
        self.command = tuple(self._text(f"command[{n}]", word) for n, word in enumerate(words))
        if re.match(r"\w+=", self.command[0]):
            raise self.mistake("command starts by setting a variable, but no shell runs; move it to env")
        self.env = self._texts("env", env or {})
        self.cwd = None if cwd is None else os.path.abspath(self._text("cwd", cwd))
        self._hide(self.env.values(), " ".join(self.command))

    def _split(self, command: str) -> list[str]:
        try:
            return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
        except ValueError as error:
            raise self.mistake(f"cannot split command into words ({error}); write it as a list") from None

    def __repr__(self) -> str:
        return f"Stdio(name={self.name!r}, program={self.command[0]!r}, env={list(self.env)})"


class OAuth:
    """How an `Http` server's tokens are got. A server that lets clients register needs none of this.

    `client_id` and `client_secret` are those of an app that you registered, and `issuer` is the only
    authorization server that may be sent them. `grant="client_credentials"` needs no person or browser.
    With `browser`, a function such as `webbrowser.open`, a login starts whenever one is needed.
    """

    def __init__(
        self,
        *,
        client_id: str | None = None,
        client_secret: str | None = None,
        scopes: str | Sequence[str] = (),
        grant: str = "authorization_code",
        issuer: str | None = None,
        callback_port: int = 0,
        client_metadata_url: str | None = None,
        browser: Callable[[str], object] | None = None,
        token_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        for option, text in (("client_id", client_id), ("client_secret", client_secret), ("issuer", issuer)):
            if not isinstance(text, (str, type(None))):
                raise ConfigError(f"OAuth: {option} must be text, not {type(text).__name__}")
        if grant not in GRANTS:
            raise ConfigError(f"OAuth: grant is {grant!r}; use {' or '.join(GRANTS)}")
        if grant == "client_credentials" and not (client_id and client_secret):
            raise ConfigError("OAuth: the client_credentials grant needs client_id and client_secret")
        if client_secret and not client_id:
            raise ConfigError("OAuth: client_secret needs its client_id")
        if type(callback_port) is not int or not 0 <= callback_port <= 65535:
            raise ConfigError(f"OAuth: callback_port takes a port's number, not {callback_port!r}")
        if browser is not None and not callable(browser):
            raise ConfigError("OAuth: browser takes a function, such as webbrowser.open")
        words = scopes.split() if isinstance(scopes, str) else scopes
        if not isinstance(words, (list, tuple)) or not all(isinstance(word, str) for word in words):
            raise ConfigError(f"OAuth: scopes takes a list of names, not {scopes!r}")
        self.client_id = (client_id or "").strip()
        self.client_secret = (client_secret or "").strip()
        self.scopes = tuple(words)
        self.grant = grant
        self.issuer = issuer
        self.callback_port = callback_port
        self.client_metadata_url = client_metadata_url
        self.browser = browser
        self.token_dir = token_dir

    def __repr__(self) -> str:
        return f"OAuth(grant={self.grant!r}, client_id={self.client_id!r})"


class Http(Server):
    """A server at an HTTP address.

    `auth` is an `OAuth`, or a function that returns a token for each request. With neither, a 401 is answered
    with the tokens that `login` saved. `transport` is "http" (streamable) or the older "sse", or is detected.
    """

    def __init__(
        self,
        name: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        auth: OAuth | Callable[[], str] | None = None,
        transport: str | None = None,
        tools: Sequence[str] | None = None,
        needs_approval: Approval = False,
        timeout_s: float = TIMEOUT_S,
        connect_timeout_s: float | None = None,
        protocol: str | None = None,
        optional: bool = False,
    ) -> None:
        super().__init__(name, tools, needs_approval, timeout_s, connect_timeout_s, protocol, optional)
        self.url = self._text("url", url).strip()
        try:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise self.mistake("url must look like https://example.com/mcp") from None
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.headers = {key: value.strip() for key, value in self._texts("headers", headers or {}).items()}
        for key, value in self.headers.items():
            if not is_token(key):
                raise self.mistake("a header's name may hold only letters, digits and hyphens")
            if not re.fullmatch(r"[\t -~]*", value):
                raise self.mistake(f"header {key} holds a line break or a non-ASCII character; copy it again")
        if transport not in (None, "http", "sse"):
            raise self.mistake(f"transport is {transport!r}; use http or sse")
        if transport == "sse" and self.protocol in MODERN:
            raise self.mistake(f"revision {self.protocol} has no sse transport; drop one of the two")
        self.transport = transport
        if not (auth is None or isinstance(auth, OAuth) or callable(auth)):
            raise self.mistake("auth takes OAuth(...) or a function; a fixed token goes in headers")
        # Whether the user has already said what goes in the Authorization header.
        self.has_fixed_login = "@" in parts.netloc or "authorization" in map(str.lower, self.headers)
        if auth is not None and self.has_fixed_login:
            raise self.mistake("has auth, and also an Authorization header or a password in url; keep one")
        self.auth = auth
        secret = auth.client_secret if isinstance(auth, OAuth) else ""
        in_url = [*re.findall(_KEY_LIKE, parts.path), *re.findall("=([^&]+)", parts.query)]
        self._hide([*self.headers.values(), *in_url, secret], self.url)

    def __repr__(self) -> str:
        return f"Http(name={self.name!r}, origin={self.origin!r}, headers={list(self.headers)})"
