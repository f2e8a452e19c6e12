"""A store in PostgreSQL, for many machines.

One connection of its own carries a store's claims (advisory locks) and its writes, so a write cannot outlive
the claims behind it. A new connection takes the claims again before anything else. A claim that another
process took meanwhile is lost, and writes to the log of that name are refused. The URL is never shown, since
it may hold a password.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from ..core.errors import ConfigError, RunConflict, StoreError
from ..core.log import log as logger
from .claims import number
from .sql import SQLStore
from .text import encode

T = TypeVar("T")

# Advisory locks span a database; mixing in the table's id keeps stores in different schemas apart.
_KEY = "?::bigint # 'ezai_records'::regclass::oid::bigint"
_BUSY = ("55P03", "40P01")  # lock_not_available, deadlock_detected
_RECONNECT_S = 0.1


class PostgresStore(SQLStore):
    """Runs, sessions and user memory in the tables `ezai_*` at `url`, which are created on first use.

    It commits apart from any transaction of the host's. A pooler in between must be in session mode.
    A call waits up to `timeout_s` for other writers, and for a server that is away or does not answer.
    """

    _BYTES = "BYTEA"

    def __init__(self, url: str, *, timeout_s: float = 30) -> None:
        try:
            import psycopg
        except ImportError as error:
            raise ConfigError("PostgresStore needs psycopg: pip install 'psycopg[binary]'") from error
        from .postgres_link import parse

        self._errors = (psycopg.Error, OSError, UnicodeError)
        self._options = parse(url)
        self._pid = 0  # the server process of the latest connection; 0 until there has been one
        # Each claim in force is in one of these three.
        self._locked: set[int] = set()  # the latest connection has it, or had it to its end
        self._stranded: dict[int, int] = {}  # an earlier connection had it, in this server process
        self._lost: set[int] = set()  # another process took it while we were disconnected
        self._freed: list[int] = []  # released claims that the server has yet to hear of
        super().__init__(timeout_s)

    def __repr__(self) -> str:
        shown = [name for name in ("host", "port", "dbname", "user") if name in self._options]
        return f"PostgresStore({' '.join(f'{name}={self._options[name]}' for name in shown)!r})"

    def confirm(self, name: str) -> None:
        def ask() -> None:
            self._execute("SELECT 1")  # a dead connection shows only when it is used
            self._check_claim(name)

        self._use(ask)

    def _connect(self) -> None:
        from . import postgres_link as link

        self._stranded.update(dict.fromkeys(self._locked, self._pid))
        self._locked.clear()
        me = weakref.proxy(self)  # with no cycle, a store that is dropped closes its connection at once
        self._db = link.connect(self._options, self._patience.remaining_s, lambda: me._patience.ended())
        self._pid = link.server_pid(self._db)
        if link.shares_its_session(self._db, self._pid, self._options):
            raise self._pooled()
        self._execute(
            "SELECT set_config(name, wanted, false) FROM unnest(?::text[], ?::text[]) AS _ (name, wanted)"
            " WHERE current_setting(name, true) IS NOT NULL UNION ALL"
            " SELECT set_config('synchronous_commit', 'on', false)"
            " WHERE current_setting('synchronous_commit') = 'off'",
            list(link.SETTINGS),
            list(link.SETTINGS.values()),
        )
        self._migrate()
        if self._stranded:
            for key in list(self._stranded):
                self._take_again(key)
            kept, lost = len(self._locked), len(self._lost)
            logger.warning("%r reconnected: %d claims taken again, %d lost to others", self, kept, lost)

    def _pooled(self) -> StoreError:
        return StoreError(
            f"{self!r} is behind a pooler in transaction mode, which would let two processes drive one run; "
            "connect to the server directly, or to a pool in session mode (PgBouncer: pool_mode = session)"
        )

    def _take_again(self, key: int) -> None:
        """It stays stranded while the old server process, frozen or not yet told, still has its locks."""
        asked = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = ? AND pid <> pg_backend_pid()"
        lingers = self._execute(asked, self._stranded[key])
        if self._lock(key):
            del self._stranded[key]
        elif not lingers:
            self._lost.add(key)
            del self._stranded[key]

    def _check_claim(self, name: str) -> None:
        key = number(encode(name))
        if key in self._stranded:
            self._take_again(key)
        if key in self._stranded:
            raise BlockingIOError(f"the server has not yet ended the connection that held {name!r}")
        if key in self._lost:
            raise RunConflict(f"{self!r} lost its connection, and another process took over {name!r}")

    def _attempt(self, work: Callable[[], T]) -> T:
        self._settle()
        try:
            return super()._attempt(work)
        finally:
            self._settle()

    def _settle(self) -> None:
        """Leave the connection idle and holding only live claims, however the work ended."""
        try:
            if self._db is not None and self._db.info.transaction_status:  # cut off by Ctrl-C, or dead
                self._disconnect()
            while self._freed:
                key = self._freed[0]
                held = key in self._locked
                self._locked.discard(key)
                self._stranded.pop(key, None)
                self._lost.discard(key)
                if held and self._db is not None:
                    self._execute(f"SELECT pg_advisory_unlock({_KEY})", key)
                del self._freed[0]
        except BaseException as error:
            self._disconnect()  # which frees them too
            if not isinstance(error, self._errors):
                raise
            self._settle()

    def _execute(self, sql: str, *values: object) -> list[Any]:
        cursor = self._db.execute(sql.replace("?", "%s"), values or None, binary=True)
        return list(cursor) if cursor.description else []

    def _begin(self, log: bytes | None) -> None:
        self._execute("BEGIN")
        if log is not None:  # locks with two keys are apart from the claims, which have one
            lock = "SELECT txid_current() FROM pg_advisory_xact_lock(?::int, ?::int)"
            self._transaction = self._execute(lock, *divmod(number(log), 2**31))[0][0]

    def _wrote(self, transactions: list[int], log: bytes, position: int, record: bytes) -> bool:
        # We hold the log's lock, so the earlier tries have ended. Equal text alone would prove nothing, since
        # a rival may append the same; nor would the id alone, since a server that crashed may use one again.
        asked = "SELECT xmin::text::bigint FROM ezai_records WHERE log = ? AND seq = ? AND record = ?"
        writers = self._execute(asked, log, position, record)
        return any((transaction % 2**32,) in writers for transaction in transactions)

    def _recover(self, error: Exception) -> float | None:
        from .postgres_link import is_outage

        state = getattr(error, "sqlstate", None)
        if state in _BUSY:
            return 0.002
        if isinstance(error, BlockingIOError):
            return _RECONNECT_S
        if self._db is None and is_outage(error, reached_before=bool(self._pid)):
            return _RECONNECT_S
        return None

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
        # The lock is asked for only in our own server process, in case a pooler escaped the first test.
        rows = self._execute(
            f"SELECT pg_try_advisory_lock({_KEY}) WHERE pg_backend_pid() = ?", key, self._pid
        )
        if not rows:
            raise self._pooled()
        if rows[0][0]:
            self._locked.add(key)
        return key in self._locked

    def _take(self, key: int) -> bool:
        def take() -> bool:
            try:
                return self._lock(key)
            except BaseException:
                self._locked.add(key)  # the server may have granted it all the same
                self._freed.append(key)
                raise

        return self._use(take)

    def _free(self, key: int) -> None:
        self._freed.append(key)
        self._once(self._settle)  # if the connection is in use, that work settles it when it ends

    def _disposable(self) -> bool:
        return not self._locked

    def _after_fork(self) -> None:
        super()._after_fork()
        self._locked.clear()
        self._stranded.clear()
        self._lost.clear()
        if self._db is not None:
            # Let go of the parent's socket first, so that the goodbye sent by `close` goes nowhere.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._db.fileno())
            self._disconnect()
