"""The ways into the loop. Each loads its run, says whether there is work, and commits the first record."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.log import log
from ..core.messages import Message, to_parts
from ..journal.state import RunState
from ..providers.history import mend
from ..store.writer import JournalWriter
from .definition import AgentDefinition
from .invocation import Invocation
from .options import Caller, Options

if TYPE_CHECKING:
    from ..core.content import Content, Part
    from ..journal.records import IfBusy, StartRecord


class Entry:
    """A subclass says `is_work` and, unless it only goes on with a run that exists, how to `begin`."""

    input: Content | None = None
    parent_call_id: str | None = None
    writer: JournalWriter | None = None
    has_work = False
    has_new_id = False  # we made it up just now, so the store need not be asked for that run
    is_unattended = False  # whether nobody waits for the run who could resume it after a refusal

    def __init__(self, agent: AgentDefinition, state: RunState, options: Options) -> None:
        self.agent = agent
        self.state = state
        self.options = options

    def open(self) -> Invocation:
        """Load the run and, if there is work, claim it. Raise to refuse the request."""
        began = time.monotonic()
        if self.agent.store is None:
            self.writer = JournalWriter(self.state)
            self.has_work = self.is_work(self.state)
        else:
            from .opening import load_and_claim, writer_for

            self.writer = writer = writer_for(self.agent, self.state, self.options, began)
            if self.has_new_id:
                writer.claim(self.state)
            self.has_work = self.has_new_id or load_and_claim(writer, self.is_work)
            self.state = self.writer.state
        return Invocation(self.agent, self.state, self.writer, self.find_caller(), self.find_options(), began)

    def release(self) -> bool:
        """Give up the run's claim. Tell whether it was held."""
        if self.writer is None:
            return False
        # The top run's state is made anew each time that it is loaded, but its id is all that counts here.
        return self.writer.release(self.state)

    def is_work(self, state: RunState) -> bool:
        """Whether this request gives the run anything to do. It is asked again once the claim is held."""
        raise NotImplementedError

    def find_caller(self) -> Caller:
        start = self.state.start
        return Caller(start["session_id"], start["user_id"], start["trigger"])

    def find_options(self) -> Options:
        return self.options

    def begin(self, invocation: Invocation) -> None:
        from .going_on import go_on, resume_record

        go_on(invocation, resume_record(invocation, {}))


class NewInput(Entry):
    """`agent.run`. If the run's id exists already, this is a redelivery: go on with that run."""

    def __init__(
        self,
        agent: AgentDefinition,
        state: RunState,
        options: Options,
        caller: Caller,
        input: Content,
        history: Sequence[Message] | None = None,
        if_busy: IfBusy = "overlap",
        has_new_id: bool = False,
    ) -> None:
        super().__init__(agent, state, options)
        self.has_new_id = has_new_id
        self.caller = caller
        self.input = input
        self.parts = to_parts(input)
        self.history = history
        self.if_busy = if_busy
        self.guardrails = agent.guardrails

    def is_work(self, state: RunState) -> bool:
        if not state.has_started:
            return True
        from .going_on import changes_caps, check_redelivery

        check_redelivery(self.agent, state, self.caller, self.parts, self.options.deps)
        return state.can_go_on(time.time()) or changes_caps(state, self.options)

    def find_caller(self) -> Caller:
        return super().find_caller() if self.state.has_started else self.caller

    def begin(self, invocation: Invocation) -> None:
        if invocation.state.has_started:
            super().begin(invocation)
            return
        typed: Sequence[Part] = self.parts
        parts = typed
        if self.guardrails:
            from .guard import Checks

            checks = Checks(self.guardrails, "input", invocation.context(), invocation.emitter.queue)
            typed = checks.of_typed(typed)
            parts = checks.of_references(typed)
        invocation.base_request()  # a missing key or broken instructions should store nothing
        start = self.start_record(invocation, Message.user(parts).resolved())
        has_session = self.history is None and self.caller.session_id is not None and not invocation.parent
        if invocation.stored:
            from .opening import start_stored

            start_stored(invocation, start, typed, self.if_busy if has_session else None)
            return
        if has_session:
            log.warning("session %r is not remembered: the agent has no store", self.caller.session_id)
        invocation.writer.commit(invocation.state, start)

    def start_record(self, invocation: Invocation, message: Message) -> StartRecord:
        caller, options = self.caller, self.options
        skips_history = self.agent.context.skips(caller.trigger, "history")
        start: StartRecord = {
            "type": "start",
            "agent": self.agent.name,
            "nonce": os.urandom(12).hex(),
            "started_at": time.time(),
            "parent_run_id": invocation.parent_id,
            "session_id": caller.session_id,
            "user_id": caller.user_id,
            "trigger": caller.trigger,
            "limits": options.lasting_limits,
            "skips_history": skips_history,
            "digest": None,
            "message": message,
            "had_deps": options.deps is not None,
        }
        if options.budgets:
            start["budgets"] = [budget.terms for budget in options.budgets]
        if self.history is not None:
            start["history"] = [] if skips_history else mend(self.history)
        return start
