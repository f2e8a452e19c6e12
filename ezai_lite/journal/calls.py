"""The life of one tool call, and the decisions that move it on. `MOVES` is the whole rule.

A call that waits for a decision has a pending id that no other run can have, and that is new for each
attempt. Decisions are kept under that id in the top run, so each is spent exactly once.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from ..core.errors import StoreError
from ..core.messages import Message, ToolCall
from ..core.tuples import NamedTuple

if TYPE_CHECKING:
    from .records import StoredDecision, Verdict, WaitReason, WaitRecord

    Phase = Literal["new", "held", "running", "ready", "waiting", "in_doubt", "finished"]
    # What the loop does to a call. Anything else that moves one is a decision's verdict.
    Step = Literal["hold", "start", "result", "wait", "crash", "crash_if_repeatable"]
    Decisions = Mapping[str, StoredDecision]

# From each phase, what may happen and where it leads. What is not listed is an error, never "run it".
MOVES: dict[Phase, dict[Step | Verdict, Phase]] = {
    "new": {"hold": "held", "start": "running", "result": "finished"},
    "held": {"approve": "running", "deny": "finished", "results": "finished"},
    "running": {"result": "finished", "wait": "waiting", "crash": "in_doubt", "crash_if_repeatable": "ready"},
    "ready": {"start": "running", "result": "finished", "delivery": "finished"},
    "waiting": {"delivery": "finished", "results": "finished", "deny": "finished", "timeout": "finished"},
    "in_doubt": {"retry": "running", "delivery": "finished", "results": "finished", "deny": "finished"},
    "finished": {},
}


def runs_the_call(verdict: Verdict) -> bool:
    return any(moves.get(verdict) == "running" for moves in MOVES.values())


class _PendingFields(NamedTuple):
    id: str
    name: str
    args: dict[str, Any]
    reason: str
    agent: str
    call_id: str
    idempotency_key: str


class Pending(_PendingFields):
    """A call that waits. `reason` is `approval`, `in_doubt`, `waiting` or `question`.

    `note` is what its tool said in `Wait` or `InDoubt`, or the question. `until` is the `time.time()` at
    which a wait times out. These two stand beside the fields, so a Pending unpacks without them.
    """

    note: str = ""
    until: float | None = None


class Decision(NamedTuple):
    """How a pending call was settled: `approve`, `deny`, `retry`, `results`, `delivery` or `timeout`.

    `at` is a `time.time()` value. `args` is `None` unless the approver changed the arguments.
    """

    id: str
    verdict: str
    by: str | None
    at: float | None
    args: dict[str, Any] | None


class CallState:
    """How far one call has come. `key` is its idempotency key, and the id of its delegate's run."""

    __slots__ = ("_phase", "attempts", "call", "doubt", "handoff", "key", "repeatable", "result", "wait")

    def __init__(self, call: ToolCall, key: str) -> None:
        self.call = call
        self.key = key
        self._phase: Phase = "new"
        self.attempts = 0
        self.repeatable = False
        self.wait: WaitRecord | None = None
        self.doubt = ""
        self.result: Message | None = None
        self.handoff: str | None = None

    @property
    def phase(self) -> Phase:
        """Where the call stands between steps, when nothing is running.

        A crash writes no record. So a call that has started, and has no later record, was cut off.
        """
        if self._phase != "running":
            return self._phase
        if self.repeatable:
            return MOVES["running"]["crash_if_repeatable"]
        return MOVES["running"]["crash"]

    def hold(self) -> None:
        self._enter("held")

    def start(self, repeatable: bool, args: dict[str, Any] | None) -> None:
        self._enter("running")
        self.attempts += 1
        self.repeatable = repeatable
        self.doubt = ""
        if args is not None:
            self.call = ToolCall(self.call.id, self.call.name, args)

    def begin_waiting(self, record: WaitRecord) -> None:
        self._enter("waiting")
        self.wait = record

    def fall_in_doubt(self, note: str) -> None:
        self._enter("in_doubt")
        self.doubt = note

    def finish(self, result: Message, handoff: str | None) -> None:
        self._enter("finished")
        self.result = result
        self.handoff = handoff

    def _enter(self, phase: Phase) -> None:
        if phase not in MOVES[self._phase].values() and phase not in MOVES[self.phase].values():
            raise ValueError(f"call {self.call.id!r} cannot go from {self._phase} to {phase}")
        self._phase = phase

    @property
    def pending_id(self) -> str:
        """The id under which a decision on the call's present phase is kept."""
        if not self.attempts:
            return self.key
        if self._phase == "waiting":
            return f"{self.key}.{self.attempts}.wait"
        return f"{self.key}.{self.attempts}"

    @property
    def pending_reason(self) -> Literal["approval", "in_doubt"] | WaitReason | None:
        """Why the call cannot move without a decision, or `None` if it can."""
        phase = self.phase
        if phase == "held":
            return "approval"
        if phase == "in_doubt":
            return "in_doubt"
        if phase == "waiting" and self.wait:
            return self.wait["reason"]
        return None

    @property
    def until(self) -> float | None:
        """When the call's wait times out."""
        return self.wait["until"] if self.wait else None

    def takes(self, verdict: Verdict) -> bool:
        return verdict in MOVES[self.phase]

    def decision(self, decisions: Decisions) -> StoredDecision | None:
        """The decision that moves the call on from its present phase, if one has been made."""
        decision = decisions.get(self.pending_id)
        if decision is not None and not self.takes(decision["verdict"]):
            raise StoreError(
                f"call {self.call.id!r} is {self.phase}, which the stored verdict {decision['verdict']!r} "
                "does not fit; upgrade this release"
            )
        return decision

    def answer(self, decisions: Decisions) -> Message | None:
        """The result that a decision gives the call in place of running it."""
        decision = self.decision(decisions)
        if decision is None or MOVES[self.phase][decision["verdict"]] != "finished":
            return None
        if "outcome" in decision:
            outcome = Message.from_dict(decision["outcome"])
            return Message.tool(self.call, outcome.content, is_error=outcome.is_error)
        if decision["verdict"] == "timeout":
            text = TIMED_OUT
        elif self.attempts:
            text = "Given up: it may or may not have taken effect."
        else:
            text = "Denied: it did not run."
        if "reason" in decision:
            text += f" Reason: {decision['reason']}"
        return Message.tool(self.call, text, is_error=True)

    def as_pending(self, agent: str) -> Pending:
        # The arguments are copied: what runs must be what was journaled, whatever is done to this.
        call = self.call.copy()
        reason = self.pending_reason or ""
        pending = Pending(self.pending_id, call.name, call.args or {}, reason, agent, call.id, self.key)
        pending.note = self.wait["note"] if self.wait else self.doubt
        pending.until = self.until
        return pending


TIMED_OUT = "The wait timed out, and nothing came. What the call started may still take effect."
