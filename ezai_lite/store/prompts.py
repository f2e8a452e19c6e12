"""What a run sent to the model besides its messages: instructions, tools and settings.

A run leaves a small note whenever these change. The note names two texts by their hashes, and each text is
stored once for all the runs that sent it. It is deleted with the last of those runs, since instructions can
hold a user's memory. None of this is in the journal, so older releases and `to_dict` never see it.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from ..core.completion import Request
from ..core.messages import Message
from .backend import Backend, Put
from .values import commit_all, digest, scan

_TEXTS = "prompts"
_KNOWN = "prompts-known"  # tells that a text is there, without reading it
_USERS = "prompt-runs"  # HASH:RUN for each top run that sent a text, itself or through a delegate
_RELEASED = "prompts-released"  # the texts of erased runs, which `sweep` has yet to look at
MASK = "***"
_SECRET_NAME = re.compile(r"(api.?key|token|secret|password|authorization)$", re.IGNORECASE)


class HistoryMark(TypedDict):
    """Enough to rebuild a session's history as a run saw it, and to tell if that is no longer possible."""

    checksum: int
    unfinished: dict[str, int]  # how many records each earlier run had, of those that could still change


class Note(TypedDict):
    system: str
    setup: str
    history: HistoryMark | None


def _notes_space(top_id: str) -> str:
    """The notes of a top run and of its delegates, so that they are found even when the journal is gone."""
    return f"requests:{top_id}"


def _notes_prefix(top_id: str, run_id: str) -> str:
    return ":" if run_id == top_id else f"{run_id}:"


def checksum(messages: Sequence[Message]) -> int:
    value = 0
    for message in messages:
        value = zlib.crc32(f"{message.role}:{message.text}".encode("utf-8", "replace"), value)
    return value


class PromptLog:
    """The notes of one invocation of one run."""

    def __init__(self, store: Backend, top_id: str, run_id: str) -> None:
        self._store = store
        self._top_id = top_id
        self._prefix = _notes_prefix(top_id, run_id)
        self._kept: set[str] = set()

    def note(self, position: int, request: Request, history: HistoryMark | None) -> list[Put]:
        """What to commit to say that `request`, followed by the conversation, is sent from `position` on."""
        model, settings = request.model, request.settings
        setup = {
            "model": model if isinstance(model, str) else model._asdict(),
            "tools": [[spec.name, spec.description, spec.parameters, spec.hosted] for spec in request.tools],
            "settings": settings._replace(extra=_without_secrets(settings.extra))._asdict(),
            "output_schema": request.output_schema,
        }
        puts: list[Put] = []
        note: Note = {
            "system": self._keep("".join(message.text for message in request.messages), puts),
            "setup": self._keep(json.dumps(setup, default=_as_json), puts, _packed),
            "history": history,
        }
        return [*puts, (_notes_space(self._top_id), f"{self._prefix}{position:09d}", json.dumps(note))]

    def _keep(self, text: str, puts: list[Put], as_stored: Callable[[str], str] = str) -> str:
        if not text:
            return ""
        name = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:24]
        if name not in self._kept:
            self._kept.add(name)
            puts.append(_use(name, self._top_id, ""))
        # Asked for each note, since a sweep may have taken the text just before our first one was committed.
        if not self._store.items(_KNOWN, name):
            puts += _storing(name, as_stored(text))
        return name


def _packed(setup: str) -> str:
    """Tools' schemas are long and much alike."""
    return base64.b64encode(zlib.compress(setup.encode())).decode()


def _use(name: str, top_id: str, value: str | None) -> Put:
    return _USERS, f"{name}:{digest(top_id)}", value


def _storing(name: str, text: str | None) -> list[Put]:
    return [(_TEXTS, name, text), (_KNOWN, name, None if text is None else "")]


def _without_secrets(value: Any) -> Any:
    """`Settings.extra` can carry a credential, such as that of an MCP server that the vendor calls."""
    if isinstance(value, Mapping):
        return {
            key: MASK if isinstance(item, str) and _SECRET_NAME.search(str(key)) else _without_secrets(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    return value


def _as_json(value: object) -> object:
    return sorted(value) if isinstance(value, (set, frozenset)) else repr(value)


def read_note(store: Backend, top_id: str, run_id: str, position: int) -> tuple[int, Note | None]:
    """The latest note from when the run had at most `position` records, after the number that it had."""
    prefix = _notes_prefix(top_id, run_id)
    for key, line in reversed(store.items(_notes_space(top_id), prefix)):
        if (noted_at := int(key[len(prefix) :])) <= position:
            return noted_at, json.loads(line)
    return 0, None


def read_text(store: Backend, name: str) -> str | None:
    return dict(store.items(_TEXTS, name)).get(name) if name else ""


def read_setup(store: Backend, name: str) -> dict[str, Any] | None:
    packed = read_text(store, name)
    return json.loads(zlib.decompress(base64.b64decode(packed))) if packed else None


def delegates_noted(store: Backend, top_id: str) -> set[str]:
    return {key.partition(":")[0] for key, _ in store.items(_notes_space(top_id))} - {""}


def release(store: Backend, top_id: str) -> list[Put]:
    """What deletes a top run's notes, and leaves its texts to `sweep`. The order counts."""
    notes = store.items(_notes_space(top_id))
    names = {json.loads(line)[part] for _, line in notes for part in ("system", "setup")} - {""}
    puts = [_use(name, top_id, None) for name in names]
    if names:
        puts.append((_RELEASED, os.urandom(8).hex(), " ".join(names)))
    return [*puts, *((_notes_space(top_id), key, None) for key, _ in notes)]


def sweep(store: Backend) -> None:
    """Delete the released texts that no run uses any more."""
    released = list(scan(store, _RELEASED))
    for name in {name for _, names in released for name in names.split()}:
        if store.page(_USERS, name, "", 1):
            continue
        text = read_text(store, name)
        commit_all(store, _storing(name, None))
        if text and store.page(_USERS, name, "", 1):  # a new run has sent it meanwhile
            commit_all(store, _storing(name, text))
    commit_all(store, [(_RELEASED, key, None) for key, _ in released])
