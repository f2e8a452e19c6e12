"""The files in `evals/`. Only `ezai eval` and `ezai validate` read them, so they cannot stop an agent."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..core.log import log
from ..core.spelling import suggest
from ..core.yaml_text import Node
from ..evals import Case
from ..evals.case import name_of
from .code import Code
from .faults import Faults
from .folder import YAML, Folder, stem
from .forms import Advice, Depending, Entry, Prose, lacks, read_form

if TYPE_CHECKING:
    from ..agent import Agent


def _as_spelled(node: Node) -> Any:
    """Scalars stay text, so that 007 and 1.10 lose nothing. Text equals the number that it spells."""
    if node.kind == "list":
        return [_VALUE]
    if node.kind == "map":
        return {str: _VALUE}
    return object if node.value is None else Prose


def _approval(node: Node) -> Any:
    return bool if isinstance(node.value, bool) else [_VALUE]


_VALUE = Depending(_as_spelled)
_ADVICE = {  # for the keys of other programs' eval files
    "cases tests evals": "put the list of cases at the top of the file, with no key above it",
    "expect expected assert equals": "write contains, output or judge, beside input",
    "prompt question turns messages": "write input, with a list for several turns",
    "not_contains": "write never_contains",
    "not_calls": "write never_calls",
}
CASE = {
    "name": Prose,
    "input": [Prose],
    "contains": [Prose],
    "never_contains": [Prose],
    "matches": [Prose],
    "output": _VALUE,
    "calls": [_VALUE],
    "never_calls": [_VALUE],
    "max_usd": float,
    "judge": [Prose],
    "check": [str],
    "approve": Depending(_approval),
    "repeat": int,
    "min_pass_rate": float,
    "user_id": str,
    **{key: Advice(advice) for keys, advice in _ADVICE.items() for key in keys.split()},
}
_EXPECTED_BESIDE = (*YAML, ".py", ".json", ".xml", ".md", ".txt")  # checks, reports and notes


def read_evals(agent: Agent) -> list[Case]:
    """The cases in the directory that `agent` was loaded from. One ConfigError lists every fault."""
    # A check may look at what the tools did, so it must import the same modules as they have.
    code = next((each for each in agent.resources if isinstance(each, Code)), None)
    if code is None:
        raise ConfigError("read_evals takes an agent that `load` made")
    faults = _NoDoubts(code.path, offline=False, strict=True)
    folder = Folder(Folder(code.path, code.faults).folder("evals").path, faults)
    for name in folder.names:
        if name[0] != "_" and not name.lower().endswith(_EXPECTED_BESIDE):
            log.warning("evals/%s is not read; cases are the .yaml files directly in evals/", name)
    cases = []
    for path in folder.files(YAML):
        for entry in read_form(path, [CASE], faults).value:
            with faults.at(entry.where):
                if not lacks(entry, "input", faults) and (case := _case(entry, stem(path), code, folder)):
                    cases.append(case)
    faults.check()
    return cases


class _NoDoubts(Faults):
    """In a case, text that is merely doubtful is a fault: misread, it might pass and test nothing."""

    def warn(self, where: str, problem: str) -> None:
        self.add(where, problem)


def _case(entry: Entry, file: str, code: Code, folder: Folder) -> Case | None:
    given = entry.plain()
    for key, value in given.items():
        if value == [] and key not in ("output", "approve"):
            advice = "put text that begins with # in quotes"
            if key == "calls":
                advice = "for no call at all, write never_calls: '*'"
            folder.faults.add(entry.value[key].where, f"{key} is empty; {advice}")
            return None
    given["check"] = [_find_check(each, code, folder) for each in entry.items("check")]
    if None in given["check"]:
        return None
    given.setdefault("name", f"{file}: {name_of(given['input'][0])}")
    return Case(**given)


def _find_check(entry: Entry, code: Code, folder: Folder) -> Any:
    """The function that `file.name` stands for, or None after a fault.

    Only that file is imported, since the others in `evals/` may be scripts that act at once.
    """
    file, _, name = entry.value.strip().rpartition(".")
    if f"{file}.py" not in folder.names:
        problem = f"there is no {entry.value!r:.80}; write FILE.NAME for the function NAME in evals/FILE.py"
        folder.faults.add(entry.where, problem)
    elif module := code.module(os.path.join(folder.path, f"{file}.py"), folder.faults):
        functions = {key: value for key, value in vars(module).items() if callable(value)}
        if name in functions:
            return functions[name]
        folder.faults.add(entry.where, f"{file}.py has no function {name!r:.80}; {suggest(name, functions)}")
    return None
