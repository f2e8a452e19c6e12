"""Agents as tools of other agents. A shared handoff changes who drives the run; a delegate is a child run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core.errors import (
    AuthError,
    Cancelled,
    ConfigError,
    EzaiError,
    LimitExceeded,
    ProviderError,
    RateLimitError,
    RunConflict,
    StoreError,
    ToolError,
)
from ..core.messages import Message
from ..tools import safe_name
from .loop import drive
from .opening import NewInput
from .run import Run
from .task import Task, TeamTool, Unfinished

if TYPE_CHECKING:
    from ..agent import Agent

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

    def __init__(self, agent: Agent, mode: str = "shared") -> None:
        if mode not in MODES:
            raise ConfigError(f"a handoff's mode is one of {', '.join(MODES)}, not {mode!r}")
        if not hasattr(agent, "toolbox"):
            raise ConfigError(f"a handoff takes an Agent, not {type(agent).__name__}")
        self.agent = agent
        self.mode = mode

    def as_tool(self) -> AgentTool:
        name, about = self.agent.name, self.agent.description
        does = "Hand the conversation over to" if self.mode == "shared" else "Give a task to"
        tool = AgentTool(self.agent, self.mode, f"handoff_{name}", f"{does} {name}. {about}".strip())
        tool.handoff_target = name
        return tool


class AgentTool(TeamTool):
    handoff_target: str | None = None

    def __init__(
        self,
        agent: Agent,
        mode: str,
        name: str,
        description: str,
        needs_approval: bool | Callable[..., bool] = False,
    ) -> None:
        parameters: dict[str, Any] = {"type": "object", "properties": {}}
        if mode != "shared":
            parameters.update(
                properties={"task": {"type": "string", "description": _TASK[mode]}}, required=["task"]
            )
        super().__init__(
            name=safe_name(name),
            description=description,
            parameters=parameters,
            function=lambda task="": agent.run(task).text,  # for whoever calls the tool outside a run
            needs_approval=needs_approval,
        )
        self.agent = agent
        self.mode = mode

    def perform(self, task: Task) -> Any:
        if self.mode == "shared":
            task.handoff = self.agent.name
            return f"The conversation is now with {self.agent.name}."
        parent, state = task.run, task.run.state.children[task.item.key]
        if len(parent.lineage) > MAX_DEPTH:
            raise ToolError(f"Delegates may nest only {MAX_DEPTH} deep; do this yourself.")
        if not task.args["task"].strip():
            raise ToolError("The task is empty; say what is to be done.")
        if self.mode == "forked":
            state.set_history(_before_this_reply(parent))
        child = Run(self.agent, state, parent.tree, cancel=task.stop, parent=parent)
        try:
            for event in drive(child, NewInput(task.args["task"], parent_call_id=task.call.id)):
                if parent.tree.nested:
                    parent.asides.append(event)
        except EzaiError as error:
            so_far = error.result
            in_doubt = so_far and any(item.reason == "in_doubt" for item in so_far.pending)
            if so_far is None or in_doubt or task.stop.due or _ends_the_parent(error, child):
                raise Unfinished(error) from None
            done = [f"\nIt had already called {c.name}({c.args}): {c.output:.200}" for c in so_far.calls]
            why = f"{self.agent.name} could not finish. {type(error).__name__}: {error}"
            raise ToolError(why + "".join(done)) from error
        if event.result.status == "paused":
            raise Unfinished
        return event.result.output


def _before_this_reply(parent: Run) -> list[Message]:
    with parent.tree.lock:
        return parent.state.context[:-1]


def _ends_the_parent(error: EzaiError, child: Run) -> bool:
    """Whether a delegate's error is one to resume from, not one for the parent's model to work around.

    A model that heard of an outage might delegate again, and so repeat what the first delegate had done.
    """
    if isinstance(error, LimitExceeded):
        return error.run_id not in (None, child.id)
    if isinstance(error, ProviderError):
        return error.retryable or error.billed or isinstance(error, (AuthError, RateLimitError))
    return isinstance(error, (Cancelled, ConfigError, RunConflict, StoreError))
