"""What the SQLite and PostgreSQL stores share: the schema, the statements, and one connection used in turn.

Text is stored as UTF-8 bytes, so any Python string comes back unchanged and keys sort by code point whatever
the database's locale. A wait for another writer is a series of short attempts, so that Ctrl-C, a fork and
this process's other threads get their turn. No fork happens while a connection is in use.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from ..core.errors import ConfigError, RunConflict, StoreError
from .backend import Put
from .claims import number
from .store import Store

T = TypeVar("T")
S = TypeVar("S", bound="SQLStore")

MAX_NAME_BYTES = 2600  # of a log, or a space and a key together; a PostgreSQL index entry holds 2,704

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


class SQLStore(Store):
    """A store over one SQL connection, opened on first use. A subclass supplies the dialect."""

    timeout_s: float
    _BYTES: str  # the column type
    _errors: tuple[type[Exception], ...]  # what the driver raises
    _db: Any = None

    def __init__(self, timeout_s: float) -> None:
        if not isinstance(timeout_s, (int, float)) or not 0 < timeout_s <= 86400:
            raise ConfigError(f"a store's timeout_s is {timeout_s!r}; give seconds above 0, up to 86400")
        self.timeout_s = timeout_s
        self._turn = threading.RLock()
        self._busy = False
        self._claims: dict[int, object] = {}
        with _forking:
            _stores.add(self)

    @contextmanager
    def claim(self, name: str) -> Iterator[None]:
        key, holder = number(_encode(name)), object()
        try:
            if self._claims.setdefault(key, holder) is not holder or not self._take(key):
                raise RunConflict(
                    f"{name!r} is in use by another thread or process; try again when it is done"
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
        name = _name(log)
        rows = [(_ADD, name, position + offset, _encode(record)) for offset, record in enumerate(records)]
        statements = rows + _changes(puts)

        def write() -> None:
            if (size := self._size(name)) != position:
                raise RunConflict(f"{log!r} has {size} records, not {position}: another caller changed it")
            self._execute_all(statements)

        self._use(lambda: self._commit(name, write))

    def read(self, log: str, start: int = 0, stop: int | None = None) -> list[str]:
        bounds = (_encode(log), start, sys.maxsize if stop is None else stop)
        return [_decode(record) for (record,) in self._use(lambda: self._execute(_READ, *bounds))]

    def size(self, log: str) -> int:
        return self._use(lambda: self._size(_encode(log)))

    def erase(self, log: str, puts: Sequence[Put] = ()) -> None:
        name = _encode(log)
        statements = [(_ERASE, name), *_changes(puts)]
        self._use(lambda: self._commit(name, lambda: self._execute_all(statements)))

    def put(self, space: str, key: str, value: str | None) -> None:
        statements = _changes([(space, key, value)])
        self._use(lambda: self._commit(None, lambda: self._execute_all(statements)))

    def items(self, space: str, prefix: str = "") -> list[tuple[str, str]]:
        return self._values(space, prefix, b"", sys.maxsize)

    def page(self, space: str, prefix: str, after: str, limit: int) -> list[tuple[str, str]]:
        return self._values(space, prefix, _encode(after) + b"\0", max(limit, 0))  # the next possible key

    def _values(self, space: str, prefix: str, first: bytes, limit: int) -> list[tuple[str, str]]:
        start = _encode(prefix)
        bounds = (_encode(space), max(start, first), start + b"\xff", limit)  # no UTF-8 holds that byte
        rows = self._use(lambda: self._execute(_ITEMS, *bounds))
        return [(_decode(key), _decode(value)) for key, value in rows]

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
        """Do `work` with the connection to ourselves, again and again while it is worth another try."""
        deadline = time.monotonic() + self.timeout_s
        reason = "other threads kept it busy"
        while True:
            with self._turn:
                if self._busy:
                    raise StoreError(f"{self!r} was called from a signal handler or finalizer while in use")
                if time.monotonic() > deadline:
                    raise StoreError(f"{self!r} gave up after timeout_s={self.timeout_s:g}: {reason}")
                try:
                    self._busy = True
                    return self._attempt(work)
                except self._errors as error:
                    reason = " ".join(str(error).split())
                    again = self._recover(error)
                finally:
                    self._busy = False
            if not again:  # raised out here, since a driver's exception can hold the password
                raise StoreError(f"{self!r} failed: {reason}")
            time.sleep(0.002)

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
    def _recover(self, error: Exception) -> bool:
        """Make the store usable after `error`. True if the work had no effect and may yet succeed."""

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

    def _before_fork(self) -> None:
        """Runs in the parent, while no other thread uses the connection."""

    def _after_fork(self) -> None:
        """Runs in the child."""
        self._claims.clear()


def _encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise StoreError(f"a store keeps text, not {type(text).__name__}; convert it with str()")
    return text.encode("utf-8", "surrogatepass")


def _decode(data: bytes) -> str:
    try:
        return str(data, "utf-8", "surrogatepass")
    except (TypeError, UnicodeDecodeError):
        raise StoreError("the store holds a value that it did not write; restore it from a backup") from None


def _name(text: str, space: str = "") -> bytes:
    name, room = _encode(text), MAX_NAME_BYTES - len(_encode(space))
    if len(name) > room:
        raise StoreError(
            f"the id or key {text[:40]!r}... takes {len(name)} bytes; a store has room for {room}"
        )
    return name


def _changes(puts: Sequence[Put]) -> list[tuple[Any, ...]]:
    """The statements for `puts`, in key order so that two writers cannot deadlock."""
    statements: list[tuple[Any, ...]] = [
        (_UNSET, _encode(space), _encode(key))
        if value is None
        else (_SET, _name(space), _name(key, space), _encode(value))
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
