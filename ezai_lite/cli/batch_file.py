"""The inputs of `ezai batch`: a file of lines, or of JSON Lines.

All of it is checked before any is run, so a mistake on the last line costs nothing. Meanwhile the inputs wait
in a temporary file, since there may be more than memory holds, and a pipe can be read only once.
"""

from __future__ import annotations

import io
import json
import os
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from ..core import bounded_json
from ..core.errors import ConfigError

MAX_LINE_CHARS = 1_000_000

_JSON_LINES = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv", ".xlsx")


class Inputs:
    """Iterating gives each input's text, and adds its `line`, `id` and `input` to `labels`."""

    def __init__(self, checked: IO[str], count: int) -> None:
        self._checked = checked
        self._count = count
        self.labels: deque[dict[str, Any]] = deque()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        for line in self._checked:
            self.labels.append(json.loads(line))
            yield self.labels[-1]["input"]


@contextmanager
def read_inputs(path: str) -> Iterator[Inputs]:
    """`path` is - for stdin."""
    origin = "stdin" if path == "-" else path
    suffix = os.path.splitext(path)[1].lower()
    if suffix in _TABLES:
        raise ConfigError(f"{origin}: a table is not read; write JSON Lines, or text with one input a line")
    with tempfile.TemporaryFile("w+", encoding="ascii") as checked:
        count = 0
        try:
            with open(os.path.expanduser(path), "rb") if path != "-" else sys.stdin.buffer as file:
                for label in _labels(_lines(file, origin), origin, suffix in _JSON_LINES):
                    print(json.dumps(label), file=checked)
                    count += 1
        except OSError as error:
            raise ConfigError(f"{origin}: cannot be read: {error.strerror}") from None
        if not count:
            raise ConfigError(f"{origin}: there is no input in it; write one on each line")
        checked.seek(0)
        yield Inputs(checked, count)


def _lines(file: IO[bytes], origin: str) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    text = io.TextIOWrapper(file, "utf-8-sig")
    not_text = ConfigError(f"{origin}: not UTF-8 text, or it holds a NUL; save it as UTF-8")
    try:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARS + 1), ""), 1):
            if "\0" in line:
                raise not_text
            if len(line.rstrip("\n")) > MAX_LINE_CHARS:
                raise ConfigError(f"{origin}:{number}: over the limit of {MAX_LINE_CHARS:,} characters")
            if line := line.lstrip("\ufeff").strip():  # files that were joined keep their byte-order marks
                yield number, line
    except UnicodeDecodeError:
        raise not_text from None


def _labels(lines: Iterator[tuple[int, str]], origin: str, is_json: bool) -> Iterator[dict[str, Any]]:
    for index, (number, line) in enumerate(lines):
        if index == 0 and not is_json:
            with suppress(ValueError):
                is_json = isinstance(bounded_json.loads(line), dict)
        fields = _fields(line, f"{origin}:{number}") if is_json else {"input": line}
        yield {"line": number, **fields}


def _fields(line: str, where: str) -> dict[str, Any]:
    advice = 'write one string or object on each line, such as {"id": 7, "input": "Where is A100?"}'
    try:
        value = bounded_json.loads(line, parse_constant=lambda name: None)  # Python writes NaN for a gap
    except json.JSONDecodeError as error:
        cause = f"not JSON ({error.msg}, column {error.colno})"
        if line[0] == "[" or line == "{":
            cause = "a JSON list, or an object over several lines, is not JSON Lines"
        raise ConfigError(f"{where}: {cause}; {advice}") from None
    except ValueError as error:
        raise ConfigError(f"{where}: the JSON cannot be read: {error}") from None
    if isinstance(value, str):
        value = {"input": value}
    if not isinstance(value, dict):
        raise ConfigError(f"{where}: neither a string nor an object; {advice}")
    text = None if list(value) == ["id"] else value.get("input", value)
    if text not in (None, [], {}) and not isinstance(text, str):
        text = json.dumps(text, ensure_ascii=False)
    if not text or not text.strip():
        raise ConfigError(f"{where}: the input is empty; fill it in, or remove the line")
    if "id" in value:
        return {"id": value["id"], "input": text}
    return {"input": text}
