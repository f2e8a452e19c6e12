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
_BEDROCK_GEOS = ("us", "eu", "apac", "jp", "au", "ca", "in", "us-gov", "global")
_BEDROCK_MAKERS = (
    *(
        "ai21",
        "amazon",
        "anthropic",
        "cohere",
        "deepseek",
        "google",
        "meta",
        "minimax",
        "mistral",
        "moonshot",
    ),
    *("moonshotai", "nvidia", "openai", "qwen", "twelvelabs", "writer", "xai", "zai"),
)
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
    prefix = prefix.lower()
    is_ollama_name = prefix in COMPATIBLE and re.fullmatch(_OLLAMA_TAG, id)  # such as mistral:7b
    if colon and prefix in PROVIDERS and not is_ollama_name:
        return prefix, id
    return "", name.strip()


def family(id: str) -> str:
    """The provider whose ids begin like this one, if any."""
    return next((provider for provider, starts in _FAMILIES.items() if id.startswith(starts)), "")


def implied(id: str) -> str:
    """The provider that an id belongs to by its shape, if any."""
    if is_bedrock_id(id):
        return "bedrock"
    return family(id) or ("openrouter" if "/" in id else "ollama" if ":" in id else "")


def is_bedrock_id(id: str) -> bool:
    maker, _, name = without_geo(id).partition(".")
    return (maker in _BEDROCK_MAKERS and name[:1].isalpha()) or (id.startswith("arn:") and ":bedrock:" in id)


def without_geo(id: str) -> str:
    """The model behind a Bedrock inference profile such as `us.amazon.nova-lite-v1:0`."""
    geo, _, rest = id.partition(".")
    return rest if geo in _BEDROCK_GEOS else id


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


@lru_cache(maxsize=32)
def _rows(provider: str) -> dict[str, str]:
    if provider not in PROVIDERS:
        return {}
    tables = [import_module(f".{name}", __package__).TABLE for name in _TABLES.get(provider, (provider,))]
    return dict(line.split(" ", 1) for line in "".join(tables).splitlines())


@lru_cache(maxsize=256)
def _find(provider: str, id: str) -> Model | None:
    rows = _rows(provider)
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


class Entry:
    """A class attribute that is looked up when read, so that naming one vendor loads no other's table."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> Model:
        return get(self.name)
