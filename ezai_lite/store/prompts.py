"""What a run sent to the model besides its messages: instructions, tools and settings.

A run leaves a small note whenever these change. The note names two texts by their hashes, and each text is
stored once for all the runs that sent it. It is deleted with the last of those runs, since instructions can
hold a user's memory. None of this is in the journal, so older releases and `to_dict` never see it.
"""

from __future__ import annotations

import hashlib
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from ..core.completion import Request
from ..core.messages import Message
from .backend import Backend, Put

_TEXTS = "prompts"
_SIZES = "prompt-sizes"  # tells that a long text is there, without reading it
_USERS = "prompt-runs"  # HASH:RUN for each run that sent a text
_LONG_CHARS = 2_000
_SECRET_NAME = re.compile(r"(api.?key|token|secret|password|authorization)$", re.IGNORECASE)


class HistoryMark(TypedDict):
    """Enough to rebuild a session's history as a run saw it, and to tell if that is no longer possible."""

    checksum: int
    unfinished: dict[str, int]  # how many records each earlier run had, of those that could still change


class Note(TypedDict):
    system: str
    setup: str
    history: HistoryMark | None


def _notes_space(run_id: str) -> str:
    return f"requests:{run_id}"


def checksum(messages: Sequence[Message]) -> int:
    value = 0
    for message in messages:
        value = zlib.crc32(f"{message.role}:{message.text}".encode("utf-8", "replace"), value)
    return value


class PromptLog:
    """The notes of one invocation of one run."""

    def __init__(self, store: Backend, run_id: str) -> None:
        self._store = store
        self._run_id = run_id
        self._kept: set[str] = set()

    def note(self, position: int, request: Request, history: HistoryMark | None) -> list[Put]:
        """What to commit to say that `request`, followed by the conversation, is sent from `position` on."""
        model, settings = request.model, request.settings
        setup = {
            "model": model if isinstance(model, str) else model._asdict(),
            "tools": [[spec.name, spec.description, spec.parameters] for spec in request.tools],
            "settings": settings._replace(extra=_without_secrets(settings.extra))._asdict(),
            "output_schema": request.output_schema,
        }
        puts: list[Put] = []
        note: Note = {
            "system": self._keep("".join(message.text for message in request.messages), puts),
            "setup": self._keep(json.dumps(setup, default=_as_json), puts),
            "history": history,
        }
        return [*puts, (_notes_space(self._run_id), f"{position:09d}", json.dumps(note))]

    def _keep(self, text: str, puts: list[Put]) -> str:
        if not text:
            return ""
        name = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:24]
        if name not in self._kept:
            self._kept.add(name)
            puts.append((_USERS, f"{name}:{self._run_id}", ""))
            if len(text) < _LONG_CHARS or not self._store.items(_SIZES, name):
                puts += _storing(name, text)
        return name


def _storing(name: str, text: str) -> list[Put]:
    if len(text) < _LONG_CHARS:
        return [(_TEXTS, name, text)]
    return [(_TEXTS, name, text), (_SIZES, name, str(len(text)))]


def _without_secrets(value: Any) -> Any:
    """`Settings.extra` can carry a credential, such as that of an MCP server that the vendor calls."""
    if isinstance(value, Mapping):
        return {
            key: "***" if isinstance(item, str) and _SECRET_NAME.search(str(key)) else _without_secrets(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    return value


def _as_json(value: object) -> object:
    return sorted(value) if isinstance(value, (set, frozenset)) else repr(value)


def read_note(store: Backend, run_id: str, position: int) -> Note | None:
    """The note that held when the run had `position` records."""
    lines = [line for key, line in store.items(_notes_space(run_id)) if int(key) <= position]
    note: Note | None = json.loads(lines[-1]) if lines else None
    return note


def read_text(store: Backend, name: str) -> str | None:
    return dict(store.items(_TEXTS, name)).get(name) if name else ""


def release_prompts(store: Backend, run_id: str) -> list[Put]:
    """Delete the texts that only this run sent. Return what deletes its notes, to be committed afterwards."""
    notes = store.items(_notes_space(run_id))
    names = {json.loads(line)[part] for _, line in notes for part in ("system", "setup")} - {""}
    for name in sorted(names):
        store.put(_USERS, f"{name}:{run_id}", None)
        if store.page(_USERS, name, "", 1):
            continue
        text = read_text(store, name)
        store.put(_SIZES, name, None)
        store.put(_TEXTS, name, None)
        if text and store.page(_USERS, name, "", 1):  # a new run has sent it meanwhile
            for put in _storing(name, text):
                store.put(*put)
    return [(_notes_space(run_id), key, None) for key, _ in notes]
