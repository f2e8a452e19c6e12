"""A store in one SQLite file, for the threads and processes of one machine.

Every commit reaches the disk before it returns. A file that is not ours, or is newer than us, is only read.
No connection to a file crosses a fork: SQLite's table of locks would be wrong in the child.
"""

from __future__ import annotations

import os
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core.errors import ConfigError, StoreError
from . import claims
from .sql import SQLStore

_MEMORY = ":memory:"
_APPLICATION_ID = int.from_bytes(b"ezai", "big")
_ATTEMPT_S = 0.05  # SQLite's own wait cannot be interrupted
_QUICK_BYTES = 8_000_000  # a file that is rewritten in a moment
_creating = threading.Lock()


class SQLiteStore(SQLStore):
    """Runs, sessions and user memory in the file at `path`, which is created on first use.

    Give it a file of its own, on a local disk. Claims are locks on the empty file `<path>-claims`.
    `":memory:"` keeps everything in this object. A call waits up to `timeout_s` for other writers.
    """

    _BYTES = "BLOB"
    _errors = (sqlite3.Error, OSError, OverflowError)

    def __init__(self, path: str | os.PathLike[str], *, timeout_s: float = 30) -> None:
        name = os.fspath(path) if isinstance(path, os.PathLike) else path
        if not isinstance(name, str) or not name or "\0" in name:
            raise ConfigError(f"SQLiteStore got the path {path!r}; give a file's, such as 'agent.db'")
        if "://" in name:
            raise ConfigError(
                "SQLiteStore takes a path such as 'agent.db', not a URL; see also PostgresStore"
            )
        self.path = name if name == _MEMORY else os.path.realpath(os.path.expanduser(name))
        super().__init__(timeout_s)

    def __repr__(self) -> str:
        return f"SQLiteStore({self.path!r})"

    def scrub(self, *, quick: bool = False) -> None:
        """Rewrite the file and empty its `-wal`, so that neither holds erased text. Writers must wait.

        With `quick`, a large file is not rewritten, and nothing that is busy is waited for.
        """
        if quick:
            self._once(self._rewrite_if_small)
            self._once(lambda: self._attempt(self._empty_wal))
            return
        # `secure_delete` is not enough: a row that once moved between pages leaves a copy where it was.
        self._use(lambda: self._execute("VACUUM"))
        self._use(self._empty_wal)

    def _rewrite_if_small(self) -> None:
        asked = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        if self._attempt(lambda: self._execute(asked))[0][0] <= _QUICK_BYTES:
            self._execute("VACUUM")

    def _empty_wal(self) -> None:
        [(blocked, _, _)] = self._execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if blocked:
            raise sqlite3.OperationalError("the -wal file is locked by a reader, and may hold erased text")

    def _connect(self) -> None:
        if self.path != _MEMORY:
            _create(self.path)
            if os.path.exists(self.path + "-wal"):
                # Closing a writable connection would fold that log into a file that we may have to refuse.
                self._open(Path(self.path).as_uri() + "?mode=ro")
                self._missing()
                self._disconnect()
        self._open(self.path)
        self._execute("PRAGMA synchronous = FULL")
        self._execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops at the drive's cache
        self._execute("PRAGMA secure_delete = ON")
        self._migrate()
        self._execute("PRAGMA journal_mode = WAL")

    def _open(self, target: str) -> None:
        self._db = sqlite3.connect(
            target, timeout=_ATTEMPT_S, isolation_level=None, check_same_thread=False, uri=True
        )

    def _execute(self, sql: str, *values: object) -> list[Any]:
        return list(self._db.execute(sql, values))

    def _begin(self, log: bytes | None) -> None:
        self._execute("BEGIN IMMEDIATE")

    def _recover(self, error: Exception) -> float | None:
        if "is locked" in str(error):  # error codes reach Python only from 3.11
            return 0.002
        if self._disposable():
            self._disconnect()  # so that a file which is then mended or replaced is seen
        return None

    def _version(self) -> int:
        [(owner, version, tables)] = self._execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if owner != _APPLICATION_ID and (owner or version or tables):
            raise StoreError(f"{self.path} is another program's database; give the store a file of its own")
        return int(version)

    def _set_version(self, version: int) -> None:
        self._execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        self._execute(f"PRAGMA user_version = {version}")

    def _take(self, key: int) -> bool:
        if self.path == _MEMORY:
            return True
        self._use(lambda: None)  # a file that we refuse gets nothing put beside it
        try:
            return claims.take(self.path + "-claims", key, self, os.stat(self.path).st_mode & 0o666)
        except OSError as error:
            raise StoreError(f"{self!r} cannot lock {self.path}-claims: {error.strerror}") from error

    def _free(self, key: int) -> None:
        claims.free(self.path + "-claims", key, self)

    def _disposable(self) -> bool:
        return self.path != _MEMORY

    def _before_fork(self) -> None:
        self.close()


def _create(path: str) -> None:
    """Make a missing file, for its owner alone. The files that appear beside it take its mode."""
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        # Closing any handle drops this process's locks on the file, so no other thread may connect meanwhile.
        with _creating, suppress(FileExistsError):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except OSError as error:
        remedy = "give the store a path that can be written, or use PostgreSQL or DynamoDB"
        raise StoreError(f"cannot create {path}: {error.strerror}; {remedy}") from error
