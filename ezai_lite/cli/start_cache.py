"""Work that every cold start of a function would repeat, done once by `ezai build`.

Finding and opening some 250 files of bytecode, and compiling the patterns that `requests` and PyYAML define
on import, take a fifth of a cold start. The cache is one file with the results of both. Nothing depends on
it: without one that fits the running Python, everything is imported as usual.

This file goes into the zip by itself, since it has to run before the library is imported. There, running it
as a script writes the cache, and the handler calls `use`.
"""

from __future__ import annotations

import _sre  # type: ignore[import-not-found, unused-ignore]
import marshal
import mmap
import os
import re
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source
from typing import Any

# Bytecode and compiled patterns each have a version. With both in its name, a stale cache is never found.
_NAME = f"start.{sys.implementation.cache_tag}.{MAGIC_NUMBER.hex()}.{_sre.MAGIC}.{sys.maxsize:x}"
_PYC_HEADER = 16
_OFFSET_BYTES = 8  # the file ends with where its index begins

Index = dict[str, tuple[str, int]]  # a module's source file within the zip, and where its code begins
Recipe = tuple[Any, ...]  # the arguments from which `_sre.compile` makes a pattern


def use(root: str) -> None:
    """Have the imports that follow draw on the cache of the function in the folder `root`."""
    try:
        with open(os.path.join(root, "__pycache__", _NAME), "rb") as file:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError:
        return
    index, recipes = marshal.loads(data[int.from_bytes(data[-_OFFSET_BYTES:], "big") :])
    for (text, flags), recipe in recipes.items():
        _compiled()[type(text), text, flags] = _sre.compile(*recipe)
    # Just ahead of the search that it saves, so that a tracer's import hooks still come first.
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(root, index, data))


def _compiled() -> dict[tuple[type, Any, int], re.Pattern[Any]]:
    """Where `re.compile` looks first. Python has no public way to save a pattern's compiled form."""
    return re._cache  # type: ignore[attr-defined, no-any-return]


class _Finder:
    def __init__(self, root: str, index: Index, data: memoryview) -> None:
        self._root, self._index, self._data = root, index, data

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        if not path or name not in self._index:
            return None
        relative, offset = self._index[name]
        source = f"{self._root}/{relative}"
        if not source.startswith(f"{path[0]}/"):  # its package is another copy, such as a layer's
            return None
        spec = ModuleSpec(name, _Loader(name, source, self._data[offset:]), origin=source)
        spec.has_location = True
        if relative.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(source)]
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, source: str, code: memoryview) -> None:
        super().__init__(name, source)
        self._code = code

    def get_code(self, fullname: str) -> Any:
        return marshal.loads(self._code)  # it stops where this module's code ends


def write(packages: list[str], imported: list[str]) -> None:
    """In the function's folder, cache the bytecode of `packages` and the patterns that `imported` compile."""
    data, index = bytearray(), {}
    for source in sorted(source for package in packages for source in _sources(package)):
        name = source.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        index[name] = source, len(data)
        with open(cache_from_source(source), "rb") as bytecode:
            data += bytecode.read()[_PYC_HEADER:]
    data += marshal.dumps((index, _recipes(imported))) + len(data).to_bytes(_OFFSET_BYTES, "big")
    with open(os.path.join("__pycache__", _NAME), "wb") as cache:
        cache.write(data)


def _sources(package: str) -> list[str]:
    """The files that Python would run from bytecode: an extension module of the same name goes first."""
    found = []
    for folder, _, names in os.walk(package.replace(".", "/")):
        extensions = {name.partition(".")[0] for name in names if name.endswith(".so")}
        plain = [name for name in names if name.endswith(".py") and name[:-3] not in extensions]
        found += [f"{folder}/{name}".replace(os.sep, "/") for name in plain]
    return [path for path in found if os.path.isfile(cache_from_source(path))]


def _recipes(imported: list[str]) -> dict[tuple[Any, int], Recipe]:
    made, make = {}, _sre.compile

    def noting(text: Any, flags: int, code: list[int], *rest: Any) -> Any:
        recipe = text, int(flags), [int(word) for word in code], *rest  # marshal takes no subclass of int
        pattern = make(*recipe)
        made[pattern] = recipe
        return pattern

    _sre.compile = noting
    for name in imported:
        import_module(name)
    compiled = _compiled().items()
    return {(text, int(flags)): made[pattern] for (_, text, flags), pattern in compiled if pattern in made}


if __name__ == "__main__":
    write(sys.argv[1].split(), sys.argv[2].split())
