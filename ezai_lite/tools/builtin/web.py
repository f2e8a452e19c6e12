"""Fetches a URL that the model picked, and so trusts nothing about it.

A host is resolved once, all its addresses must be public, and the socket goes to one of those very addresses.
That is why this does not use `requests` or a proxy, which would resolve the name again. Each redirect is
checked like the first URL. No cookie or credential is ever sent.
"""

from __future__ import annotations

import http.client
import io
import ipaddress
import os
import socket
import ssl
from typing import Any
from urllib.parse import urljoin, urlsplit

from requests.utils import DEFAULT_CA_BUNDLE_PATH, requote_uri

from ...core.errors import ToolError
from ...core.stop import Stop
from ...core.version import __version__
from ...transport.adapter import ca_bundle
from ..decorator import tool

TIMEOUT_S = 20
MAX_BYTES = 1_000_000
MAX_REDIRECTS = 5
MAX_URL_CHARS = 8_000
_CONNECT_S = 5  # so that one dead address leaves time for the next
_PORTS = {"http": 80, "https": 443}
_IPV6_UNICAST = ipaddress.ip_network("2000::/3")
_CARRY_IPV4 = [ipaddress.ip_network(each) for each in ("::ffff:0:0/96", "64:ff9b::/96")]
# Some Python versions call these global. The last is Azure's host agent, which only looks public.
_RESERVED = [
    ipaddress.ip_network(each)
    for each in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20", "168.63.129.16/32")
]


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if any(address in network for network in _CARRY_IPV4):
        address = ipaddress.IPv4Address(address.packed[-4:])
    if address.is_multicast or (address.version == 6 and address not in _IPV6_UNICAST):
        return False
    return address.is_global and not any(address in network for network in _RESERVED)


# The tool's own limit also covers name resolution, which no socket timeout does.
@tool(idempotent=True, timeout_s=TIMEOUT_S + 5)
def http_get(url: str) -> str:
    """Fetch a public web page or API with GET, and return its text.

    Args:
        url: A full http:// or https:// address.
    """
    stop = Stop().within(TIMEOUT_S)
    try:
        for _ in range(MAX_REDIRECTS + 1):
            response, body = _get(url, stop)
            if not (location := _redirect(response)):
                return _text(response, body)
            url = urljoin(url, location)
    except (OSError, LookupError, ValueError, http.client.HTTPException) as error:
        cause = f"no whole answer within {TIMEOUT_S} s" if stop.due else f"{type(error).__name__}: {error}"
        raise ToolError(f"cannot fetch {url!r:.200}: {cause:.300}") from error
    raise ToolError(f"gave up after {MAX_REDIRECTS} redirects, at {url!r:.200}")


def _redirect(response: http.client.HTTPResponse) -> str | None:
    location = response.getheader("Location") if response.status in (301, 302, 303, 307, 308) else None
    return location and location.encode("latin-1").decode("utf-8", "replace")  # undo http.client's decoding


def _get(url: str, stop: Stop) -> tuple[http.client.HTTPResponse, bytes]:
    if len(url) > MAX_URL_CHARS:
        raise ToolError(f"the URL is over the limit of {MAX_URL_CHARS:,} characters")
    parts = urlsplit(url.strip())
    if parts.scheme not in _PORTS or not parts.hostname or "@" in parts.netloc:
        raise ToolError(f"refused {url!r:.200}: it must be http(s)://host/..., without a user or password")
    host, port = parts.hostname.encode("idna").decode(), parts.port or _PORTS[parts.scheme]
    connection = http.client.HTTPConnection(host, port)
    connection.default_port = _PORTS[parts.scheme]
    with _secure(_connect(host, port, stop), host if parts.scheme == "https" else None, stop) as sock:
        connection.sock = sock
        target = requote_uri((parts.path or "/") + (f"?{parts.query}" if parts.query else ""))
        headers = {"User-Agent": f"ezai/{__version__}", "Accept": "*/*", "Connection": "close"}
        connection.request("GET", target, headers=headers)
        response = http.client.HTTPResponse(_Timed(sock, stop))  # type: ignore[arg-type]
        response.begin()
        if _redirect(response):
            return response, b""
        body = response.read(MAX_BYTES + 1)
        if len(body) <= MAX_BYTES and response.length:
            raise http.client.IncompleteRead(body, response.length)
        return response, body


def _connect(host: str, port: int, stop: Stop) -> socket.socket:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    if not all(is_public(str(address[0])) for *_, address in found):
        raise ToolError(f"refused {host!r:.200}: it is not a public address")
    failure = OSError("the host has no address")
    for family, kind, protocol, _, address in found:
        try:
            with socket.socket(family, kind, protocol) as sock:
                sock.settimeout(min(_left_s(stop), _CONNECT_S))
                sock.connect(address)
                return sock.dup()
        except OSError as error:
            failure = error
    raise failure


def _secure(sock: socket.socket, host: str | None, stop: Stop) -> socket.socket:
    """`sock` under TLS if a host is named, trusting what `requests` would."""
    if host is None:
        return sock
    with sock:
        trusted = ca_bundle() or DEFAULT_CA_BUNDLE_PATH
        folder, file = (trusted, None) if os.path.isdir(trusted) else (None, trusted)
        context = ssl.create_default_context(cafile=file, capath=folder)
        sock.settimeout(_left_s(stop))
        return context.wrap_socket(sock, server_hostname=host)


def _left_s(stop: Stop) -> float:
    if not (left := stop.remaining_s):
        raise TimeoutError
    return left


class _Timed(io.RawIOBase):
    """A socket whose reads share one deadline; a timeout for each would let a slow drip go on for ever."""

    def __init__(self, sock: socket.socket, stop: Stop) -> None:
        self.sock = sock
        self.stop = stop

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.sock.settimeout(_left_s(self.stop))
        return self.sock.recv_into(buffer)


def _text(response: http.client.HTTPResponse, body: bytes) -> str:
    text = body[:MAX_BYTES].decode(response.headers.get_content_charset("utf-8-sig"), "replace")
    if response.status >= 300:
        raise ToolError(f"HTTP {response.status}: {text[:1_000]}")
    # We ask for no compression, so that a small body cannot swell.
    if "\0" in text or response.getheader("Content-Encoding", "identity") != "identity":
        raise ToolError(f"the answer ({response.headers.get_content_type():.80}) is not plain text")
    return f"{text}\n[truncated: the page was cut at {MAX_BYTES:,} bytes]" if len(body) > MAX_BYTES else text
