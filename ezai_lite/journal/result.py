"""What a run gives back: a snapshot of its state that can also travel as JSON."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..core.errors import ConfigError
from ..core.messages import Message
from ..core.span import Span
from ..core.tuples import NamedTuple
from .calls import Decision, Pending
from .state import RunState

if TYPE_CHECKING:
    import typing_extensions  # checkers bring their own copy; it is never imported when the program runs

    from .calls import Decisions
    from .records import EndRecord, StopReason

    Output = typing_extensions.TypeVar("Output", default=Any, covariant=True)
else:
    Output = TypeVar("Output", covariant=True)


class Call(NamedTuple):
    """A finished call. `output` is the text that the model got; so is `error`, if the call failed."""

    id: str
    name: str
    args: dict[str, Any] | None
    output: str
    error: str | None


class Result(Generic[Output]):
    """A run as it stood when this was made. `Result[YourType]` tells a type checker what `output` is.

    `status` is `done` or `paused`; `stopped` or `failed` on an error's `.result`; and `running` for a stored
    run that is under way or whose process died. A stopped run's `stop_reason` is `limit`, `deadline`,
    `cancelled` or `superseded`. `output` is `None` until the run is done.

    `usage` and `cost` include delegates and earlier resumes; `unconfirmed_cost` is the most that lost replies
    may have cost besides. `messages` is the whole conversation, ready for `history=`. `calls` are this run's
    own, and after a failed write its delegates' too, since the store may then lack them. `citations` are
    the web pages that this run's replies cite.
    """

    def __init__(
        self,
        state: RunState,
        decisions: Decisions | None = None,
        *,
        agent: str = "",
        build_output: Callable[[Any], Any] | None = None,
        spans: list[Span] | None = None,
        with_delegates_calls: bool = False,
        budgets: Sequence[Any] = (),
    ) -> None:
        self.run_id = state.run_id
        self.status: str = state.status
        self.stop_reason: StopReason | None = _stop_reason(state.end)
        self.agent = state.agent or agent
        self.error: str | None = state.end["error"] if state.end else None

        self.session_id: str | None = None
        self.user_id: str | None = None
        self.trigger = "user"
        self.started_at: float | None = None
        self.input = ""
        self._history = state.given_history
        if state.has_started:
            start = state.start
            self.session_id = start["session_id"]
            self.user_id = start["user_id"]
            self.trigger = start["trigger"]
            self.started_at = start["started_at"]
            self.input = start["message"].text
            if "history" in start:
                self._history = ()

        self.text = state.partial
        output = None
        if state.status == "done":
            self.text = state.own[-1].text
            output = build_output(state.output) if build_output else state.output
        self.output: Output = output  # type: ignore[assignment]

        runs = list(state.tree())
        self.messages = state.conversation()
        self.calls = [call for run in (runs if with_delegates_calls else [state]) for call in calls_of(run)]
        self.citations = list({each: None for message in state.own for each in message.citations})
        self.spans = list(state.spans if spans is None else spans)
        self.usage, self.cost = state.totals()
        self.unconfirmed_cost = sum([_unconfirmed_cost(run) for run in runs])
        self.pending: list[Pending] = []
        if state.status != "running":  # a running call is not in doubt yet
            waiting = state.pending(decisions or state.decisions)
            self.pending = [item.as_pending(run.agent) for run, item in waiting]
        self.decisions = [
            Decision(id, each["verdict"], each.get("by"), each.get("at"), copy.deepcopy(each.get("args")))
            for id, each in state.decisions.items()
        ]
        self._journal = {run.run_id: list(run.records) for run in runs}
        self._budgets = budgets  # without a store, their accounts live in these objects

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON. `from_dict` reads only `run_id`, `journal` and `history`; the rest is for people."""
        from .records import encode, version_of

        journal = self._journal
        saved = {
            "version": max((version_of(r) for records in journal.values() for r in records), default=1),
            "run_id": self.run_id,
            "status": self.status,
            "agent": self.agent,
            "text": self.text,
            "error": self.error,
            "usage": self.usage._asdict(),
            "cost": self.cost,
            "pending": [item._asdict() for item in self.pending],
            "history": [message.to_dict() for message in self._history],
            "journal": {run_id: [encode(r) for r in records] for run_id, records in journal.items()},
        }
        return copy.deepcopy(saved)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Result[Any]:
        """The Result that `to_dict` wrote, ready for `agent.resume`."""
        from .records import decode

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


def budgets_of(result: Result) -> Sequence[Any]:
    """The Budget objects that the run was given in this process."""
    return result._budgets


def calls_of(state: RunState) -> list[Call]:
    """One run's finished calls, without its delegates'."""
    messages = state.transcript()
    args = {call.id: call.copy().args for message in messages for call in message.tool_calls}
    calls = []
    for message in messages:
        if message.role == "tool":
            text = message.text
            error = text if message.is_error else None
            calls.append(Call(message.call_id, message.name, args[message.call_id], text, error))
    return calls


def _unconfirmed_cost(state: RunState) -> float:
    return state.unconfirmed_cost + sum([record["usd"] for record in state.reserved])


def _stop_reason(end: EndRecord | None) -> StopReason | None:
    if end is None:
        return None
    if "reason" in end:
        return end["reason"]
    # Format 1's writer gave only the error's words.
    error = end["error"] or ""
    if end.get("superseded"):
        return "superseded"
    if end["status"] != "stopped":
        return None
    if error.startswith("LimitExceeded: timeout_s"):
        return "deadline"
    if error.startswith("LimitExceeded"):
        return "limit"
    return "cancelled"
