"""What a copy made by `ezai vendor --with` raises in place of a module that it lacks."""

from __future__ import annotations

from .errors import ConfigError


class MissingPart(ConfigError, ImportError):
    """This copy of the library was made without a part that is needed now. The message says how to add it."""
