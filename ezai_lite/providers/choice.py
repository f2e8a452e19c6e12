"""Which provider, and which model.

An explicit provider or prefix wins, then a parent agent's provider, then the PROVIDER variable, then what the
model's id implies, then the first vendor whose variable is set. Nothing here touches the network.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .. import models
from ..core.errors import ConfigError
from ..models import Model
from ..models.index import CORE_PROVIDERS, PROVIDERS, named
from .interface import FullProvider, Provider, is_provider, name_of

VENDORS = PROVIDERS


def resolve(
    model: str | Model | None = None,
    provider: str | Provider | None = None,
    *,
    parent: tuple[Provider, Model] | None = None,
) -> tuple[Provider, Model]:
    """The provider to call and the priced model to ask it for. `parent` is a parent agent's own pair."""
    if parent and model is None and provider is None:
        return parent
    if provider is None and parent:
        from .inheritance import inherits

        if inherits(model, parent[0], parent[1].provider):
            provider = parent[0]
    return resolve_with({}, model, provider)


def resolve_with(
    options: Mapping[str, Any], model: str | Model | None, provider: str | Provider | None
) -> tuple[Provider, Model]:
    """As `resolve`. A provider that is made here gets `options`."""
    prefix, id = named(model, name_of(provider) or _from_variable("ollama"))
    if provider is None or isinstance(provider, str):
        from .by_name import provider_for

        provider = provider_for(provider, model, prefix, id, options)
    elif not is_provider(provider):
        raise ConfigError(f"provider is a name or an instance with a complete method, not {provider!r}")
    full = FullProvider(provider)
    full.check_api_key()
    if model is None or full.fallback_entries:
        model = full.default_model
    # A provider of the caller's own may share a name with one of ours, and take other ids.
    is_listed = full.name in CORE_PROVIDERS or models.lookup(full.name, named(model)[1])
    return provider, full.describe_model(model) or priced(model, full.name if is_listed else "")


def priced(model: str | Model, vendor: str) -> Model:
    """A caller's own Model, or the catalog's for an id that is to be sent to `vendor`."""
    prefix, id = named(model, vendor)
    if isinstance(model, Model):
        return model if model.provider or vendor not in VENDORS else model._replace(provider=vendor)
    vendor = prefix or vendor
    if vendor not in VENDORS:
        from ..models.shapes import implied

        vendor = implied(id)
    return models.get(f"{vendor}:{id}") if vendor else Model(id)


def _from_variable(name: str) -> str:
    """`name`, if that is what the PROVIDER variable says."""
    return name if os.environ.get("PROVIDER", "").strip().lower() == name else ""
