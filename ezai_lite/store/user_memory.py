"""What is known of one user across sessions: a mapping that the program, and if allowed the model, edits."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from ..core.errors import ConfigError
from .backend import Backend
from .values import digest


def memory_space(user_id: str) -> str:
    return f"memory:{user_id}"


def notes_space(user_id: str | None) -> str:
    """For whatever else a part of this package keeps about a user. `delete_user` empties it."""
    return f"user-notes:{digest(user_id)}"


class UserMemory(MutableMapping[str, Any]):
    """Text keys to JSON values. Every read and write goes to the store."""

    def __init__(self, store: Backend, user_id: str, before_write: Callable[[], None] | None = None) -> None:
        self._store = store
        self._before_write = before_write
        self._space = memory_space(user_id)

    def copy(self) -> dict[str, Any]:
        """All of it, as one consistent read."""
        return {key: json.loads(value) for key, value in self._store.items(self._space)}

    def __getitem__(self, key: str) -> Any:
        found = dict(self._store.items(self._space, key)) if isinstance(key, str) else {}
        return json.loads(found[key])

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(key, str):
            raise ConfigError(f"a key of user memory is text, not {type(key).__name__}")
        try:
            text = json.dumps(value, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"user memory holds JSON, and the value for {key!r} is not: {error}") from error
        if self._before_write:
            self._before_write()
        self._store.put(self._space, key, text)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._store.put(self._space, key, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def __repr__(self) -> str:
        return f"UserMemory({self.copy()!r})"
