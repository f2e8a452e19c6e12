"""`login`: signing in to an MCP server that uses OAuth."""

from __future__ import annotations

import threading
import webbrowser
from argparse import Namespace

from .. import mcp
from ..core.errors import ConfigError
from ..loader.servers import find_server
from .terminal import Terminal


def login(args: Namespace, terminal: Terminal) -> None:
    server = find_server(args.directory, args.server)
    if not isinstance(server, mcp.Http):
        raise ConfigError(f"MCP server {server.name!r} is a local program; give it its key under 'env'")
    if args.forget:
        terminal.show(f"Signed out of {server.name}." if mcp.logout(server) else "There was no sign-in.")
        return

    def show(url: str) -> None:
        terminal.note(
            f"To sign in to {server.name}, open this address in a browser on this machine:\n  {url}"
        )
        # A text browser does not return until it is closed, and by then we must have answered its redirect.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    path = mcp.login(server, browser=show)
    terminal.show(f"Signed in to {server.name}.")
    terminal.note(
        f"Its tokens are in {path}" if path else "It uses client credentials; nothing was saved.", "dim"
    )
