"""Reading a provider's settings from the environment."""

from __future__ import annotations

import os


def variable(*names: str) -> str:
    """The value of the first of these environment variables that is set, or ""."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
