"""A new run that asks one turn of an earlier run again.

It copies messages, never records. So it has new idempotency keys, no decisions and no spending, and no call
from before that turn can run again.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..core.errors import ConfigError
from ..core.ids import to_id
from ..core.log import log
from ..core.messages import Message
from ..journal.request import is_agents_first_turn
from ..journal.state import RunState
from ..providers.history import mend
from ..store.explain import Moment
from .definition import AgentDefinition
from .entry import NewInput
from .invocation import Invocation
from .options import Caller, Options

if TYPE_CHECKING:
    from ..journal.records import StartRecord


class Fork(NewInput):
    def __init__(
        self, agent: AgentDefinition, run_id: str, turn: int | None, user_id: str | None, options: Options
    ) -> None:
        if agent.store is None:
            raise ConfigError("fork needs a store, such as Agent(store=SQLiteStore('agent.db'))")
        self._moment = Moment(agent.store, to_id("run", run_id), turn, to_id("user_id", user_id))
        for what in self._moment.missing:
            log.warning("the fork of run %s lacks %s", run_id, what)
        start = self._moment.state.start
        caller = Caller(None, start["user_id"], start["trigger"])
        super().__init__(agent, RunState(os.urandom(12).hex()), options, caller, start["message"].content)
        self.guardrails = ()  # the input has passed them once, and is not sent anew

    def start_record(self, invocation: Invocation, message: Message) -> StartRecord:
        then = self._moment.state
        handoffs = then.handoffs if then.start["agent"] == self.agent.name else []
        start = super().start_record(invocation, message)
        start["history"] = mend(then.context)
        start["fork"] = {
            "run_id": then.run_id,
            "turn": self._moment.turn,
            "handoffs": handoffs,
            "agent": self.agent.handoff_chain(handoffs, then.run_id)[-1].name,
            "is_agents_first_turn": is_agents_first_turn(then),
        }
        return start

    def begin(self, invocation: Invocation) -> None:
        super().begin(invocation)
        invocation.activate()  # the turn may have been asked of an agent that had been handed control
