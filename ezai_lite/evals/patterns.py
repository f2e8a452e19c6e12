"""What a case says of values and calls, and whether a real one fits that."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.errors import ConfigError
from ..core.messages import ToolCall
from ..core.tuples import NamedTuple
from ..journal.result import Result, state_of
from ..schema import to_json

ANY_TOOL = "*"

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_NUMBER = re.compile(r"[-+]?(\d{1,300}\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


class CallPattern(NamedTuple):
    """Any call to the tool `name` that has at least these arguments."""

    name: str
    args: dict[str, Any]

    def matches(self, name: str, args: dict[str, Any] | None) -> bool:
        return self.name in (name, ANY_TOOL) and not difference(self.args, args or {}, "")


def call_patterns(field: str, given: Any) -> list[CallPattern]:
    """From a name, a tool, `{name: args}`, `{"name": name, "args": args}`, a ToolCall, or a list of those."""
    if given is None:
        return []
    if isinstance(given, ToolCall):
        return [_pattern(field, given.name, given.args)]
    if isinstance(given, str):  # no name holds a comma, so `a, b` without brackets is two
        return [_pattern(field, name, None) for name in given.split(",")]
    if isinstance(given, Mapping):
        if isinstance(given.get("name"), str) and set(given) <= {"name", "args"}:
            return [_pattern(field, given["name"], given.get("args"))]
        return [_pattern(field, name, args) for name, args in given.items()]
    if isinstance(given, (list, tuple, set)):
        return [pattern for each in given for pattern in call_patterns(field, each)]
    name = getattr(given, "name", None) or getattr(given, "__name__", given)
    return [_pattern(field, name, None)]


def _pattern(field: str, name: Any, args: Any) -> CallPattern:
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+|\*", name.strip()):
        raise ConfigError(f"{field} takes a tool's name, or 'name: {{argument: value}}', not {name!r:.80}")
    if args is not None and not isinstance(args, Mapping):
        raise ConfigError(
            f"in {field}, {name!r} is taken for a tool, and {args!r:.80} is no map of arguments; "
            "write 'tool: {argument: value}'"
        )
    return CallPattern(name.strip(), to_json(args or {}))


def attempted_calls(result: Result) -> Iterator[ToolCall]:
    """Every call that a model asked for, in the run or its delegates, whether or not the call ran."""
    for run in state_of(result).tree():
        for message in run.own:
            yield from (call.copy() for call in message.tool_calls)


def difference(expected: Any, actual: Any, path: str) -> str:
    """The first place where two JSON values differ, or "". Keys that `expected` lacks are not compared."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key not in actual:
                return f"{path} has no {key!r}"
            if found := difference(value, actual[key], f"{path}.{key}"):
                return found
        return ""
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, (value, item) in enumerate(zip(expected, actual)):
            if found := difference(value, item, f"{path}[{index}]"):
                return found
        return ""
    if _is_same(expected, actual):
        return ""
    return f"{path} is {shown(actual)}, not {shown(expected)}"


def _is_same(first: Any, second: Any) -> bool:
    """Text equals the number or the truth value that it spells.

    A model may send "5" where the tool gets 5, and a file keeps `007` as text in case it is a code.
    """
    if isinstance(first, str) and isinstance(second, str):
        return first.strip() == second.strip()
    first, second = _spelled(first), _spelled(second)
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def _spelled(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    if not _NUMBER.fullmatch(word):
        return _BOOLEANS.get(word, value)
    if word.lstrip("+-").isdecimal() and len(word) < 300:  # as floats, two long ids could be equal
        return int(word)
    return float(word)


def shown(value: Any, most: int = 120) -> str:
    """A value on one line, for a failure's reason."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > most:
        return text[: most - 3] + "..."
    return text


def shown_call(name: str, args: dict[str, Any] | None) -> str:
    if not args:
        return name
    return f"{name}({', '.join(f'{key}={shown(value, 60)}' for key, value in args.items())})"
