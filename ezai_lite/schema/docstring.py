"""Splits a Google, Sphinx or NumPy docstring into its prose and what it says of each parameter.

Any text is a docstring: what is not recognised stays in the prose.
"""

from __future__ import annotations

import re
import textwrap

_PARAMETERS = {"args", "arguments", "parameters", "params", "attributes"}
_PARAMETERS |= {"keyword args", "keyword arguments", "other parameters"}
_SECTIONS = _PARAMETERS | {"returns", "return", "yields", "raises"}
_PARAMETER_FIELDS = {"param", "parameter", "arg", "argument", "key", "keyword", "ivar", "var"}
_FIELDS = _PARAMETER_FIELDS | {"type", "vartype", "return", "returns", "rtype", "raise", "raises", "yields"}

_REMARKS = {"Note", "NOTE", "Warning", "WARNING", "Important", "IMPORTANT", "Example"}
# "name (type): text", "name - text" or a bare name; also several names, a bullet, stars or backticks.
_NAME = r"[`*\\]*\w+[`*]*"
_ENTRY = (
    rf"(?:[-*+] +)?(?P<names>{_NAME}(?:, *{_NAME})*) *(?:\(.*?\))?"
    r"(?: *:| +--? | *[\u2013\u2014]|$)(?P<said>.*)"
)


def parse_docstring(text: str | None) -> tuple[str, dict[str, str]]:
    first, _, rest = (text or "").expandtabs().partition("\n")
    lines = [first.strip(), *textwrap.dedent("\n".join(rest.splitlines())).splitlines()]
    prose: list[str] = []
    notes, at = {}, 0
    while at < len(lines):
        line, end = lines[at].strip(), _block_end(lines, at)
        title = line.removesuffix(":").lower()
        field, _, said = line[1:].partition(":")
        if title in _SECTIONS and (line.endswith(":") or _underlined(lines, at)):
            numpy = _underlined(lines, at)
            if numpy or end == at + 1:
                end = _flat_section_end(lines, at + 1 + numpy, numpy)
            if title in _PARAMETERS:
                entries, others = _entries(lines[at + 1 + numpy : end], numpy)
                notes.update(entries)
                prose += others
        elif line.startswith(":") and (words := field.split()) and words[0] in _FIELDS:
            if words[0] in _PARAMETER_FIELDS:
                notes[words[-1].lstrip("\\*")] = _join([said, *lines[at + 1 : end]])
        else:
            if line or prose[-1:] != [""]:
                prose.append(lines[at].rstrip())
            end = at + 1
        at = end
    return "\n".join(prose).strip(), notes


def _join(lines: list[str]) -> str:
    return " ".join(" ".join(lines).split())


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _underlined(lines: list[str], at: int) -> bool:
    return at + 1 < len(lines) and lines[at + 1].lstrip().startswith("---")


def _block_end(lines: list[str], start: int) -> int:
    """Where the lines that are indented under `start` end."""
    end = start + 1
    for at in range(end, len(lines) if lines[start].strip() else 0):
        if lines[at].strip():
            if _indent(lines[at]) <= _indent(lines[start]):
                break
            end = at + 1
    return end


def _flat_section_end(lines: list[str], start: int, numpy: bool) -> int:
    """Entries level with their title run to a blank line. NumPy's run on, to the next title or paragraph."""
    for at in range(start, len(lines)):
        line = lines[at].strip()
        if _underlined(lines, at) or (line.endswith(":") and line[:-1].lower() in _SECTIONS):
            return at
        if not (line or numpy):
            return at
        after_gap = (
            at > start and not lines[at - 1].strip() and _indent(lines[at]) <= _indent(lines[start - 1])
        )
        is_entry = " " not in line or " : " in line or (_block_end(lines, at) > at + 1 and line[-1] != ":")
        if numpy and after_gap and not is_entry:
            return at - 1
    return len(lines)


def _entries(lines: list[str], numpy: bool) -> tuple[dict[str, str], list[str]]:
    """What a section says of each name, and its lines that are about no name."""
    notes: dict[str, str] = {}
    others: list[str] = []
    names: list[str] = []
    at = 0
    while at < len(lines):
        end = _block_end(lines, at)
        below = lines[at + 1 : end]
        entry = re.fullmatch(_ENTRY, lines[at].strip())
        if entry and entry["names"].strip("*") in _REMARKS:
            names = []
            others.append(_join(lines[at:end]))
        elif entry:
            names = [name.strip(" *`\\") for name in entry["names"].split(",")]
            is_type = numpy and (below or len(entry["said"].split()) <= 2)
            notes.update(dict.fromkeys(names, _join(["" if is_type else entry["said"], *below])))
        elif not lines[at].strip():
            names = []
        elif names and not numpy:  # an entry that goes on without an indent
            notes.update({name: _join([notes[name], *lines[at:end]]) for name in names})
        else:
            others.append(_join(lines[at:end]))
        at = end
    return notes, others
