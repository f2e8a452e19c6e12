"""What goes into a function's zip: the agent's files without its secrets and stores, and Python packages."""

from __future__ import annotations

import ast
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import ConfigError
from ..core.text_file import read_text
from ..tools.workspace.patterns import Patterns
from .arguments import LIBRARY
from .vendor import library_files, package_files, write_folder

ZIP, TEMPLATE = "function.zip", "template.yaml"
MAX_BYTES = 250 * 2**20  # Lambda's limit on the unpacked zip
MACHINES = {"arm64": "aarch64", "x86_64": "x86_64"}

# The two dependencies and theirs, each with the name that it is installed under. All work as plain Python.
DEPENDENCIES = {
    "requests": "requests",
    "urllib3": "urllib3",
    "idna": "idna",
    "certifi": "certifi",
    "charset_normalizer": "charset-normalizer",
    "yaml": "PyYAML",
}
_ON_LAMBDA = ("boto3", "botocore", "ezai_lite")  # the last is always the copy that loads the directory
_NEVER = re.compile(r"\.git|\.envrc|\.env\..*|.*\.env", re.IGNORECASE)
_DATABASE = re.compile(r".*\.(db|sqlite3?)|.*-(wal|shm|journal|claims)", re.IGNORECASE)
_LITTER = ("__pycache__", "node_modules")


class AgentFiles:
    """The files of a directory that are deployed, by their path in it. Links are followed.

    Hidden files are taken only if they are `named` or `included`, and databases only if `included`. What is
    `barred` is never taken, and neither is a file of variables or an earlier build. What matches an
    `excluded` pattern is taken only if `included`. `databases` lists those that were left out.
    """

    def __init__(
        self,
        root: str,
        named: Iterable[str],
        included: Iterable[str],
        barred: Iterable[str],
        excluded: Iterable[str],
    ) -> None:
        self._root = Path(root)
        self._barred = {Path(path).resolve() for path in barred}
        self._included = {Path(os.path.abspath(os.path.join(root, path))) for path in included}
        self._excluded = Patterns(excluded)
        self._size = 0
        self.contents: dict[str, bytes] = {}
        self.databases: list[str] = []
        for path in sorted(self._included):
            if self._root not in path.parents or not path.exists():
                raise ConfigError(f"--include takes a file or a folder in the directory; {path} is none")
            if self._is_barred(path) or ".git" in path.relative_to(root).parts:
                raise ConfigError(f"{path} holds secrets, history or runs, and never goes into the zip")
        for path in [self._root, *sorted({*map(Path, named), *self._included})]:
            self._take(path, ())
        self.databases = sorted(set(self.databases) - self.contents.keys())

    def is_included(self, name: str) -> bool:
        """Whether this file, or a folder that it is in, was asked for."""
        path = self._root / name
        return not self._included.isdisjoint([path, *path.parents])

    def _take(self, path: Path, above: tuple[Path, ...]) -> None:
        name = path.relative_to(self._root).as_posix()
        if name in self.contents or (name != "." and self._is_barred(path)):
            return
        # A pattern also reaches into an included folder, unless it matches that folder itself.
        if self._is_excluded(path) and not any(
            self._is_excluded(each) for each in self._included.intersection([path, *path.parents])
        ):
            return
        if path.is_dir():
            if path.resolve() not in above and not (path / "pyvenv.cfg").exists():
                for entry in sorted(path.iterdir()):
                    if not entry.name.startswith(".") and entry.name not in _LITTER:
                        self._take(entry, (*above, path.resolve()))
        elif path.is_file() and _is_database(path) and path not in self._included:
            self.databases.append(name)
        elif path.is_file():
            self._size += path.stat().st_size
            if self._size > MAX_BYTES:
                raise ConfigError(f"with {name}, the files are over Lambda's limit of 250 MB; move some out")
            self.contents[name] = path.read_bytes()

    def _is_excluded(self, path: Path) -> bool:
        return self._excluded.match(path.relative_to(self._root).parts)

    def _is_barred(self, path: Path) -> bool:
        real = path.resolve()
        if real.name in (ZIP, TEMPLATE) and is_our_template(real.with_name(TEMPLATE)):
            return True
        return real in self._barred or any(_NEVER.fullmatch(each.name) for each in (path, real))


def is_our_template(path: Path) -> bool:
    """Whether `build` wrote this file."""
    return path.is_file() and b"`ezai build`" in path.read_bytes()[:100]


def _is_database(path: Path) -> bool:
    real = path.resolve()
    found = _DATABASE.fullmatch(real.name)
    if found and (found[1] or real.with_name(real.name.rpartition("-")[0]).is_file()):
        return True
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def install(requirements: list[str], stage: Path, python: str, architecture: str, folder: str) -> None:
    """Have pip, run in `folder`, put wheels for Lambda's system into `stage`."""
    # Lambda's Pythons have glibc 2.34 from 3.12 on, and 2.26 before.
    glibc = 34 if int(python.split(".")[1]) >= 12 else 26
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", f"--target={stage}"]
    command += ["--only-binary=:all:", "--implementation=cp", f"--python-version={python}"]
    command += [f"--platform={tag}_{MACHINES[architecture]}" for tag in tags]
    done = subprocess.run(
        [*command, *requirements], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-2000:]
        raise ConfigError(f"pip could not get wheels for Python {python} on Linux {architecture}:\n{said}")
    shutil.rmtree(stage / "bin", ignore_errors=True)


def add_library(stage: Path) -> None:
    """This library, and the copies of its dependencies that run here, unless pip has brought others."""
    home = stage.joinpath(*LIBRARY.split("."))
    shutil.rmtree(home, ignore_errors=True)
    own = library_files()
    write_folder(str(home), {path: own[path] for path in own if not path.startswith(("cli/", "__main__"))})
    for package, distribution in DEPENDENCIES.items():
        if find_spec(package) and not (stage / package).exists():
            found = package_files(package)
            plain = {path: found[path] for path in found if not path.endswith((".so", ".pyd"))}
            write_folder(str(stage / package), {**plain, **_licences(distribution)})


def _licences(distribution: str) -> dict[str, bytes]:
    try:
        listed = metadata.files(distribution) or []
    except metadata.PackageNotFoundError:
        return {}
    return {file.name: file.read_binary() for file in listed if file.name.startswith(("LICENSE", "NOTICE"))}


def check_imports(sources: Iterable[str], root: Path, stage: Path) -> None:
    """Raise if a file imports what neither the zip nor Lambda has. One under `try` or `if` may fail."""
    standard = getattr(sys, "stdlib_module_names", None)
    if standard is None:  # Python 3.9
        return
    present = {path.name.partition(".")[0] for path in [*stage.iterdir(), *root.rglob("*")]}
    problems = [
        f"{Path(source).relative_to(root).as_posix()}:{line}: {name} is not in the zip; "
        "name its package in requirements.txt, beside agent.yaml"
        for source in sorted(sources)
        for line, name in _imports(ast.parse(read_text(source, source)))
        if name not in standard and name not in present and name not in _ON_LAMBDA
    ]
    if problems:
        raise ConfigError("\n".join(problems))


def _imports(node: ast.AST) -> Iterator[tuple[int, str]]:
    if isinstance(node, ast.Import):
        yield from ((node.lineno, alias.name.partition(".")[0]) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.lineno, node.module.partition(".")[0]
    elif not isinstance(node, (ast.Try, ast.If)):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child)
