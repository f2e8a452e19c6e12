"""The ids that callers choose: of runs, sessions and users."""

from __future__ import annotations

from typing import Any, TypeVar, cast

from .errors import ConfigError

MAX_ID_CHARS = 256
ANYONE: Any = ...  # a `user_id` that was left out; `None` is a user like any other, the anonymous one

_Id = TypeVar("_Id", bound="str | None")


def to_id(name: str, value: _Id) -> _Id:
    """The id as text. A database key (an int or a UUID) is taken by its text; `None` stays."""
    if value is None or value is ANYONE:
        return value
    if not isinstance(value, (str, int)) and type(value).__name__ != "UUID":
        raise ConfigError(f"{name} is text, an int or a UUID, not {type(value).__name__}")
    text = str(value)
    if not 0 < len(text) <= MAX_ID_CHARS:
        raise ConfigError(f"{name} must have 1 to {MAX_ID_CHARS} characters, not {len(text)}")
    return cast(_Id, text)
