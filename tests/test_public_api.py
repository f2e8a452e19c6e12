"""Every public name and signature, against the list that programs were written to.

A line of `fixtures/public_api.txt` may gain optional arguments, and lines may be added; anything else breaks
a promise. `python -m tests.test_public_api` writes the list anew.
"""

import importlib
import inspect
import re
from pathlib import Path
from typing import get_origin

LIST = Path(__file__).parent / "fixtures" / "public_api.txt"
MODULES = "channels guardrails loader mcp models providers schedules schema skills testing tools tracing"
# Methods that one part of the package calls on another. The manual does not offer them.
INTERNAL = {
    "choose_model",
    "cut",
    "limit",
    "question",
    "skips",
    "system",
    "given",
    "mask",
    "mistake",
    "noting",
}
INTERNAL |= {"check_api_key", "describe_model", "fallback_models", "home", "key_variables"}


def signature(function):
    try:
        found = inspect.signature(function)
    except ValueError:  # an exception with no arguments of its own
        return "(...)"
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values() if each.name != "self"]
    text = str(inspect.Signature(bare))
    return re.sub(r"<[^>]*>", "...", text)


def describe(name, value):
    if not callable(value) or get_origin(value):  # a constant, or an alias of a type
        yield name
        return
    if not inspect.isclass(value):
        yield name + signature(value)
        return
    ours = [base for base in value.__mro__ if base.__module__.startswith("ezai_lite")]
    is_protocol = getattr(value, "_is_protocol", False)
    yield name + ("" if is_protocol else signature(vars(value).get("__init__", value)))
    yield from (f"{name} is a {base.__name__}" for base in ours[1:] if issubclass(base, Exception))
    for member in sorted({key for base in ours for key in vars(base) if not key.startswith("_")}):
        found = getattr(value, member)
        if not member.isupper() and (member not in INTERNAL or name == "ezai_lite.Message"):
            yield f"{name}.{member}" + (signature(found) if inspect.isroutine(found) else "")


def public_api():
    seen = []
    for path in ["ezai_lite", *(f"ezai_lite.{name}" for name in [*MODULES.split(), "tools.builtin"])]:
        module = importlib.import_module(path)
        for name in sorted(module.__all__):
            value = getattr(module, name)
            yield from (
                [f"{path}.{name}"] if any(value is v for v in seen) else describe(f"{path}.{name}", value)
            )
            seen.append(value)
    events = importlib.import_module("ezai_lite.core.events")
    for kind in events.Event.__subclasses__():
        yield f"event {kind.kind}: {', '.join(kind.__annotations__)}"
    result = importlib.import_module("tests.agents").scripted("ok").run("x")
    yield from (f"ezai_lite.Result.{name}" for name in sorted(vars(result)) if not name.startswith("_"))


def test_public_names_and_signatures_are_as_promised():
    assert list(public_api()) == LIST.read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    LIST.write_text("\n".join(public_api()) + "\n", encoding="utf-8")
