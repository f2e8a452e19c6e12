"""The words of a command that are not flags. DIR may be left out where that is unambiguous."""

from __future__ import annotations

import os
import re
from argparse import Namespace

from ..core.spelling import did_you_mean
from ..core.tuples import NamedTuple
from ..loader.folder import is_agent


class Place(NamedTuple):
    """A positional that follows DIR."""

    name: str
    label: str
    is_required: bool
    takes_many: bool


def assign(args: Namespace, places: list[Place], more: list[str]) -> str:
    """Put the words that argparse collected, and `more`, in their places. Returns what is wrong, or ""."""
    words = [args.directory]
    for place in places:
        value = getattr(args, place.name)
        words += (value or []) if place.takes_many else [value]
    words = [word for word in [*words, *more] if word is not None]
    if _omits_directory(words, places, args.command):
        words = [".", *words]
    if not words:
        return "the following arguments are required: DIR (the current directory is not an agent's)"
    args.directory, *rest = words
    for place in places:
        if place.is_required and not rest:
            return f"the following arguments are required: {place.label}"
        if place.takes_many:
            setattr(args, place.name, rest)
            rest = []
        elif rest:
            setattr(args, place.name, rest.pop(0))
    return f"unrecognized arguments: {' '.join(rest)}" if rest else ""


def _omits_directory(words: list[str], places: list[Place], command: str) -> bool:
    if command == "init":
        return not words
    if not is_agent("."):
        return False
    if command == "run":
        words = [word for word in words if word != "-"]
    if not words:
        return True
    # With two words, the first may be a directory's name mistyped, and the run would go to the wrong agent.
    if len(words) > 1 or not places:
        return False
    if command != "run" and os.path.isfile(words[0]):  # as in `ezai batch tickets.txt`
        return os.path.basename(words[0]) not in ("agent.yaml", "agent.yml")
    return not _may_be_directory(words[0])


def _may_be_directory(word: str) -> bool:
    if os.path.isdir(word) or os.path.isfile(word) or re.fullmatch(r"[.~]\S*|\S*[/\\]\S*", word):
        return True
    agents = [name for name in os.listdir(".") if os.path.isdir(name) and is_agent(name)]
    return did_you_mean(word, agents) is not None
