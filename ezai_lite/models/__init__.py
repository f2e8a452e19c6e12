"""The catalog of models: windows, output limits, capabilities and prices."""

from __future__ import annotations

from .model import Model

PROVIDERS = ("openai", "openrouter", "xai", "anthropic", "gemini", "ollama")


def get(name: str) -> Model:
    """The model that `"provider:id"` or a bare id names. An unknown one has no price and no capabilities."""
    provider, _, id = name.partition(":")
    return Model(id, provider) if provider in PROVIDERS else Model(name)


def lookup(provider: str, id: str) -> Model | None:
    """The catalog's entry for exactly this model, or `None`."""
    return None


def catalog(provider: str | None = None) -> list[Model]:
    """Every known model, or one provider's."""
    return []


__all__ = ["Model", "catalog", "get", "lookup"]
