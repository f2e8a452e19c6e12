"""Which files a copy holds that has the engine and only some parts.

A part lists only the modules by which it is entered. Every other file goes wherever it is imported from, so
splitting a module needs no change here. An import at the top of a file brings the whole part that it reaches.
One inside a function does not: there the copy gets a stand-in, which raises `MissingPart`.

So list a module only if the caller asks for it by something that they wrote. What a run may come to need by
itself, such as a retry, must stay in the engine, or the run would fail halfway.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..core.spelling import did_you_mean
from ..models.index import COMPATIBLE
from .arguments import UsageError

ENGINE = ("__init__", "core.missing", "providers.options")  # only type checkers import the last
PARTS = {
    "openai": " ".join(f"providers.{name} models.{name}" for name in ("openai", "openrouter", "xai")),
    "anthropic": "providers.anthropic models.anthropic",
    "gemini": "providers.gemini models.gemini",
    "ollama": "providers.ollama",
    "bedrock": "providers.bedrock models.bedrock",
    "azure": "providers.azure",
    "vertex": "providers.vertex",
    "compatible": " ".join(["providers.compatible", *(f"models.{name}" for name in COMPATIBLE)]),
    "fallback": "providers.fallback",
    "embeddings": "providers.embeddings",
    "constants": "models.constants",
    "sqlite": "store.sqlite",
    "postgres": "store.postgres",
    "dynamodb": "store.dynamodb",
    "stores": (
        "store.store store.budgets store.tools runtime.outside runtime.fork"
        # The engine imports these too, but only for an agent that has a store or a Budget.
        " runtime.opening runtime.stored runtime.holding store.runs store.attending store.callbacks"
        " store.stored_writer store.user_memory"
    ),
    "batch": "runtime.batch",
    "compaction": "context.compaction runtime.compact",
    "guardrails": "guardrails",
    "builtin-tools": "tools.builtin",
    "hosted-tools": "tools.hosted",
    "tool-search": "tools.search runtime.found_tools",
    "workspace": "tools.workspace",
    "skills": "skills",
    "mcp": "mcp",
    "tracing": "tracing",
    "testing": "testing",
    "evals": "evals",
    "schedules": "schedules",
    "http": "channels.http channels.wsgi channels.channel channels.exchange channels.policy",
    "lambda": "channels.serverless",
    "slack": "channels.slack",
    "mcp-server": "channels.mcp",
    "load": "loader",
    "cli": "cli __main__ loader.evals loader.function loader.rehearsal",
}
_ENTRIES = {entry: part for part, entries in PARTS.items() for entry in entries.split()}
# What a part uses without importing it at the top of a file.
_NEEDS = {"compatible": ["openai"], "load": ["skills"], "cli": list(PARTS)}
_ALIASES = {"openrouter": "openai", "xai": "openai", **dict.fromkeys(COMPATIBLE, "compatible")}


def named_parts(lists: Iterable[str]) -> list[str]:
    """The parts in the values of `--with`, each once."""
    names = " ".join(lists).replace(",", " ").replace("_", "-").lower().split()
    choices = f"the parts are {', '.join(PARTS)}"
    if not names:
        raise UsageError(f"--with takes parts, such as openai,sqlite; {choices}")
    for name in names:
        if name not in PARTS and name not in _ALIASES:
            raise UsageError(
                f"there is no part {name!r}; {did_you_mean(name, [*PARTS, *_ALIASES]) or choices}"
            )
    return list(dict.fromkeys(_ALIASES.get(name, name) for name in names))


def part_of(module: str) -> str | None:
    """The part that lists this module or its package, if any."""
    while module and module not in _ENTRIES:
        module = module.rpartition(".")[0]
    return _ENTRIES.get(module)


class Library:
    """The library's files, by path, and what they import. A module's name here leaves out the library's."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self._paths = {_module(path): path for path in files if path.endswith(".py")}
        self._parts = {module: part for module in self._paths if (part := part_of(module))}
        self._imports: dict[str, list[tuple[str, bool]]] = {}

    def copy(self, named: Sequence[str]) -> tuple[dict[str, bytes], list[str]]:
        """The files of a copy with these parts, and the further parts that it has because they need them."""
        modules, parts = self._reached(named)
        kept = {self._paths[module] for module in modules}
        files = {
            path: data
            for path, data in self._files.items()
            if path in kept or (not path.endswith(".py") and _package(path) in modules)
        }
        for module, part in self._parts.items():
            if module not in modules and _parent(module) in modules:
                files[self._paths[module]] = _stand_in(self._paths[module], part, named)
        return files, [part for part in PARTS if part in parts and part not in named]

    def _reached(self, named: Sequence[str]) -> tuple[set[str], set[str]]:
        # A package that holds the entry of a part stays, so that a stand-in can be found in it.
        holders = {_parent(module) for module in self._parts} - self._parts.keys()
        waiting = [*ENGINE, *holders, *self._entries(named)]
        modules: set[str] = set()
        parts: set[str] = set()
        while waiting:
            module = waiting.pop()
            if module in modules:
                continue
            modules.add(module)
            waiting.append(_parent(module))
            waiting += [
                each for each, is_lazy in self.imports(module) if not (is_lazy and each in self._parts)
            ]
            if part := self._parts.get(module):
                parts.add(part)
                waiting += self._entries([part, *_NEEDS.get(part, ())])
        return modules, parts

    def _entries(self, parts: Sequence[str]) -> list[str]:
        return [module for module, part in self._parts.items() if part in parts]

    def imports(self, module: str) -> list[tuple[str, bool]]:
        """Each of our modules that this one imports, and whether that waits until something is used."""
        if module not in self._imports:
            path = self._paths[module]
            self._imports[module] = []
            for level, dotted, is_lazy in _relative_imports(ast.parse(self._files[path])):
                name = ".".join([*path.split("/")[:-level], dotted])
                # The last word is a module, or else a name in one.
                self._imports[module].append((name if name in self._paths else _parent(name), is_lazy))
        return self._imports[module]


def _relative_imports(node: ast.AST, is_lazy: bool = False) -> Iterator[tuple[int, str, bool]]:
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.ImportFrom) and node.level:
        for alias in node.names:
            yield node.level, f"{node.module or ''}.{alias.name}".lstrip("."), is_lazy
    elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "lazy_exports":
        for home in ast.literal_eval(node.args[1]):
            yield len(home) - len(home.lstrip(".")), home.lstrip("."), True
    elif isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
        children = node.orelse
    for child in children:
        if not isinstance(child, ast.expr) or isinstance(child, ast.Call):  # no other holds an import
            yield from _relative_imports(child, is_lazy or isinstance(node, ast.FunctionDef))


def _stand_in(path: str, part: str, named: Sequence[str]) -> bytes:
    message = (
        f"this copy of the library lacks the part {part!r}; "
        f"delete the copy, and run `ezai vendor` again with `--with {','.join([*named, part])}`"
    )
    dots = "." * (path.count("/") + 1)
    return f"from {dots}core.missing import MissingPart\n\nraise MissingPart({message!r})\n".encode()


def _module(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _parent(module: str) -> str:
    return module.rpartition(".")[0] or "__init__"


def _package(path: str) -> str:
    return path.rpartition("/")[0].replace("/", ".") or "__init__"
