"""The variables that a command takes from `--env-file`, or else from its directory's `.env`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable

from ..loader.env import load_env, load_own_env


class EnvFiles:
    """Remembers which variables came from the files, so that reading again picks up what was edited."""

    def __init__(self, args: Namespace, warn: Callable[[str], None]) -> None:
        self._args = args
        self._warn = warn
        self._added: list[str] = []

    def load(self) -> None:
        if self._args.env_file:
            self._added = load_env([os.path.expanduser(path) for path in self._args.env_file], self._warn)
        else:
            self._added = load_own_env(self._args.directory, self._warn)

    def reload(self) -> None:
        if all(map(os.path.isfile, self._args.env_file)):  # a pipe can be read only once
            self.close()
            self.load()

    def close(self) -> None:
        while self._added:
            os.environ.pop(self._added.pop(), None)
