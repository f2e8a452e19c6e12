"""What an agent is: an immutable, checked description of what to run. `Agent` adds the verbs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from ..context.builder import ContextBuilder
from ..core.completion import Settings
from ..core.errors import ConfigError
from ..core.events import Event
from ..core.ids import to_id
from ..core.messages import ToolCall
from ..core.numbers import check_number
from ..core.run_context import RunContext
from ..journal.result import Output
from ..providers import resolve
from ..providers.interface import FullProvider
from ..tools import MAX_RESULT_CHARS, Registry, Tool
from .limits import Limits
from .teams import AgentTool, Handoff

if TYPE_CHECKING:
    from typing import Protocol, TypedDict

    from typing_extensions import Self, Unpack

    from ..context.markdown import Instructions
    from ..guardrails import Guardrail
    from ..models import Model
    from ..providers import Provider
    from ..skills import Skill
    from ..store.budgets import Budget
    from ..store.store import Store
    from .output import TypedOutput

    class Closeable(Protocol):
        def close(self) -> object: ...

    class Keywords(TypedDict, total=False):
        """All of an agent's keywords but `output_type`, for the two overloads."""

        name: str
        description: str
        model: str | Model | None
        provider: str | Provider | None
        instructions: Instructions
        tools: Iterable[Callable[..., Any] | Tool] | Registry
        parallel_tools: bool
        around_tool: AroundTool | None
        max_result_chars: int
        skills: Iterable[Skill | str | os.PathLike[str]]
        handoffs: Iterable[AgentDefinition | Handoff]
        guardrails: Iterable[Guardrail]
        output_guardrails: Iterable[Guardrail]
        settings: Settings | None
        limits: Limits | None
        budgets: Iterable[Budget]
        context: ContextBuilder | None
        store: Store | None
        hooks: Iterable[Hook]
        resources: Iterable[Closeable]


T = TypeVar("T")
Hook = Callable[[Event], object]
AroundTool = Callable[[ToolCall, RunContext, Callable[[], Any]], Any]


class AgentDefinition(Generic[Output]):
    # A class names the output's type. Anything else, such as a JSON Schema, leaves it as Any. mypy cannot
    # tell the two apart in one signature.
    @overload
    def __init__(self, *, output_type: type[Output], **keywords: Unpack[Keywords]) -> None: ...
    @overload
    def __init__(self, *, output_type: object = None, **keywords: Unpack[Keywords]) -> None: ...
    def __init__(
        self,
        *,
        name: str = "agent",
        description: str = "",
        model: str | Model | None = None,
        provider: str | Provider | None = None,
        instructions: Instructions = None,
        tools: Iterable[Callable[..., Any] | Tool] | Registry = (),
        parallel_tools: bool = True,
        around_tool: AroundTool | None = None,
        max_result_chars: int = MAX_RESULT_CHARS,
        skills: Iterable[Skill | str | os.PathLike[str]] = (),
        handoffs: Iterable[AgentDefinition | Handoff] = (),
        guardrails: Iterable[Guardrail] = (),
        output_guardrails: Iterable[Guardrail] = (),
        output_type: object = None,
        settings: Settings | None = None,
        limits: Limits | None = None,
        budgets: Iterable[Budget] = (),
        context: ContextBuilder | None = None,
        store: Store | None = None,
        hooks: Iterable[Hook] = (),
        resources: Iterable[Closeable] = (),
    ) -> None:
        self.name = to_id("name", name)
        self.description = description
        self.model = model
        self.provider = provider
        self.instructions = instructions
        if not isinstance(tools, Registry):
            tools = Registry(many("tools", tools))
        self.tools = tuple(tools.values())
        self.parallel_tools = parallel_tools
        self.around_tool = around_tool
        self.max_result_chars: int = check_number(
            "max_result_chars", checked("max_result_chars", max_result_chars, int)
        )
        self.skills = many("skills", skills)
        self.handoffs: tuple[Any, ...] = tuple(
            each if isinstance(each, Handoff) else Handoff(each) for each in many("handoffs", handoffs)
        )
        self.guardrails = functions("guardrails", guardrails)
        self.output_guardrails = functions("output_guardrails", output_guardrails)
        self.output_type: Any = output_type
        self.settings = checked("settings", settings or Settings(), Settings)
        self.limits = checked("limits", limits or Limits(), Limits)
        self.budgets = checked_budgets(budgets)
        self.context = checked("context", context or ContextBuilder(), ContextBuilder)
        self.store = store
        self.hooks = functions("hooks", hooks)
        self.resources = many("resources", resources)
        self._keywords = tuple(vars(self))

        for key, value in self.settings._asdict().items():
            check_number(key, value)
        if store is not None and not hasattr(store, "claim"):
            raise ConfigError(f"store takes a Store, such as SQLiteStore(path), not {type(store).__name__}")
        self.skills_catalog = ""
        self.output: TypedOutput | None = None
        self.specs = self._gather_tools()  # `tools`, and those that skills and handoffs bring
        # What can be called: those, and the ones that a search keeps out of the prompt.
        self.toolbox = Registry(
            [*self.specs, *(each for tool in self.specs for each in tool.hidden.values())]
        )
        if self.output and self.output.tool.name in self.toolbox:
            raise ConfigError(f"output_type needs the name {self.output.tool.name!r}; rename that tool")
        self._chosen: dict[object, tuple[Provider, Model]] = {}
        self._made: list[Provider] = []

    def _gather_tools(self) -> tuple[Tool, ...]:
        tools = list(self.tools)
        if self.skills:
            from ..skills import load_skills
            from ..skills.offer import catalog, skill_tools

            self.skills = tuple(load_skills(self.skills))
            if self.skills:
                self.skills_catalog = catalog(self.skills)
                tools += skill_tools(self.skills)
        tools += [handoff.as_tool() for handoff in self.handoffs]
        if self.output_type is not None and self.output_type is not str:
            from .output import TypedOutput

            self.output = TypedOutput(self.output_type)
        return tuple(tools)

    def subagent(self, tool_name: str) -> AgentDefinition | None:
        """The agent behind one of this agent's tools."""
        tool = self.toolbox.get(tool_name)
        return tool.agent if isinstance(tool, AgentTool) else None

    def handoff_chain(self, handoffs: Sequence[str], run_id: str) -> list[AgentDefinition]:
        """This agent, and then each that was handed control through the tools that `handoffs` names."""
        chain: list[AgentDefinition] = [self]
        for name in handoffs:
            target = chain[-1].subagent(name)
            if target is None:
                raise ConfigError(f"run {run_id!r} took {name}, which agent {chain[-1].name!r} lacks")
            chain.append(target)
        return chain

    def choose_model(self, parent: tuple[Provider, Model] | None = None) -> tuple[Provider, Model]:
        """The provider and model that this agent runs on, alone or under `parent`. The choice is kept."""
        if parent and self.model is None and self.provider is None:
            return parent
        key = parent and (id(parent[0]), parent[1].id)
        if key not in self._chosen:
            provider, model = resolve(self.model, self.provider, parent=parent)
            is_borrowed = provider is self.provider or (parent is not None and provider is parent[0])
            if not is_borrowed:
                self._made.append(provider)
            return self._chosen.setdefault(key, (provider, model))
        return self._chosen[key]

    def as_tool(
        self,
        name: str | None = None,
        description: str | None = None,
        *,
        needs_approval: bool | Callable[..., bool] = False,
    ) -> Tool:
        """This agent as a tool that takes a `task` and returns the answer."""
        about = description or self.description or f"Give a task to {self.name}."
        return AgentTool(self, "fresh", name or self.name, about, needs_approval)

    def _copy_with(self, changes: dict[str, Any]) -> Any:
        keywords = {name: getattr(self, name) for name in self._keywords}
        if not self.budgets:  # a subclass's own __init__ may be older than this keyword
            del keywords["budgets"]
        return type(self)(**{**keywords, **changes})

    def close(self) -> None:
        """Close `resources`, subagents and providers made here; not a store or provider that you gave."""
        from contextlib import ExitStack

        subagents = [tool.agent for tool in self.toolbox.values() if isinstance(tool, AgentTool)]
        with ExitStack() as stack:  # one failure must not leave the others open
            for each in [*self.resources, *subagents, *map(FullProvider, self._made)]:
                if close := getattr(each, "close", None):
                    stack.callback(close)
            self._made.clear()
            self._chosen.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __setattr__(self, name: str, value: Any) -> None:
        if "_made" in vars(self):
            raise AttributeError(f"an Agent is immutable; use agent.replace({name}=...)")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        model = getattr(self.model, "id", self.model)
        return f"Agent(name={self.name!r}, model={model!r}, tools={[tool.name for tool in self.specs]})"


def checked(name: str, value: T, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise ConfigError(f"{name} takes {kind.__name__}, not {type(value).__name__}")
    return value


def many(name: str, values: Any) -> tuple[Any, ...]:
    if values is None:
        return ()
    if isinstance(values, (str, Mapping)) or not isinstance(values, Iterable):
        raise ConfigError(f"{name} takes a list, not {type(values).__name__}; write {name}=[...]")
    return tuple(values)


def functions(name: str, values: Any) -> tuple[Any, ...]:
    given = many(name, values)
    for function in given:
        if not callable(function):
            raise ConfigError(f"{name} takes functions, not {type(function).__name__}")
    return given


def checked_budgets(values: Any) -> tuple[Budget, ...]:
    given = many("budgets", values)
    if not given:
        return ()
    from ..store.budgets import Budget

    return tuple(checked("budgets", each, Budget) for each in given)
