"""`.env` files, read as python-dotenv reads them. No message quotes a line, since any line may be a key."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from ..core.errors import ConfigError
from ..core.text_file import MAX_TEXT_BYTES, decode

Warn = Callable[[str], None]

_SPACES = r"[^\S\n]*"
_BLANK = re.compile(r"\s*")
_EXPORT = re.compile(r"(?:export[^\S\n]+)?")
_NAME = re.compile(r"'([^']+)'|([^'=#\s][^=#\s]*)|(?=#)")
_EQUALS = re.compile(rf"{_SPACES}(=({_SPACES}))?")
_QUOTED = re.compile(r"""'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)["]""", re.DOTALL)

_END = re.compile(rf"{_SPACES}(?:#.*)?(?:\n|\Z)")
_REST = re.compile(r".*")
_REFERENCE = re.compile(r"\$\{([^}:]{0,256})(?::-([^}]*))?\}")
_IN_SINGLE = {"\\": "\\", "'": "'"}
_IN_DOUBLE = {**_IN_SINGLE, **dict(zip('"abfnrtv', '"\a\b\f\n\r\t\v'))}


def read_env(path: str, warn: Warn, environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """A file's variables. In a `${NAME}`, `environment` wins over the file's earlier lines."""
    try:
        with open(path, "rb") as file:  # it may be a pipe from a password manager
            text = decode(file.read(MAX_TEXT_BYTES + 1), path)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    values: dict[str, str | None] = {}
    room = MAX_TEXT_BYTES

    def fill(reference: re.Match[str]) -> str:
        nonlocal room
        found = environment.get(reference[1], values.get(reference[1], reference[2])) or ""
        room -= len(found)  # a few lines that each repeat the last could fill all memory
        if room < 0:
            raise ConfigError(f"{path}: its references fill in over {MAX_TEXT_BYTES:,} characters")
        return found

    for name, value in _Parser(text).bindings(lambda problem: warn(f"{path}:{problem}")):
        if value is not None:
            head, brace, tail = value.rpartition("}")  # spares a search for the end of each unclosed ${
            value = _REFERENCE.sub(fill, head + brace) + tail
        values[name] = value
    return {name: value for name, value in values.items() if value is not None and "=" not in name}


def load_env(paths: list[str], warn: Warn) -> list[str]:
    """Set the variables of these files that the environment lacks, and return their names."""
    values: dict[str, str] = {}
    for path in paths:
        values.update(read_env(path, warn, {**values, **os.environ}))
    # The file's own bytes, as a shell would set them: under cron's locale, text could not be encoded.
    raw = {_for_system(name): _for_system(value) for name, value in values.items()}
    new = {name: value for name, value in raw.items() if name not in os.environ}
    os.environ.update(new)
    return list(new)


def _for_system(text: str) -> str:
    return os.fsdecode(text.encode("utf-8", "surrogateescape"))


def load_own_env(directory: str, warn: Warn) -> list[str]:
    """`load_env` for a directory's `.env`. Nobody named that file, so one that is unusable is no error."""
    path = os.path.join(os.path.expanduser(directory), ".env")
    if not os.path.isfile(path):  # a folder of this name is a virtualenv
        return []
    try:
        return load_env([path], warn)
    except ConfigError as error:
        warn(f"{error} (going on without it)")
        return []


class _Malformed(Exception):
    pass


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    def bindings(self, warn: Warn) -> Iterator[tuple[str, str | None]]:
        """Each name with its value, which is None for a name that stands alone."""
        line, counted = 1, 0
        while self.take(_BLANK).end() < len(self.text):
            line += self.text.count("\n", counted, self.position)
            counted = self.position
            with suppress(_Malformed):
                name, value = self.binding()
                if name is not None:
                    if doubt := _doubt(name, value):
                        warn(f"{line}: {doubt}")
                    yield name, value
                continue
            self.take(_REST)
            warn(f"{line}: this line is skipped; write NAME=value, and close any quote at its end")

    def binding(self) -> tuple[str | None, str | None]:
        self.take(_EXPORT)
        quoted, bare = self.take(_NAME).groups()
        equals, gap = self.take(_EQUALS).groups()
        value = None
        if gap and self.text.startswith("#", self.position):
            value = ""
        elif equals:
            value = self.value()
        self.take(_END)
        return quoted or bare, value

    def value(self) -> str:
        if not self.text.startswith(("'", '"'), self.position):
            return re.split(r"\s#", self.take(_REST)[0], maxsplit=1)[0].rstrip()
        single, double = self.take(_QUOTED).groups()
        text, escapes = (double, _IN_DOUBLE) if single is None else (single, _IN_SINGLE)
        return re.sub(r"\\(.)", lambda escape: escapes.get(escape[1], escape[0]), text)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self.text, self.position)
        if match is None:
            raise _Malformed
        self.position = match.end()
        return match


def _doubt(name: str, value: str | None) -> str:
    """What is odd about a line that can be read."""
    if value is None:
        return "this line sets nothing; write NAME=value"
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        return "this name holds a character that a variable's name does not; write NAME=value"
    if value.startswith(("\u201c", "\u201d", "\u2018", "\u2019")):
        return "this value is in curly quotes, which become part of it; use straight ones"
    if re.search("[\u200b\u2060\ufeff]", value):
        return "this value holds an invisible character, as pasted text may; type it again"
    if re.search("[\a\b\f\v]|^[A-Za-z]:[\t\n\r]", value):
        return "in double quotes, a backslash makes a control character; use single quotes"
    return ""
