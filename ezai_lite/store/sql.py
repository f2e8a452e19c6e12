"""What the SQLite and PostgreSQL stores share: the schema, the statements, and one connection used in turn.

A wait for another writer, or for a server that is away, is a series of short attempts, so that Ctrl-C, a fork
and this process's other threads get their turn. No fork happens while a connection is in use.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from ..core.errors import RunConflict, StoreError
from ..core.stop import POLL_S
from .backend import Put
from .claims import number
from .patience import GRACE_S, SILENCE_S, Patience, seconds
from .store import Store
from .text import decode, encode, encode_name

T = TypeVar("T")
S = TypeVar("S", bound="SQLStore")

# A database's version is the number of these that it has had. Add to the end; never edit one.
MIGRATIONS = [
    (
        "CREATE TABLE ezai_records"
        " (log {bytes} NOT NULL, seq BIGINT NOT NULL, record {bytes} NOT NULL, PRIMARY KEY (log, seq))",
        "CREATE TABLE ezai_values"
        " (space {bytes} NOT NULL, key {bytes} NOT NULL, value {bytes} NOT NULL, PRIMARY KEY (space, key))",
    ),
]

_SIZE = "SELECT seq + 1 FROM ezai_records WHERE log = ? ORDER BY seq DESC LIMIT 1"
_READ = "SELECT record FROM ezai_records WHERE log = ? AND seq >= ? AND seq < ? ORDER BY seq"
_ADD = "INSERT INTO ezai_records (log, seq, record) VALUES (?, ?, ?)"
_ERASE = "DELETE FROM ezai_records WHERE log = ?"
_ITEMS = "SELECT key, value FROM ezai_values WHERE space = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?"
_UNSET = "DELETE FROM ezai_values WHERE space = ? AND key = ?"
_SET = (
    "INSERT INTO ezai_values (space, key, value) VALUES (?, ?, ?)"
    " ON CONFLICT (space, key) DO UPDATE SET value = excluded.value"
)


class _NoTurn(Exception):
    """Another thread has the connection."""


class _Failed(Exception):
    """The driver's words, and the pause before another try, or `None` if there is to be none."""


class SQLStore(Store):
    """A store over one SQL connection, opened on first use. A subclass supplies the dialect."""

    timeout_s: float
    _BYTES: str  # the column type
    _errors: tuple[type[Exception], ...]  # what the driver raises
    _db: Any = None
    _transaction = 0  # the id of the latest one, where the database has ids

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = seconds("timeout_s", timeout_s)
        self._patience = Patience(timeout_s)  # that of the call whose turn it is
        self._turn = threading.RLock()
        self._busy = False
        self._claims: dict[int, object] = {}
        with _forking:
            _stores.add(self)

    @contextmanager
    def claim(self, name: str) -> Iterator[None]:
        key, holder = number(encode(name)), object()
        try:
            if self._claims.setdefault(key, holder) is not holder or not self._take(key):
                raise RunConflict(
                    f"{name!r} is in use by another thread or process; try again when it is done",
                    reason="in_use",
                )
            yield
        finally:
            try:
                self._release(key, holder)
            finally:
                self._release(key, holder)  # does nothing, unless Ctrl-C cut the first short

    def _release(self, key: int, holder: object) -> None:
        if self._claims.get(key) is holder:
            self._free(key)
            del self._claims[key]

    def append(self, log: str, position: int, records: Sequence[str], puts: Sequence[Put] = ()) -> None:
        name = encode_name(log)
        rows = [(_ADD, name, position + offset, encode(record)) for offset, record in enumerate(records)]
        statements = rows + _changes(puts)
        sent: list[int] = []  # earlier attempts, whose connection may have died while they committed

        def write() -> None:
            size = self._size(name)
            if size > position and sent and records and self._wrote(sent, name, position, rows[0][3]):
                return
            self._check_claim(log)
            if size != position:
                raise RunConflict(f"{log!r} has {size} records, not {position}: another caller changed it")
            self._execute_all(statements)
            sent.append(self._transaction)

        self._use(lambda: self._commit(name, write))

    def read(self, log: str, start: int = 0, stop: int | None = None) -> list[str]:
        bounds = (encode(log), start, sys.maxsize if stop is None else stop)
        return [decode(record) for (record,) in self._use(lambda: self._execute(_READ, *bounds))]

    def size(self, log: str) -> int:
        return self._use(lambda: self._size(encode(log)))

    def erase(self, log: str, puts: Sequence[Put] = ()) -> None:
        name = encode(log)
        statements = [(_ERASE, name), *_changes(puts)]

        def write() -> None:
            self._check_claim(log)
            self._execute_all(statements)

        self._use(lambda: self._commit(name, write))

    def put(self, space: str, key: str, value: str | None) -> None:
        statements = _changes([(space, key, value)])
        self._use(lambda: self._commit(None, lambda: self._execute_all(statements)))

    def items(self, space: str, prefix: str = "") -> list[tuple[str, str]]:
        return self._values(space, prefix, b"", sys.maxsize)

    def page(self, space: str, prefix: str, after: str, limit: int) -> list[tuple[str, str]]:
        return self._values(space, prefix, encode(after) + b"\0", max(limit, 0))  # the next possible key

    def _values(self, space: str, prefix: str, first: bytes, limit: int) -> list[tuple[str, str]]:
        start = encode(prefix)
        bounds = (encode(space), max(start, first), start + b"\xff", limit)  # no UTF-8 holds that byte
        rows = self._use(lambda: self._execute(_ITEMS, *bounds))
        return [(decode(key), decode(value)) for key, value in rows]

    def close(self) -> None:
        """Let go of the connection; the next use opens another. Claims in force are not disturbed."""
        with self._turn:
            if not self._busy and self._disposable():
                self._disconnect()

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._disconnect()

    def _use(self, work: Callable[[], T]) -> T:
        """Do `work` with the connection to ourselves, again and again while it is worth another try.

        A try that was cut off may have committed. Setting and deleting can be repeated; `append` looks first.
        """
        patience = Patience(self.timeout_s)
        reason, grace_s = "other threads kept it busy", SILENCE_S  # longer until we have had one try
        while True:
            try:
                return self._in_turn(patience, lambda: self._attempt(work))
            except _NoTurn:
                pause_s: float | None = 0.0
            except _Failed as failure:
                reason, pause_s = failure.args
                grace_s = GRACE_S
            # Raised out here, since a driver's exception can hold the password.
            if pause_s is None:
                raise StoreError(f"{self!r} failed: {reason}")
            if why := patience.ended(grace_s):
                raise StoreError(f"{self!r} gave up {why}: {reason}")
            time.sleep(pause_s)

    def _in_turn(self, patience: Patience, work: Callable[[], T]) -> T:
        """One try. The thread ahead may be stuck on a frozen server, so even the wait for it is short."""
        try:
            if not self._turn.acquire(timeout=POLL_S):
                raise _NoTurn
            if self._busy:
                raise StoreError(f"{self!r} was called from a signal handler or finalizer while in use")
            try:
                self._busy, self._patience = True, patience
                return work()
            except self._errors as error:
                raise _Failed(" ".join(str(error).split()), self._recover(error)) from None
            finally:
                self._busy = False
        finally:
            # No flag can say whether we got the lock, as Ctrl-C may come before it is set; the lock knows.
            try:  # noqa: SIM105 (Ctrl-C could also come inside `suppress`)
                self._turn.release()
            except RuntimeError:
                pass

    def _once(self, work: Callable[[], None]) -> None:
        """Do `work` in turn if that comes soon. It never fails."""
        patience = Patience(min(self.timeout_s, SILENCE_S))
        while not patience.ended():
            with suppress(_NoTurn):
                with suppress(_Failed, StoreError):
                    self._in_turn(patience, work)
                return

    def _attempt(self, work: Callable[[], T]) -> T:
        if self._db is None:
            try:
                self._connect()
            except BaseException:
                self._disconnect()
                raise
        return work()

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db is not None:
            db.close()

    def _commit(self, log: bytes | None, write: Callable[[], None]) -> None:
        try:
            self._begin(log)
            write()
            self._execute("COMMIT")
        except BaseException:
            self._rollback()
            raise

    def _rollback(self) -> None:
        try:
            self._db.rollback()
        except self._errors:
            self._disconnect()

    def _migrate(self) -> None:
        def upgrade() -> None:
            for statements in self._missing():  # asked again: another process may have got here first
                self._execute_all([(sql.format(bytes=self._BYTES),) for sql in statements])
            self._set_version(len(MIGRATIONS))

        if self._missing():
            self._commit(b"", upgrade)

    def _missing(self) -> Sequence[Sequence[str]]:
        version = self._version()
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self!r} was written by a newer release (schema {version}, and this one knows "
                f"{len(MIGRATIONS)}); upgrade the package"
            )
        return MIGRATIONS[version:]

    def _size(self, log: bytes) -> int:
        rows = self._execute(_SIZE, log)
        return int(rows[0][0]) if rows else 0

    def _execute_all(self, statements: Sequence[tuple[Any, ...]]) -> None:
        for statement in statements:
            self._execute(*statement)

    @abstractmethod
    def _connect(self) -> None:
        """Set `_db`, and call `_migrate`."""

    @abstractmethod
    def _execute(self, sql: str, *values: object) -> list[Any]:
        """Run one statement, with `?` for each value, and give its rows."""

    @abstractmethod
    def _begin(self, log: bytes | None) -> None:
        """Start a transaction that no other writer of `log` can overlap."""

    @abstractmethod
    def _recover(self, error: Exception) -> float | None:
        """Make the store usable after `error`. The seconds until another try, or `None` if none can help."""

    @abstractmethod
    def _version(self) -> int: ...

    @abstractmethod
    def _set_version(self, version: int) -> None: ...

    @abstractmethod
    def _take(self, key: int) -> bool:
        """Lock `key` against other store objects and processes. `_free` follows, whatever the outcome."""

    @abstractmethod
    def _free(self, key: int) -> None:
        """Undo `_take`. It never fails, and is called again if it was interrupted."""

    @abstractmethod
    def _disposable(self) -> bool:
        """Whether nothing would be lost with the connection."""

    def _check_claim(self, name: str) -> None:
        """Raise if we claimed `name` and hold it no longer. Only a server can take it away."""

    def _wrote(self, transactions: list[int], log: bytes, position: int, record: bytes) -> bool:
        """Whether one of `transactions` put `record` there. Only a server can leave that unknown."""
        return False

    def _before_fork(self) -> None:
        """Runs in the parent, while no other thread uses the connection."""

    def _after_fork(self) -> None:
        """Runs in the child."""
        self._claims.clear()


def _changes(puts: Sequence[Put]) -> list[tuple[Any, ...]]:
    """The statements for `puts`, in key order so that two writers cannot deadlock."""
    statements: list[tuple[Any, ...]] = [
        (_UNSET, encode(space), encode(key))
        if value is None
        else (_SET, encode_name(space), encode_name(key, space), encode(value))
        for space, key, value in puts
    ]
    return sorted(statements, key=lambda statement: statement[1:3])


_forking = threading.RLock()
_stores: weakref.WeakSet[SQLStore] = weakref.WeakSet()
_paused: list[SQLStore] = []


def _pause() -> None:
    _forking.acquire()
    for store in list(_stores):
        store._turn.acquire()
        _paused.append(store)
        store._before_fork()


def _resume(in_child: bool = False) -> None:
    while _paused:
        store = _paused.pop()
        if in_child:
            store._after_fork()
        store._turn.release()
    _forking.release()


if sys.platform != "win32":
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=lambda: _resume(in_child=True))
