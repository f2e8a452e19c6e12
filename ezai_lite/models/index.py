"""Finding a model in the vendors' tables. A model is never priced by a mere prefix of its id.

A table is one string, which costs nothing to compile, and only the row that is asked for is parsed. A row is
an id and then JSON: the fields of a Model from `context_window` on, or the id that this one is an alias of.
"""

from __future__ import annotations

import json
from functools import lru_cache
from importlib import import_module
from typing import Any

from ..core.errors import ConfigError
from .model import Model

_TABLES = ("openai", "openrouter", "xai", "anthropic", "gemini")
PROVIDERS = (*_TABLES, "ollama")  # Ollama serves whatever its owner pulled, at a cost that only they know
_FAMILIES = {
    "ollama": ("gpt-oss", "hf.co/"),
    "openai": ("gpt-", "chatgpt-", "o1", "o3", "o4", "ft:", "text-embedding-"),
    "anthropic": ("claude-",),
    "gemini": ("gemini-", "models/gemini-"),
    "xai": ("grok-",),
}


def get(name: str) -> Model:
    """The model that `"provider:id"` or a bare id names. An unknown one has no price and no capabilities."""
    provider, id = split(name)
    return lookup(provider or implied(id) or "openai", id) or Model(id, provider)


def split(name: str) -> tuple[str, str]:
    """The provider that a name begins with, if any, and the id. Ids may hold colons themselves."""
    prefix, colon, id = (part.strip() for part in name.partition(":"))
    return (prefix.lower(), id) if colon and prefix.lower() in PROVIDERS else ("", name.strip())


def family(id: str) -> str:
    """The provider whose ids begin like this one, if any."""
    return next((provider for provider, starts in _FAMILIES.items() if id.startswith(starts)), "")


def implied(id: str) -> str:
    return family(id) or ("openrouter" if "/" in id else "ollama" if ":" in id else "")


def lookup(provider: str, id: str) -> Model | None:
    """The catalog's entry for this id, an alias or a dated snapshot, or `None`. It keeps the id as given."""
    model = _find(provider, id)
    return model and model.current()


def catalog(provider: str | None = None) -> list[Model]:
    """Every known model, or one provider's, without aliases."""
    if provider is None:
        return [model for name in PROVIDERS for model in catalog(name)]
    if provider not in PROVIDERS:
        raise ConfigError(f"there is no provider {provider!r}; choose one of {', '.join(PROVIDERS)}")
    return [get(f"{provider}:{id}") for id, row in _rows(provider).items() if row.startswith("[")]


@lru_cache(maxsize=16)
def _rows(provider: str) -> dict[str, str]:
    table = import_module(f".{provider}", __package__).TABLE if provider in _TABLES else ""
    return dict(line.split(" ", 1) for line in table.splitlines())


@lru_cache(maxsize=256)
def _find(provider: str, id: str) -> Model | None:
    rows = _rows(provider)
    name = id.removeprefix("models/")  # Gemini's API names its models so
    row = rows.get(name) or rows.get(_undated(name))
    if row is None:
        return None
    if not row.startswith("["):
        row = rows[json.loads(row)]
    return Model(id, provider, *_frozen(json.loads(row)))


def _undated(id: str) -> str:
    for shape in ("-0000-00-00", "-00000000"):
        ending = id[-len(shape) :]
        if ending.startswith("-20") and "".join("0" if c.isdigit() else c for c in ending) == shape:
            return id[: -len(shape)]
    return id


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


class Entry:
    """A class attribute that is looked up when read, so that naming one vendor loads no other's table."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> Model:
        return get(self.name)
