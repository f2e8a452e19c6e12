"""Which provider, and which model.

An explicit provider or prefix wins, then a parent agent's provider, then the PROVIDER variable, then what the
model's id implies, then the first vendor whose variable is set. Nothing here touches the network.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from .. import models
from ..core.errors import ConfigError
from ..models import Model
from ..models.index import COMPATIBLE, CORE_PROVIDERS, PROVIDERS, family, implied, split
from .interface import FullProvider, Provider, fallback_entries_of, is_provider, name_of

VENDORS = PROVIDERS
# The variables that choose a provider when nothing else does. The others' are set for many purposes.
KEY_VARIABLES = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "xai": "XAI_API_KEY",
    "ollama": "OLLAMA_HOST",
}
_MAKERS = {"azure": ("openai", "xai"), "vertex": ("gemini", "anthropic")}
_CLASSES = {"openai": "OpenAI", "openrouter": "OpenRouter", "xai": "XAI"}  # the others are capitalised


def resolve(
    model: str | Model | None = None,
    provider: str | Provider | None = None,
    *,
    parent: tuple[Provider, Model] | None = None,
) -> tuple[Provider, Model]:
    """The provider to call and the priced model to ask it for. `parent` is a parent agent's own pair."""
    if parent and model is None and provider is None:
        return parent
    if provider is None and parent and inherits(model, parent[0], parent[1].provider):
        provider = parent[0]
    return resolve_with({}, model, provider)


def resolve_with(
    options: Mapping[str, Any], model: str | Model | None, provider: str | Provider | None
) -> tuple[Provider, Model]:
    """As `resolve`. A provider that is made here gets `options`."""
    prefix, id = _split(model, name_of(provider) or _from_variable("ollama"))
    if provider is None or isinstance(provider, str):
        labelled = None
        if isinstance(model, Model) and not (provider or prefix):
            labelled = _labelled(model, options)
        provider = labelled or build(_vendor(provider, prefix, id), **options)
    elif not is_provider(provider):
        raise ConfigError(f"provider is a name or an instance with a complete method, not {provider!r}")
    full = FullProvider(provider)
    full.check_api_key()
    if model is None or full.fallback_entries:
        model = full.default_model
    # A provider of the caller's own may share a name with one of ours, and take other ids.
    is_listed = full.name in CORE_PROVIDERS or models.lookup(full.name, _split(model)[1])
    return provider, full.describe_model(model) or priced(model, full.name if is_listed else "")


def priced(model: str | Model, vendor: str) -> Model:
    """A caller's own Model, or the catalog's for an id that is to be sent to `vendor`."""
    prefix, id = _split(model, vendor)
    if isinstance(model, Model):
        return model if model.provider or vendor not in VENDORS else model._replace(provider=vendor)
    vendor = prefix or (vendor if vendor in VENDORS else implied(id))
    return models.get(f"{vendor}:{id}") if vendor else Model(id)


def _split(model: str | Model | None, vendor: str = "") -> tuple[str, str]:
    """The provider that a model names, and its id. `vendor` is where it is to be sent, if that is known."""
    if model is None:
        return "", ""
    if isinstance(model, Model):
        # Beyond the core providers, a caller's own `provider` field may be just a label; see `_labelled`.
        is_named = model.provider in CORE_PROVIDERS
        is_listed = not is_named and not vendor and model == models.lookup(model.provider, model.id)
        return (model.provider if is_named or is_listed else ""), model.id
    if not isinstance(model, str) or not split(model)[1]:
        raise ConfigError(f"model is 'provider:id', an id or a Model, not {model!r}")
    prefix, id = split(model)
    if vendor in CORE_PROVIDERS and prefix not in CORE_PROVIDERS:
        return "", model.strip()  # an Ollama model, or a gateway's, may be called "mistral:mine"
    return prefix, id


def _from_variable(name: str) -> str:
    """`name`, if that is what the PROVIDER variable says."""
    return name if os.environ.get("PROVIDER", "").strip().lower() == name else ""


def _labelled(model: Model, options: Mapping[str, Any]) -> Provider | None:
    """The provider that a caller's own Model is labelled with, if it is ready and no variable points away."""
    if model.provider not in VENDORS or implied(model.id) == "ollama":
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


def inherits(model: str | Model | None, provider: str | Provider, vendor: str = "") -> bool:
    """Whether a subagent's model goes to its parent's provider. `vendor` is that of the parent's model."""
    prefix, id = _split(model)
    name = name_of(provider)
    if fallback_entries_of(provider):  # a Fallback has its own models, and would ignore this one
        return False
    if name not in VENDORS:
        return prefix in ("", vendor)
    if name not in CORE_PROVIDERS:  # it serves others' models, and a request should stay in its cloud
        return prefix == name or (not prefix and family(id) in ("", "ollama", *_MAKERS.get(name, ())))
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
