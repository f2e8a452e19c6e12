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
    "channels schedules evals",
    "loader",
    "cli",
    "__init__ __main__",
]
# An error's `.result` is set by whoever ends the run, since the error may be anybody's.
MAY_ASSIGN = {"runtime/loop: heard.result", "schedules/scheduler: error.result"}
# Other libraries' objects, whose fields happen to share a name with one of ours.
MAY_ASSIGN |= {
    "channels/slack/web: request.headers",
    "loader/code: sys.modules",
    "testing/recording: response.raw",
    "cli/positionals: args.prompt",
}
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


def test_no_import_cycle_between_modules_even_for_types():
    graph = {module: set(needs(module, typing=True)) for module in MODULES}
    graph["core", "errors"].remove(("journal", "result"))  # the one exception: an error's `.result`
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_no_import_cycle_between_the_packages_of_a_floor():
    graph = {name: {need[0] for m in MODULES if m[0] == name for need in needs(m)} - {name} for name in FLOOR}
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def own_fields(tree):
    """The names that this module's classes declare, or set on `self`."""
    fields = set()
    for definition in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        fields |= {line.target.id for line in definition.body if isinstance(line, ast.AnnAssign)}
        fields |= {target.attr for target in assigned(definition) if ast.unparse(target.value) == "self"}
    return fields


def assigned(tree):
    """Each `thing.field` that is set or deleted, as a whole or by an index."""
    for node in ast.walk(tree):
        if isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del)):
            while isinstance(node, ast.Subscript):
                node = node.value
            if isinstance(node, ast.Attribute):
                yield node


def trespasses(tree):
    fields = own_fields(tree)
    foreign = [
        node for node in assigned(tree) if ast.unparse(node.value) != "self" and node.attr not in fields
    ]
    return sorted({ast.unparse(node) for node in foreign})


def test_no_module_assigns_to_a_field_of_anothers_object():
    ours = set().union(*map(own_fields, TREES.values()))
    found = {
        f"{'/'.join(module)}: {target}"
        for module, tree in TREES.items()
        for target in trespasses(tree)
        if target.rpartition(".")[2] in ours  # and not a field of another library's, such as a ZipInfo
    }
    assert sorted(found - MAY_ASSIGN) == []


def test_such_an_assignment_is_noticed():
    source = "def step(run):\n    run.state.status = 'done'\n    run.limits['max_usd'] += 1"
    assert trespasses(ast.parse(source)) == ["run.limits", "run.state.status"]


def test_the_journal_is_asked_only_for_fields_that_its_records_have():
    """mypy checks `record["field"]`, but passes any name in `record.get("field")` and `"field" in record`."""
    known = own_fields(TREES["journal", "records"])
    asked = set()
    for module, tree in TREES.items():
        for node in ast.walk(tree) if module[0] in ("journal", "runtime", "store") else ():
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "get" and node.args:
                asked.add((ast.unparse(node.func.value), node.args[0]))
            elif isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.In, ast.NotIn)):
                asked.add((ast.unparse(node.comparators[0]), node.left))
    records = ("record", "start", "end", "decision", "earlier")
    names = {
        name.value for of, name in asked if of.split(".")[-1] in records and isinstance(name, ast.Constant)
    }
    assert len(names) > 10 and names <= known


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
