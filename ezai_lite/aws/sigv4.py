"""AWS Signature Version 4, as every service but S3 checks it. Sign each attempt afresh: signatures expire."""

from __future__ import annotations

import hashlib
import hmac
import posixpath
import time
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import SplitResult, quote, urlsplit

from .credentials import Credentials

_ALGORITHM = "AWS4-HMAC-SHA256"


def sign(
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    service: str,
    region: str,
    credentials: Credentials,
    now: float | None = None,
) -> dict[str, str]:
    """The headers to add to a request. `url` is as it goes on the wire, already percent-encoded.

    Of `headers`, only `Host`, `Content-Type` and `X-Amz*` are signed, since a proxy may change others.
    """
    host, path, query = _canonical(url)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() if now is None else now))
    added = {"X-Amz-Date": stamp}
    if credentials.token:
        added["X-Amz-Security-Token"] = credentials.token

    signed = {"host": host}
    for name, value in [*headers.items(), *added.items()]:
        if name.lower() in ("host", "content-type") or name.lower().startswith("x-amz"):
            signed[name.lower()] = " ".join(value.split())
    names = ";".join(sorted(signed))
    lines = "".join(f"{name}:{signed[name]}\n" for name in sorted(signed))
    request = "\n".join([method, path, query, lines, names, _sha256(body)])

    scope = f"{stamp[:8]}/{region}/{service}/aws4_request"
    statement = "\n".join([_ALGORITHM, stamp, scope, _sha256(request.encode())])
    digest = hmac.digest(_signing_key(credentials.secret_key, scope), statement.encode(), "sha256")
    added["Authorization"] = (
        f"{_ALGORITHM} Credential={credentials.access_key}/{scope}, "
        f"SignedHeaders={names}, Signature={digest.hex()}"
    )
    return added


@lru_cache(maxsize=8)
def _signing_key(secret_key: str, scope: str) -> bytes:
    key = f"AWS4{secret_key}".encode()
    for text in scope.split("/"):  # each result is the key for the next
        key = hmac.digest(key, text.encode(), "sha256")
    return key


@lru_cache(maxsize=8)
def _canonical(url: str) -> tuple[str, str, str]:
    parts = urlsplit(url)
    return _host(parts), _path(parts.path), _query(parts.query)


def _host(parts: SplitResult) -> str:
    """The Host header as an HTTP library sends it."""
    default_port = ":443" if parts.scheme == "https" else ":80"
    return parts.netloc.rpartition("@")[2].lower().removesuffix(default_port)


def _path(path: str) -> str:
    """Encoded a second time, so the `%3A` in a Bedrock model's id is signed as `%253A`."""
    normal = posixpath.normpath("/" + path.lstrip("/"))
    if path.endswith("/") and normal != "/":
        normal += "/"
    return quote(normal)


def _query(query: str) -> str:
    pairs = sorted(pair.partition("=")[::2] for pair in query.split("&") if pair)
    return "&".join(f"{name}={value}" for name, value in pairs)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
