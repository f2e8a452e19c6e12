"""One call of `run`, `stream` or `resume`, for one run. A delegate has an Invocation of its own."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.completion import Request
from ..core.errors import ConfigError
from ..core.events import BaseEvent
from ..core.run_context import RunContext
from ..core.stop import Stop
from ..journal.calls import CallState
from ..journal.state import RunState
from ..store.writer import JournalWriter
from .active import ActiveAgent
from .budget import Gate, Scope
from .definition import AgentDefinition
from .emitter import Emitter
from .options import Caller, Options

if TYPE_CHECKING:
    from ..journal.calls import Decisions
    from ..store.budgets import Budget
    from .stored import InboxWatch, StoredRun


class Invocation:
    """It is made once the run has been loaded. After that only `active` changes, on a handoff.

    A top run and its delegates share one writer, one gate and one inbox. The last two fields are `None`
    without a store.
    """

    def __init__(
        self,
        agent: AgentDefinition,
        state: RunState,
        writer: JournalWriter,
        caller: Caller,
        options: Options,
        began: float,
        parent: Invocation | None = None,
    ) -> None:
        self.id = state.run_id
        self.first_agent = agent
        self.state = state
        self.writer = writer
        self.caller = caller
        self.options = options
        self.began = began
        self.parent = parent
        self.gate: Gate = parent.gate if parent else Gate(writer)
        self.emitter: Emitter = Emitter(parent.emitter if parent else None, began)
        self.inbox: InboxWatch | None = parent.inbox if parent else None
        self.stored: StoredRun | None = None

        cancel = options.cancel
        self._stop = cancel if isinstance(cancel, Stop) else Stop(None, cancel)
        if writer.store is not None:
            from ..store.stored_writer import StoredWriter
            from . import stored

            assert isinstance(writer, StoredWriter)
            self.stored = stored.StoredRun(writer, state)
            if parent is None:
                self.inbox = stored.InboxWatch(writer, cancel)
                self._stop = Stop(self._stop.deadline, self.inbox)
        self.activate()

    def activate(self) -> None:
        """Put in charge the agent that now has control."""
        parent, caller = self.parent, self.caller
        self.active: ActiveAgent = ActiveAgent(
            self.first_agent.handoff_chain(self.state.handoffs, self.id),
            parent.active if parent else None,
            {**self.state.limits, **self.options.limits},
            self.own_budgets(),
            self.options.hooks,
            self._stop,
            self.began,
        )
        origin = BaseEvent(
            run_id=self.id,
            parent_run_id=self.parent_id,
            session_id=caller.session_id,
            user_id=caller.user_id,
            agent=self.active.agent.name,
            model=self.active.known_model,
        )
        self.emitter.speak_for(origin, self.active.hooks)

    def own_budgets(self) -> Sequence[Budget]:
        """Those that were given to this run, now or earlier. Giving a name again changes its amount."""
        budgets = list(self.options.budgets)
        for terms in self.state.budgets_beside([budget.terms for budget in budgets]):
            if self.writer.store is None:
                raise ConfigError(
                    f"run {self.id!r} has the budget {terms['name']!r}, whose account is in the Budget "
                    "object since there is no store; pass it again in budgets="
                )
            from ..store.budgets import Budget

            budgets.append(Budget(**terms))
        return budgets

    @property
    def parent_id(self) -> str | None:
        return self.parent.id if self.parent else None

    @property
    def lineage(self) -> list[Invocation]:
        """This one and those above it. Kept as a field, it would be a cycle, and delay freeing the run."""
        return [self, *self.parent.lineage] if self.parent else [self]

    def scopes(self) -> list[Scope]:
        return [(each.state, each.active.limits) for each in self.lineage]

    @property
    def decisions(self) -> Decisions:
        return self.writer.state.decisions

    @property
    def stop(self) -> Stop:
        return self.active.stop

    @property
    def is_watched(self) -> bool:
        """Whether the caller set a deadline or a cancel, and so expects a stuck tool to be left behind."""
        if self.stop.deadline is not None:
            return True
        if self.parent and self._stop is self.parent.stop:
            return self.parent.is_watched
        return self.options.cancel is not None

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.began

    def check(self) -> None:
        """Raise if the run must stop, or has lost its claim. Unlike `stop.check`, this asks the store now."""
        self.stop.check()
        if self.inbox:
            self.inbox.check()
            self.confirm_claims()

    def confirm_claims(self) -> None:
        if self.stored:
            self.writer.confirm(each.state for each in self.lineage)

    def base_request(self) -> Request:
        """Raises if the agent in control cannot run, as for want of a key."""
        return self.active.base_request(self.context)

    def context(self, item: CallState | None = None, stop: Stop | None = None) -> RunContext:
        caller, stored = self.caller, self.stored
        return RunContext(
            deps=self.options.deps,
            run_id=self.id,
            parent_run_id=self.parent_id,
            session_id=caller.session_id,
            user_id=caller.user_id,
            trigger=caller.trigger,
            agent=self.active.agent.name,
            call_id=item.call.id if item else "",
            idempotency_key=item.key if item else "",
            memory=stored.memory(caller.user_id) if stored and caller.user_id is not None else None,
            stop=stop or self.stop,
            callback_id=stored.callback_id(item.key) if stored and item else None,
        )
