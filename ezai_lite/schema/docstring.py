"""Splits a Google, Sphinx or NumPy docstring into its prose and what it says of each parameter.

Any text is a docstring: what is not recognised stays in the prose.
"""

from __future__ import annotations

import textwrap

_PARAMETERS = {"args", "arguments", "parameters", "params", "attributes"}
_PARAMETERS |= {"keyword args", "keyword arguments", "other parameters"}
_SECTIONS = _PARAMETERS | {"returns", "return", "yields", "raises"}
_PARAMETER_FIELDS = {"param", "parameter", "arg", "argument", "key", "keyword", "ivar", "var"}
_FIELDS = _PARAMETER_FIELDS | {"type", "vartype", "return", "returns", "rtype", "raise", "raises", "yields"}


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
                notes.update(_entries(lines[at + 1 + numpy : end], numpy))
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


def _flat_section_end(lines: list[str], at: int, numpy: bool) -> int:
    """Entries level with their title run to NumPy's next title, or else to a blank line."""
    while at < len(lines) and not _underlined(lines, at) and (numpy or lines[at].strip()):
        at += 1
    return at


def _entries(lines: list[str], numpy: bool) -> dict[str, str]:
    notes, at = {}, 0
    while at < len(lines):
        end = _block_end(lines, at)
        head, _, said = lines[at].partition(":")
        if head.count("(") > head.count(")"):  # the colon was inside `name (type)`
            said = lines[at].partition("):")[2]
        for name in head.partition("(")[0].split(","):
            notes[name.strip(" *`-\\")] = _join(["" if numpy else said, *lines[at + 1 : end]])
        at = end
    return notes
