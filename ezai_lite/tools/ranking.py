"""Ranks tools by the words that they share with a query: BM25 over three weighted fields.

Endings and synonyms are English. Other languages match by whole words, or by pairs of characters where
they are written without spaces.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class Document(NamedTuple):
    """What is searched of one tool. `details` is the text of its parameters."""

    name: str
    description: str
    details: str


_FIELD_WEIGHTS = (3.0, 1.0, 0.3)  # in the order of Document's fields
_SATURATION = 1.5  # BM25's k1: how soon more mentions of a word stop counting
_LENGTH_EFFECT = 0.6  # BM25's b: how much less a mention counts in a long text
_SYNONYM_WEIGHT = 0.6

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+)")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ENDING = re.compile(r"(?<=\w{3})(?:ions?|ings?|ed|es|(?<!s)s|e)$")
_FILLER = """
a about an and any are as at be been by can could did do does for from has have how i if in into is it its
just me my of on or our please s should so some that the their them there these this those to us was we were
what when where which who will with would you your
"""
_FILLER_WORDS = frozenset(_FILLER.split())
# People and tools use different words for the commonest actions and things.
_SYNONYMS = """
create add new make
delete remove drop erase forget uninstall
get read fetch show retrieve view display
list show all
search find look lookup query locate
update edit change modify set rename
send post write tell
run execute exec evaluate
stop cancel close kill end
open navigate visit go
directory folder dir
repository repo
image picture photo screenshot
issue ticket bug
user person people member
"""


def words(text: str) -> list[str]:
    """The words of prose, or of a name in any letter case, without those that say nothing."""
    found = [pair or word for pair, word in _WORD.findall(_HUMP.sub(" ", text).casefold())]
    return [word for word in found if word not in _FILLER_WORDS]


def _stem(word: str) -> str:
    """The same text for "create", "created" and "creation". It need not be a word."""
    stem = _ENDING.sub("", word)
    stem = re.sub(r"(?<=\w\w)([a-z])\1$", r"\1", stem)  # "running" has left "runn"
    return re.sub("y$", "i", stem)  # as "entries" has left "entri"


class Ranking:
    """An index of documents, made once."""

    def __init__(self, documents: Iterable[Document]) -> None:
        fields = {each.name: [self._stems(text) for text in each] for each in documents}
        self._names = list(fields)
        self._mentions: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for number, weight in enumerate(_FIELD_WEIGHTS):
            total = sum(len(each[number]) for each in fields.values())
            for name, each in fields.items():
                for stem, count in Counter(each[number]).items():
                    length = len(each[number]) * len(fields) / total
                    self._mentions[stem][name] += weight * count / (1 + _LENGTH_EFFECT * (length - 1))
        self._synonyms: dict[str, set[str]] = defaultdict(set)
        for line in _SYNONYMS.splitlines():
            group = list(map(_stem, line.split()))
            for stem in group:
                self._synonyms[stem].update(group)

    @staticmethod
    def _stems(text: str) -> list[str]:
        # Both ways, so that "GitHub" meets "github", and "createIssue" meets "create issue".
        split = words(text)
        whole = set(words(text.lower())).difference(split)
        return list(map(_stem, [*split, *whole]))

    def best(self, query: str) -> list[str]:
        """The names that match at all, best first. Ties keep the order in which they were given."""
        scores: dict[str, float] = defaultdict(float)
        for stem in sorted(set(self._stems(query))):
            # A word counts once for a tool: by itself or by its best synonym.
            matches = self._scores(stem)
            for synonym in self._synonyms.get(stem, ()):
                for name, score in self._scores(synonym).items():
                    matches[name] = max(matches.get(name, 0), score * _SYNONYM_WEIGHT)
            for name, score in matches.items():
                scores[name] += score
        for word in re.findall(r"[\w-]+", query):
            if word in self._names and (word == query.strip() or not word.isalpha()):
                scores[word] = math.inf  # asked for by name
        return sorted((name for name in self._names if name in scores), key=lambda name: -scores[name])

    def _scores(self, stem: str) -> dict[str, float]:
        mentions = self._mentions.get(stem, {})
        rarity = math.log(1 + (len(self._names) - len(mentions) + 0.5) / (len(mentions) + 0.5))
        return {name: rarity * count / (count + _SATURATION) for name, count in mentions.items()}
