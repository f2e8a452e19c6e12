"""One address that gets many small requests, as a store's does.

`requests` sets up the pool of connections, with the environment's proxy and certificates. Each request then
goes straight to that pool, and is spared the hooks, cookies and copies that `requests` would add.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import requests

from .adapter import Session, ca_bundle


class Endpoint:
    """Safe to share between threads. Making one opens no connection."""

    def __init__(self, url: str) -> None:
        self._session = Session()
        request = requests.Request("POST", url).prepare()
        settings = self._session.merge_environment_settings(url, {}, False, ca_bundle(), None)
        verify, proxies = settings["verify"], settings["proxies"]
        adapter: Any = self._session.get_adapter(url)
        if hasattr(requests.adapters.HTTPAdapter, "get_connection_with_tls_context"):  # from requests 2.32.2
            self._pool = adapter.get_connection_with_tls_context(request, verify, proxies)
        else:
            self._pool = adapter.get_connection(url, proxies)
        adapter.cert_verify(self._pool, url, verify, None)
        self._target = adapter.request_url(request, proxies)

    def post(self, headers: Mapping[str, str], body: bytes, timeout_s: float) -> Any:
        """urllib3's response, read whole, or its error. Nothing is tried again, and no redirect followed."""
        options = {"retries": False, "redirect": False, "assert_same_host": False, "timeout": timeout_s}
        return self._pool.urlopen("POST", self._target, body, headers, **options)

    def close(self) -> None:
        self._session.close()
