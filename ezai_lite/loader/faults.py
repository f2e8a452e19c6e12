"""What is wrong with a directory. Reading goes on past a fault, so that one attempt shows them all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.errors import ConfigError
from ..core.log import log

MAX_FAULTS = 100


class Faults:
    """Messages that begin with a file, relative to `root`, and where known a line.

    `found` fail the load. `skipped` were left out of it, and `unchecked` could not be looked at offline.
    A `strict` reading is a check that someone asked for, so it holds a directory to more than loading does.
    """

    def __init__(self, root: str, offline: bool, strict: bool = False) -> None:
        self.root = root
        self.offline = offline
        self.strict = strict
        self.warnings: set[str] = set()
        self.found: list[str] = []
        self.skipped: list[str] = []
        self.unchecked: list[str] = []

    def add(self, where: str, problem: object) -> None:
        message = self._short(f"{where}: {problem}" if where else str(problem))
        if message not in self.found:
            self.found.append(message)
        if len(self.found) >= MAX_FAULTS:
            raise _TooMany("\n".join([*self.found[:MAX_FAULTS], f"stopped after {MAX_FAULTS} faults"]))

    def flaw(self, where: str, problem: str) -> None:
        """Something that cannot work as written. The rest of the agent may, so it still loads."""
        if self.strict:
            self.add(where, problem)
        else:
            self.warn(where, problem)

    def warn(self, where: str, problem: str) -> None:
        """Something doubtful."""
        message = self._short(f"{where}: {problem}" if where else problem)
        if message not in self.warnings and len(self.warnings) < MAX_FAULTS:
            self.warnings.add(message)
            log.warning("%s", message)

    def unset(self, where: str, variable: str, *, optional: bool = False, remedy: str = "set it") -> None:
        """A variable is missing. What is `optional` is left out for want of it."""
        problem = f"the variable {variable} is not set"
        if self.offline:
            self.postpone(where, problem)
        elif optional:
            self.warn(where, f"{problem}, so this optional server is left out")
        else:
            self.add(where, f"{problem}; {remedy}")

    def skip(self, problem: ConfigError) -> None:
        self.skipped.append(self._short(str(problem)))
        log.warning("skipped a skill: %s", self.skipped[-1])

    def postpone(self, where: str, what: str) -> None:
        self.unchecked.append(self._short(f"{where}: {what}"))

    @contextmanager
    def at(self, where: str = "") -> Iterator[None]:
        """Take a ConfigError as a fault at `where`, and go on after the block."""
        try:
            yield
        except _TooMany:
            raise
        except ConfigError as error:
            self.add(where, error)

    def check(self) -> None:
        if self.found:
            raise ConfigError("\n".join(sorted(self.found, key=_position)))

    def _short(self, message: str) -> str:
        return message.replace(self.root + os.sep, "")


class _TooMany(ConfigError):
    """Ends the reading: each suggestion takes time, and nobody reads further."""


def _position(message: str) -> tuple[str, int]:
    file, line = [*message.split(":"), ""][:2]
    return file, int(line) if line.isdecimal() else 0
