"""One file over HTTPS, from listed hosts only, within a size and a time.

Every address, each redirect's too, is checked before it is asked. A query may hold a token, so no message
shows one.
"""

from __future__ import annotations

import re
from collections.abc import Generator
from contextlib import closing
from typing import Any
from urllib.parse import urljoin

import requests

from ..core.errors import ConfigError, LimitExceeded
from ..core.stop import Stop
from ..core.text_file import MAX_TEXT_BYTES
from ..transport.adapter import Session, ca_bundle
from ..transport.watch import watched

TIMEOUT_S = 30.0
MAX_REDIRECTS = 5

# Stricter than any URL parser, so that we and `requests` cannot disagree about the host.
_URL = re.compile(r"https://(([a-z0-9.-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?)(?:/[^\\]*)?", re.I | re.ASCII)


class Unreachable(ConfigError):
    """The host gave no answer, or failed; it did not say that the file is gone."""


def shown(url: str) -> str:
    """An address without its query and its password, fit for a message."""
    bare = re.sub(r"(^|//)[^/]*@", r"\1", re.split(r"[?#]", url)[0])
    return ascii(bare[:300])[1:-1]


def check_url(url: str, hosts: list[str]) -> None:
    match = _URL.fullmatch(url) if url.isprintable() else None
    if not match:
        raise ConfigError(
            f"{shown(url)}: a skill comes from github.com/OWNER/REPO/PATH or an https:// address, "
            "without a user name"
        )
    if not {match[1].lower(), match[2].lower().strip("[]")} & {host.lower() for host in hosts}:
        raise ConfigError(
            f"{shown(url)}: {match[2]} is not an allowed host ({', '.join(hosts) or 'there is none'}); "
            "name it in allowed_hosts= or --allow-host"
        )


def download(url: str, hosts: list[str], max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    origin = shown(url)
    try:
        with closing(watched(_exchange(url, hosts, max_bytes), Stop().within(TIMEOUT_S))) as pieces:
            _check_status(next(pieces).status_code, origin)
            return b"".join(pieces)
    except LimitExceeded:
        raise Unreachable(f"{origin}: not fetched within the limit of {TIMEOUT_S:g} seconds") from None
    except (OSError, ValueError) as error:  # their messages hold the query
        cause = type(error).__name__
        if isinstance(error, requests.exceptions.SSLError):
            cause = "TLS failed; for a private certificate authority, set REQUESTS_CA_BUNDLE"
        raise Unreachable(f"{origin}: cannot be fetched ({cause})") from None


def _exchange(url: str, hosts: list[str], max_bytes: int) -> Generator[Any, None, None]:
    """The response that is no redirect, then its body in blocks."""
    origin = shown(url)
    with Session() as session:  # ours follows no redirect by itself
        for _ in range(MAX_REDIRECTS + 1):
            with session.get(url, stream=True, timeout=TIMEOUT_S, verify=ca_bundle() or True) as response:
                if not response.is_redirect:
                    yield response
                    yield from _blocks(response, origin, max_bytes)
                    return
                url = urljoin(url, response.headers["location"])
            try:
                check_url(url, hosts)
            except ConfigError as error:
                raise ConfigError(f"{origin} redirects to {error}") from None
    raise ConfigError(f"{origin}: over the limit of {MAX_REDIRECTS} redirects")


def _check_status(status: int, origin: str) -> None:
    if status == 429 or status >= 500:
        raise Unreachable(f"{origin}: the host answered {status}")
    if status != 200:
        raise ConfigError(f"{origin}: the host answered {status}; check the path, and that it is public")


def _blocks(response: requests.Response, origin: str, max_bytes: int) -> Generator[bytes, None, None]:
    size = 0
    response.raw.enforce_content_length = True  # urllib3 1 would take a cut body for a whole one
    for block in response.iter_content(65536):
        size += len(block)
        if size > max_bytes:
            raise ConfigError(f"{origin}: over the limit of {max_bytes:,} bytes")
        yield block
