"""Getting a PostgreSQL connection that a store can rely on. Importing this needs psycopg."""

from __future__ import annotations

import re
import selectors
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ..core.errors import ConfigError
from ..core.stop import POLL_S
from .patience import SILENCE_S

# Either end gives up on a silent peer after about a minute, which frees a vanished machine's claims.
_KEEPALIVES = {"keepalives_idle": "30", "keepalives_interval": "10", "keepalives_count": "3"}
SETTINGS = {
    **{"tcp_" + name: value for name, value in _KEEPALIVES.items()},
    "tcp_user_timeout": "60000",
    "lock_timeout": "250",  # one attempt
    "idle_session_timeout": "0",  # a claim's connection is idle while the model thinks
    "default_transaction_isolation": "read committed",
}
# A failure to connect has no error code. These words tell an outage from a wrong name or password.
_OUTAGE = re.compile(
    "refused|timeout|timed out|unexpectedly|reset by|database system is|too many|socket.*No such file"
)


class Silent(psycopg.OperationalError):
    """The server kept the connection open, but did not answer in time."""


class Connection(psycopg.Connection[Any]):
    """Stops waiting for an answer once `impatient()`. No TCP setting notices a frozen server process."""

    impatient: Callable[[], object]

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        # psycopg does all I/O in generators, which yield the selector events that they need to go on.
        heard = time.monotonic()
        with selectors.DefaultSelector() as selector:
            try:
                wanted = next(gen)
                socket = selector.register(self.fileno(), wanted).fd
                while True:
                    if ready := selector.select(POLL_S):
                        heard = time.monotonic()
                        selector.modify(socket, gen.send(ready[0][1]))
                    elif time.monotonic() - heard > SILENCE_S and self.impatient():
                        self.close()
                        raise Silent("the server does not answer")
            except StopIteration as end:
                return end.value


def connect(options: dict[str, Any], remaining_s: float, impatient: Callable[[], object]) -> Connection:
    defaults: dict[str, Any] = {
        "connect_timeout": max(2, min(10, int(remaining_s))),  # libpq's least is 2
        "tcp_user_timeout": SETTINGS["tcp_user_timeout"],
        "fallback_application_name": "ezai",
        **_KEEPALIVES,
    }
    connection = Connection.connect(autocommit=True, **{**defaults, **options, "client_encoding": "utf8"})
    connection.impatient = impatient
    return connection


def is_outage(error: Exception, reached_before: bool) -> bool:
    """Whether to wait for the server, after `error` left us with no connection."""
    if not isinstance(error, psycopg.OperationalError):
        return False
    return reached_before or isinstance(error, Silent) or bool(_OUTAGE.search(str(error)))


def server_pid(connection: Connection) -> int:
    return int(connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0][0])


def shares_its_session(connection: Connection, pid: int, options: dict[str, Any]) -> bool:
    """Whether a pooler lends the server process `pid`, which just served `connection`, to others too."""
    if pid == connection.info.backend_pid:  # a pooler greets its clients with a number of its own
        return False
    # In transaction mode, either a second client is given our process, or we are given another next time.
    # A pooler in session mode that has no process to spare keeps the second client waiting, or refuses it.
    with suppress(psycopg.OperationalError), closing(connect(options, 0, lambda: True)) as second:
        if server_pid(second) == pid:
            return True
        if server_pid(connection) != pid:  # asked twice, as a pool of two may be used in rotation
            return True
    return server_pid(connection) != pid


def parse(url: str) -> dict[str, Any]:
    if isinstance(url, str) and url.strip():
        # A raw @ or / in a password would turn the rest of it into a host name, which errors do show.
        credentials = url.partition("://")[2].rpartition("@")[0]
        if "@" not in credentials and "/" not in credentials:
            with suppress(psycopg.Error, UnicodeError):  # the parser's message quotes the URL
                return conninfo_to_dict(url.strip())
    raise ConfigError(
        "PostgresStore cannot read its URL; write postgresql://user:password@host:5432/database, "
        "with any @, / or % in the password as %40, %2F or %25"
    )
