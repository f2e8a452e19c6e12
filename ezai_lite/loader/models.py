"""The keys `model` and `provider`, and whether the model has the price that `max_usd` needs."""

from __future__ import annotations

import re
from typing import Any

from .. import models, providers
from ..core.spelling import did_you_mean
from ..models import Model
from ..models.index import CORE_PROVIDERS, split
from ..providers.by_name import build
from ..providers.choice import VENDORS, priced
from ..providers.interface import fallback_entries_of, name_of
from .faults import Faults
from .forms import Entry, lacks
from .toolbox import Toolbox

_OWN_OPTIONS = {
    "api": ("openai", "xai", "azure"),
    "api_version": ("azure",),
    "region": ("bedrock",),
    "credentials": ("bedrock",),
    "project": ("vertex",),
    "location": ("vertex",),
}
_FUNCTIONS = {"token": "api_key", "credentials": "credentials"}  # each key, and the keyword that it fills
_NO_PRICE = {"cache_read_cost": None, "cache_write_cost": None, "tiers": (), "price_changes": ()}


def vendor_of(model: Any) -> str:
    """The provider that a model's prefix or record names, if any."""
    prefix = split(model)[0] if isinstance(model, str) else getattr(model, "provider", "")
    return prefix if prefix in VENDORS else ""


def model_and_provider(config: Entry, toolbox: Toolbox) -> tuple[Any, Any]:
    """Neither needs a key until a run begins. A list of models is a Fallback, and a map is a Model."""
    faults = toolbox.faults
    model, provider = config.value.get("model"), config.value.get("provider")
    if model and isinstance(model.value, list):
        if provider:
            faults.add(provider.where, "with a list of models, write each as 'provider:id' and drop this key")
        elif model.whole:
            with faults.at(model.where):
                return None, providers.Fallback(*model.plain())
        return None, None
    made = provider and _provider(provider, toolbox)
    if not model or (isinstance(model.value, dict) and lacks(model, "id", faults)):
        return None, made
    figures: dict[str, Any] = model.plain() if isinstance(model.value, dict) else {"id": model.value}
    id = figures.pop("id")
    if not split(id)[1]:
        faults.add(model.where, "model is empty; write 'provider:id', or leave the key out")
        return None, made
    named, prefix = name_of(made), vendor_of(id)
    head, colon, _ = id.partition(":")
    if colon and not (named or prefix) and (advice := did_you_mean(head, VENDORS)):
        faults.warn(model.where, f"{head!r} is not a provider; {advice}")
    if named in CORE_PROVIDERS and prefix not in CORE_PROVIDERS:
        prefix = ""  # it is part of the id there
    if named and prefix and named != prefix:
        faults.add(model.where, f"this model is {prefix}'s, but provider is {named!r}; drop one of them")
    elif figures:
        if prefix and prefix not in CORE_PROVIDERS:
            made = made or prefix  # on a Model, these names would be only labels
        with faults.at(model.where):
            return _described(priced(id, named or ""), figures, model, faults), made
    return id, made


def _described(known: Model, figures: dict[str, Any], entry: Entry, faults: Faults) -> Model:
    """The catalog's model with the file's figures. A price replaces the whole of the catalog's."""
    for key, value in figures.items():
        least = 0 if key.endswith("_cost") else 1
        if key != "capabilities" and value < least:
            faults.add(entry.value[key].where, f"{key} must be {least} or more, not {value}")
    if any(key.endswith("_cost") for key in figures) and not lacks(entry, "input_cost output_cost", faults):
        figures = {**_NO_PRICE, **figures}
    return known._replace(**figures)


def _provider(entry: Entry, toolbox: Toolbox) -> Any:
    faults = toolbox.faults
    if isinstance(entry.value, str):
        return entry.value
    if not lacks(entry, "name", faults):
        options = entry.plain()
        name = options.pop("name")
        for key, takers in _OWN_OPTIONS.items():
            if key in options and name not in takers:
                faults.add(entry.value[key].where, f"{key!r} is for {' and '.join(takers)}, not {name}")
                return None
        if "token" in options and "api_key" in options:
            faults.add(entry.value["token"].where, "give 'token' or 'api_key', not both")
            return None
        for key, keyword in _FUNCTIONS.items():
            if key in options:
                # The fault for a name that is not found would quote it, and this one may be a secret.
                if not re.fullmatch(r"[\w-]{1,40}\.\w{1,40}", options.pop(key).strip()):
                    advice = "a key or a token itself goes in 'api_key'"
                    faults.add(entry.value[key].where, f"{key} takes FILE.NAME of a function; {advice}")
                    return None
                options[keyword] = toolbox.find(entry.value[key])
        with faults.at(entry.where):
            return build(name, **options)
    return None


def lack_of_price(model: Any, provider: Any) -> str:
    """Why `max_usd` could not be kept with this model. A caller's own provider is not judged."""
    if entries := fallback_entries_of(provider):
        return next(filter(None, (lack_of_price(entry, None) for entry in entries)), "")
    vendor = name_of(provider)
    if not isinstance(model, (str, Model)) or (provider is not None and vendor not in VENDORS):
        return ""
    if isinstance(model, str):
        model = priced(model, vendor) if vendor else models.get(model)
    if model.priced:
        return ""
    near = did_you_mean(
        model.id, (known.id for known in models.catalog(model.provider or None) if known.priced)
    )
    advice = f"{near} If not, " if near else ""
    return (
        f"max_usd needs a price, and none is known for {model.id!r:.80}; {advice}"
        "write model as a map of id, input_cost and output_cost, or use max_total_tokens"
    )
