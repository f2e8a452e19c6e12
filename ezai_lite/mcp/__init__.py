"""A synchronous client for MCP servers, over stdio and streamable HTTP."""

from .config import Http, Stdio
from .connection import Connection, connect_all

__all__ = ["Connection", "Http", "Stdio", "connect_all"]
