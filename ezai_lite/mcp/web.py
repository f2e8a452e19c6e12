"""One HTTP request that a Stop can end. Its failure says whether the request may have arrived.

No error quotes the URL, whose path may be a secret.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from ..core.errors import MCPError
from ..core.stop import Stop
from ..transport.adapter import ca_bundle
from ..transport.client import blocks_of
from ..transport.watch import watched
from .config import TIMEOUT_S
from .protocol import MAX_MESSAGE_BYTES, Expired, Unsent

Answer = tuple[requests.Response, Iterator[bytes]]
Headers = Mapping[str, Any]  # one that is None is not sent


class Broken(MCPError):
    """The connection failed after the request had left."""


@contextmanager
def exchange(
    pool: requests.Session, verb: str, url: str, headers: Headers, body: bytes | None, stop: Stop
) -> Iterator[Answer]:
    """The response, whatever its status, and its body. Leaving early hangs up.

    Only a stream with no deadline may go on for ever; any other body has a limit.
    """
    with closing(watched(_exchange(pool, verb, url, headers, body, stop.remaining_s), stop)) as blocks:
        yield next(blocks), blocks


def beginning(blocks: Iterator[bytes], max_bytes: int) -> bytes:
    """A body, as far as it comes, and not much more than `max_bytes` of it."""
    body = bytearray()
    with suppress(MCPError):
        for block in blocks:
            body += block
            if len(body) > max_bytes:
                break
    return bytes(body)


def origin_of(url: str) -> str:
    """The scheme, host and port, spelled one way. It is empty if `url` is not a URL."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower().removesuffix(usual_port)}"


def _exchange(
    pool: requests.Session, verb: str, url: str, headers: Headers, body: bytes | None, seconds: float | None
) -> Generator[Any, None, None]:
    try:
        login = requests.utils.get_auth_from_url(url)
        with pool.request(
            verb,
            url,
            data=body,
            headers=headers,
            auth=login if any(login) else lambda request: request,  # or .netrc would replace the token
            verify=ca_bundle() or True,
            # This only ends a thread that was left behind.
            timeout=(TIMEOUT_S, None) if seconds is None else seconds + 1,
            stream=True,
        ) as response:
            yield response
            size = 0
            for block in blocks_of(response):
                size += len(block)
                if size > MAX_MESSAGE_BYTES and seconds is not None:
                    raise MCPError(f"sent an answer over the limit of {MAX_MESSAGE_BYTES:,} bytes")
                yield block
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise _breakdown(error, url) from None


def _breakdown(error: Exception, url: str) -> MCPError:
    inner = error.args[0] if error.args else None
    if isinstance(inner, urllib3.exceptions.ClosedPoolError):  # another call has just seen it expire
        return Expired("ended the session")
    # A TLS or proxy failure proves nothing: urllib3 reports both even when the request has left.
    reason = getattr(inner, "reason", None)
    cause = getattr(reason, "original_error", reason)
    if isinstance(cause, urllib3.exceptions.ConnectTimeoutError) or "CERTIFICATE_VERIFY" in str(cause):
        return Unsent(f"cannot be reached at {origin_of(url)}: {reason}")
    return Broken(f"broke the connection ({reason or type(error).__name__})")
