"""Streamed arguments that do not add up to one JSON value: repeats, placeholders, or several calls."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from itertools import accumulate

_decoder = json.JSONDecoder(strict=False)


def untangled(pieces: list[str], named: Collection[int], has_id: bool) -> list[str]:
    """The arguments of each call in `pieces`. Those at the places in `named` came with a tool's name."""
    values = list(_values(pieces))
    real = [value for value in values if _canonical(value[2]) not in ("{}", "null")]
    if not real and has_id:
        return [values[0][2]]
    kept: list[str] = []
    in_pieces = False
    for first, last, text in real or values:
        # With no id to go by, the same arguments are a repeat only if they first came in pieces.
        may_repeat = has_id or in_pieces or first not in named
        if may_repeat and any(_repeats(text, earlier) for earlier in kept):
            continue
        # Unless something says that these are two calls, the model hears that it is no JSON.
        if kept and first not in named:
            return ["".join(pieces)]
        kept.append(text)
        in_pieces = last > first
    return kept


def _values(pieces: list[str]) -> Iterator[tuple[int, int, str]]:
    """Cut the pieces into JSON values, each with its first and last piece. The last may be no JSON."""
    whole = "".join(pieces)
    starts = [0, *accumulate(map(len, pieces))]
    first = 0
    while first < len(pieces):
        if pieces[first].isspace():
            first += 1
            continue
        last = _end_of_value(whole, starts, first)
        if last is not None:
            yield first, last, whole[starts[first] : starts[last + 1]]
            first = last + 1
            continue
        again = _begun_again(pieces, first)
        if again is None:
            yield first, len(pieces) - 1, whole[starts[first] :]
            return
        first = again


def _end_of_value(whole: str, starts: list[int], first: int) -> int | None:
    """The piece with which the value that begins at piece `first` ends, if it ends with a piece at all."""
    rest = whole[starts[first] :].lstrip()
    try:
        end = len(whole) - len(rest) + _decoder.raw_decode(rest)[1]
    except (ValueError, RecursionError):
        return None
    last = next(at for at in range(first, len(starts)) if starts[at + 1] >= end)
    return None if whole[end : starts[last + 1]].strip() else last


def _begun_again(pieces: list[str], first: int) -> int | None:
    """The piece that repeats all that came from piece `first` on, and so replaces it."""
    so_far, again = pieces[first], None
    for at in range(first + 1, len(pieces)):
        if pieces[at].startswith(so_far) and (again is None or _canonical(so_far) is None):
            so_far, again = pieces[at], at
        elif again is None:
            so_far += pieces[at]
        else:
            break
    return again


def _canonical(text: str) -> str | None:
    """One spelling for each JSON value, or `None` for text that is no JSON."""
    try:
        return json.dumps(_decoder.decode(text), sort_keys=True)
    except (ValueError, RecursionError):
        return None


def _repeats(text: str, earlier: str) -> bool:
    """Whether `text` is the value `earlier` again, or a start on sending it again."""
    canonical = _canonical(text)
    return earlier.startswith(text) if canonical is None else canonical == _canonical(earlier)
