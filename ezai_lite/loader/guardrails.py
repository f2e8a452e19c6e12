"""The entries of `guardrails` and `output_guardrails`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .. import guardrails
from .faults import Faults
from .forms import Entry
from .toolbox import Toolbox

_READY = {"EMAIL": guardrails.EMAIL, "CARD": guardrails.CARD, "API_KEY": guardrails.API_KEY}
_ALIASES = {"EMAIL_ADDRESS": "EMAIL", "E_MAIL": "EMAIL", "CREDIT_CARD": "CARD", "CARD_NUMBER": "CARD"}
# Kinds of data that other libraries have a pattern for, and we do not.
_OTHER_KINDS = ("PHONE", "PHONE_NUMBER", "SSN", "IBAN", "IP", "IP_ADDRESS", "URL", "NAME", "ADDRESS", "PII")


def read_guardrails(entry: Entry, toolbox: Toolbox) -> Iterator[Any]:
    """The guardrails of one entry: a ready one's name, a map of ready ones, or a function in `tools/`."""
    faults = toolbox.faults
    if entry.value == "redact":
        yield guardrails.redact()
    elif isinstance(entry.value, dict):
        if entry.whole and not entry.value:
            faults.add(entry.where, "this guardrail needs a value, as in 'max_chars: 4000'")
        for name, given in entry.value.items():
            with faults.at(given.where):
                if name == "max_chars":
                    yield guardrails.max_chars(given.value)
                elif given.value is True:
                    yield guardrails.redact()
                elif given.value is not False:
                    make: Any = guardrails.redact if name == "redact" else guardrails.blocklist
                    yield make(*[each for item in given.value for each in _patterns(name, item, faults)])
    elif "." in entry.value:
        yield toolbox.find(entry)
    else:
        ready = "'redact', 'max_chars: N', 'blocklist: [PATTERN]'"
        problem = f"no guardrail {entry.value!r:.80}; write {ready}, or FILE.NAME for a function in tools/"
        faults.add(entry.where, problem)


def _patterns(guardrail: str, entry: Entry, faults: Faults) -> list[str | re.Pattern[str]]:
    """The ready patterns that an entry names, or else its text, which is a regular expression."""
    text: str = entry.value
    kinds = [_kind(word) for word in text.split(",")]
    if all(kind in _READY for kind in kinds):
        # A block list is mostly plain words, and "card" may well be one of them.
        if guardrail == "redact" or text.removeprefix("guardrails.").isupper():
            return [_READY[kind] for kind in kinds]
        faults.warn(entry.where, f"this blocks the word itself; for the ready pattern, write {kinds[0]}")
    elif kinds[0] in _OTHER_KINDS and (guardrail == "redact" or text.isupper()):
        problem = f"this matches the word {text!r:.80} itself; the ready patterns are {', '.join(_READY)}"
        faults.warn(entry.where, problem)
    elif re.fullmatch(r"[\w-]+(, [\w-]+)+", text):
        faults.warn(entry.where, "this is one pattern, commas and all; for several, write [one, two]")
    elif re.fullmatch(r"/.+/[gimsu]+|r(['\"]).+\1", text):
        faults.warn(entry.where, "write the pattern alone, in single quotes, without /.../i or r'...'")
    return [text]


def _kind(word: str) -> str:
    """`guardrails.EMAIL`, `emails` and `e-mail` are all EMAIL."""
    name = re.sub("[ -]", "_", word.strip().removeprefix("guardrails.")).upper()
    if not name.endswith("SS"):
        name = re.sub("(?<=SS)ES$|S$", "", name)
    return _ALIASES.get(name, name)
