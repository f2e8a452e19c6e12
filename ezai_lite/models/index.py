"""Finding a model in the vendors' tables. A model is never priced by a mere prefix of its id.

A table is one string, which costs nothing to compile, and only the row that is asked for is parsed. A row is
an id and then JSON: the fields of a Model from `context_window` on, or the id that this one is an alias of.
"""

from __future__ import annotations

import json
import re
from functools import lru_cache
from importlib import import_module
from typing import Any

from ..core.errors import ConfigError
from .model import Model

# The providers that a variable or a model's id can choose. Ollama serves whatever its owner pulled, at a cost
# that only they know, and so has no table; nor have the other local servers.
CORE_PROVIDERS = ("openai", "openrouter", "xai", "anthropic", "gemini", "ollama")
CLOUDS = ("bedrock", "azure", "vertex")
COMPATIBLE = (
    "groq",
    "deepseek",
    "mistral",
    "together",
    "fireworks",
    "cerebras",
    "huggingface",
    "vllm",
    "lmstudio",
)
PROVIDERS = (*CORE_PROVIDERS, *CLOUDS, *COMPATIBLE)
# The tables of the providers that do not have just one of their own. These clouds charge the maker's price.
_TABLES = {"azure": ("openai",), "vertex": ("gemini", "anthropic"), "ollama": (), "vllm": (), "lmstudio": ()}
_OLLAMA_TAG = r"(?i)(latest|instruct|text|v\d[\d.]*|(\d+x)?[\d.]+[bm]|q\d\w*|fp16)(-.*)?"


def get(name: str) -> Model:
    """The model that `"provider:id"` or a bare id names. An unknown one has no price and no capabilities."""
    provider, id = split(name)
    if provider:
        return lookup(provider, id) or Model(id, provider)
    from .shapes import implied

    return lookup(implied(id) or "openai", id) or Model(id)


def split(name: str) -> tuple[str, str]:
    """The provider that a name begins with, if any, and the id. Ids may hold colons themselves."""
    prefix, colon, id = (part.strip() for part in name.partition(":"))
    prefix = prefix.lower()
    is_ollama_name = prefix in COMPATIBLE and re.fullmatch(_OLLAMA_TAG, id)  # such as mistral:7b
    if colon and prefix in PROVIDERS and not is_ollama_name:
        return prefix, id
    return "", name.strip()


def named(model: str | Model | None, vendor: str = "") -> tuple[str, str]:
    """The provider that a model names, and its id. `vendor` is where it is to be sent, if that is known."""
    if model is None:
        return "", ""
    if isinstance(model, Model):
        # Beyond the core providers, a caller's own `provider` field may be just a label.
        is_named = model.provider in CORE_PROVIDERS
        is_listed = not is_named and not vendor and model == lookup(model.provider, model.id)
        return (model.provider if is_named or is_listed else ""), model.id
    if not isinstance(model, str) or not split(model)[1]:
        raise ConfigError(f"model is 'provider:id', an id or a Model, not {model!r}")
    prefix, id = split(model)
    if vendor in CORE_PROVIDERS and prefix not in CORE_PROVIDERS:
        return "", model.strip()  # an Ollama model, or a gateway's, may be called "mistral:mine"
    return prefix, id


def lookup(provider: str, id: str) -> Model | None:
    """The catalog's entry for this id, an alias or a dated snapshot, or `None`. It keeps the id as given."""
    model = _find(provider, id)
    return model and model.current()


@lru_cache(maxsize=32)
def rows_of(provider: str) -> dict[str, str]:
    """A provider's table by id, with its rows not yet parsed."""
    if provider not in PROVIDERS:
        return {}
    tables = [import_module(f".{name}", __package__).TABLE for name in _TABLES.get(provider, (provider,))]
    return dict(line.split(" ", 1) for line in "".join(tables).splitlines())


@lru_cache(maxsize=256)
def _find(provider: str, id: str) -> Model | None:
    rows = rows_of(provider)
    name = id.removeprefix("models/")  # Gemini's API names its models so
    if provider == "vertex":
        name = name.partition("@")[0]  # the date of a snapshot
    elif name.startswith("arn:"):
        name = name.rpartition("/")[2]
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
