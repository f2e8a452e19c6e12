"""Whether a delegate uses its parent's provider."""

from __future__ import annotations

from ..models import Model
from ..models.index import CORE_PROVIDERS, PROVIDERS, named
from ..models.shapes import family, implied
from .interface import FullProvider, Provider, fallback_entries_of, name_of

_MAKERS = {"azure": ("openai", "xai"), "vertex": ("gemini", "anthropic")}


def inherits(model: str | Model | None, provider: str | Provider, vendor: str = "") -> bool:
    """Whether a subagent's model goes to its parent's provider. `vendor` is that of the parent's model."""
    prefix, id = named(model)
    name = name_of(provider)
    if fallback_entries_of(provider):  # a Fallback has its own models, and would ignore this one
        return False
    if name not in PROVIDERS:
        return prefix in ("", vendor)
    if name not in CORE_PROVIDERS:  # it serves others' models, and a request should stay in its cloud
        return prefix == name or (not prefix and family(id) in ("", "ollama", *_MAKERS.get(name, ())))
    if isinstance(provider, str) or FullProvider(provider).official:
        return (prefix or implied(id)) in ("", name)
    # On a server of the caller's own, a slash or a colon in an id says nothing.
    return (prefix or family(id)) in ("", name)
