"""What agent.yaml may name in `tools/`: tools, and other objects as `file.name`."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core.spelling import suggest
from ..tools import Tool, as_tool, is_tool
from .code import Code
from .folder import Folder, stem
from .forms import Entry

_BUILT_IN = (
    "current_time",
    "add",
    "http_get",
    "ask_user",
    "remember",
    "forget",
    "web_search",
    "code_execution",
)


class Toolbox:
    """A name means the caller's tool, else the agent's own, else a parent's, else a built-in one."""

    def __init__(self, code: Code, folder: Folder, given: Mapping[str, Tool], parent: Toolbox | None) -> None:
        self.faults = code.faults
        self.given = given
        self.folder = folder
        self.modules = code.modules(folder)
        self.referred_to = False
        self.own = self._discover()
        self.known: dict[str, Any] = {**(parent.known if parent else dict.fromkeys(_BUILT_IN)), **self.own}
        self.broken: list[str] = [*code.broken, *(parent.broken if parent else ())]
        self.need_approval: set[str] = set(parent.need_approval if parent else ())

    def _discover(self) -> dict[str, Tool]:
        found: dict[str, tuple[object, Tool, str]] = {}
        for module in self.modules.values():
            path = module.__spec__.origin or "" if module.__spec__ else ""
            for candidate in list(vars(module).values()):
                if is_tool(candidate) and not _is_imported(candidate, module.__name__):
                    with self.faults.at(path):
                        made = as_tool(candidate)
                        first, _, home = found.setdefault(made.name, (candidate, made, path))
                        if first is not candidate:
                            self.faults.add(path, f"{home} has a tool {made.name!r} too; rename one")
        return {name: made for name, (_, made, _) in found.items()}

    def choose(self, config: Entry, brought: list[Tool]) -> list[Tool]:
        """The tools that `tools` lists, or else the agent's own; and those that its workspace `brought`.

        A parent's `needs_approval` holds here too, or a handoff would be a way around it.
        """
        known = {**self.known, **self.given}
        listed = dict.fromkeys(self.own, "") if "tools" not in config.value else {}
        for entry in config.items("tools"):
            if isinstance(entry.value, dict):
                known["web_search"] = self._web_search(entry, _found("web_search", known))
                entry = entry._replace(value="web_search")
            listed.update(_names([entry]))
        chosen = {name: as_tool(_found(name, known)) for name in listed if name in known}
        for tool in brought:
            if chosen.setdefault(tool.name, tool) is not tool:
                problem = f"the workspace has a tool {tool.name!r}, and so has the agent; rename the agent's"
                self.faults.add(config.value["workspace"].where, problem)
        for name, where in listed.items():
            if name not in chosen:
                self._missing(name, where, f"no tool {name!r:.80}", known)
        for name, where in _names(config.items("needs_approval")).items():
            if name in chosen and chosen[name].hosted is not None:
                self.faults.add(where, f"{name} runs at the model's vendor, so it cannot wait for approval")
                continue
            self.need_approval.add(name)
            if name not in listed and name not in chosen:
                mcp = " (an MCP tool goes in its server's own needs_approval)" * ("mcp" in config.value)
                self._missing(name, where, f"this agent has no tool {name!r:.80} to approve{mcp}", chosen)
        return [
            t.replace(needs_approval=True) if t.name in self.need_approval else t for t in chosen.values()
        ]

    def _web_search(self, entry: Entry, plain: Any) -> Any:
        """The hosted search with this entry's options, or `plain` if they are at fault."""
        from ..tools.hosted import WebSearch

        with self.faults.at(entry.where):
            return WebSearch(**entry.plain().get("web_search", {}))
        return plain

    def warn_if_unused(self) -> None:
        if self.modules and not (self.own or self.referred_to or self.faults.found):
            self.faults.warn(self.folder.path, "no function here is marked with @tool")

    def _missing(self, name: str, where: str, problem: str, known: Mapping[str, object]) -> None:
        for path in self.broken:  # that file's fault is the cause, and has been reported
            with suppress(OSError):
                if f"def {name}(" in Path(path).read_text("utf-8", "replace"):
                    return
        advice = suggest(name, known)
        for file, module in self.modules.items():
            if callable(vars(module).get(name)) and not is_tool(vars(module)[name]):
                advice = f"mark the function in {file}.py with @tool"
        self.faults.add(where, f"{problem}; {advice}")

    def find(self, reference: Entry, *, function: bool = True) -> Any:
        """The object that `file.name` stands for. If there is none, that is a fault, and this is None."""
        self.referred_to = True
        file, _, name = reference.value.strip().rpartition(".")
        found = vars(self.modules[file]).get(name) if file in self.modules else None
        if found is None and file not in map(stem, self.broken):
            known = [
                f"{file}.{name}"
                for file, module in self.modules.items()
                for name, value in vars(module).items()
                if getattr(value, "__module__", None) == module.__name__ and not name.startswith("_")
            ]
            advice = suggest(reference.value, known) if known else "write FILE.NAME for NAME in tools/FILE.py"
            self.faults.add(reference.where, f"there is no {reference.value!r:.80} in tools/; {advice}")
        elif found is not None and function and not callable(found):
            self.faults.add(reference.where, f"{reference.value} is not a function")
        return found


def _found(name: str, known: Mapping[str, Any]) -> Any:
    """A built-in tool is `None` in `known`, and is imported only for an agent that lists it."""
    if known[name] is not None:
        return known[name]
    if name in ("remember", "forget"):
        from ..store.tools import forget, remember

        return remember if name == "remember" else forget
    if name in ("web_search", "code_execution"):
        from ..tools.hosted import CodeExecution, WebSearch

        return WebSearch() if name == "web_search" else CodeExecution()
    from ..tools import builtin

    return getattr(builtin, name)


def _is_imported(candidate: Any, module: str) -> bool:
    """A file that imports a tool in order to call it does not thereby offer it to the model."""
    home = getattr(candidate, "__module__", module)
    others = getattr(sys.modules.get(home), "__dict__", {}).values()
    return home != module and any(other is candidate for other in others)


def _names(entries: list[Entry]) -> dict[str, str]:
    """Each name with its place. No name holds a comma, so `a, b` without brackets is two."""
    return {name.strip(): entry.where for entry in entries for name in entry.value.split(",") if name.strip()}
