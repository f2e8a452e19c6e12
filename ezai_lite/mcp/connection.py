"""Several servers as one list of Tools. They connect together or not at all, and end with the program."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..core.errors import ConfigError
from ..core.run_context import RunContext
from ..core.spelling import did_you_mean
from ..tools import Tool, safe_name
from .client import Client
from .config import Http, Stdio
from .protocol import Json

_open: set[Connection] = set()


class Connection:
    """The servers' `tools`, which work until `close()` or the end of the program."""

    def __init__(self, clients: Sequence[Client]) -> None:
        self.tools: list[Tool] = []
        self._clients = clients

    @property
    def protocols(self) -> dict[str, str | None]:
        """The revision agreed with each server."""
        return {client.server.name: client.version for client in self._clients}

    def close(self) -> None:
        _at_once(Client.close, self._clients)
        _open.discard(self)

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Connection(servers={list(self.protocols)}, tools={len(self.tools)})"


def connect_all(servers: Iterable[Stdio | Http]) -> Connection:
    """Connect to every server at once and list their tools. If one fails, the others are closed."""
    if not isinstance(servers, Iterable):
        raise ConfigError("connect_all takes a list of servers; put this one in [brackets]")
    clients: list[Client] = []
    for server in servers:
        if not isinstance(server, (Stdio, Http)):
            raise ConfigError(f"connect_all takes Stdio and Http objects, not {type(server).__name__}")
        if any(client.server.name == server.name for client in clients):
            raise ConfigError(f"two MCP servers are named {server.name!r}; rename one")
        clients.append(Client(server))
    connection = Connection(clients)
    _open.add(connection)
    try:
        listed = _at_once(Client.connect, clients)
        taken: set[str] = set()
        for client in clients:
            connection.tools += _tools(client, listed[client], taken)
    except BaseException:
        connection.close()
        raise
    return connection


def _tools(client: Client, listed: list[Json], taken: set[str]) -> Iterable[Tool]:
    server, names = client.server, [tool["name"] for tool in listed]
    approval = server.needs_approval
    _check_names(server, "tools", server.tools or (), names)
    # A slip here would leave the real tool unguarded.
    _check_names(server, "needs_approval", approval if isinstance(approval, dict) else (), names)
    for listing in listed:
        if server.tools is None or listing["name"] in server.tools:
            name = safe_name(f"{server.name}_{listing['name']}", taken)
            taken.add(name)
            yield Tool(
                name=name,
                description=str(listing.get("description") or listing.get("title") or ""),
                parameters=listing["inputSchema"],
                function=_caller(client, listing),
                needs_approval=approval.get(listing["name"], False)
                if isinstance(approval, dict)
                else approval,
            )


def _caller(client: Client, listing: Json) -> Callable[..., Any]:
    def call(ctx: RunContext, /, **arguments: Any) -> Any:
        parts = client.call(listing, arguments, ctx.stop)
        texts = [part for part in parts if isinstance(part, str)]
        return "\n".join(texts) if len(texts) == len(parts) else parts

    return call


def _check_names(server: Stdio | Http, option: str, wanted: Iterable[str], names: list[str]) -> None:
    for name in wanted:
        if name not in names:
            hint = did_you_mean(name, names) or f"it has {names[:50]}"
            raise server.mistake(f"{option} names {name!r}, which the server lacks; {hint}")


def _at_once(job: Callable[[Client], Any], clients: Sequence[Client]) -> dict[Client, Any]:
    """Each client's outcome. The first failure closes them all, and is raised when the rest have stopped."""
    outcomes: dict[Client, Any] = {}
    errors: list[BaseException] = []

    def work(client: Client) -> None:
        try:
            outcomes[client] = job(client)
        except BaseException as error:
            errors.append(error)
            for each in clients:
                each.closed = True

    threads = []
    for client in clients[1:]:
        thread = threading.Thread(target=work, args=(client,), name=f"mcp-{client.server.name}", daemon=True)
        try:
            thread.start()
            threads.append(thread)
        except RuntimeError:  # no thread can start while the interpreter exits
            work(client)
    for client in clients[:1]:
        work(client)
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return outcomes


@atexit.register
def _close_all() -> None:
    for connection in list(_open):
        connection.close()


def _disown_all() -> None:
    for connection in _open:
        for client in connection._clients:
            client.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
