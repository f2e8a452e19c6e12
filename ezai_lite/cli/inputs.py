"""What `run` sends: the words that were typed, what is piped in, and attached files."""

from __future__ import annotations

import os
import re
import select
import sys

from ..core.content import File, Part
from .arguments import UsageError
from .terminal import Terminal

MAX_STDIN_BYTES = 10_000_000
STDIN_WAIT_S = 3


def read_prompt(words: list[str], terminal: Terminal) -> str:
    """A lone - before or after the words means "wait for stdin". Between two of them it is a dash."""
    waits = "-" in (*words[:1], *words[-1:])
    if words[-1:] == ["-"]:
        words = words[:-1]
    elif waits:
        words = words[1:]
    typed = " ".join(words).strip()
    if sys.stdin is None or (sys.stdin.isatty() and not waits):
        return typed
    if typed and not waits and not _has_input():
        terminal.warn(f"stdin gave nothing in {STDIN_WAIT_S} s; add - to wait for it")
        return typed
    data = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(data) > MAX_STDIN_BYTES:
        raise UsageError(f"stdin is over the limit of {MAX_STDIN_BYTES:,} bytes")
    try:
        return f"{typed}\n\n{data.decode('utf-8-sig')}".strip()
    except UnicodeDecodeError:
        raise UsageError(
            "stdin is not UTF-8 text; convert it, or attach an image or a PDF with --file"
        ) from None


def _has_input() -> bool:
    """A pipe that our parent merely left open would otherwise hang the command."""
    try:
        return bool(select.select([sys.stdin], [], [], STDIN_WAIT_S)[0])
    except (OSError, ValueError):  # on Windows, only sockets can be waited for
        return True


def attach(path: str) -> list[Part]:
    """A file under the name that was typed, so that a prompt can refer to it and two can be told apart."""
    content = File(os.path.expanduser(path)).resolve()
    label = f"File {path}:"
    if not isinstance(content, str):
        return [label, content]
    # Longer than any in the text, so that the file cannot seem to end early.
    fence = max(["``", *re.findall("`+", content)], key=len) + "`"
    return ["\n".join([label, fence, content.removesuffix("\n"), fence])]
