"""The catalog as a list, and as the constants that editors complete."""

from __future__ import annotations

from ..core.errors import ConfigError
from .index import PROVIDERS, get, rows_of
from .model import Model


def catalog(provider: str | None = None) -> list[Model]:
    """Every known model, or one provider's, without aliases."""
    if provider is None:
        return [model for name in PROVIDERS for model in catalog(name)]
    if provider not in PROVIDERS:
        raise ConfigError(f"there is no provider {provider!r}; choose one of {', '.join(PROVIDERS)}")
    return [get(f"{provider}:{id}") for id, row in rows_of(provider).items() if row.startswith("[")]


class Entry:
    """A class attribute that is looked up when read, so that naming one vendor loads no other's table."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> Model:
        return get(self.name)
