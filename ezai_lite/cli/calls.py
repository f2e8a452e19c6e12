"""A pending call as a person reads it before deciding. Nothing in it is left out, cut short or invisible."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, Any

from .terminal import Terminal, brief

if TYPE_CHECKING:
    from ..journal.calls import Pending

Line = tuple[str, str]  # its text and its style

MAX_COMPARED_LINES = 1000  # comparing takes quadratic time; a longer edit is all of the old, then the new
_WHY = {
    "approval": "needs approval",
    "in_doubt": "may have run already",
    "waiting": "waits for its result",
}


def show_call(item: Pending, terminal: Terminal) -> None:
    """On stderr, in colour where there is any."""
    for text, style in _lines(item):
        terminal.note(text, style)


def describe(item: Pending) -> str:
    """The same as plain text."""
    return "\n".join(text for text, _ in _lines(item))


def _lines(item: Pending) -> Iterator[Line]:
    if item.reason == "question":
        yield f"{brief(item.agent)} asks:", "yellow"
    else:
        yield f"{brief(item.name)} (agent {brief(item.agent)}) {_WHY[item.reason]}:", "yellow"
        yield from _arguments(item)
    if item.note:
        yield from ((line, "") for line in quoted(item.note))
    if item.until is not None:
        yield f"The wait ends at {local_time(item.until)}.", "yellow"


def local_time(at: float | None) -> str:
    """A `time.time()` value on this machine's clock, to the minute."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def _arguments(item: Pending) -> Iterator[Line]:
    args = dict(item.args)
    is_edit = item.name.endswith("edit_file") and all(
        isinstance(args.get(key), str) for key in ("old", "new")
    )
    edit = _diff(args.pop("old"), args.pop("new")) if is_edit else ()
    texts: list[tuple[str, str]] = []
    for line in json.dumps(_set_aside(args, "", texts), indent=2, ensure_ascii=False).split("\n"):
        yield "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in line), "yellow"
    for path, text in texts:
        yield f"{_visible(path)}:", "yellow"
        yield from ((line, "") for line in quoted(text))
    yield from edit


def quoted(text: str) -> list[str]:
    """Each line has a margin, so that it cannot pass for one of ours."""
    return [f"  | {_visible(line)}" for line in text.split("\n")]


def _set_aside(value: Any, path: str, texts: list[tuple[str, str]]) -> Any:
    """`value` with each text of several lines moved to `texts`, since JSON would put it on one."""
    if isinstance(value, dict):
        return {key: _set_aside(each, f"{path}.{key}" if path else key, texts) for key, each in value.items()}
    if isinstance(value, list):
        return [_set_aside(each, f"{path}[{index}]", texts) for index, each in enumerate(value)]
    if isinstance(value, str) and "\n" in value:
        texts.append((path, value))
        return "(below)"
    return value


def _diff(old: str, new: str) -> Iterator[Line]:
    before, after = old.split("\n"), new.split("\n")
    changes: list[Any] = [("replace", 0, len(before), 0, len(after))]
    if max(len(before), len(after)) <= MAX_COMPARED_LINES:
        changes = SequenceMatcher(None, before, after).get_opcodes()
    yield "old (-) and new (+):", "yellow"
    for change, old_start, old_end, new_start, new_end in changes:
        if change == "equal":
            yield from ((f"  | {_visible(line)}", "") for line in before[old_start:old_end])
        else:
            yield from ((f"  - {_visible(line)}", "red") for line in before[old_start:old_end])
            yield from ((f"  + {_visible(line)}", "green") for line in after[new_start:new_end])


def _visible(line: str) -> str:
    return "".join(char if char.isprintable() or char == "\t" else f"<U+{ord(char):04X}>" for char in line)
