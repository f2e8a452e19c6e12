"""A CA bundle as one file for each root, so that a cold start parses the root that it needs and not all 120.

OpenSSL finds a root in such a folder by a hash of its subject. `openssl rehash` would name the files, but
Windows lacks that program and macOS that command, and Python's `ssl` does not give the hash.
"""

from __future__ import annotations

import hashlib
import re
import ssl
from collections import Counter
from pathlib import Path

from ..transport.adapter import roots_folder
from .vendor import write_folder

_BLOCK = re.compile(r"-----BEGIN .*?-----END [^-]*-----", re.DOTALL)
_UTF8, _SEQUENCE, _SET, _VERSION = 0x0C, 0x30, 0x31, 0xA0
# The types of text in a name, by their tag.
_ENCODINGS = {
    **dict.fromkeys([0x13, 0x14, 0x16, 0x1A], "latin-1"),
    _UTF8: "utf-8",
    0x1C: "utf-32-be",
    0x1E: "utf-16-be",
}


def split_bundle(bundle: Path) -> None:
    """Write the folder beside `bundle`. One that holds anything but certificates is left to be read whole."""
    files, seen = {}, Counter[str]()
    try:
        for root in _BLOCK.findall(bundle.read_text("latin-1")):
            name = _subject_hash(ssl.PEM_cert_to_DER_cert(root))
            files[f"{name}.{seen[name]}"] = f"{root}\n".encode("latin-1")
            seen[name] += 1
    except (OSError, IndexError, ValueError):
        return
    write_folder(roots_folder(str(bundle)), files)


def _subject_hash(certificate: bytes) -> str:
    [(_, whole)] = _read(certificate)
    fields = [body for tag, body in _read(_read(whole)[0][1]) if tag != _VERSION]
    subject = fields[4]  # after the serial number, the algorithm, the issuer and the dates
    canonical = b"".join(
        _write(_SET, b"".join(sorted(_canonical(attribute) for _, attribute in _read(group))))
        for _, group in _read(subject)
    )
    return hashlib.sha1(canonical, usedforsecurity=False).digest()[3::-1].hex()


def _canonical(attribute: bytes) -> bytes:
    """Names are compared as UTF-8, whatever their ASCII case and spacing."""
    kind, (tag, value) = _read(attribute)
    if tag in _ENCODINGS:
        tag, value = _UTF8, b" ".join(value.decode(_ENCODINGS[tag]).encode().lower().split())
    return _write(_SEQUENCE, _write(*kind) + _write(tag, value))


def _read(der: bytes) -> list[tuple[int, bytes]]:
    """The tag and the body of each value in a row of them."""
    values = []
    while der:
        start, size = 2, der[1]
        if size > 127:  # it then says how many bytes the size has
            start += size - 128
            size = int.from_bytes(der[2:start], "big")
        values.append((der[0], der[start : start + size]))
        der = der[start + size :]
    return values


def _write(tag: int, body: bytes) -> bytes:
    if len(body) <= 127:
        return bytes([tag, len(body)]) + body
    size = len(body).to_bytes((len(body).bit_length() + 7) // 8, "big")
    return bytes([tag, 128 + len(size)]) + size + body
