"""The Agent: an immutable description of what to run, and the doors into the loop."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from .context.builder import ContextBuilder
from .context.markdown import Instructions
from .core.completion import Settings
from .core.content import Content
from .core.errors import ConfigError
from .core.events import Event
from .core.ids import ANYONE, to_id
from .core.messages import Message
from .journal.result import Result, state_of
from .journal.state import RunState
from .providers import resolve
from .runtime.limits import Limits, check_number
from .runtime.loop import drive
from .runtime.opening import NewInput
from .runtime.run import AroundTool, Hook, Run, Tree
from .tools import MAX_RESULT_CHARS, Registry, Tool

if TYPE_CHECKING:
    from .core.stop import Flag
    from .guardrails import Guardrail
    from .models import Model
    from .providers import Provider
    from .runtime.output import Output
    from .runtime.teams import Handoff
    from .skills import Skill
    from .store.store import Store

    class Closeable(Protocol):
        def close(self) -> object: ...


T = TypeVar("T")
Events = Generator[Event, None, None]


class Agent:
    """A model with instructions and tools. It holds no conversation, and is safe to share between threads.

    `resources` are closed with the agent, as MCP connections should be. See the manual for the rest.
    """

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
        handoffs: Iterable[Agent | Handoff] = (),
        guardrails: Iterable[Guardrail] = (),
        output_guardrails: Iterable[Guardrail] = (),
        output_type: Any = None,
        settings: Settings | None = None,
        limits: Limits | None = None,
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
        self.tools = tuple(
            Registry(_many("tools", tools.values() if isinstance(tools, Registry) else tools)).values()
        )
        self.parallel_tools = parallel_tools
        self.around_tool = around_tool
        self.max_result_chars: int = check_number(
            "max_result_chars", _checked("max_result_chars", max_result_chars, int)
        )
        self.skills = _many("skills", skills)
        self.handoffs = _many("handoffs", handoffs)
        self.guardrails = _functions("guardrails", guardrails)
        self.output_guardrails = _functions("output_guardrails", output_guardrails)
        self.output_type = output_type
        self.settings = _checked("settings", settings or Settings(), Settings)
        self.limits = _checked("limits", limits or Limits(), Limits)
        self.context = _checked("context", context or ContextBuilder(), ContextBuilder)
        self.store = store
        self.hooks = _functions("hooks", hooks)
        self.resources = _many("resources", resources)
        self._keywords = tuple(vars(self))

        for key, value in self.settings._asdict().items():
            check_number(key, value)
        if store is not None and not hasattr(store, "claim"):
            raise ConfigError(f"store takes a Store, such as SQLiteStore(path), not {type(store).__name__}")
        self.skills_catalog = ""
        self.output: Output | None = None
        self.toolbox = self._gather_tools()  # `tools`, and those that skills and handoffs bring
        self.specs = tuple(self.toolbox.values())
        self._chosen: dict[object, tuple[Provider, Model]] = {}
        self._made: list[Provider] = []

    def _gather_tools(self) -> Registry:
        tools = list(self.tools)
        if self.skills:
            from .skills import load_skills
            from .skills.offer import catalog, skill_tools

            self.skills = tuple(load_skills(self.skills))
            if self.skills:
                self.skills_catalog = catalog(self.skills)
                tools += skill_tools(self.skills)
        if self.handoffs:
            from .runtime.teams import Handoff

            self.handoffs = tuple(h if isinstance(h, Handoff) else Handoff(h) for h in self.handoffs)
            tools += [handoff.as_tool() for handoff in self.handoffs]
        if self.output_type is not None and self.output_type is not str:
            from .runtime.output import Output

            self.output = Output(self.output_type)
            if any(tool.name == self.output.tool.name for tool in tools):
                raise ConfigError(f"output_type needs the name {self.output.tool.name!r}; rename that tool")
        return Registry(tools)

    def run(
        self,
        input: Content,
        *,
        session_id: str | None = None,
        user_id: str | None = None,
        run_id: str | None = None,
        trigger: str = "user",
        history: Sequence[Message] | None = None,
        deps: Any = None,
        limits: Limits | None = None,
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
    ) -> Result:
        """Run to an answer or a pause. An error that ends the run has the run so far as `.result`."""
        tree = Tree(self.store, deps, session_id, user_id, trigger)
        return _last_result(self._start(tree, input, run_id, history, limits, hooks, cancel))

    def stream(
        self,
        input: Content,
        *,
        session_id: str | None = None,
        user_id: str | None = None,
        run_id: str | None = None,
        trigger: str = "user",
        history: Sequence[Message] | None = None,
        deps: Any = None,
        limits: Limits | None = None,
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
        nested: bool = False,
    ) -> Events:
        """`run`, as its events; `nested` adds the delegates'. Leaving the stream early cancels the run."""
        tree = Tree(self.store, deps, session_id, user_id, trigger, streaming=True, nested=nested)
        return self._start(tree, input, run_id, history, limits, hooks, cancel)

    def resume(
        self,
        run: str | Result,
        *,
        approve: Iterable[str] = (),
        deny: Iterable[str] | Mapping[str, str] = (),
        retry: Iterable[str] = (),
        results: Mapping[str, Any] | None = None,
        user_id: str | None = ANYONE,
        deps: Any = None,
        limits: Limits | None = None,
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
    ) -> Result:
        """Go on with a run that paused, stopped, failed or lost its process. `user_id` confines it."""
        verdicts = {"approve": approve, "deny": deny, "retry": retry, "results": results}
        return _last_result(
            self._resume(Tree(self.store, deps), run, verdicts, user_id, limits, hooks, cancel)
        )

    def resume_stream(
        self,
        run: str | Result,
        *,
        approve: Iterable[str] = (),
        deny: Iterable[str] | Mapping[str, str] = (),
        retry: Iterable[str] = (),
        results: Mapping[str, Any] | None = None,
        user_id: str | None = ANYONE,
        deps: Any = None,
        limits: Limits | None = None,
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
        nested: bool = False,
    ) -> Events:
        """`resume`, as its events."""
        verdicts = {"approve": approve, "deny": deny, "retry": retry, "results": results}
        tree = Tree(self.store, deps, streaming=True, nested=nested)
        return self._resume(tree, run, verdicts, user_id, limits, hooks, cancel)

    def _start(self, tree: Tree, input: Content, run_id: str | None, history: Any, *controls: Any) -> Events:
        if history is not None:
            if tree.session_id is not None and tree.store is not None:
                raise ConfigError("give history= or session_id=, not both: a session brings its own history")
            history = [
                m if isinstance(m, Message) else Message.from_dict(m) for m in _many("history", history)
            ]
        opening = NewInput(input, history)
        if not any(part.strip() if isinstance(part, str) else part for part in opening.parts):
            raise ConfigError("the input is empty")
        state = RunState(os.urandom(12).hex() if run_id is None else to_id("run_id", run_id))
        return drive(self._new_run(state, tree, *controls), opening)

    def _resume(
        self, tree: Tree, run: Any, verdicts: dict[str, Any], user_id: str | None, *controls: Any
    ) -> Events:
        from .runtime.resume import Resume

        if isinstance(run, Result):
            state = state_of(run) if self.store is None else RunState(run.run_id)
        elif self.store is None:
            raise ConfigError("without a store, resume takes the Result itself, not its id")
        else:
            state = RunState(to_id("run", "" if run is None else run))
        opening = Resume(to_id("user_id", user_id), self.max_result_chars, **verdicts)
        return drive(self._new_run(state, tree, *controls), opening)

    def _new_run(self, state: RunState, tree: Tree, limits: Any, hooks: Any, cancel: Any) -> Run:
        if cancel is not None and not hasattr(cancel, "is_set"):
            raise ConfigError(f"cancel takes a threading.Event, not {type(cancel).__name__}")
        given = _checked("limits", limits, Limits).given if limits is not None else {}
        return Run(self, state, tree, hooks=_functions("hooks", hooks), limits=given, cancel=cancel)

    def choose_model(self, parent: tuple[Provider, Model] | None = None) -> tuple[Provider, Model]:
        """The provider and model that this agent runs on, alone or under `parent`. The choice is kept."""
        key = parent and (id(parent[0]), parent[1].id)
        if parent and self.model is None and self.provider is None:
            return parent
        if not (chosen := self._chosen.get(key)):
            chosen = resolve(self.model, self.provider, parent=parent)
            if chosen[0] is not self.provider and not (parent and chosen[0] is parent[0]):
                self._made.append(chosen[0])
            chosen = self._chosen.setdefault(key, chosen)
        return chosen

    def as_tool(
        self,
        name: str | None = None,
        description: str | None = None,
        *,
        needs_approval: bool | Callable[..., bool] = False,
    ) -> Tool:
        """This agent as a tool that takes a `task` and returns the answer."""
        from .runtime.teams import AgentTool

        about = description or self.description or f"Give a task to {self.name}."
        return AgentTool(self, "fresh", name or self.name, about, needs_approval)

    def replace(self, **changes: Any) -> Agent:
        """A copy with some keywords changed. It shares this agent's store and resources."""
        return type(self)(**{**{name: getattr(self, name) for name in self._keywords}, **changes})

    def close(self) -> None:
        """Close `resources`, subagents and providers made here; not a store or provider that you gave."""
        from contextlib import ExitStack

        subagents = [getattr(tool, "agent", None) for tool in self.specs]
        with ExitStack() as stack:  # one failure must not leave the others open
            for each in [*self.resources, *subagents, *self._made]:
                if close := getattr(each, "close", None):
                    stack.callback(close)
            self._made.clear()
            self._chosen.clear()

    def __enter__(self) -> Agent:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __setattr__(self, name: str, value: Any) -> None:
        if "_made" in vars(self):
            raise AttributeError(f"an Agent is immutable; use agent.replace({name}=...)")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        model = getattr(self.model, "id", self.model)
        return f"Agent(name={self.name!r}, model={model!r}, tools={list(self.toolbox)})"


def _last_result(events: Events) -> Result:
    result: Result = deque(events, maxlen=1)[0].result
    return result


def _checked(name: str, value: T, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise ConfigError(f"{name} takes {kind.__name__}, not {type(value).__name__}")
    return value


def _many(name: str, values: Any) -> tuple[Any, ...]:
    if values is None:
        return ()
    if isinstance(values, (str, Mapping)) or not isinstance(values, Iterable):
        raise ConfigError(f"{name} takes a list, not {type(values).__name__}; write {name}=[...]")
    return tuple(values)


def _functions(name: str, values: Any) -> tuple[Any, ...]:
    functions = _many(name, values)
    for function in functions:
        if not callable(function):
            raise ConfigError(f"{name} takes functions, not {type(function).__name__}")
    return functions
