"""The rules of docs/architecture.md that a program can check."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "ezai_lite"
FLOORS = [
    "core journal models schema transport",
    "tools providers store aws",
    "context skills mcp tracing guardrails testing",
    "agent runtime",
    "channels schedules",
    "loader",
    "cli",
    "__init__ __main__",
]
FLOOR = {name: number for number, names in enumerate(FLOORS) for name in names.split()}
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in MODULES.items()}


def imports(node, *, typing):
    """Every import statement, those in functions too; with `typing`, also those that only a checker runs."""
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        yield node
    only_checked = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if only_checked and not typing else ast.iter_child_nodes(node):
        yield from imports(child, typing=typing)


def needs(module, *, typing=False):
    for node in imports(TREES[module], typing=typing):
        if getattr(node, "level", 0):
            base = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
            for alias in node.names:
                options = [(*base, alias.name), (*base, alias.name, "__init__"), base, (*base, "__init__")]
                yield next(option for option in options if option in MODULES)


@pytest.mark.parametrize("typing", [False, True])
def test_no_floor_imports_from_above(typing):
    upward = [(m, need) for m in MODULES for need in needs(m, typing=typing) if FLOOR[need[0]] > FLOOR[m[0]]]
    assert upward == []


def test_no_import_cycle_between_modules_or_between_the_packages_of_a_floor():
    modules = {module: set(needs(module)) for module in MODULES}
    packages = {name: {n[0] for m in MODULES if m[0] == name for n in modules[m]} - {name} for name in FLOOR}
    for graph in (modules, packages):
        assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_the_package_never_finds_itself_by_name_or_by_path_and_has_no_asyncio():
    for module, tree in TREES.items():
        for node in imports(tree, typing=True):
            names = (
                [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
            )
            assert getattr(node, "level", 0) or not {n.split(".")[0] for n in names} & {
                "ezai_lite",
                "asyncio",
            }, module
        assert not any(isinstance(node, ast.Name) and node.id == "__file__" for node in ast.walk(tree)), (
            module
        )
