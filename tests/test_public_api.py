"""Every public name and signature, against the list that programs were written to.

A line of `fixtures/public_api.txt` may gain optional arguments, and lines may be added; anything else breaks
a promise. `python -m tests.test_public_api` writes the list anew.
"""

import dis
import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import get_origin

from ezai_lite.channels.policy import Policy
from ezai_lite.memory.sessions import Session
from ezai_lite.memory.user_memory import UserMemory

LIST = Path(__file__).parent / "fixtures" / "public_api.txt"
MODULES = "channels guardrails loader mcp models providers schedules schema skills testing tools tracing"
# What one part of the package uses on another. The manual does not offer it.
INTERNAL = {
    "Agent": "choose_model output skills_catalog specs toolbox",
    "Compaction": "cut limit question",
    "ContextBuilder": "skips system",
    "Fallback": "fallback_entries fallback_models",
    "Handoff": "as_tool",
    "HttpChannel": "policy",
    "Http": "origin",
    "HTTPProvider": "check_api_key describe_model home key_variables official",
    "Limits": "given",
    "Request": "memo",
    "RunContext": "stop",
    "Server": "mask mistake",
    "Mismatch": "noting",
    "ToolSpec": "cache",
}
# Only the package makes these.
UNMADE = ("Connection", "Event", "Result", "Session", "UserMemory")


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
    made = not (getattr(value, "_is_protocol", False) or value.__name__ in UNMADE)
    yield name + (signature(vars(value).get("__init__", value)) if made else "")
    yield from (f"{name} is a {base.__name__}" for base in ours[1:] if issubclass(base, Exception))
    hidden = [member for base in ours for member in INTERNAL.get(base.__name__, "").split()]
    for member in sorted({key for base in ours for key in members(base)}):
        found = getattr(value, member, None)
        if not (member.startswith("_") or member.isupper() or member in hidden):
            yield f"{name}.{member}" + (signature(found) if inspect.isroutine(found) else "")


def members(base):
    """What a class defines or declares, and the attributes that its `__init__` sets."""
    init = vars(base).get("__init__")
    steps = dis.get_instructions(init) if getattr(init, "__module__", "") == base.__module__ else ()
    own = vars(base).get("__annotations__", ()) if sys.version_info < (3, 14) else base.__annotations__
    return [*vars(base), *own, *(step.argval for step in steps if step.opname == "STORE_ATTR")]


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
    yield from describe("store.session(id)", Session)
    yield from describe("store.memory(user_id)", UserMemory)
    yield f"options of a served agent: {signature(Policy)}"


def test_public_names_and_signatures_are_as_promised():
    assert list(public_api()) == LIST.read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    LIST.write_text("\n".join(public_api()) + "\n", encoding="utf-8")
