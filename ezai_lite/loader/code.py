"""An agent's Python files, imported as a package of their own for each load.

So two folders never clash, and loading again runs what is on disk now: no bytecode is read or written, and
`sys.path` is left alone. The files get an `__import__` that knows their neighbours.
"""

from __future__ import annotations

import builtins
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import CodeType, ModuleType
from typing import Any

from ..core.errors import EzaiError
from ..core.text_file import read_text
from .faults import Faults
from .folder import Folder, stem

LIBRARY = __name__.rsplit(".", 2)[0]
_PUBLISHED_AS = "ezai_lite"
_PREFIX = "_agent_directory_"


class Code:
    """The modules of one agent's folder, until `close`. `broken` lists the files that failed."""

    def __init__(self, path: str, faults: Faults) -> None:
        self.path = path
        self.faults = faults
        self.broken: list[str] = []
        self._package = _PREFIX + os.urandom(6).hex()

    def modules(self, folder: Folder) -> dict[str, ModuleType]:
        """Each `*.py` of one of the agent's folders, by its stem. What fails to run is a fault."""
        modules = {}
        for path in folder.files((".py",)):
            if module := self.module(path, self.faults):
                modules[stem(path)] = module
        return modules

    def module(self, path: str, faults: Faults) -> ModuleType | None:
        """One file of one of the agent's folders, or None after a fault."""
        try:
            return self._import(path)
        except (Exception, SystemExit) as error:
            self.broken.append(path)
            faults.add(*self._explain(error, path))
            return None

    def files(self) -> set[str]:
        """The paths of the agent's files that have been imported."""
        own = [module for name, module in list(sys.modules.items()) if name.startswith(f"{self._package}.")]
        return {module.__spec__.origin or "" for module in own if module.__spec__}

    def close(self) -> None:
        for name in list(sys.modules):
            if name.partition(".")[0] == self._package:
                sys.modules.pop(name, None)

    def _import(self, path: str) -> ModuleType:
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        if self._package not in sys.modules:
            root = sys.modules[self._package] = module_from_spec(ModuleSpec(self._package, None))
            root.__path__ = [self.path]
        parent = import_module(f"{self._package}.{os.path.basename(os.path.dirname(path))}")
        name = f"{parent.__name__}.{stem(path).replace('.', '_')}"
        if name not in sys.modules:  # by its path, since a file's name need not be a module's
            loader = _Loader(name, path)
            spec = spec_from_file_location(name, path, loader=loader)
            assert spec is not None
            module = sys.modules[name] = module_from_spec(spec)
            try:
                loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
            setattr(parent, name.rpartition(".")[2], module)
        return sys.modules[name]

    def _explain(self, error: BaseException, path: str) -> tuple[str, str]:
        """The innermost place in the agent's own files, and the error in one line."""
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        words = str(error)
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
            words = error.msg
        own = [f"{file}:{line}" for file, line in places if file.startswith(self.path + os.sep)]
        words = " ".join(words.replace(f"{self._package}.", "").split())
        kind = "" if isinstance(error, EzaiError) else f"{type(error).__name__}: "
        return own[-1] if own else path, kind + words.removeprefix(f"{path}: ")


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(read_text(self.path, self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (name.startswith(_PREFIX) and path):
            return None
        return FileFinder(next(iter(path)), (_Loader, [".py"])).find_spec(name)


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    head, dot, rest = name.partition(".")
    home = None if level else _home(head, globals or {})
    if home is None:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(home + dot + rest, globals, locals, fromlist)
    return module if fromlist else sys.modules[home]


def _home(name: str, importer: dict[str, Any]) -> str | None:
    """The full name of the module that `import name` means in one of an agent's files, if it is not `name`.

    A tool file is often named after what it wraps, so it hides neither the standard library from its
    neighbours nor a package from itself.
    """
    if name == _PUBLISHED_AS:  # a directory's tools belong to the copy that loads it, whatever its name
        return LIBRARY
    package = importer.get("__package__") or ""
    if not package.startswith(_PREFIX):
        return None
    for parent in package, package.partition(".")[0]:
        spec = _Finder.find_spec(f"{parent}.{name}", getattr(sys.modules.get(parent), "__path__", None))
        if spec is None or spec.name == importer["__name__"] or _is_standard(name):
            continue
        # As in Python itself, a folder without __init__.py gives way to an installed package.
        if spec.loader or name == "tools" or not _is_installed_elsewhere(name, spec):
            return spec.name
    return None


def _is_installed_elsewhere(name: str, own: ModuleSpec) -> bool:
    """Under `python -m`, `sys.path` may lead to the agent's own folder, which would then never reload."""
    if name in sys.modules:
        return True
    found = find_spec(name)
    if found is None:
        return False
    own_folders = set(map(os.path.realpath, own.submodule_search_locations or ()))
    return set(map(os.path.realpath, found.submodule_search_locations or ())) != own_folders


def _is_standard(name: str) -> bool:
    import sysconfig

    library = sysconfig.get_path("stdlib")  # `sys.stdlib_module_names` needs Python 3.10
    folders = [library, os.path.join(library, "lib-dynload"), os.path.join(sys.base_prefix, "DLLs")]
    return name in sys.builtin_module_names or PathFinder.find_spec(name, folders) is not None
