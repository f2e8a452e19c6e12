"""Finds the credentials in a request, and takes them out of any text that quotes them, however spelt."""

from __future__ import annotations

import binascii
import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote

REDACTED = "[redacted]"
MIN_CHARS = 6  # anything shorter is a placeholder, and would match ordinary words
TELLING_CHARS = 16  # a quotation that has this much of a secret's start is taken out, though it was cut short

_SECRET_NAME = r"(?i)auth|key|token|cookie|secret|passw|credential|signature|^sig$|^code$"
_ENTITIES = {
    "&": "amp",
    "<": "lt",
    ">": "gt",
    '"': "quot",
    "'": "apos",
    "/": "sol",
    "+": "plus",
    "=": "equals",
}


def secrets_in(headers: Mapping[str, Any], unsigned: Mapping[str, Any] | None = None) -> list[str]:
    """The credentials among a request's headers: by their names, or because they are not in `unsigned`."""
    found = []
    for name, given in headers.items():
        added = unsigned is not None and name.lower() != "content-length" and unsigned.get(name) != given
        if not (added or re.search(_SECRET_NAME, name)):
            continue
        value = given.decode("latin-1") if isinstance(given, bytes) else str(given)
        scheme, _, token = value.rpartition(" ")
        found.append(token)
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                found += _login(*binascii.a2b_base64(token).decode("latin-1").split(":", 1))
        elif scheme or "cookie" in name.lower():  # a list of name=value
            found += re.findall(r'="?([^\s,;"]+)', value)
    return found


def secrets_in_url(url: str) -> list[str]:
    """The password of an address, and the keys in its query."""
    # Not `urlsplit`, which raises on the very addresses that errors are about.
    address, _, query = url.partition("?")
    login = address.split("://", 1)[-1].partition("/")[0].rpartition("@")[0]
    found = _login(*map(unquote, login.split(":", 1)))
    for name, value in parse_qsl(query.replace("+", "%2B")):
        if re.search(_SECRET_NAME, name) or len(value) >= 24:
            found.append(value)
    return found


def _login(user: str, password: str = "") -> list[str]:
    return [password or user]  # with no password, the user's name is a token


def scrub(text: str, secrets: Iterable[str]) -> str:
    """`text` without the secrets: whole, escaped, in Base64, cut short, or masked as in `sk-ab****yz`."""
    for secret in sorted(set(secrets), key=len, reverse=True):
        if len(secret) < MIN_CHARS:
            continue
        encoded = binascii.b2a_base64(secret.encode("utf-8", "replace"), newline=False).decode().rstrip("=")
        text = text.replace(secret, REDACTED).replace(encoded, REDACTED)
        text = re.sub("".join(map(_spellings, secret)), REDACTED, text)
        if len(secret) > TELLING_CHARS:
            text = re.sub(rf"{re.escape(secret[:TELLING_CHARS])}[\w+/=~-]*", REDACTED, text)
        start, end = re.escape(secret[:3]), re.escape(secret[-3:])
        text = re.sub(rf"({start}[\w-]{{0,20}})?(?<!\*)\*{{3,300}}[\w-]{{0,8}}{end}", REDACTED, text)
    return text


def _spellings(char: str) -> str:
    """A pattern for one character as JSON, a URL or HTML may write it, also when escaped twice."""
    code = ord(char)
    percent = "".join(f"%(?:25)?{byte:02x}" for byte in char.encode("utf-8", "replace"))
    escapes = [rf"\\{{1,4}}u{code:04x}", percent, f"&#0*{code};", f"&#x0*{code:x};"]
    if not char.isalnum():
        escapes.append(rf"\\{{1,7}}{re.escape(char)}")
    if char in _ENTITIES:
        escapes.append(f"&{_ENTITIES[char]};")
    if char in " +":  # a query writes the one for the other
        escapes.append("[ +]")
    return f"(?:{re.escape(char)}|(?i:{'|'.join(escapes)}))"
