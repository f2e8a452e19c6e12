"""The tools that list and search a Folder. Their docstrings are what the model is told.

Both stop at a time and at a size, and say so when they do.
"""

from __future__ import annotations

import marshal
import os
import re
import subprocess
import sys
from collections.abc import Iterator

from ...core.errors import ToolError
from ...core.run_context import RunContext
from ...core.stop import Stop
from .folder import MAX_PATH_CHARS, Folder
from .patterns import Parts, Patterns

TIMEOUT_S = 5
MAX_LISTED = 500
MAX_MATCHES = 200
MAX_LINE_CHARS = 200
MAX_SEARCHED_FILE_BYTES = 2_000_000
MAX_SEARCHED_BYTES = 50_000_000

_SNIFFED_BYTES = 8_000
# Skipped unless a pattern names them: they hold other people's code, and a lot of it.
_BULK = {
    "node_modules",
    "__pycache__",
    ".venv",
    "venv",
    ".tox",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
}
_READABLE = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")  # binary, but read_file takes them

# A regular expression can run for ever, and no thread can interrupt it, so it gets a process. The watchdog
# ends that process even if ours has been killed.
_MATCHER = """
import faulthandler, marshal, re, sys
pattern, texts, seconds, most = marshal.loads(sys.stdin.buffer.read())
faulthandler.dump_traceback_later(seconds + 1, exit=True)
search = re.compile(pattern).search
for index, text in enumerate(texts):
    for number, line in enumerate(text.split("\\n")):
        match = search(line)
        if match or pattern in line:
            print(index, number, match.start() if match else line.find(pattern), flush=True)
            most -= 1
            if not most:
                sys.exit()
"""


class Finder:
    """Lists and searches the files of a Folder."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def list_files(self, ctx: RunContext, pattern: str = "*") -> str:
        """List the workspace's files, at any depth.

        Args:
            pattern: A folder, or a glob such as *.py or src/**/test_*.py.
        """
        stop, names = ctx.stop.within(TIMEOUT_S), []
        for parts in self._files(pattern, stop):
            if parts[-1].lower().endswith(_READABLE) or self._text(parts, _SNIFFED_BYTES) is not None:
                names.append(_shown(parts))
            if len(names) > MAX_LISTED:
                break
        return _report(sorted(names[:MAX_LISTED]), len(names) > MAX_LISTED or stop.due, "files")

    def search_files(self, ctx: RunContext, pattern: str, files: str = "*") -> str:
        """Find lines in the workspace's text files. Gives path:line:text for each.

        Args:
            pattern: Plain text or a regular expression. Start it with (?i) to ignore case.
            files: Search only this folder, or the files that match this glob.
        """
        if not pattern or len(pattern) > MAX_PATH_CHARS:
            raise ToolError(f"pattern takes 1 to {MAX_PATH_CHARS:,} characters")
        stop = ctx.stop.within(TIMEOUT_S)
        # Reading gets only part of the time, so that what was read can still be searched.
        reading = stop.within(TIMEOUT_S * 0.6)
        names, texts, notes, size = [], [], [], 0
        for parts in self._files(files, reading):
            data = self._text(parts, MAX_SEARCHED_FILE_BYTES + 1) or b""
            if len(data) > MAX_SEARCHED_FILE_BYTES:
                notes.append(
                    f"[{_shown(parts)}: only its first {MAX_SEARCHED_FILE_BYTES:,} bytes were searched]"
                )
            names.append(_shown(parts))
            texts.append(b"\n".join(data.splitlines()).decode("utf-8-sig", "replace"))
            size += len(data)
            if size > MAX_SEARCHED_BYTES:
                break
        cut = size > MAX_SEARCHED_BYTES or reading.due
        matches = (
            _regex_matches(pattern, texts, stop) if _is_regex(pattern) else _plain_matches(pattern, texts)
        )
        split = {index: texts[index].split("\n") for index in {match[0] for match in matches}}
        lines = [
            f"{names[index]}:{number + 1}:{_around(split[index][number], column)}"
            for index, number, column in matches[:MAX_MATCHES]
        ]
        report = _report(lines, cut or len(matches) > MAX_MATCHES or stop.due, "lines")
        return "\n".join([report, *notes])

    def _files(self, pattern: str, stop: Stop) -> Iterator[Parts]:
        if len(pattern) > MAX_PATH_CHARS:
            raise ToolError(f"a pattern takes up to {MAX_PATH_CHARS:,} characters")
        if pattern.startswith(os.path.join(self._folder.root, "")) or pattern == self._folder.root:
            pattern = pattern[len(self._folder.root) :]
        steps = pattern.replace(os.sep, "/").split("/")
        if ".." in steps:
            raise ToolError(f"{pattern!r:.200} is outside the workspace; leave out '..'")
        wanted, skipped = Patterns(_alternatives("/".join(steps))), _BULK.difference(steps)

        def enter(parts: Parts) -> bool:
            return parts[-1] not in skipped and not self._folder.is_closed(parts)

        for parts, is_folder in self._folder.walk(enter):
            if stop.due:
                return
            if not is_folder and wanted.match(parts) and not self._folder.is_closed(parts):
                yield parts

    def _text(self, parts: Parts, limit: int) -> bytes | None:
        """The start of a text file; None for any other, or for one that cannot be read."""
        try:
            data = self._folder.read(parts, limit)
        except OSError:
            return None
        return None if b"\0" in data else data


def _alternatives(pattern: str) -> list[str]:
    """`*.{py,md}` as `*.py` and `*.md`."""
    braces = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    return [pattern[: braces.start()] + each + pattern[braces.end() :] for each in braces[1].split(",")]


def _is_regex(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):  # such as `total(`, which is meant as it stands
        return False
    return bool(re.search(r"[\\^$.|?*+(\[{]", pattern))


def _plain_matches(pattern: str, texts: list[str]) -> list[tuple[int, ...]]:
    """The text, line and column of each match, up to one more than can be shown."""
    matches: list[tuple[int, ...]] = []
    for index, text in enumerate(texts):
        for number, line in enumerate(text.split("\n") if pattern in text else ()):
            if pattern in line:
                matches.append((index, number, line.find(pattern)))
                if len(matches) > MAX_MATCHES:
                    return matches
    return matches


def _regex_matches(pattern: str, texts: list[str], stop: Stop) -> list[tuple[int, ...]]:
    job = marshal.dumps((pattern, texts, TIMEOUT_S, MAX_MATCHES + 1))
    command = [sys.executable, "-I", "-S", "-c", _MATCHER]
    try:
        printed = subprocess.run(
            command, input=job, capture_output=True, timeout=stop.remaining_s, check=True
        ).stdout
    except subprocess.TimeoutExpired as expired:
        printed = expired.stdout or b""
    except (OSError, subprocess.CalledProcessError):
        raise ToolError("regular expressions cannot be run here; search for plain words") from None
    return [tuple(map(int, line.split())) for line in printed.split(b"\n")[:-1]]


def _shown(parts: Parts) -> str:
    path = "/".join(parts)
    return path if path.isprintable() else repr(path)


def _around(line: str, column: int) -> str:
    """A line, or the part of a long one where the match is."""
    if len(line) <= MAX_LINE_CHARS:
        return line
    start = max(0, column - MAX_LINE_CHARS // 4)
    return f"...{line[start : start + MAX_LINE_CHARS]}..."


def _report(lines: list[str], cut: bool, what: str) -> str:
    if cut:
        return "\n".join([*lines, f"[stopped early, so more {what} may match; use a narrower pattern]"])
    return "\n".join(lines) or f"No {what} match."
