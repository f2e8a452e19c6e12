"""Makes the provider that a name, a model's id or the environment points to, in the order of `choice`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ..core.errors import ConfigError
from ..models import Model
from ..models.index import COMPATIBLE, CORE_PROVIDERS, PROVIDERS
from ..models.shapes import family, implied
from .interface import FullProvider, Provider

# The variables that choose a provider when nothing else does. The others' are set for many purposes.
KEY_VARIABLES = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "xai": "XAI_API_KEY",
    "ollama": "OLLAMA_HOST",
}
_CLASSES = {"openai": "OpenAI", "openrouter": "OpenRouter", "xai": "XAI"}  # the others are capitalised


def provider_for(
    name: str | None, model: str | Model | None, prefix: str, id: str, options: Mapping[str, Any]
) -> Provider:
    """A new provider with `options`. `name` is the caller's choice, and `prefix` and `id` are the model's."""
    labelled = None
    if isinstance(model, Model) and not (name or prefix):
        labelled = _labelled(model, options)
    return labelled or build(_vendor(name, prefix, id), **options)


def _labelled(model: Model, options: Mapping[str, Any]) -> Provider | None:
    """The provider that a caller's own Model is labelled with, if it is ready and no variable points away."""
    if model.provider not in PROVIDERS or implied(model.id) == "ollama":
        return None
    if os.environ.get("PROVIDER") or _has_gateway():
        return None
    provider = build(model.provider, **options)
    try:
        FullProvider(provider).check_api_key()
    except ConfigError:
        if any(os.environ.get(variable) for variable in KEY_VARIABLES.values()):
            return None
        raise
    return provider


def _has_gateway() -> bool:
    return any(os.environ.get(f"{name.upper()}_BASE_URL") for name in CORE_PROVIDERS)


def _vendor(given: str | None, prefix: str, id: str) -> str:
    name = (given or prefix or os.environ.get("PROVIDER", "")).strip().lower()
    head, _, tail = id.partition(":")
    if not name and head != "ft" and family(tail):
        name = head  # a misspelt prefix, which would otherwise pass for an Ollama tag
    if name and name not in PROVIDERS:
        source = "" if given or name == head else " (from the PROVIDER variable)"
        raise ConfigError(f"there is no provider {name!r}{source}; choose one of {', '.join(PROVIDERS)}")
    if prefix and name != prefix:
        raise ConfigError(f"provider {name!r} contradicts model '{prefix}:{id}'; leave one of them out")
    maker, slash, rest = id.partition("/")
    routed = any(os.environ.get(f"OPENROUTER_{each}") for each in ("API_KEY", "BASE_URL"))
    if not name and slash and maker in PROVIDERS and not routed:  # as other libraries spell a provider
        raise ConfigError(
            f"{id!r} is taken for an OpenRouter id, and OPENROUTER_API_KEY is not set; "
            f"for {maker} itself, write '{maker}:{rest}'"
        )
    # A gateway may know a model by its Bedrock id.
    if not name and not (implied(id) == "bedrock" and ":" not in id and _has_gateway()):
        name = implied(id)
    name = name or next((name for name, key in KEY_VARIABLES.items() if os.environ.get(key, "").strip()), "")
    if not name and not os.environ.get("OPENAI_BASE_URL"):
        if os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip():
            return "anthropic"
        variables = ", ".join(KEY_VARIABLES.values())
        raise ConfigError(f"no provider is configured; set one of the environment variables {variables}")
    return name or "openai"


def build(name: str, **options: Any) -> Provider:
    """The provider of this name. Only its own code is imported."""
    package = import_module(".", __package__)
    if name in COMPATIBLE:
        provider: Provider = package.Compatible(name, **options)
    else:
        provider = getattr(package, _CLASSES.get(name, name.capitalize()))(**options)
    return provider


def missing_key(name: str, variable: str) -> ConfigError:
    """The error for a provider whose key is not in `variable`. It names those that would choose another."""
    others = ", ".join(key for other, key in KEY_VARIABLES.items() if other != name)
    return ConfigError(f"{name} needs a key: set {variable} or pass api_key= (other providers: {others})")
