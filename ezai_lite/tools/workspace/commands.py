"""Runs one command: with no keys in its environment, within a time, and with bounded output."""

from __future__ import annotations

import os
import re
import selectors
import shlex
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from ...core.children import child_environment
from ...core.errors import ConfigError, ToolError
from ...core.stop import POLL_S, Stop

MAX_OUTPUT_BYTES = 30_000

# What is passed on is listed, not what is withheld: a key can be called anything.
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")
# Words and quotes that the shell takes as they stand: nothing that chains, redirects or expands.
_PLAIN = re.compile(r"""(?:[\w@%+=:,./ -]|'[^']*'|"[^"$`\\]*")*""")


class AllowList:
    """Commands that need no approval. An entry is a whole command; a last word `*` admits any arguments."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._whole: list[str] = []
        self._starts: list[list[str]] = []
        for entry in map(str.strip, entries):
            if entry != "*" and not entry.endswith(" *"):
                self._whole.append(entry)
            elif _PLAIN.fullmatch(entry[:-1]):
                self._starts.append(shlex.split(entry[:-1]))
            else:
                raise ConfigError(f"allow_commands: only plain words can come before the * of {entry!r:.80}")

    def __contains__(self, command: str) -> bool:
        command = command.strip(" \n")
        if [] in self._starts or command in self._whole:
            return True
        if not _PLAIN.fullmatch(command):
            return False
        words = shlex.split(command)
        return any(words[: len(start)] == start for start in self._starts) or any(
            _PLAIN.fullmatch(entry) and shlex.split(entry) == words for entry in self._whole
        )


def run_command(words: Sequence[str], cwd: str, env: Mapping[str, str], timeout_s: float, stop: Stop) -> str:
    """The command's output and exit code. When this returns or raises, its process group has been ended."""
    try:
        process = subprocess.Popen(
            words,
            cwd=cwd,
            env=child_environment(_INHERITED, env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot start the command: {error}") from None
    output = _Output()
    with process:
        try:
            finished = _follow(process, output, stop.within(timeout_s))
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
    if not finished:
        stop.check()
        raise ToolError(f"{output}[stopped at the time limit of {timeout_s:g} s]")
    return f"{output}[exit code {process.returncode}]"


class _Output:
    """The start and the end of a stream. The end is where test runners and compilers sum up."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, block: bytes) -> None:
        self._kept += block
        extra = max(0, len(self._kept) - MAX_OUTPUT_BYTES)
        del self._kept[MAX_OUTPUT_BYTES // 2 : MAX_OUTPUT_BYTES // 2 + extra]
        self._dropped += extra

    def __str__(self) -> str:
        data = self._kept.copy()
        if self._dropped:
            half = MAX_OUTPUT_BYTES // 2
            data[half:half] = f"\n[{self._dropped:,} bytes are left out here]\n".encode()
        text = data.decode("utf-8", "replace").replace("\0", "\ufffd")
        return text.removesuffix("\n") + "\n" if text else ""


def _follow(process: subprocess.Popen[bytes], output: _Output, stop: Stop) -> bool:
    """Collect output until the process exits. False if time ran out first."""
    assert process.stdout is not None
    pipe = process.stdout.fileno()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while not stop.due:
            exited = process.poll() is not None
            if exited:  # what it left in the background would keep the pipe open
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
            block = os.read(pipe, 65536) if selector.select(0 if exited else POLL_S) else None
            if block:
                output.add(block)
            elif exited:
                return True
            elif block is not None:  # the pipe is closed, and would be reported as ready for ever
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_S)
    return False
