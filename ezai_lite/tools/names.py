"""Names that every vendor accepts: up to 64 ASCII letters, digits, `_` or `-`, led by a letter or `_`."""

from __future__ import annotations

import zlib
from collections.abc import Container

MAX_NAME_CHARS = 64


def safe_name(text: str, taken: Container[str] = ()) -> str:
    """`text` if it is valid and free; otherwise a valid likeness that ends in a checksum of `text`.

    The checksum keeps `files.read` and `files/read` apart whatever their order, so that a saved call still
    names the same tool after a server has changed its list.
    """
    stem = "".join([char if char.isascii() and (char.isalnum() or char == "-") else "_" for char in text])
    if not stem or stem[0] in "-0123456789":
        stem = "_" + stem
    name, checksum = stem[:MAX_NAME_CHARS], 0
    if name == text and name not in taken:
        return name
    while True:
        checksum = zlib.crc32(text.encode("utf-8", "surrogatepass") + b".", checksum)
        name = f"{stem[: MAX_NAME_CHARS - 9]}_{checksum:08x}"
        if name not in taken:
            return name
