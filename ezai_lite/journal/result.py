"""What a run gives back: a snapshot of its state that can also travel as JSON."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

from ..core.errors import ConfigError
from ..core.messages import Message
from .records import VERSION, Record, decode, encode
from .state import RunState


class Call(NamedTuple):
    """A finished call. `output` is the text that the model got; so is `error`, if the call failed."""

    id: str
    name: str
    args: dict[str, Any] | None
    output: str
    error: str | None


class Result:
    """A run as it stood when this was made.

    `status` is `done` or `paused`; `stopped` or `failed` on an error's `.result`; and `running` for a stored
    run that is under way or whose process died. `usage` and `cost` include delegates and earlier resumes.
    `messages` is the whole conversation, ready for `history=`; `calls` are this run's own.
    """

    def __init__(self, state: RunState, decisions: dict[str, Record] | None = None) -> None:
        start, done = state.start, state.status == "done"
        self.run_id = state.run_id
        self.status = state.status
        self.agent = state.agent
        self.session_id: str | None = start.get("session_id")
        self.user_id: str | None = start.get("user_id")
        self.trigger: str = start.get("trigger", "user")
        self.started_at: float | None = start.get("started_at")
        self.input: str = start["message"].text if start else ""
        self.text: str = state.own[-1].text if done else state.partial
        self.output: Any = state.output if done else None
        self.error: str | None = state.end.get("error")
        self.messages = state.conversation()
        self.calls = _calls(state.transcript())
        self.spans = list(state.spans)
        # A running call is not in doubt yet. Arguments are copied: what runs must be what was journaled.
        waiting = () if state.status == "running" else state.pending(decisions or state.decisions)
        self.pending = [item._replace(args=copy.deepcopy(item.args)) for item in waiting]
        self.usage, self.cost = state.totals()
        self._journal = {run.run_id: list(run.records) for run in state.tree()}
        self._history = () if "history" in start else state.history

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON. `from_dict` reads only `run_id`, `journal` and `history`; the rest is for people."""
        saved = {
            "version": VERSION,
            "run_id": self.run_id,
            "status": self.status,
            "agent": self.agent,
            "text": self.text,
            "error": self.error,
            "usage": self.usage._asdict(),
            "cost": self.cost,
            "pending": [item._asdict() for item in self.pending],
            "history": [message.to_dict() for message in self._history],
            "journal": {run_id: [encode(r) for r in records] for run_id, records in self._journal.items()},
        }
        return copy.deepcopy(saved)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Result:
        try:
            state = RunState(saved["run_id"])
            state.set_history([Message.from_dict(message) for message in saved["history"]])
            return cls(state.load(lambda run_id: map(decode, copy.deepcopy(saved["journal"][run_id]))))
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            raise ConfigError(f"this is not what Result.to_dict wrote: {error!r}") from error

    def __repr__(self) -> str:
        return f"Result(status={self.status!r}, text={self.text!r:.200}, run_id={self.run_id!r})"


def state_of(result: Result) -> RunState:
    """A state of its own to go on from, so that resuming leaves `result` as it is."""
    state = RunState(result.run_id)
    state.set_history(result._history)
    return state.load(result._journal.__getitem__)


def _calls(messages: list[Message]) -> list[Call]:
    args = {call.id: call.args for message in messages for call in message.tool_calls}
    return [
        Call(m.call_id, m.name, args[m.call_id], m.text, m.text if m.is_error else None)
        for m in messages
        if m.role == "tool"
    ]
