"""Where a login is kept: in a private file that processes share, or in memory.

A refresh token may work only once, so whoever spends one holds the lock from reading it to saving the next.
A file is replaced whole, so reading needs no lock.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ...core.stop import POLL_S, Stop
from ...core.tuples import NamedTuple
from ...store import claims
from .discovery import LoginFailed


class Login(NamedTuple):
    """Tokens, and all that renewing them needs. `client_secret` is only one that registration gave us."""

    issuer: str = ""
    token_endpoint: str = ""
    resource: str = ""
    client_id: str = ""
    client_secret: str = ""
    auth_method: str = ""
    scope: str = ""
    wanted_scope: str = ""  # what the server has asked for since; the next login adds it
    access_token: str = ""
    refresh_token: str = ""
    renew_at: float = 0.0  # by the wall clock; 0 if the issuer gave no lifetime


class LoginFile:
    def __init__(self, name: str, url: str, folder: str | os.PathLike[str] | None) -> None:
        state = os.environ.get("XDG_STATE_HOME") or os.path.join("~", ".local", "state")
        folder = folder or os.environ.get("EZAI_TOKEN_DIR") or os.path.join(state, "ezai", "mcp")
        self._folder = os.path.abspath(os.path.expanduser(folder))
        digest = hashlib.sha256(json.dumps([name, url]).encode()).hexdigest()[:24]
        self.path = os.path.join(self._folder, f"{re.sub('[^A-Za-z0-9]', '_', name)[:40]}-{digest}.json")

    def load(self) -> Login:
        """A missing or damaged file is no login."""
        try:
            with open(self.path, "rb") as file:
                saved: dict[str, Any] = json.load(file)
            fields = Login._field_defaults.items()
            return Login(**{name: type(empty)(saved.get(name, empty)) for name, empty in fields})
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError):
            return Login()
        except OSError as error:
            raise LoginFailed(f"{self.path} cannot be read: {error.strerror}") from None

    def save(self, login: Login) -> None:
        """Call this with the lock held."""
        handle, draft = tempfile.mkstemp(dir=self._folder)  # its mode is 0600 from the start
        try:
            with open(handle, "w", encoding="ascii") as file:
                json.dump(login._asdict(), file)
                file.flush()
                os.fsync(handle)
            os.replace(draft, self.path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)

    @contextmanager
    def locked(self, stop: Stop) -> Iterator[None]:
        lock, byte = os.path.join(self._folder, "lock"), claims.number(os.path.basename(self.path).encode())
        holder = object()
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            with suppress(FileExistsError):  # made private, or another user could hold it for ever
                os.close(os.open(lock, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            while not claims.take(lock, byte, holder):
                stop.sleep(POLL_S)
            yield
        except OSError as error:
            why = f"tokens cannot be saved in {self._folder}: {error.strerror}"
            raise LoginFailed(f"{why}; set EZAI_TOKEN_DIR to a private folder") from None
        finally:
            claims.free(lock, byte, holder)


class LoginInMemory:
    """Client credentials can get a new token at any time, so they need no disk."""

    def __init__(self) -> None:
        self._login = Login()
        self._lock = threading.Lock()

    def load(self) -> Login:
        return self._login

    def save(self, login: Login) -> None:
        self._login = login

    @contextmanager
    def locked(self, stop: Stop) -> Iterator[None]:
        while not self._lock.acquire(timeout=POLL_S):
            stop.check()
        try:
            yield
        finally:
            self._lock.release()
