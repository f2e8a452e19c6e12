"""Logging in to a server, and out, ahead of the programs that will use it."""

from __future__ import annotations

import os
import sys
import webbrowser
from collections.abc import Callable

from ...core.errors import ConfigError, LimitExceeded, MCPError
from ...core.stop import Stop
from ...transport.adapter import Session
from ..config import Http, OAuth
from ..protocol import encode
from ..web import exchange
from .tokens import Tokens


def login(
    server: Http, *, browser: Callable[[str], object] | None = None, timeout_s: float = 300.0
) -> str | None:
    """Have a person log in to `server`, and return the path of the file in which the tokens are saved.

    `browser` is given the address of the login page; by default it is printed and opened. Client credentials
    are only tried, and the result is `None`.
    """
    tokens, stop = _tokens(server), Stop().within(timeout_s)
    configured = server.auth.browser if isinstance(server.auth, OAuth) else None
    try:
        return tokens.log_in(_challenge(server, stop), browser or configured or _show, stop)
    except LimitExceeded:
        raise MCPError(server.describe(f"was not logged in to within timeout_s={timeout_s:g}")) from None
    except MCPError as error:
        raise MCPError(server.describe(str(error))) from None


def logout(server: Http) -> bool:
    """Delete the server's saved tokens, and say whether there were any. The issuer is not told."""
    file = _tokens(server).file
    if not os.path.exists(file.path):
        return False
    try:
        with file.locked(Stop()):  # or a refresh that is under way would bring them back
            os.unlink(file.path)
    except MCPError as error:
        raise MCPError(server.describe(str(error))) from None
    return True


def _tokens(server: Http) -> Tokens:
    if not isinstance(server, Http):
        raise ConfigError("only an MCP server with a url can be logged in to; a command gets its keys in env")
    if server.has_fixed_login or callable(server.auth):
        raise server.mistake(
            "it is given its token by a header, its url or a function; remove that to log in"
        )
    return Tokens(server)


def _challenge(server: Http, stop: Stop) -> str:
    """What the server says to a stranger. The GET is for the older transport, which takes no POST here."""
    ours = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    with Session() as pool:
        for verb, body in (("POST", encode({"id": 0, "method": "ping"})), ("GET", None)):
            with exchange(pool, verb, server.url, {**server.headers, **ours}, body, stop) as (response, _):
                if response.status_code == 401:
                    return response.headers.get("WWW-Authenticate", "")
    return ""


def _show(url: str) -> None:
    print(f"Log in at this address, if no browser opens it:\n{url}", file=sys.stderr)
    webbrowser.open(url)
