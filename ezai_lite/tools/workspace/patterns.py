"""Patterns of paths, written as in `.gitignore`.

One without a slash matches a name at any depth; one with a slash starts at the top. A folder that matches
takes in all that is below it. Letter case is ignored, since many file systems ignore it too.
"""

from __future__ import annotations

import fnmatch
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

Parts = tuple[str, ...]  # a path below the workspace's folder, split at its slashes


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


class Patterns:
    """Matches a path if any of its patterns does."""

    def __init__(self, patterns: Iterable[str]) -> None:
        names = []
        self._exact: set[Parts] = set()
        self._anchored: list[list[str]] = []
        for pattern in map(_fold, patterns):
            steps = [step for step in pattern.split("/") if step not in ("", ".")]
            if steps and "/" not in pattern.rstrip("/"):
                names.append(steps[0])
            elif not re.search(r"[*?[]", pattern):
                self._exact.add(tuple(steps))
            else:
                self._anchored.append(steps)
        self._names = re.compile("|".join(map(fnmatch.translate, names)) or "(?!)")
        self._is_empty = not (names or self._exact or self._anchored)
        self._match_folder = lru_cache(maxsize=256)(self.match)  # a walk asks about one folder many times

    def match(self, parts: Parts) -> bool:
        """Whether this path, or a folder that it lies in, matches."""
        if not parts or self._is_empty:
            return () in self._exact
        if self._match_folder(parts[:-1]) or self._names.match(_fold(parts[-1])):
            return True
        if not (self._exact or self._anchored):
            return False
        folded = tuple(_fold("/".join(parts)).split("/"))
        return folded in self._exact or any(_starts_with(folded, steps) for steps in self._anchored)


def _starts_with(parts: Parts, steps: list[str]) -> bool:
    reached = {0}  # how many parts the steps so far can have used up
    for step in steps:
        if step == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatch.fnmatchcase(parts[at], step)}
        if not reached:
            return False
    return True
