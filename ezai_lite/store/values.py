"""Reading and writing more of a back end's values than fit in one call."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence

from .backend import Backend, Put

_LARGEST_PAGE = 20_000
_PUTS_PER_COMMIT = 90  # DynamoDB takes 95
_NO_LOG = "none"


def digest(id: str | None) -> str:
    """Stands for an id in a key: short, of one length, and nobody's text."""
    return hashlib.sha256(ascii(id).encode()).hexdigest()[:16]


def scan(
    store: Backend, space: str, prefix: str = "", *, after: str = "", first_page: int = 1000
) -> Iterator[tuple[str, str]]:
    """The items, read as they are needed. Pages grow, since the default `page` reads the whole space."""
    size = min(first_page, _LARGEST_PAGE)
    while True:
        page = store.page(space, prefix, after, size)
        yield from page
        if len(page) < size:
            return
        after, size = page[-1][0], min(4 * size, _LARGEST_PAGE)


def deletions(store: Backend, space: str) -> list[Put]:
    """What empties a space."""
    return [(space, key, None) for key, _ in store.items(space)]


def commit_all(store: Backend, puts: Sequence[Put], *, erase: str | None = None) -> None:
    """Apply any number of puts, in order and in few commits. The last commit also erases the log `erase`."""
    split = max(0, len(puts) - _PUTS_PER_COMMIT)
    for start in range(0, split, _PUTS_PER_COMMIT):
        store.erase(_NO_LOG, puts[start : min(start + _PUTS_PER_COMMIT, split)])
    if puts or erase:
        store.erase(erase or _NO_LOG, puts[split:])
