"""Text that is valid YAML, but not what its writer meant. No message quotes it, since it may be a secret."""

from __future__ import annotations

import re
import unicodedata

from ..core.yaml_text import Node
from .faults import Faults

_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb"
# What word processors and web pages put in place of a hyphen, or hide between letters.
_LOOKALIKE = re.compile("[\u00ad\u200b\u2060\ufeff\u2010-\u2014\u2212]")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_CONTROL_ESCAPES = "0abefvNLP"
_WINDOWS_PATH = re.compile(r'"(?:[A-Za-z]:|\.\.?|~|[\w.-]+(?=\S*\.\w+"))\\[nrt]')
# People put a space after the # of a comment. Without one, it is more likely #ops or #12.
_TAG = re.compile(r"[ \t]+#[^\s#]| # [0-9]+\b")


def check_text(node: Node, key: str, where: str, faults: Faults, *, prose: bool) -> None:
    """Report what went amiss in a scalar. `prose` is free text, as opposed to a name, a path or an id."""
    if node.source.startswith('"'):
        _check_escapes(node.source, key, where, faults)
    if prose and _TAG.match(node.rest_of_line):
        problem = f"' #' starts a comment, so {key} ends there; put the whole text in quotes to keep the rest"
        faults.warn(where, problem)
    text = node.text
    if text and node.source == text and text[0] in _CURLY_QUOTES and text[-1] in _CURLY_QUOTES:
        report = faults.warn if prose else faults.flaw
        report(where, f"{key} is in curly quotes, which become part of it; use straight ones")
    elif not prose and (found := _LOOKALIKE.search(text)):
        name = f"U+{ord(found[0]):04X} ({unicodedata.name(found[0]).lower()})"
        faults.warn(where, f"{key} holds {name}, as pasted text may; type it again")


def _check_escapes(source: str, key: str, where: str, faults: Faults) -> None:
    suspects = _CONTROL_ESCAPES
    if _WINDOWS_PATH.match(source):
        suspects += "nrt"
    for letter in _ESCAPE.findall(source):
        if letter in suspects:
            meaning = "a backspace" if letter == "b" else "a control character"
            problem = f"in double quotes, \\{letter} is {meaning}; put {key} in single quotes"
            faults.flaw(where, problem)
            return
