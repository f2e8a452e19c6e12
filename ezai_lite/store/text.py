"""Text as our back ends keep it: UTF-8 bytes, so any Python string comes back and keys sort by code point."""

from __future__ import annotations

from ..core.errors import StoreError

MAX_NAME_BYTES = 2600  # of a log, or a space and a key together; a PostgreSQL index entry holds 2,704


def encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise StoreError(f"a store keeps text, not {type(text).__name__}; convert it with str()")
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    try:
        return str(data, "utf-8", "surrogatepass")
    except (TypeError, UnicodeDecodeError):
        raise StoreError("the store holds a value that it did not write; restore it from a backup") from None


def encode_name(text: str, space: str = "") -> bytes:
    """The name of a log or a space, or a key in `space`, which is about to be written."""
    name, room = encode(text), MAX_NAME_BYTES - len(encode(space))
    if len(name) > room:
        raise StoreError(
            f"the id or key {text[:40]!r}... takes {len(name)} bytes; a store has room for {room}"
        )
    return name
