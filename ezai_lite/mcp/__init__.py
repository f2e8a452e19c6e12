"""A synchronous client for MCP servers, over stdio and HTTP."""

from typing import TYPE_CHECKING

from ..core.exports import lazy_exports
from .config import Http, OAuth, Stdio
from .connection import Connection, connect_all

if TYPE_CHECKING:
    from .lists import ListedServer, ServerList, read_servers
    from .oauth.login import login, logout
else:
    __getattr__ = lazy_exports(
        __name__, {".lists": "ListedServer ServerList read_servers", ".oauth.login": "login logout"}
    )

__all__ = [
    "Connection",
    "Http",
    "ListedServer",
    "OAuth",
    "ServerList",
    "Stdio",
    "connect_all",
    "login",
    "logout",
    "read_servers",
]
