"""The files that decide what a configured command does, as far as its words show. Nothing is run."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from ..core.errors import ConfigError
from ..core.text_file import read_text
from ..core.tuples import NamedTuple

Source = tuple[str, str]  # a path, and a pattern below it; with none, the path itself

_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+\.*(\w+)|(?:from[ \t]+\.+[ \t]+)?import[ \t]+([\w., ]+))", re.MULTILINE
)
_PYTHON = re.compile(r"(python|pypy)[\d.]*w?|py|uv|poetry|pipenv|pdm|hatch")
_MODULES = ("*.py", "*.pyc", "*.so", "*.pyd", "*/__init__.*", "__pycache__")
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_SCRIPTS = (".py", ".sh", *_JAVASCRIPT)
# What a launcher reads in its folder to learn what to install and start.
_MANIFESTS = {
    "uv uvx poetry pipenv pdm hatch": (
        "pyproject.toml setup.py setup.cfg uv.toml *.lock Pipfile .python-version .venv"
    ),
    "node npx npm pnpm yarn bun bunx deno tsx": (
        "package.json package-lock.json pnpm-lock.yaml *.lock .npmrc .yarnrc* deno.json* node_modules"
    ),
}


class Program(NamedTuple):
    words: Sequence[str]
    cwd: str
    env: Mapping[str, str] = {}


def program_sources(program: Program) -> Iterator[Source]:
    """What it runs or installs, whether or not that exists yet. A folder that it names may be only data."""
    # A word may be a whole line, as after `sh -c`, or an option with its value.
    pieces = [piece for word in program.words for piece in re.split(r"""[\s="';&|]+""", word)]
    words = [os.path.expanduser(word) for word in dict.fromkeys([*program.words, *pieces]) if word]
    names = {os.path.basename(word).lower().removesuffix(".exe") for word in words}
    folders = [program.cwd]
    for flag, value in zip(pieces, pieces[1:]):
        if flag in ("--directory", "--project", "--prefix", "cd"):
            folders.append(os.path.join(program.cwd, value))
    searched = program.env.get("PYTHONPATH", "").split(os.pathsep)
    importable = [os.path.join(program.cwd, each) for each in searched if each]
    for folder in folders:
        for launchers, manifests in _MANIFESTS.items():
            if names.intersection(launchers.split()):
                yield from ((folder, name) for name in manifests.split())
        if any(map(_PYTHON.fullmatch, names)) and any(word.startswith(("-m", "-c")) for word in words):
            importable.append(folder)
            for flag, module in zip(pieces, pieces[1:]):
                if flag == "-m":
                    yield os.path.join(folder, module.partition(".")[0]), ""
        for path in (os.path.normpath(os.path.join(folder, word)) for word in words):
            home = os.path.dirname(os.path.realpath(path))
            if os.path.isfile(path) or path.endswith(_SCRIPTS):
                yield path, ""
                if os.path.isfile(
                    os.path.join(above := os.path.dirname(os.path.dirname(path)), "pyvenv.cfg")
                ):
                    yield above, ""
                elif path.endswith(".py") or _is_python_script(path):
                    importable.append(home)
                elif path.endswith(_JAVASCRIPT):
                    yield from _scripts_below(home)
            elif os.path.isfile(os.path.join(path, "__main__.py")):
                importable.append(path)
            elif "node" in names and os.path.isfile(os.path.join(path, "package.json")):
                yield from _scripts_below(path)
    for folder in set(importable):
        yield from _modules_in(folder)


def _is_python_script(path: str) -> bool:
    if "." not in os.path.basename(path) and os.access(path, os.X_OK):  # so no database is opened
        with suppress(OSError), open(path, "rb") as file:
            return re.match(rb"#!.*python", file.readline(200)) is not None
    return False


def _scripts_below(folder: str) -> Iterator[Source]:
    yield from ((folder, f"**/*{ending}") for ending in _JAVASCRIPT)
    yield from ((folder, name) for name in ("package.json", "node_modules"))


def _modules_in(folder: str) -> Iterator[Source]:
    """Python looks here first, so a module of any name could stand in for one of the standard library."""
    yield from ((folder, pattern) for pattern in _MODULES)
    listed = os.path.join(glob.escape(folder), "*")
    packages = [os.path.dirname(path) for path in glob.glob(os.path.join(listed, "__init__.py"))]
    imported = [os.path.join(folder, name) for name in imported_names(glob.glob(f"{listed}.py"))]
    yield from ((path, "**/*.py*") for path in {*packages, *filter(os.path.isdir, imported)})


def imported_names(paths: Iterable[str]) -> Iterator[str]:
    """The first word of each import in these files."""
    for path in paths:
        with suppress(ConfigError):
            for found in _IMPORT.findall(read_text(path, path)):
                yield from re.findall(r"(?:^|,) *(\w+)", "".join(found))


def requirements(path: str, above: tuple[str, ...] = ()) -> Iterator[Source]:
    """A requirements file, and the lists, wheels and projects that it names by a path."""
    yield path, ""
    if os.path.isfile(path) and path not in above:
        with suppress(ConfigError):
            text = re.sub(r"(^|\s)#.*", "", read_text(path, path))
            for flag, word in re.findall(r"(-[rc] *|--(?:requirement|constraint)[ =]+)?(\S+)", text):
                named = os.path.normpath(os.path.join(os.path.dirname(path), word))
                if flag:
                    yield from requirements(named, (*above, path))
                elif word.startswith(".") or word.endswith(".whl") or ("/" in word and ":" not in word):
                    yield named, ""
