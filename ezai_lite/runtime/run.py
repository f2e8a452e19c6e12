"""One invocation of one run: its state, `commit` for its journal and `emit` for its events."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from ..core.errors import Cancelled, ConfigError, StoreError
from ..core.events import Event
from ..core.ids import to_id
from ..core.log import log
from ..core.messages import ToolCall
from ..core.run_context import RunContext
from ..core.stop import Flag, Stop
from ..journal.records import Record
from ..journal.state import OpenCall, RunState
from ..tracing.spans import SpanTree
from .setup import Setup, distinct

if TYPE_CHECKING:
    from ..agent import Agent
    from ..models import Model
    from ..providers import Provider
    from ..store.store import Store
    from .purchase import Purchase

Hook = Callable[[Event], object]
AroundTool = Callable[[ToolCall, RunContext, Callable[[], Any]], Any]


class Tree:
    """What a top run shares with all its delegates."""

    def __init__(
        self,
        store: Store | None,
        deps: Any,
        session_id: str | None = None,
        user_id: str | None = None,
        trigger: str = "user",
        *,
        streaming: bool = False,
        nested: bool = False,
    ) -> None:
        self.store = store
        self.deps = deps
        self.streaming = streaming
        self.nested = nested
        self.session_id = to_id("session_id", session_id)
        self.user_id = to_id("user_id", user_id)
        self.trigger = to_id("trigger", trigger)
        self.lock = threading.RLock()  # held to change any run's state, or to read another run's
        self.hook_lock = threading.RLock()
        self.in_flight: list[Purchase] = []


class Run:
    """`agent`, `provider`, `model`, `limits` and `hooks` follow the run's shared handoffs."""

    provider: Provider
    model: Model

    def __init__(
        self,
        agent: Agent,
        state: RunState,
        tree: Tree,
        *,
        hooks: Sequence[Hook] = (),
        limits: dict[str, Any] | None = None,
        cancel: Flag | None = None,
        parent: Run | None = None,
    ) -> None:
        self.id = state.run_id
        self.state = state
        self.tree = tree
        self.parent = parent
        self.lineup = [agent]  # the first agent, then each that was handed control
        self.agent = agent
        self.given_hooks = hooks
        self.given_limits = limits or {}
        self.limits: dict[str, Any] = {}
        self.hooks: list[Hook] = []
        self.arounds: list[AroundTool] = []  # innermost first
        self.parallel = True
        self.began = time.monotonic()
        self.stop = cancel if isinstance(cancel, Stop) else Stop(None, cancel)
        self.streams = tree.streaming and (parent is None or tree.nested)
        self.asides: deque[Event] = deque()  # events that arose where the loop could not yield them
        self.spans: SpanTree = SpanTree(parent.spans if parent else None)
        self.withheld = ""  # a cut answer so far, which output guardrails have yet to see
        self.opened = False  # whether this invocation has written to the journal
        self.closed = False
        self.unsaved: list[Record] = []  # facts that go along with the next commit
        self._setup: Setup | None = None
        self._problem: ConfigError | None = None
        self._origin: dict[str, Any] = {}

    @property
    def lineage(self) -> list[Run]:
        """This run and those above it. Kept as a field, it would be a cycle, and delay freeing the run."""
        return [self, *self.parent.lineage] if self.parent else [self]

    @property
    def decisions(self) -> dict[str, Record]:
        return self.parent.decisions if self.parent else self.state.decisions

    @property
    def watched(self) -> bool:
        """Whether there is a deadline or a cancel to watch for."""
        return self.stop.deadline is not None or self.stop.cancel is not None

    def seat(self) -> None:
        """Put the agent that now has control in charge."""
        for name in self.state.handoffs[len(self.lineup) - 1 :]:
            target = getattr(self.lineup[-1].toolbox.get(name), "agent", None)
            if target is None:
                raise ConfigError(f"run {self.id!r} took {name}, which agent {self.lineup[-1].name!r} lacks")
            self.lineup.append(target)
        self.agent, self._setup, self.limits = self.lineup[-1], None, {}
        for agent in self.lineup:
            for name, value in agent.limits.given.items():
                self.limits[name] = min(value, self.limits.get(name, value))
        self.limits.update({**self.state.limits, **self.given_limits})
        if "timeout_s" in self.limits:
            self.stop = self.stop.within(self.began + self.limits["timeout_s"] - time.monotonic())
        inherited = self.parent.hooks if self.parent else []
        self.hooks = distinct(
            [*inherited, *[h for agent in self.lineup for h in agent.hooks], *self.given_hooks]
        )
        # An authorisation or a thread rule that a parent sets must hold for those it hands work to.
        above = [agent for run in self.lineage for agent in reversed(run.lineup)]
        self.arounds = distinct(agent.around_tool for agent in above if agent.around_tool)
        self.parallel = all(agent.parallel_tools for agent in above)
        self._origin = {
            "run_id": self.id,
            "parent_run_id": self.parent.id if self.parent else None,
            "session_id": self.tree.session_id,
            "user_id": self.tree.user_id,
            "agent": self.agent.name,
            "model": self._choose_model(),
        }

    def _choose_model(self) -> Model | None:
        chosen = (self.parent.provider, self.parent.model) if self.parent else None
        try:
            for agent in self.lineup:
                self.provider, self.model = chosen = agent.choose_model(chosen)
        except ConfigError as problem:  # raised once a step needs the model: a finished run needs no key
            self._problem = problem
            return None
        return self.model

    def prepare(self) -> Setup:
        """Raises if the agent in control cannot run, as for want of a key."""
        if self._problem:
            raise self._problem
        if self._setup is None:
            self._setup = Setup(self)
        return self._setup

    @property
    def setup(self) -> Setup:
        return self._setup or self.prepare()

    def context(self, item: OpenCall | None = None, stop: Stop | None = None) -> RunContext:
        tree = self.tree
        memory = None
        if tree.store is not None and tree.user_id is not None:
            from ..store.user_memory import UserMemory

            memory = UserMemory(tree.store, tree.user_id)
        return RunContext(
            deps=tree.deps,
            run_id=self.id,
            parent_run_id=self._origin["parent_run_id"],
            session_id=tree.session_id,
            user_id=tree.user_id,
            trigger=tree.trigger,
            agent=self.agent.name,
            call_id=item.call.id if item else "",
            idempotency_key=item.key if item else "",
            memory=memory,
            stop=stop or self.stop,
        )

    def claim(self) -> AbstractContextManager[object]:
        if self.tree.store is None:
            return nullcontext()
        from ..store.runs import log_name

        return self.tree.store.claim(log_name(self.id))

    def commit(self, *records: Record, happened: bool = False) -> None:
        """Store the records, and only then let them change the state. Any thread may call this.

        What has `happened` (money spent, a tool's result) survives a failed write, and goes with the next.
        """
        with self.tree.lock:
            if self.closed:
                raise Cancelled("the run is over")
            batch = [*self.unsaved, *records]
            if self.tree.store is not None:
                from ..store.runs import save_records

                try:
                    save_records(self.tree.store, self.state, batch)
                except StoreError:
                    if happened:
                        self.unsaved = batch
                    raise
            self.unsaved, self.opened = [], True
            for record in batch:
                self.state.apply(record)

    def emit(self, kind: type[Event], **fields: Any) -> Event:
        """Make an event and show it to the hooks. The caller yields it."""
        fields["elapsed_s"] = time.monotonic() - self.began
        event = kind()
        event.__dict__ = self._origin | fields
        self.spans.see(event)
        if self.hooks:
            with self.tree.hook_lock:
                for hook in self.hooks:
                    try:
                        hook(event)
                    except Exception:
                        log.exception(
                            "hook %s failed on %s", getattr(hook, "__name__", type(hook)), event.kind
                        )
        return event

    def emit_aside(self, kind: type[Event], **fields: Any) -> None:
        """Emit where nothing can be yielded; the stream gets the event at its next chance."""
        self.asides.append(self.emit(kind, **fields))

    def take_asides(self) -> Iterator[Event]:
        while self.asides:
            yield self.asides.popleft()
