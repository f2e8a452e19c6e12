"""Which key may be sent, and whether the caller has signed in by other means."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import parse_qs, urlsplit

import requests

from ..core.errors import ConfigError

# A caller who fills one of these has a credential of their own. Others, such as a gateway's
# `x-portkey-api-key`, go beside the vendor's key.
_KEY_FIELDS = {"authorization", "api-key", "x-api-key", "x-goog-api-key", "api_key", "key"}


def brings_credential(
    base_url: str, headers: Mapping[str, str] | None, session: requests.Session | None, official: bool
) -> bool:
    """Whether the caller signs in by other means, so that the key in the environment must stay there."""
    names = [*(headers or ()), *parse_qs(urlsplit(base_url).query)]
    if session is not None:
        names += session.headers
        if session.auth and not official and not isinstance(session.auth, requests.auth.HTTPProxyAuth):
            return True
    return any(str(name).lower() in _KEY_FIELDS for name in names)


def checked_key(key: object, source: str) -> str:
    if not isinstance(key, str) or not all("!" <= char <= "~" for char in key.strip()):
        raise ConfigError(f"{source} must be ASCII text with no space or line break inside; copy it again")
    return key.strip()
