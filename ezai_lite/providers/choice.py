"""Which provider, and which model.

An explicit provider or prefix wins, then a parent agent's provider, then the PROVIDER variable, then what the
model's id implies, then the first vendor whose variable is set. Nothing here touches the network.
"""

from __future__ import annotations

import os
from importlib import import_module
from typing import Any

from .. import models
from ..core.errors import ConfigError
from ..models import Model
from ..models.index import family, implied, split
from .interface import FullProvider, Provider, fallback_entries_of, is_provider, name_of

# Each provider's class, and the variable that chooses it when nothing else does.
VENDORS = {
    "openai": ("OpenAI", "OPENAI_API_KEY"),
    "anthropic": ("Anthropic", "ANTHROPIC_API_KEY"),
    "gemini": ("Gemini", "GEMINI_API_KEY"),
    "openrouter": ("OpenRouter", "OPENROUTER_API_KEY"),
    "xai": ("XAI", "XAI_API_KEY"),
    "ollama": ("Ollama", "OLLAMA_HOST"),
}


def resolve(
    model: str | Model | None = None,
    provider: str | Provider | None = None,
    *,
    parent: tuple[Provider, Model] | None = None,
) -> tuple[Provider, Model]:
    """The provider to call and the priced model to ask it for. `parent` is a parent agent's own pair."""
    if parent and model is None and provider is None:
        return parent
    prefix, id = _split(model)
    if provider is None and parent and inherits(model, parent[0], parent[1].provider):
        provider = parent[0]
    if provider is None or isinstance(provider, str):
        provider = _build(_vendor(provider, prefix, id))
    elif not is_provider(provider):
        raise ConfigError(f"provider is a name or an instance with a complete method, not {provider!r}")
    full = FullProvider(provider)
    full.check_api_key()
    if model is None or full.fallback_entries:
        model = full.default_model
    return provider, full.describe_model(model) or priced(model, full.name)


def priced(model: str | Model, vendor: str) -> Model:
    """A caller's own Model, or the catalog's for an id that is to be sent to `vendor`."""
    prefix, id = _split(model)
    if isinstance(model, Model):
        return model if model.provider or vendor not in VENDORS else model._replace(provider=vendor)
    vendor = prefix or (vendor if vendor in VENDORS else implied(id))
    return models.get(f"{vendor}:{id}") if vendor else Model(id)


def _split(model: str | Model | None) -> tuple[str, str]:
    if model is None:
        return "", ""
    if isinstance(model, Model):
        return (model.provider if model.provider in VENDORS else ""), model.id
    if isinstance(model, str) and (parts := split(model))[1]:
        return parts
    raise ConfigError(f"model is 'provider:id', an id or a Model, not {model!r}")


def inherits(model: str | Model | None, provider: str | Provider, vendor: str = "") -> bool:
    """Whether a subagent's model goes to its parent's provider. `vendor` is that of the parent's model."""
    prefix, id = _split(model)
    name = name_of(provider)
    if fallback_entries_of(provider):  # a Fallback has its own models, and would ignore this one
        return False
    if name not in VENDORS:
        return prefix in ("", vendor)
    if isinstance(provider, str) or FullProvider(provider).official:
        return (prefix or implied(id)) in ("", name)
    # On a server of the caller's own, a slash or a colon in an id says nothing.
    return (prefix or family(id)) in ("", name)


def _vendor(given: str | None, prefix: str, id: str) -> str:
    name = (given or prefix or os.environ.get("PROVIDER", "")).strip().lower()
    head, _, tail = id.partition(":")
    if not name and head != "ft" and family(tail):
        name = head  # a misspelt prefix, which would otherwise pass for an Ollama tag
    if name and name not in VENDORS:
        source = "" if given or name == head else " (from the PROVIDER variable)"
        raise ConfigError(f"there is no provider {name!r}{source}; choose one of {', '.join(VENDORS)}")
    if prefix and name != prefix:
        raise ConfigError(f"provider {name!r} contradicts model '{prefix}:{id}'; leave one of them out")
    maker, slash, rest = id.partition("/")
    routed = any(os.environ.get(f"OPENROUTER_{each}") for each in ("API_KEY", "BASE_URL"))
    if not name and slash and maker in VENDORS and not routed:  # as other libraries spell a provider
        raise ConfigError(
            f"{id!r} is taken for an OpenRouter id, and OPENROUTER_API_KEY is not set; "
            f"for {maker} itself, write '{maker}:{rest}'"
        )
    name = name or implied(id)
    name = name or next((name for name, (_, key) in VENDORS.items() if os.environ.get(key, "").strip()), "")
    if not name and not os.environ.get("OPENAI_BASE_URL"):
        if os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip():
            return "anthropic"
        variables = ", ".join(key for _, key in VENDORS.values())
        raise ConfigError(f"no provider is configured; set one of the environment variables {variables}")
    return name or "openai"


def _build(name: str) -> Provider:
    vendor: Any = getattr(import_module(".", __package__), VENDORS[name][0])
    provider: Provider = vendor()
    return provider
