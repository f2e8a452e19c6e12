"""Agents as tools of other agents. A shared handoff changes who is in control; a delegate is a child run.

An agent holds its subagents and they are agents too, so here they are typed as Any.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..core.errors import ConfigError
from ..tools import Tool, safe_name

MODES = ("shared", "fresh", "forked")
MAX_DEPTH = 8

_TASK = {
    "fresh": "The whole task. The agent sees nothing else of this conversation.",
    "forked": "What the agent is to do. It also sees this conversation so far.",
}


class Handoff:
    """How an agent may be handed work.

    `shared`: it sees the live history, keeps control and gives the answer. `fresh`: it sees only the task.
    `forked`: it sees a copy of the history. In the last two, its answer returns to the parent.
    """

    def __init__(self, agent: Any, mode: str = "shared") -> None:
        if mode not in MODES:
            raise ConfigError(f"a handoff's mode is one of {', '.join(MODES)}, not {mode!r}")
        if not hasattr(agent, "toolbox"):
            raise ConfigError(f"a handoff takes an Agent, not {type(agent).__name__}")
        self.agent = agent
        self.mode = mode

    def as_tool(self) -> AgentTool:
        name = self.agent.name
        does = "Hand the conversation over to" if self.mode == "shared" else "Give a task to"
        description = f"{does} {name}. {self.agent.description}".strip()
        return AgentTool(self.agent, self.mode, f"handoff_{name}", description, is_handoff=True)


class AgentTool(Tool):
    """In a run, the loop performs this tool itself. Its function is for whoever calls it outside one."""

    def __init__(
        self,
        agent: Any,
        mode: str,
        name: str,
        description: str,
        needs_approval: bool | Callable[..., bool] = False,
        *,
        is_handoff: bool = False,
    ) -> None:
        parameters: dict[str, Any] = {"type": "object", "properties": {}}
        if mode != "shared":
            parameters["properties"] = {"task": {"type": "string", "description": _TASK[mode]}}
            parameters["required"] = ["task"]
        super().__init__(
            name=safe_name(name),
            description=description,
            parameters=parameters,
            function=lambda task="": agent.run(task).text,
            needs_approval=needs_approval,
        )
        self.agent = agent
        self.mode = mode
        self.is_handoff = is_handoff  # and not made by `agent.as_tool`
