"""What a name that is not known may have meant."""

from __future__ import annotations

from collections.abc import Iterable


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    import difflib  # only a mistake needs it

    spellings = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word[:80].lower(), spellings, 1)
    return f"did you mean {spellings[near[0]]!r}?" if near else None


def suggest(word: str, known: Iterable[str]) -> str:
    """The likeliest of `known`, or else a list of them."""
    names = list(known)
    return did_you_mean(word, names) or (
        f"choose from {', '.join(names[:30])}" if names else "there are none"
    )
