"""The words of a command that are not flags. DIR may be left out where that is unambiguous."""

from __future__ import annotations

import os
import re
from argparse import Namespace

from ..core.spelling import did_you_mean
from ..loader.folder import is_agent


def assign(args: Namespace, words: list[str]) -> str:
    """Give `words` their places in `args`. Returns what is wrong with them, if anything is."""
    places = [name for name in ("prompt", "run_id", "server") if name in args]
    if _omits_directory(words, places, args.command):
        words = [".", *words]
    if not words:
        return "the following arguments are required: DIR (the current directory is not an agent's)"
    args.directory, *rest = words
    if places == ["prompt"]:
        args.prompt = rest
    elif len(rest) > len(places):
        return f"unrecognized arguments: {' '.join(rest[len(places) :])}"
    elif rest:
        setattr(args, places[0], rest[0])
    elif places and args.command != "runs":
        return f"the following arguments are required: {places[0].removesuffix('_id').upper()}"
    return ""


def _omits_directory(words: list[str], places: list[str], command: str) -> bool:
    if command == "init":
        return not words
    if not is_agent("."):
        return False
    if places == ["prompt"]:
        words = [word for word in words if word != "-"]
    # With two words, the first may be a directory's name mistyped, and the run would go to the wrong agent.
    return not words or (len(words) == 1 and bool(places) and not _may_be_directory(words[0]))


def _may_be_directory(word: str) -> bool:
    if os.path.isdir(word) or os.path.isfile(word) or re.fullmatch(r"[.~]\S*|\S*[/\\]\S*", word):
        return True
    agents = [name for name in os.listdir(".") if os.path.isdir(name) and is_agent(name)]
    return did_you_mean(word, agents) is not None
