"""Puts streamed calls together, so that they come out the same however a server splits or repeats them.

Servers repeat ids and names, give every call one index or none, split a name, open with a placeholder `{}`,
send all the arguments so far in each piece, or close with the whole call over again. So a fragment is first
given to the draft that it belongs to, and a draft's pieces are read only once the stream has ended.
`Reply.call` then drops a call whose id, name and arguments it already has.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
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
        return not self.empty and _is_json(self.arguments()[-1])

    def arguments(self) -> list[str]:
        """The arguments of each call in this draft, as text. There is at least one."""
        whole = "".join(self._pieces)
        if len(self._pieces) < 2 or _is_json(whole):
            return [whole]
        from .repeats import untangled

        return untangled(self._pieces, self._named, bool(self.id))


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


def _is_json(text: str) -> bool:
    try:
        _decoder.decode(text)
    except (ValueError, RecursionError):
        return False
    return True
