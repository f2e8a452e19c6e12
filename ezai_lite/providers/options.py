"""The options that every built-in provider takes, for type checkers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypedDict

import requests


class Options(TypedDict, total=False):
    """The keywords of `HTTPProvider`, for the vendors that add one of their own."""

    api_key: str | Callable[[], str] | None
    base_url: str | None
    timeout_s: float
    max_retries: int
    session: requests.Session | None
    headers: Mapping[str, str] | None
