"""Puts streamed calls together, so that they come out the same however a server splits or repeats them.

Servers repeat ids and names, give every call one index or none, split a name, open with a placeholder `{}`,
send all the arguments so far in each piece, or close with the whole call over again. So a fragment is first
given to the draft that it belongs to, and a draft's pieces are read only once the stream has ended.
`Reply.call` then drops a call whose id, name and arguments it already has.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import Any

_decoder = json.JSONDecoder(strict=False)


class Draft:
    """The fragments of what looks like one call. It may prove to hold several."""

    def __init__(self, index: Any = None, id: Any = None) -> None:
        self.index = index
        self.id = id
        self.name = ""
        self.extra: Any = None  # what the format wants sent back with the call
        self._pieces: list[str] = []
        self._named: set[int] = set()  # the pieces that came with a name, and so may begin another call

    def extend(self, arguments: Any, *, named: bool = False) -> None:
        """Add a piece of the arguments: JSON text, or a value that the server has already parsed."""
        if arguments is None or arguments == "":
            return
        if named:
            self._named.add(len(self._pieces))
        self._pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))

    @property
    def empty(self) -> bool:
        return not self._pieces

    @property
    def complete(self) -> bool:
        """Whether the arguments so far end in a whole value."""
        return not self.empty and _canonical(self.arguments()[-1]) is not None

    def arguments(self) -> list[str]:
        """The arguments of each call in this draft, as text. There is at least one."""
        whole = "".join(self._pieces)
        if len(self._pieces) < 2 or _canonical(whole) is not None:
            return [whole]
        values = list(_values(self._pieces))
        real = [value for value in values if _canonical(value[2]) not in ("{}", "null")]
        if not real and self.id:
            return [values[0][2]]
        kept: list[str] = []
        in_pieces = False
        for first, last, text in real or values:
            # With no id to go by, the same arguments are a repeat only if they first came in pieces.
            may_repeat = self.id or in_pieces or first not in self._named
            if may_repeat and any(_repeats(text, earlier) for earlier in kept):
                continue
            if kept and first not in self._named:
                return [whole]  # nothing says that these are two calls, so the model hears that it is no JSON
            kept.append(text)
            in_pieces = last > first
        return kept


class Assembler:
    """The calls of one streamed reply. `offered` holds the names of the request's tools."""

    def __init__(self, offered: Collection[str]) -> None:
        self._offered = offered
        self._drafts: list[Draft] = []
        self._by_index: dict[Any, Draft] = {}

    def add(self, index: Any, id: Any, name: str, arguments: Any, extra: Any = None) -> None:
        """Take one fragment. Any of its fields may be missing."""
        draft = self._owner(index, id, name, arguments)
        if draft and name and draft.name:
            longer = self._continued_name(draft, name)
            if longer is None:
                draft = None
            else:
                draft.name = longer
        if draft is None:
            if not (id or name or arguments):
                return
            draft = Draft(index)
            self._drafts.append(draft)
        self._by_index[index] = draft
        draft.id = draft.id or id
        draft.name = draft.name or name
        draft.extra = extra or draft.extra
        draft.extend(arguments, named=bool(name))

    def calls(self) -> Iterator[tuple[Draft, str]]:
        """Each call's draft and arguments, in order."""
        filled = {(str(draft.id), draft.name) for draft in self._drafts if draft.id and not draft.empty}
        for draft in self._drafts:
            if draft.empty and (str(draft.id), draft.name) in filled:
                continue  # only the call's heading, sent again
            for arguments in draft.arguments():
                yield draft, arguments

    def _owner(self, index: Any, id: Any, name: str, arguments: Any) -> Draft | None:
        """The draft that a fragment belongs to, or `None` if it begins one."""
        here = self._by_index.get(index)
        if here and (not id or not here.id or id == here.id):
            return here
        with_id = [draft for draft in self._drafts if id and draft.id == id]
        for draft in reversed(with_id):
            if draft.index == index:  # every call has this index, so only the id tells them apart
                return draft
        if not self._drafts:
            return None
        # Some servers give each fragment a new id, or a new index.
        likely = with_id[-1] if with_id else here or self._drafts[-1]
        if not name and (here or with_id):
            return likely
        in_the_middle = isinstance(arguments, str) and arguments.lstrip()[:1] not in ("", "{")
        if in_the_middle and name in ("", likely.name) and not (likely.empty or likely.complete):
            return likely
        if arguments and not (id or name) and likely.empty:
            return likely
        return None

    def _continued_name(self, draft: Draft, name: str) -> str | None:
        """The draft's name once `name` is added to it, or `None` if `name` is that of another call."""
        joined = draft.name + name
        known = draft.name in self._offered
        if name == draft.name and (known or not self._offered):
            return name
        leads_to_a_tool = any(tool.startswith(joined) for tool in self._offered)
        if leads_to_a_tool and not (known and name in self._offered and draft.complete):
            return joined
        if name == draft.name:
            return name
        if draft.complete or (known and name in self._offered and not name.startswith(draft.name)):
            return None
        return name if name.startswith(draft.name) else joined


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
