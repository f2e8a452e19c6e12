"""The agent in control of a run, with all that it inherits. It never changes: a handoff makes a new one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ..core.completion import Request, ToolSpec
from ..core.errors import ConfigError
from ..core.run_context import RunContext
from ..core.stop import Stop
from ..providers.interface import FullProvider
from .definition import AgentDefinition, AroundTool, Hook

if TYPE_CHECKING:
    from ..models import Model
    from ..providers import Provider
    from ..store.budgets import Budget

T = TypeVar("T")


class ActiveAgent:
    """`handoff_chain` is the run's first agent, and then each that was handed control.

    `parent` is a delegate's.

    `limits`, `budgets` and `hooks` are the run's own, to which the agents' are added here.
    """

    def __init__(
        self,
        handoff_chain: Sequence[AgentDefinition],
        parent: ActiveAgent | None,
        limits: Mapping[str, Any],
        budgets: Sequence[Budget],
        hooks: Sequence[Hook],
        stop: Stop,
        began: float,
    ) -> None:
        self.handoff_chain = handoff_chain
        self.agent = handoff_chain[-1]
        latest_first = handoff_chain[::-1]

        # The tightest of the agents' limits holds, unless the run's own overrides it.
        self.limits: dict[str, Any] = {}
        for agent in handoff_chain:
            for name, value in agent.limits.given.items():
                self.limits[name] = min(value, self.limits.get(name, value))
        self.limits.update(limits)
        self.stop = stop.until(began + self.limits["timeout_s"]) if "timeout_s" in self.limits else stop

        # A rule that an agent sets must also hold for those that it hands work to.
        self.budgets: list[Budget] = [*(each for agent in handoff_chain for each in agent.budgets), *budgets]
        self.hooks: list[Hook] = [*(hook for agent in handoff_chain for hook in agent.hooks), *hooks]
        self.arounds: list[AroundTool] = [agent.around_tool for agent in latest_first if agent.around_tool]
        self.parallel: bool = all(agent.parallel_tools for agent in handoff_chain)
        if parent:
            self.budgets = [*parent.budgets, *self.budgets]
            self.hooks = [*parent.hooks, *self.hooks]
            self.arounds += parent.arounds  # innermost first
            self.parallel = self.parallel and parent.parallel
        self.hooks = distinct(self.hooks)
        self.arounds = distinct(self.arounds)

        # After a handoff, the earlier agents' output guardrails still apply, and so does their output_type
        # unless a later agent has one.
        self.output_guardrails = distinct(each for agent in latest_first for each in agent.output_guardrails)
        self.output = next((agent.output for agent in latest_first if agent.output), None)

        self._base: Request | None = None
        self._choice = _choose_model(handoff_chain, parent)

    @property
    def choice(self) -> tuple[Provider, Model]:
        """Raises if the agent cannot run, as for want of a key.

        A finished run needs none, so this is late.
        """
        if isinstance(self._choice, ConfigError):
            raise self._choice
        return self._choice

    @property
    def provider(self) -> FullProvider:
        return FullProvider(self.choice[0])

    @property
    def model(self) -> Model:
        return self.choice[1]

    @property
    def known_model(self) -> Model | None:
        return None if isinstance(self._choice, ConfigError) else self._choice[1]

    def base_request(self, context: Callable[[], RunContext]) -> Request:
        """The instructions, tools and settings.

        They are worked out once, so that prompts stay byte-stable.
        """
        if self._base is None:
            model, agent, ctx = self.model, self.agent, context()
            system = agent.context.system(agent.instructions, agent.skills_catalog, ctx)
            tools: list[ToolSpec] = [tool for tool in agent.specs if tool.is_offered(ctx)]
            output_schema = None
            if self.output and self.provider.native_output(model, bool(tools)):
                output_schema = self.output.schema
            elif self.output:
                tools.append(self.output.tool)
            self._base = Request(model, system, tuple(tools), agent.settings, output_schema, memo={})
        return self._base


def _choose_model(
    handoff_chain: Sequence[AgentDefinition], parent: ActiveAgent | None
) -> tuple[Provider, Model] | ConfigError:
    try:
        choice = handoff_chain[0].choose_model(parent.choice if parent else None)
        for agent in handoff_chain[1:]:
            choice = agent.choose_model(choice)
    except ConfigError as problem:
        return problem
    return choice


def distinct(functions: Iterable[T]) -> list[T]:
    """A function that several agents of a team share applies once. Not every callable can be hashed."""
    kept: list[T] = []
    for function in functions:
        if function not in kept:
            kept.append(function)
    return kept
