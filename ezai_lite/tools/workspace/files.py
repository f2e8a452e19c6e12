"""The tools that read and change one file. Their docstrings are what the model is told.

An edit works on bytes, so all that it does not replace stays as it was: line ends, a byte-order mark, and
text in an encoding other than UTF-8.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ...core.content import File
from ...core.errors import ToolError
from .folder import Folder
from .patterns import Parts

MAX_FILE_BYTES = 20_000_000
MAX_READ_LINES = 2_000
MAX_READ_CHARS = 50_000

_LINE_END = rb"(?:\r\n|(?<!\r)\n|\r(?!\n))"
_changing = threading.Lock()  # one for all workspaces, since two may share a folder


class Files:
    """Reads, writes and edits the files of a Folder."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def read_file(self, path: str, start_line: int = 1, end_line: int | None = None) -> str | File:
        """Read a text file, an image or a PDF in the workspace.

        Args:
            path: A relative path, such as notes.txt or src/app.py.
            start_line: The first line to read, counting from 1.
            end_line: The last line to read. Leave it out to read on.
        """
        with _reported(path):
            parts = self._folder.resolve(path)
            data = self._read(parts)
        media_type = File(data=data).media_type  # by its bytes, whatever its name says
        if not media_type.startswith("text/"):
            return File(data=data, media_type=media_type, name=parts[-1])
        _check_text(data, path)
        lines = data.splitlines(keepends=True)
        first = max(start_line, 1)
        if not lines:
            return "[the file is empty]"
        if first > len(lines) or (end_line is not None and end_line < first):
            raise ToolError(f"no lines are in that range; {path!r} has lines 1 to {len(lines):,}")
        return _excerpt(lines, first, min(end_line or len(lines), len(lines)))

    def write_file(self, path: str, content: str) -> str:
        """Create a text file in the workspace, or replace all of one. Missing folders are made.

        Args:
            path: A relative path, such as notes.txt or src/app.py.
        """
        with _reported(path), _changing:
            self._folder.write(self._folder.resolve(path, to_change=True), _encoded(content))
        return f"Wrote {path}."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace one passage of a text file in the workspace.

        Args:
            path: A relative path, such as notes.txt or src/app.py.
            old: The exact text to replace. It must occur only once, so include enough around it.
            new: The text to put in its place.
        """
        with _reported(path), _changing:
            parts = self._folder.resolve(path, to_change=True)
            data = self._read(parts)
            _check_text(data, path)
            if not new.isascii() and data.decode("utf-8", "ignore").encode() != data:
                raise ToolError(f"{path!r} is not UTF-8, so only ASCII text can be put into it")
            start, end = _only_match(data, _encoded(old), path)
            self._folder.write(parts, data[:start] + _with_line_ends(new, data, start) + data[end:])
        return f"Edited {path} at line {len((data[:start] + b'.').splitlines())}."

    def _read(self, parts: Parts) -> bytes:
        data = self._folder.read(parts, MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise OSError(0, f"it is over the limit of {MAX_FILE_BYTES:,} bytes")
        return data


@contextmanager
def _reported(path: str) -> Iterator[None]:
    """Word what the system refuses by the model's own path."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"cannot use {path!r:.200}: {error.strerror}") from None


def _check_text(data: bytes, path: str) -> None:
    if b"\0" in data:
        raise ToolError(f"{path!r} is a binary file, or text saved as UTF-16; these tools take UTF-8 text")


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ToolError("the text holds half of a surrogate pair; send the whole character") from None


def _excerpt(lines: list[bytes], first: int, last: int) -> str:
    """As many of these lines as fit, and a note if they are not the whole file."""
    shown: list[str] = []
    room = MAX_READ_CHARS
    for line in lines[first - 1 : last][:MAX_READ_LINES]:
        text = line.decode("utf-8-sig", "replace")
        if len(text) > room:
            if not shown:
                shown.append(f"{text[:room]} [the line is cut at {room:,} characters]")
            break
        shown.append(text.replace("\r\n", "\n").replace("\r", "\n"))
        room -= len(text)
    whole, end = "".join(shown), first + len(shown) - 1
    if len(shown) == len(lines):
        return whole
    more = f"; go on with start_line={end + 1}" if end < last else ""
    return whole.removesuffix("\n") + f"\n[lines {first} to {end} of {len(lines)}{more}]"


def _only_match(data: bytes, old: bytes, path: str) -> tuple[int, int]:
    """Where `old` is in `data`. Any line end matches any other, since the model sees them all as one."""
    if not old:
        raise ToolError("old is empty; quote the text to replace, or use write_file")
    pattern = re.compile(_LINE_END.join(map(re.escape, re.split(_LINE_END, old))))
    match = pattern.search(data)
    if not match:
        raise ToolError(f"old does not occur in {path!r}; read the file and copy the text exactly")
    if pattern.search(data, match.start() + 1):
        raise ToolError(f"old occurs more than once in {path!r}; include more of the text around it")
    return match.span()


def _with_line_ends(new: str, data: bytes, start: int) -> bytes:
    """`new` with the line end that the file uses at that place."""
    line_end = re.compile(_LINE_END)
    used = line_end.search(data, start) or line_end.search(data)
    return line_end.sub(used[0], _encoded(new)) if used else _encoded(new)
