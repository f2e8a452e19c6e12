"""One small file over HTTPS, from listed hosts only, within a size and a time.

Every address, each redirect's too, is checked before it is asked. A query may hold a token, so no message
shows one.
"""

from __future__ import annotations

import re
import threading
from concurrent.futures import Future, wait
from urllib.parse import urljoin

import requests

from ..core.errors import ConfigError
from .skill import MAX_SKILL_BYTES

TIMEOUT_S = 30.0
MAX_REDIRECTS = 5

# Stricter than any URL parser, so that we and `requests` cannot disagree about the host.
_URL = re.compile(r"https://(([a-z0-9.-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?)(?:/[^\\]*)?", re.I | re.ASCII)


class Unreachable(ConfigError):
    """The host gave no answer, or failed; it did not say that the file is gone."""


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """None is followed. Even with `allow_redirects=False`, `requests` would read its body, however long."""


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


def download(url: str, hosts: list[str]) -> bytes:
    # `timeout=` is no deadline: a server that drips bytes never trips it. So we wait for a thread.
    outcome: Future[bytes] = Future()

    def work() -> None:
        try:
            outcome.set_result(_follow(url, hosts))
        except Exception as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=work, name="skill download", daemon=True).start()
    except RuntimeError:  # no thread can be started here
        work()
    if not wait([outcome], TIMEOUT_S).done:
        raise Unreachable(f"{shown(url)}: not fetched within the limit of {TIMEOUT_S:g} seconds")
    try:
        return outcome.result()
    except (OSError, ValueError) as error:  # their messages hold the query
        cause = type(error).__name__
        if isinstance(error, requests.exceptions.SSLError):
            cause = "TLS failed; for a private certificate authority, set REQUESTS_CA_BUNDLE"
        raise Unreachable(f"{shown(url)}: cannot be fetched ({cause})") from None


def _follow(url: str, hosts: list[str]) -> bytes:
    origin = shown(url)
    with _Session() as session:
        for _ in range(MAX_REDIRECTS + 1):
            with session.get(url, stream=True, timeout=TIMEOUT_S) as response:
                if not response.is_redirect:
                    return _body(response, origin)
                url = urljoin(url, response.headers["location"])
            try:
                check_url(url, hosts)
            except ConfigError as error:
                raise ConfigError(f"{origin} redirects to {error}") from None
    raise ConfigError(f"{origin}: over the limit of {MAX_REDIRECTS} redirects")


def _body(response: requests.Response, origin: str) -> bytes:
    status = response.status_code
    if status == 429 or status >= 500:
        raise Unreachable(f"{origin}: the host answered {status}")
    if status != 200:
        raise ConfigError(
            f"{origin}: the host answered {status}; check the path, and that the file is public"
        )
    data = bytearray()
    for chunk in response.iter_content(65536):
        data += chunk
        if len(data) > MAX_SKILL_BYTES:
            raise ConfigError(f"{origin}: over the limit of {MAX_SKILL_BYTES:,} bytes")
    return bytes(data)
