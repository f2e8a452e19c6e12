"""Ranks tools by the words that they share with a query: BM25 over three weighted fields.

Endings and synonyms are English. Other languages match by whole words, or by pairs of characters where
they are written without spaces.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from ..core.tuples import NamedTuple


class Document(NamedTuple):
    """What is searched of one tool. `details` is the text of its parameters."""

    name: str
    description: str
    details: str


_FIELD_WEIGHTS = (2.0, 1.0, 0.5)  # in the order of Document's fields
_SATURATION = 1.2  # BM25's k1: how soon more mentions of a word stop counting
_LENGTH_EFFECT = 0.4  # BM25's b: how much less a mention counts in a long text
_RELATED_WEIGHT = 0.8
_PREFIX_CHARS = 4
_IMPLIED_WEIGHT = 0.8
_WHOLE_NAME_BONUS = 0.5  # for a tool with no word in its name that the query lacks; less if it has some
_TERM_NAMES = 3  # two words that stand together in this many names are a term, which may go by its initials

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+)")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ENDING = re.compile(r"(?<=\w{3})(?:(?<=\w{5})ions?|ings?|ed|es|(?<!s)(?<!new)s|e)$")
_FILLER = """
a about also am an and any anybody anyone anything are as at be been being but by can could did do does
everyone everything for from had has have he her here him his how i if in into is it its just me my no not of
on or our please s she should so some someone something than that the their them then there these they this
those to too us very was we were what when where which who will with would you your
"""
_FILLER_WORDS = frozenset(_FILLER.split())
# People and tools use different words for the commonest actions and things.
_SYNONYMS = """
create add new make append insert
delete remove drop erase forget uninstall clear
get read fetch show retrieve view display see
list show all
search find look lookup query locate
update edit change modify set rename patch fix
send post write tell
write save store
run execute exec evaluate
stop cancel close kill end
open navigate visit go
select choose pick switch
describe details info information metadata
compare diff difference
link connect relation
reply answer respond
sum total plus
directory folder dir
repository repo
image picture photo screenshot
issue ticket bug
user person people member account
page site website tab
web internet online google
remember memory recall
size space large big
"""
# What the form of a request says without a word for it.
_IMPLIED = {
    r"\w\.(txt|md|pdf|csv|json|ya?ml|log|png|jpe?g|docx?|xlsx?|py|js|ts|html)\b|\breadme\b": "file",
    r"https?://|\w\.(com|org|net|io)\b": "url",
    r"(^|\s)#[a-z]": "channel",
    r"^(which|who|are there|what \w+ (\w+ )?are)\b": "list",
    r"^(what|when|where|why|how)\b": "get",
}


def words(text: str) -> list[str]:
    """The words of prose, or of a name in any letter case, without those that say nothing."""
    found = [pair or word for pair, word in _WORD.findall(_HUMP.sub(" ", text).casefold())]
    return [word for word in found if word not in _FILLER_WORDS]


def _stem(word: str) -> str:
    """The same text for "create", "created" and "creation". It need not be a word."""
    stem = _ENDING.sub("", word)
    stem = re.sub(r"(?<=\w\w)([a-z])\1$", r"\1", stem)  # "running" has left "runn"
    return re.sub("y$", "i", stem)  # as "entries" has left "entri"


def _stems(text: str) -> list[str]:
    # Both ways, so that "GitHub" meets "github", and "createIssue" meets "create issue".
    split = words(text)
    whole = sorted(set(words(text.lower())).difference(split))
    return list(map(_stem, [*split, *whole]))


class Ranking:
    """An index of documents, made once."""

    def __init__(self, documents: Iterable[Document]) -> None:
        fields = {each.name: [_stems(text) for text in each] for each in documents}
        self._names = list(fields)
        self._name_stems = {name: set(map(_stem, words(name))) for name in fields}
        pairs = Counter(pair for name in fields for pair in zip(words(name), words(name)[1:]))
        self._terms = {  # of two with the same initials, the commoner comes last and stays
            (first[0] + second[0]).upper(): f"{first} {second}"
            for (first, second), count in reversed(pairs.most_common())
            if count >= _TERM_NAMES
        }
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

    def _query_stems(self, query: str) -> set[str]:
        stems: set[str] = set()
        for word in re.findall(r"[^\W_]+", query):
            stems.update(map(_stem, words(self._terms.get(word.removesuffix("s"), ""))))
            if _stem(word.casefold()) in self._mentions:
                word = word.casefold()  # "JavaScript" counts once, not as three words
            stems.update(map(_stem, words(word)))
        return stems

    def best(self, query: str) -> list[str]:
        """The names that match at all, best first. Ties keep the order in which they were given."""
        scores: dict[str, float] = defaultdict(float)
        stems = self._query_stems(query)
        for stem in sorted(stems):
            for name, score in self._scores(stem).items():
                scores[name] += score
        implied = {word for sign, word in _IMPLIED.items() if re.search(sign, query, re.IGNORECASE)}
        for stem in sorted(set(map(_stem, implied)) - stems):
            stems.add(stem)
            for name, score in self._scores(stem).items():
                scores[name] += score * _IMPLIED_WEIGHT
        # Of `get_order` and `get_order_history`, a query that says nothing of history means the first.
        meant = stems.union(*(self._synonyms.get(stem, ()) for stem in stems))
        for name in scores:
            if own := self._name_stems[name]:
                scores[name] *= 1 + _WHOLE_NAME_BONUS * len(own & meant) / len(own)
        for word in re.findall(r"[\w-]+", query):
            if word in self._names and (word == query.strip() or not word.isalpha()):
                scores[word] = math.inf  # asked for by name
        return sorted((name for name in self._names if name in scores), key=lambda name: -scores[name])

    def _scores(self, stem: str) -> dict[str, float]:
        """What one word of a query adds for each tool. It counts once: by itself, or by a related word."""
        related = set(self._synonyms.get(stem, ()))
        if len(stem) >= _PREFIX_CHARS:  # "config" and "configuration"
            longer = (known for known in self._mentions if known.startswith(stem))
            related.update(longer, (stem[:end] for end in range(_PREFIX_CHARS, len(stem))))
        scores: dict[str, float] = {}
        # The related words are rated as one, or a rare synonym of a common word would outweigh the word.
        for stems, weight in ({stem}, 1.0), ({stem, *related}, _RELATED_WEIGHT):
            mentions: Counter[str] = Counter()
            for each in sorted(stems):
                mentions.update(self._mentions.get(each, {}))
            rarity = math.log(1 + (len(self._names) - len(mentions) + 0.5) / (len(mentions) + 0.5))
            for name, count in mentions.items():
                scores[name] = max(scores.get(name, 0), weight * rarity * count / (count + _SATURATION))
        return scores
