"""YAML read as data, with the line of every key and value.

Only PyYAML's event parser is used, so no tag can make an object. Size and depth are counted as if every
alias were written out, so a caller may walk the result recursively and without a budget of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .errors import ConfigError
from .tuples import NamedTuple

MAX_YAML_CHARS = 250_000
MAX_YAML_DEPTH = 64

_NULLS = ("", "~", "null")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")


class YamlSyntaxError(ConfigError):
    """The text is not YAML, as opposed to YAML that we refuse."""


class Node(NamedTuple):
    """A `scalar`, whose `value` is text, a number, a bool or None and whose `text` is its spelling; a `list`
    of Nodes; or a `map`, whose `value` lists (key, value) pairs of Nodes, repeated keys included.

    A scalar's `source` is how it was typed, quotes and all. If it has no quotes, `rest_of_line` is the start
    of what follows it, such as a comment.
    """

    kind: str
    value: Any
    line: int
    text: str = ""
    source: str = ""
    rest_of_line: str = ""


def parse_yaml(text: str, origin: str, first_line: int = 1) -> Node:
    """The one document in `text`; an empty one is the scalar None. Errors begin with `origin:line:`."""
    try:
        import yaml
    except ImportError:
        raise ConfigError(f"{origin}: reading YAML needs PyYAML; run `pip install pyyaml`") from None
    if len(text) > MAX_YAML_CHARS:
        raise ConfigError(f"{origin}: over the limit of {MAX_YAML_CHARS:,} characters of YAML")
    reader = _Reader(text, yaml.parse(text, yaml.SafeLoader), origin, first_line)
    # PyYAML's own messages quote the line, which may hold a key; hence `from None`.
    try:
        return reader.document()
    except yaml.MarkedYAMLError as error:
        # What was left open is noticed only further down, but must be mended where it began.
        unclosed = re.search("quoted scalar|simple key|flow (seq|map)", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        line, problem = mark.line if mark else 0, _explain(f"{error.problem} {error.context or ''}".strip())
    except yaml.reader.ReaderError as error:
        line = first_line + text.count("\n", 0, error.position)
        problem = f"it holds the control character U+{error.character:04X}; save it as plain UTF-8 text"
        raise reader.fault(problem, line) from None
    except (ValueError, OverflowError):  # an escape such as "\UFFFFFFFF"
        line, problem = reader.line - first_line, "a number or an escape is out of range"
    raise YamlSyntaxError(f"{origin}:{first_line + line}: not valid YAML: {problem}") from None


def _explain(problem: str) -> str:
    if "'\\t'" in problem:
        return "found a tab; use spaces"
    if "'`'" in problem:
        return "found a backtick; remove the ``` lines around pasted text, or put the value in quotes"
    if "mapping values" in problem:
        return "unexpected ': '; check the indentation, or put the value in quotes"
    if "escape" in problem:
        return f"{problem}; put text with backslashes in single quotes"
    return problem


def _typed(text: str) -> Any:
    """What an unquoted scalar means. Dates, `12:30` and `0x1F` stay text, and `010` is ten."""
    word = text.lower()
    if word in _NULLS:
        return None
    if len(text) <= 30 and _NUMBER.fullmatch(text):
        return float(text) if "." in word or "e" in word else int(text)
    return _BOOLEANS.get(word, text)


class _Reader:
    def __init__(self, text: str, events: Iterator[Any], origin: str, first_line: int) -> None:
        self.text = text
        self.events = events
        self.origin = origin
        self.first_line = self.line = first_line
        self.size = 0
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # with its size and height

    def document(self) -> Node:
        root = Node("scalar", None, self.first_line)
        for event in self.events:
            if type(event).__name__ == "DocumentStartEvent":
                node, _ = self.node(next(self.events), 0)
                if node.value is not None:  # a closing `---` starts an empty document
                    if root.value is not None:
                        raise self.fault("a second YAML document; remove the '---' above it", node.line)
                    root = node
        return root

    def node(self, event: Any, depth: int) -> tuple[Node, int]:
        """The node that starts at `event`, and how many levels it has."""
        kind, before = type(event).__name__, self.size
        line = self.line = self.first_line + event.start_mark.line
        if kind == "AliasEvent":
            if event.anchor not in self.anchors:
                raise YamlSyntaxError(
                    f"{self.origin}:{line}: '*' refers to no finished anchor; put the value in quotes"
                )
            node, size, height = self.anchors[event.anchor]
            self.count(size, depth + height)
            return node, height
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self.fault(
                f"the tag {event.tag[:80]!r} is not allowed; remove it, or quote the value", line
            )
        self.count(1 + len(getattr(event, "value", "")), depth)
        if kind == "ScalarEvent":
            node, height = self.scalar(event, line), 0
        else:
            items, height = self.children(depth + 1)
            is_map = kind == "MappingStartEvent"
            node = Node("map", self.pairs(items), line) if is_map else Node("list", items, line)
        if event.anchor:
            self.anchors[event.anchor] = node, self.size - before, height
        return node, height

    def scalar(self, event: Any, line: int) -> Node:
        value = event.value if event.style or event.tag else _typed(event.value)
        start, end = event.start_mark.index, event.end_mark.index
        rest = "" if event.style else self.text[end : end + 80].partition("\n")[0]
        return Node("scalar", value, line, event.value, self.text[start:end], rest)

    def children(self, depth: int) -> tuple[list[Node], int]:
        items, height = [], 0
        while not type(event := next(self.events)).__name__.endswith("EndEvent"):
            item, below = self.node(event, depth)
            items.append(item)
            height = max(height, below + 1)
        return items, height

    def pairs(self, items: list[Node]) -> list[tuple[Node, Node]]:
        """Keys with their values. What `<<` merges in gives way to the map's own keys, so is no repeat."""
        own, merged = [], {}
        for key, value in zip(items[::2], items[1::2]):
            if key.kind != "scalar":
                raise YamlSyntaxError(f"{self.origin}:{key.line}: a key must be text; quote '{{' and '['")
            if key.text != "<<":
                own.append((key, value))
                continue
            for source in reversed(value.value) if value.kind == "list" else [value]:
                if source.kind != "map":
                    raise self.fault("'<<' takes a map, or a list of maps", key.line)
                merged.update({pair[0].text: pair for pair in source.value})
        for key, _ in own:
            merged.pop(key.text, None)
        return [*merged.values(), *own]

    def count(self, size: int, depth: int) -> None:
        self.size += size
        if self.size > MAX_YAML_CHARS:
            problem = f"over the limit of {MAX_YAML_CHARS:,} characters of YAML, with aliases written out"
            raise self.fault(problem, self.line)
        if depth > MAX_YAML_DEPTH:
            raise self.fault(f"nested deeper than the limit of {MAX_YAML_DEPTH} levels", self.line)

    def fault(self, problem: str, line: int) -> ConfigError:
        return ConfigError(f"{self.origin}:{line}: {problem}")
