"""The files that people write: UTF-8, with or without a byte-order mark, with any line ends."""

from __future__ import annotations

import io
import os
from contextlib import suppress

from .errors import ConfigError

MAX_TEXT_BYTES = 1_000_000


def decode(data: bytes, origin: str) -> str:
    if len(data) > MAX_TEXT_BYTES:
        raise ConfigError(f"{origin}: over the limit of {MAX_TEXT_BYTES:,} bytes")
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    raise ConfigError(f"{origin}: not UTF-8 text, or it holds a NUL; save it as UTF-8")


def read_text(path: str, origin: str) -> str:
    """A regular file only: opening a pipe would block."""
    if not os.path.isfile(path):
        raise ConfigError(f"{origin}: no such file")
    try:
        with open(path, "rb") as file:
            return decode(file.read(MAX_TEXT_BYTES + 1), origin)
    except OSError as error:
        raise ConfigError(f"{origin}: cannot be read: {error.strerror}") from None
