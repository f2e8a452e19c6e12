"""Who may call a served agent, how much, and what they are shown.

With neither a token nor `authenticate`, only programs on this machine get in, and no web page from elsewhere.
"""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from ..core.errors import ConfigError
from ..core.ids import to_id
from ..core.log import log
from ..journal.result import Result
from .exchange import MAX_BODY_BYTES, Environ, Handler, Rejected, Request

MAX_RUNS = 128
HEARTBEAT_S = 15  # proxies commonly drop a connection after 30 or 60 s of silence

Authenticate = Callable[[Environ], object]

_OUR_PATHS = ("", "about", "callbacks", "chat", "health", "runs", "v1")
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class Policy:
    """The options that `wsgi_app`, `HttpChannel` and `lambda_handler` share; see the manual's "Serving"."""

    def __init__(
        self,
        *,
        token: str | None = None,
        authenticate: Authenticate | None = None,
        allowed_hosts: Iterable[str] | None = None,
        max_body_bytes: int = MAX_BODY_BYTES,
        max_runs: int = MAX_RUNS,
        approvals: bool = True,
        details: bool = False,
        page: bool = False,
        deps: Callable[[Environ], Any] | None = None,
        deliveries: bool = False,
        changed_arguments: bool = False,
        heartbeat_s: float = HEARTBEAT_S,
        routes: Mapping[str, Handler] | None = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise ConfigError(
                f"there is no option {min(unknown)!r}; there are token, authenticate, allowed_hosts, "
                "max_body_bytes, max_runs, approvals, changed_arguments, deliveries, details, page, deps, "
                "heartbeat_s and routes"
            )
        for name, function in (("authenticate", authenticate), ("deps", deps)):
            if function is not None and not callable(function):
                raise ConfigError(f"{name} takes a function of the request, not {type(function).__name__}")
        flags = {"approvals": approvals, "changed_arguments": changed_arguments, "deliveries": deliveries}
        for name, flag in {**flags, "details": details, "page": page}.items():
            if not isinstance(flag, bool):
                raise ConfigError(f"{name} is true or false, not {flag!r:.80}")
        if (
            isinstance(heartbeat_s, bool)
            or not isinstance(heartbeat_s, (int, float))
            or not 0 < heartbeat_s <= 3600
        ):
            raise ConfigError(f"heartbeat_s is {heartbeat_s!r:.80}; give seconds, above 0 and up to 3600")
        self._token = None if token is None else _token(token)
        self._authenticate = authenticate
        self._hosts = _hosts(allowed_hosts)
        self.guarded = token is not None or authenticate is not None
        self.max_body_bytes = whole_number("max_body_bytes", max_body_bytes, 1)
        self.max_runs = whole_number("max_runs", max_runs, 1)
        self.approvals = approvals
        self.details = details or page
        self.page = page
        self.deps = deps
        self.deliveries = deliveries
        self.changed_arguments = changed_arguments
        self.heartbeat_s = heartbeat_s
        self.routes = checked_routes(routes)

    def deps_of(self, request: Request) -> Any:
        if self.deps is None:
            return None
        request.identify(request.user_id)  # an anonymous caller's environ has the key too
        return self.deps(request.environ)

    @property
    def deps_for(self) -> Callable[[Result], Any] | None:
        """`deps` for a run that goes on with no request from its user: the environ only says whose it is."""
        deps = self.deps
        if deps is None:
            return None
        return lambda result: deps({"ezai.user_id": result.user_id, "ezai.run": result})

    def admit(self, request: Request) -> None:
        """Set the request's `user_id`, or reject it."""
        environ = request.environ
        if not self.guarded and not request.behind_gateway:
            self._check_local(environ)
        if self._token is None:
            self._check_origin(environ)  # `authenticate` may go by cookies, which any page can have sent
        elif not hmac.compare_digest(request.bearer.encode("utf-8", "replace"), self._token):
            raise Rejected(401, "the token is missing or wrong; send Authorization: Bearer TOKEN", _CHALLENGE)
        if self._authenticate is not None:
            request.identify(_identify(self._authenticate, environ))

    def _check_local(self, environ: Environ) -> None:
        # A Unix socket has no address. A proxy has ours, and is wanted only if its name was allowed.
        is_relayed = "HTTP_X_FORWARDED_FOR" in environ or "HTTP_FORWARDED" in environ
        if not is_loopback(environ.get("REMOTE_ADDR") or "localhost") or (is_relayed and not self._hosts):
            raise Rejected(403, "this server answers only its own machine; give it a token to serve others")
        host = _hostname(environ.get("HTTP_HOST", "localhost"))
        if not (is_loopback(host) or host in self._hosts):  # a page's own name can be made to point here
            raise Rejected(403, f"the Host {host!r:.80} is not this machine; set a token or allowed_hosts")

    def _check_origin(self, environ: Environ) -> None:
        if origin := environ.get("HTTP_ORIGIN"):
            site = origin.lower().partition("://")[2]
            if (
                not (site and site == environ.get("HTTP_HOST", "").lower())
                and _hostname(site) not in self._hosts
            ):
                raise Rejected(403, f"pages from {origin!r:.80} may not call; set a token or allowed_hosts")


def checked_routes(*tables: object) -> dict[str, Handler]:
    """Several tables of mounted routes as one. None may take the place of another, or of ours."""
    routes: dict[str, Handler] = {}
    for table in tables:
        if not isinstance(table, Mapping) and table is not None:
            raise ConfigError(f"routes maps paths to functions, such as {{'/hook': hook}}, not {table!r:.80}")
        for given, handler in (table or {}).items():
            if not (isinstance(given, str) and given.startswith("/") and callable(handler)):
                raise ConfigError(f"route {given!r:.80} needs a path that begins with /, and a function")
            path = given.rstrip("/") or "/"
            if path in routes or path.split("/")[1] in _OUR_PATHS:
                raise ConfigError(f"the path {given!r} is taken; give the route another, such as /hooks/NAME")
            routes[path] = handler
    return routes


def _identify(authenticate: Authenticate, environ: Environ) -> str:
    """Never `None`, which would open the runs that have no user."""
    try:
        user: Any = authenticate(environ)
        if user is True:
            raise ConfigError("authenticate returned True, which would make everyone one user; return an id")
        if user is not None and user is not False and user != "":
            return str(to_id("the result of authenticate", user))
    except Exception as error:  # its text may hold the credential
        log.warning(
            "authenticate failed: %s", error if isinstance(error, ConfigError) else type(error).__name__
        )
    raise Rejected(401, "the request's credentials are missing or wrong", _CHALLENGE)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


def whole_number(name: str, value: Any, least: int, most: int = 2**62) -> int:
    """Digits count as a number, since that is what an environment variable holds."""
    text = str(value).strip()
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        bounds = f"from {least} to {most}" if most < 2**62 else f"of {least} or more"
        raise ConfigError(f"{name} must be a whole number {bounds}, not {value!r:.80}")
    return int(text)


def _token(token: object) -> bytes:
    if not isinstance(token, str):
        raise ConfigError(f"token is text, not {type(token).__name__}; in YAML, put it in quotes")
    token = token.strip()
    if not token:
        raise ConfigError("token is empty; set it, or leave it out to serve this machine only")
    if not (token.isascii() and token.isprintable()):
        raise ConfigError("token has characters that a header cannot carry; use printable ASCII")
    return token.encode()


def _hosts(hosts: object) -> frozenset[str]:
    if hosts is None:
        return frozenset()
    if isinstance(hosts, (str, dict)) or not isinstance(hosts, Iterable):
        raise ConfigError(f"allowed_hosts takes a list, such as ['agent.example.com'], not {hosts!r:.80}")
    names = set()
    for host in hosts:
        name = _hostname(host.strip().rpartition("://")[2]) if isinstance(host, str) else ""
        if not name or "*" in name:
            raise ConfigError(
                f"allowed_hosts holds {host!r:.80}; give whole names, such as 'agent.example.com'"
            )
        names.add(name)
    return frozenset(names)


def _hostname(authority: str) -> str:
    try:
        return urlsplit("//" + authority).hostname or ""
    except ValueError:
        return ""
