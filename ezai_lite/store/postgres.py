"""A store in PostgreSQL, for many machines.

One connection of its own carries a store's claims (advisory locks) and its writes, so a write cannot outlive
the claims behind it. A new connection takes the claims again before anything else; while another process has
one of them instead, every write is refused. The URL is never shown, since it may hold a password.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ..core.errors import ConfigError, StoreError
from ..core.log import log as logger
from .claims import number
from .sql import SQLStore

T = TypeVar("T")

# Either end gives up on a silent peer after about a minute, which frees a vanished machine's claims.
_KEEPALIVES = {"keepalives_idle": "30", "keepalives_interval": "10", "keepalives_count": "3"}
_SETTINGS = {
    **{"tcp_" + name: value for name, value in _KEEPALIVES.items()},
    "tcp_user_timeout": "60000",
    "lock_timeout": "250",  # one attempt
    "idle_session_timeout": "0",  # a claim's connection is idle while the model thinks
    "default_transaction_isolation": "read committed",
}
# Advisory locks span a database; mixing in the table's id keeps stores in different schemas apart.
_KEY = "?::bigint # 'ezai_records'::regclass::oid::bigint"
_BUSY = ("55P03", "40P01")  # lock_not_available, deadlock_detected


class PostgresStore(SQLStore):
    """Runs, sessions and user memory in the tables `ezai_*` at `url`, which are created on first use.

    It commits apart from any transaction of the host's. A pooler in between must be in session mode.
    A call waits up to `timeout_s` for other writers.
    """

    _BYTES = "BYTEA"

    def __init__(self, url: str, *, timeout_s: float = 30) -> None:
        try:
            import psycopg
        except ImportError as error:
            raise ConfigError("PostgresStore needs psycopg: pip install 'psycopg[binary]'") from error
        self._errors = (psycopg.Error, OSError, UnicodeError)
        self._options = _parse(url)
        self._locked: set[int] = set()  # claims that the connection holds, or held until it was lost
        self._lost: set[int] = set()  # claims that another process took while we were disconnected
        self._freed: list[int] = []  # released claims that the server has yet to hear of
        self._repeatable = False
        super().__init__(timeout_s)

    def __repr__(self) -> str:
        shown = [name for name in ("host", "port", "dbname", "user") if name in self._options]
        return f"PostgresStore({' '.join(f'{name}={self._options[name]}' for name in shown)!r})"

    def _connect(self) -> None:
        import psycopg

        defaults: dict[str, Any] = {
            "connect_timeout": max(2, min(10, int(self.timeout_s))),
            "tcp_user_timeout": _SETTINGS["tcp_user_timeout"],
            "fallback_application_name": "ezai",
            **_KEEPALIVES,
        }
        self._db = psycopg.connect(
            autocommit=True, **{**defaults, **self._options, "client_encoding": "utf8"}
        )
        self._execute(
            "SELECT set_config(name, wanted, false) FROM unnest(?::text[], ?::text[]) AS _ (name, wanted)"
            " WHERE current_setting(name, true) IS NOT NULL UNION ALL"
            " SELECT set_config('synchronous_commit', 'on', false)"
            " WHERE current_setting('synchronous_commit') = 'off'",
            list(_SETTINGS),
            list(_SETTINGS.values()),
        )
        self._migrate()
        self._freed.clear()
        for key in list(self._locked):
            if not self._lock(key):
                self._locked.discard(key)
                self._lost.add(key)
        if self._locked or self._lost:
            kept, lost = len(self._locked), len(self._lost)
            logger.warning("%r reconnected: %d claims taken again, %d lost to others", self, kept, lost)

    def _attempt(self, work: Callable[[], T]) -> T:
        self._repeatable = self._db is not None  # an old connection may have died unnoticed
        try:
            return super()._attempt(work)
        finally:
            self._settle()

    def _settle(self) -> None:
        """Leave the connection idle and holding only live claims, however the work ended."""
        try:
            if self._db is not None and self._db.info.transaction_status:  # cut off by Ctrl-C, or dead
                self._disconnect()
            while self._freed and self._db is not None:
                self._execute(f"SELECT pg_advisory_unlock({_KEY})", self._freed[0])
                del self._freed[0]
        except BaseException as error:
            self._disconnect()  # which frees them too
            if not isinstance(error, self._errors):
                raise

    def _execute(self, sql: str, *values: object) -> list[Any]:
        if sql == "COMMIT":
            self._repeatable = False  # if the connection dies now, the outcome is unknown
        cursor = self._db.execute(sql.replace("?", "%s"), values or None, binary=True)
        return list(cursor) if cursor.description else []

    def _begin(self, log: bytes | None) -> None:
        if self._lost:
            raise StoreError(
                f"{self!r} lost its connection, and another process took over one of its claims; "
                "it writes nothing until the run that held the claim has stopped"
            )
        self._execute("BEGIN")
        if log is not None:  # locks with two keys are apart from the claims, which have one
            self._execute("SELECT pg_advisory_xact_lock(?::int, ?::int)", *divmod(number(log), 2**31))

    def _recover(self, error: Exception) -> bool:
        return getattr(error, "sqlstate", None) in _BUSY or (self._repeatable and self._db is None)

    def _version(self) -> int:
        # Unlike to_regclass, a query sees a table that another process made while we waited for it.
        if not self._execute(
            "SELECT 1 FROM pg_class WHERE relname = 'ezai_schema' AND pg_table_is_visible(oid)"
        ):
            return 0
        return int(self._execute("SELECT coalesce(max(version), 0) FROM ezai_schema")[0][0])

    def _set_version(self, version: int) -> None:
        self._execute("CREATE TABLE IF NOT EXISTS ezai_schema (version INT PRIMARY KEY)")
        self._execute("INSERT INTO ezai_schema VALUES (?) ON CONFLICT DO NOTHING", version)

    def _lock(self, key: int) -> bool:
        return bool(self._execute(f"SELECT pg_try_advisory_lock({_KEY})", key)[0][0])

    def _take(self, key: int) -> bool:
        def take() -> bool:
            try:
                if self._lock(key):
                    self._locked.add(key)
            except BaseException:
                self._freed.append(key)  # the server may have granted it all the same
                raise
            return key in self._locked

        return self._use(take)

    def _free(self, key: int) -> None:
        with self._turn:
            self._lost.discard(key)
            if key in self._locked:
                self._freed.append(key)
                self._locked.remove(key)
            if self._freed and not self._busy:  # else the work that we interrupted settles it
                try:
                    self._busy = True
                    self._settle()
                finally:
                    self._busy = False

    def _disposable(self) -> bool:
        return not self._locked

    def _after_fork(self) -> None:
        super()._after_fork()
        self._locked.clear()
        self._lost.clear()
        if self._db is not None:
            # Let go of the parent's socket first, so that the goodbye sent by `close` goes nowhere.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._db.fileno())
            self._disconnect()


def _parse(url: str) -> dict[str, Any]:
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    if isinstance(url, str) and url.strip():
        # A raw @ or / in a password would turn the rest of it into a host name, which errors do show.
        credentials = url.partition("://")[2].rpartition("@")[0]
        if "@" not in credentials and "/" not in credentials:
            with suppress(Error, UnicodeError):  # the parser's message quotes the URL
                return conninfo_to_dict(url.strip())
    raise ConfigError(
        "PostgresStore cannot read its URL; write postgresql://user:password@host:5432/database, "
        "with any @, / or % in the password as %40, %2F or %25"
    )
