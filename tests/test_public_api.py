"""Every name that a release promised still exists, and still takes the arguments that it took.

`fixtures/public_api.txt` has a line for each. Add lines when a release adds names; never change one.
"""

import ast
import importlib
import inspect
from pathlib import Path

import pytest

import ezai_lite
from ezai_lite.channels.policy import Policy
from ezai_lite.core import events
from tests.api_samples import samples
from tests.support import ROOT

PROMISED = (Path(__file__).parent / "fixtures" / "public_api.txt").read_text(encoding="utf-8").splitlines()
Parameter = inspect.Parameter


@pytest.fixture(scope="module")
def instances():
    """An object of each class whose attributes are set as it is made, and so cannot be seen on the class."""
    return samples()


def find(path, instances):
    first, *names = path.split(".")
    found = ezai_lite
    assert first == "ezai_lite"
    for name in names:
        if inspect.ismodule(found) and not hasattr(found, name):
            importlib.import_module(f"{found.__name__}.{name}")
        if inspect.isclass(found) and not hasattr(found, name):
            if any(name in getattr(base, "__annotations__", ()) for base in found.__mro__):
                return None  # declared on the class, and mypy holds the source to that
            found = next(each for each in instances if isinstance(each, found))
        found = getattr(found, name)
    return found


def assert_takes(function, promised):
    """Old calls still work: the same parameters, places and defaults, and any new one is optional."""
    if promised == "...)":  # an exception with no arguments of its own
        return
    source = f"def promised({promised}: pass"
    defaults = ast.parse(source).body[0].args
    is_literal = all(not isinstance(node, ast.Call) for node in ast.walk(defaults))
    scope = {"Settings": ezai_lite.Settings, "Usage": ezai_lite.Usage}
    exec(source, scope)
    then = inspect.signature(scope["promised"]).parameters
    target = vars(function).get("__init__", function) if inspect.isclass(function) else function
    now = {name: each for name, each in inspect.signature(target).parameters.items() if name != "self"}
    positional = [name for name, each in then.items() if each.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    assert list(now)[: len(positional)] == positional
    for name, old in then.items():
        assert now[name].kind <= old.kind
        if is_literal and old.default not in (Parameter.empty, ...):
            assert now[name].default == old.default
    stars = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    added = [each for name, each in now.items() if name not in then and each.kind not in stars]
    assert [each.name for each in added if each.default is Parameter.empty] == []


def check(line, instances):
    if line.startswith("event "):
        kind, _, fields = line.removeprefix("event ").partition(": ")
        [event] = [each for each in events.Event.__subclasses__() if each.kind == kind]
        assert set(fields.split(", ")) <= set(event.__annotations__)
    elif line.startswith("options of a served agent: "):
        assert_takes(Policy, line.partition("(")[2])
    elif line.startswith("store."):
        store = ezai_lite.SQLiteStore(":memory:")
        made, _, member = line.partition(").")
        value = store.session("id") if made.startswith("store.session") else store.memory("ada")
        assert not member or hasattr(value, member.removesuffix("()"))
    elif " is a " in line:
        path, _, base = line.partition(" is a ")
        assert issubclass(find(path, instances), getattr(ezai_lite, base))
    else:
        path, _, promised = line.partition("(")
        found = find(path, instances)
        if promised:
            assert_takes(found, promised)


def test_every_promised_name_exists_and_takes_its_arguments(instances):
    broken = []
    for line in PROMISED:
        try:
            check(line, instances)
        except Exception as error:
            broken.append(f"{line}: {error!r}")
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize(
    "line",
    ["ezai_lite.Agent.rnu(input)", "ezai_lite.Limits(max_usd=None)", "ezai_lite.Result.txet"],
)
def test_a_broken_promise_is_noticed(line, instances):
    with pytest.raises((AssertionError, AttributeError)):
        check(line, instances)


def test_every_public_class_function_and_property_has_a_docstring(instances):
    paths = {
        line.partition("(")[0] for line in PROMISED if line.startswith("ezai_lite.") and " is a " not in line
    }
    found = {path: find(path, instances) for path in paths}
    lacking = [
        path
        for path, thing in found.items()
        if (issubclass(type(thing), type) and not thing.__doc__)  # on 3.9, isclass takes an alias for one
        or ((inspect.isroutine(thing) or isinstance(thing, property)) and not inspect.getdoc(thing))
    ]
    assert sorted(lacking) == []


def test_every_name_that_a_public_module_exports_is_promised():
    paths = {line.partition("(")[0].partition(" is a ")[0] for line in PROMISED}
    modules = [find(path, []) for path in {path.rpartition(".")[0] for path in paths} if is_module(path)]
    exported = {f"{module.__name__}.{name}" for module in modules for name in getattr(module, "__all__", ())}
    assert len(modules) > 10 and sorted(exported - paths) == []


def is_module(path):
    return path.startswith("ezai_lite") and Path(ROOT, *path.split("."), "__init__.py").exists()
