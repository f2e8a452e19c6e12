"""Several servers as one list of Tools. They end with the program.

They connect together or not at all, except for those that are optional.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ..core.errors import ConfigError, MCPError
from ..core.log import log
from ..core.run_context import RunContext
from ..core.spelling import did_you_mean
from ..tools import Tool, safe_name
from .client import Client
from .config import Http, Stdio
from .listing import Listing
from .protocol import Json

_open: set[Connection] = set()


class Connection:
    """The servers' `tools`, which work until `close()` or the end of the program.

    `failures` has the reason for each optional server that was left out.
    """

    def __init__(self, clients: Sequence[Client]) -> None:
        self.tools: list[Tool] = []
        self.failures: dict[str, str] = {}
        self._clients = clients

    @property
    def protocols(self) -> dict[str, str | None]:
        """The revision agreed with each server."""
        return {client.server.name: client.version for client in self._clients}

    def close(self) -> None:
        """End the sessions, and the servers that were started for them."""
        _at_once(Client.close, self._clients)
        _open.discard(self)

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Connection(servers={list(self.protocols)}, tools={len(self.tools)})"


def connect_all(servers: Iterable[Stdio | Http]) -> Connection:
    """Connect to every server at once and list their tools.

    If one fails, the others are closed, unless it is `optional`: then it is left out with a warning.
    """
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
        outcomes = _at_once(_connect, clients)
        taken: set[str] = set()
        for client in clients:
            outcome = outcomes[client]
            if isinstance(outcome, Listing):
                connection.tools += _tools(client, outcome.tools, taken)
            else:
                connection.failures[client.server.name] = outcome
                log.warning("Going on without an optional server: %s", outcome)
    except BaseException:
        connection.close()
        raise
    return connection


def _connect(client: Client) -> Listing | str:
    """The server's tools, or why an optional one failed."""
    server, approval = client.server, client.server.needs_approval
    try:
        listing = client.connect()
        _check_names(server, "tools", server.tools or (), listing.names)
        # A slip here would leave the real tool unguarded.
        _check_names(server, "needs_approval", approval if isinstance(approval, dict) else (), listing.names)
    except (MCPError, ConfigError) as error:
        if not server.optional:
            raise
        client.close()
        return str(error)
    return listing


def _tools(client: Client, listed: list[Json], taken: set[str]) -> Iterable[Tool]:
    server, approval = client.server, client.server.needs_approval
    for listing in listed:
        if server.tools is not None and listing["name"] not in server.tools:
            continue
        name = safe_name(f"{server.name}_{listing['name']}", taken)
        make = partial(
            Tool,
            name=name,
            description=str(listing.get("description") or listing.get("title") or ""),
            parameters=listing["inputSchema"],
            function=_caller(client, listing),
        )
        try:
            tool = make()
        except ConfigError as error:
            client.warn(f"has a tool {listing['name']!r} that is left out: {error}")
            continue
        taken.add(name)
        # Made apart, since a rule that does not fit is the caller's mistake and not the server's.
        rule = approval.get(listing["name"], False) if isinstance(approval, dict) else approval
        yield make(needs_approval=rule) if rule else tool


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
                each.abandon()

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
