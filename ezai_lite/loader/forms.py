"""A YAML file checked against a form, keeping the line of every value.

A form is `str`, `Prose`, `int`, `float`, `bool` or `object` (anything); a tuple of words to choose from;
`[form]` for a list; a dict of keys to forms, where the key `str` stands for any; an `Either`, `Depending` or
`Expanded`; or `Pasted`. What does not fit is reported and left out. No message holds a variable's value, nor
text given in place of a map.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from ..core.spelling import suggest
from ..core.text_file import read_text
from ..core.tuples import NamedTuple
from ..core.yaml_text import Node, YamlSyntaxError, parse_yaml
from .faults import Faults
from .slips import check_text

_VARIABLE = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::-([^{}]*))?\}|(\{))", re.ASCII)
_BARE_CRON = re.compile(r"^[ -]*cron: +[*@].*", re.MULTILINE)
_WORDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
_KINDS = {"scalar": "a single value", "list": "a list", "map": "a map"}


class Either:
    """A form for each kind of node that is allowed: `scalar`, `list` or `map`."""

    def __init__(self, **forms: Any) -> None:
        self.forms = forms


class Depending:
    """The form that `choose(node)` gives."""

    def __init__(self, choose: Callable[[Node], Any]) -> None:
        self.choose = choose


class Expanded:
    """`form`, with environment variables filled in. If `optional`, one that is not set is no fault."""

    def __init__(self, form: Any, *, optional: bool = False) -> None:
        self.form = form
        self.optional = optional


class Prose:
    """As a form: free text, as opposed to the `str` of a name, a path or an id."""


class Pasted:
    """As a form: another program's settings, for their own reader. Its `data` has each scalar as text."""

    def __init__(self, node: Node) -> None:
        self.data = _as_text(node)


class Advice(str):
    """In place of a form: this key is a likely mistake, and here is what to write instead."""


class Entry(NamedTuple):
    """A value and its `file:line`. A list or a dict holds Entries; it is `whole` if none was left out."""

    value: Any
    where: str
    whole: bool = True

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: entry.plain() for key, entry in self.value.items()}
        if isinstance(self.value, list):
            return [entry.plain() for entry in self.value]
        return self.value

    def items(self, key: str) -> list[Entry]:
        """The list under `key`, or an empty one."""
        return list(self.value[key].value) if key in self.value else []


def read_form(
    path: str, form: Any, faults: Faults, ignore: Collection[str] = (), only: Collection[str] | None = None
) -> Entry:
    """The file's content, or an empty map if it cannot be read. `ignore` and `only` name its top keys."""
    with faults.at():
        text = read_text(path, path).replace("\xa0", " ")  # as pasted from a web page
        try:
            node = parse_yaml(text, path)
        except YamlSyntaxError:
            if bare := _BARE_CRON.search(text):
                line = text.count("\n", 0, bare.start()) + 1
                raise YamlSyntaxError(
                    f"{path}:{line}: put a cron that starts with * or @ in quotes"
                ) from None
            raise
        if node.kind == "map" or node.value is None:
            pairs = [pair for pair in node.value or () if pair[0].text not in ignore]
            if only is not None:
                pairs = [pair for pair in pairs if pair[0].text in only]
            node = Node("map", pairs, node.line)
        if entry := _Reader(path, faults).entry(node, form, "this file", None):
            return entry
    return Entry({}, path, whole=False)


class _Reader:
    def __init__(self, path: str, faults: Faults) -> None:
        self.path = path
        self.faults = faults

    def entry(self, node: Node, form: Any, key: str, within: Expanded | None) -> Entry | None:
        where = f"{self.path}:{node.line}"
        if isinstance(form, Depending):
            form = form.choose(node)
        if isinstance(form, Expanded):
            form, within = form.form, form
        if isinstance(form, Either):
            form = form.forms.get(node.kind, next(iter(form.forms.values())))
        if form is Pasted:
            return Entry(Pasted(node), where)
        if form is object:
            if node.kind == "scalar":
                return Entry(node.value, where)
            form = [object] if node.kind == "list" else {str: object}
        if isinstance(form, list):
            given = node.value if node.kind == "list" else [] if node.value is None else [node]
            items = [self.entry(item, form[0], f"an entry of {key}", within) for item in given]
            return Entry([item for item in items if item], where, all(item and item.whole for item in items))
        if isinstance(form, dict) and node.kind == "map":
            return self.pairs(node, form, within)
        if isinstance(form, dict):
            self.faults.add(where, f"{key} takes lines of 'key: value', not {_KINDS[node.kind]}")
        elif node.kind != "scalar":
            wanted = "text" if form is Prose else _WORDS.get(form, "one word")
            self.faults.add(where, f"{key} takes {wanted}, not {_KINDS[node.kind]}")
        elif within is None:
            return self.scalar(node, node.text, form, key)
        elif (text := expand(node.text, where, self.faults, optional=within.optional)) is not None:
            return self.scalar(node, text, form, key)
        return None

    def scalar(self, node: Node, text: str, form: Any, key: str) -> Entry | None:
        where, word = f"{self.path}:{node.line}", text.strip().lower()
        if form in (str, Prose):
            check_text(node, key, where, self.faults, prose=form is Prose)
            return Entry(text, where)
        if isinstance(form, tuple):
            if word in form or node.value is None:  # the first word is the default
                return Entry(word if word in form else form[0], where)
            self.faults.add(where, f"{key} cannot be {node.text!r:.80}; {suggest(node.text, form)}")
            return None
        if form is bool:
            value = node.value if isinstance(node.value, bool) else {"true": True, "false": False}.get(word)
            if value is not None:
                return Entry(value, where)
        else:
            with suppress(ValueError):  # from the text, since quotes and variables hide a number from YAML
                number = float(word)
                if abs(number) < 1e15 and (form is float or number.is_integer()):
                    return Entry(form(number), where)
        self.faults.add(where, f"{key} takes {_WORDS[form]}, not {node.text!r:.80}")
        return None

    def pairs(self, node: Node, form: dict[Any, Any], within: Expanded | None) -> Entry:
        entries, whole = {}, True
        lines: dict[str, int] = {}
        for key, value in node.value:
            name, where, entry = key.text, f"{self.path}:{key.line}", None
            inner = form.get(name, form.get(str))
            if name in lines:
                self.faults.add(where, f"{name!r:.80} is repeated; it is also on line {lines[name]}")
            elif inner is None or isinstance(inner, Advice):
                known = [known for known in form if not isinstance(form[known], Advice)]
                self.faults.add(where, f"unknown key {name!r:.80}; {inner or suggest(name, known)}")
            elif value.value is None and str not in form and not isinstance(inner, list):
                # A key with nothing after it; but an empty list of tools must not mean all of them.
                check_text(value, name, where, self.faults, prose=inner is Prose)
                if name in ("max_usd", "max_total_tokens"):
                    self.faults.warn(where, f"{name} has no value, so it caps nothing")
                continue
            else:
                entry = self.entry(value, inner, name[:80], within)
            lines.setdefault(name, key.line)
            if entry:
                entries[name] = entry._replace(where=where)
            whole = whole and entry is not None and entry.whole
        return Entry(entries, f"{self.path}:{node.line}", whole)


def _as_text(node: Node) -> Any:
    if node.kind == "map":
        return {key.text: _as_text(value) for key, value in node.value}
    if node.kind == "list":
        return [_as_text(item) for item in node.value]
    return None if node.value is None else node.text


def expand(text: str, where: str, faults: Faults, *, optional: bool = False) -> str | None:
    """`text` with its variables filled in, or None if one is not set."""
    complete = True

    def fill(match: re.Match[str]) -> str:
        nonlocal complete
        name, default = match[1] or match[2], match[3]
        if match[0] == "$$":
            return "$"
        if name and default is not None:
            return os.environ.get(name) or default
        if name and name in os.environ:
            return os.environ[name]
        complete = False
        if name:
            faults.unset(where, name, optional=optional, remedy="set it, or write $$ for a plain $")
        else:
            faults.add(where, "write a variable as ${NAME} or ${NAME:-default}, and a $ as $$")
        return ""

    filled = _VARIABLE.sub(fill, text)
    return filled if complete else None


def lacks(entry: Entry, keys: str, faults: Faults) -> bool:
    """Whether a map is unfit for use: it had a fault, or is without one of these keys, which is one."""
    missing = [key for key in keys.split() if key not in entry.value]
    if entry.whole and missing:
        faults.add(entry.where, f"{' and '.join(map(repr, missing))} must be given here")
    return bool(missing) or not entry.whole
