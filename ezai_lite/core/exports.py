"""Names that a package offers without importing them until they are used."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `homes` maps a relative module to its names, separated by spaces."""

    def __getattr__(name: str) -> Any:
        for module, names in homes.items():
            if name in names.split():
                return getattr(import_module(module, package), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return __getattr__
