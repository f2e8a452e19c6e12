"""The key `store`, and a way to a directory's store that reads nothing else and runs none of its code."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..core.errors import ConfigError
from ..core.log import log
from . import keys
from .faults import Faults
from .folder import Folder, root_of
from .forms import Entry, read_form

if TYPE_CHECKING:
    from ..store.dynamodb import DynamoDBStore
    from ..store.sql import SQLStore

    Opened = SQLStore | DynamoDBStore

IN_MEMORY = ":memory:"
_OFF = ("false", "no", "off", "none", "null", "nil", "disabled", "0")
_MEMORY = ("memory", ":memory", "memory:", "in-memory", "in_memory", "in memory", "inmemory", "ram")
_NOT_FILES = ("true", "yes", "on", "default", "file", "sqlite", "sqlite3", "postgres", "postgresql", "redis")


def open_store(location: str, folder: str = "", warn: Callable[[str], None] = log.warning) -> Opened | None:
    """A database for a URL, None for a word such as `none`, else SQLite at a path within `folder`.

    Nothing is touched until first use.
    """
    location = location.strip()
    if location.startswith(("postgres://", "postgresql://")):
        from ..store.postgres import PostgresStore

        return PostgresStore(location)
    if location.startswith("dynamodb://"):
        from ..store.dynamodb import DynamoDBStore

        return DynamoDBStore(location.removeprefix("dynamodb://"))
    if not location or "://" in location:
        what = "not a URL of this kind" if location else "and cannot be empty"
        raise ConfigError(
            f"store takes a path such as agent.db, postgresql://... or dynamodb://TABLE, {what}"
        )
    from ..store.sqlite import SQLiteStore

    if location == IN_MEMORY:
        return SQLiteStore(IN_MEMORY)
    word, path = location.lower(), os.path.join(folder, os.path.expanduser(location))
    if word in _OFF + _MEMORY and os.path.isfile(path):
        # Earlier releases took every word for a file's name, and what they stored must stay in reach.
        warn(f"the store is the file {location!r}, which exists; remove it, or write ./{location}")
    elif word in _OFF:
        return None
    elif word in _MEMORY:
        warn(f"this store is in memory, and lost at exit; write '{IN_MEMORY}' for that, or a file's name")
        return SQLiteStore(IN_MEMORY)
    elif word in _NOT_FILES:
        warn(f"the store is a SQLite file named {location!r}; give a path such as agent.db, or a URL")
    return SQLiteStore(path)


def store_of(config: Entry, folder: str, faults: Faults) -> Opened | None:
    """The store that an agent.yaml names, if any."""
    if entry := config.value.get("store"):
        try:
            return open_store(entry.value, folder, lambda problem: faults.warn(entry.where, problem))
        except ConfigError as error:
            if "AWS_REGION" in str(error):  # a variable like any other, which an offline check does without
                faults.unset(entry.where, "AWS_REGION")
            else:
                faults.add(entry.where, error)
    return None


def read_name_and_store(directory: str, *, with_store: bool = True) -> tuple[str, Opened | None]:
    """The name that a directory's runs are stored under, and its store. No other key can be a fault."""
    faults = Faults(root_of(directory), offline=False)
    folder = Folder(faults.root, faults)
    config = Entry({}, folder.path)
    if path := folder.settings():
        config = read_form(path, keys.AGENT, faults, only=["name", "store"] if with_store else ["name"])
    elif not folder.instructions():
        faults.add(folder.path, "no agent.yaml or instructions.md here; an agent needs one of them")
    store = store_of(config, folder.path, faults)
    faults.check()
    return config.plain().get("name", os.path.basename(folder.path)), store
