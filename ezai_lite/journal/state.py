"""A run's state, as a fold over its records. No clock, socket or disk is touched here.

A call's question (may it run? did it run?) has an id that no other run can have, and that is new for
each attempt. Decisions are kept by that id in the top run, so each is spent exactly once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.messages import Message, ToolCall
from ..core.span import Span
from ..core.usage import Usage, add_costs
from .records import Record

Decisions = Mapping[str, Record]


class Pending(NamedTuple):
    """A call that waits for a decision. `reason` is `approval` or `in_doubt`."""

    id: str
    name: str
    args: dict[str, Any]
    reason: str
    agent: str
    call_id: str
    idempotency_key: str


class OpenCall:
    """How far one call of the latest reply has come. `key` is also the id of its delegate's run."""

    __slots__ = ("attempts", "call", "handoff", "held", "key", "repeatable", "result")

    def __init__(self, call: ToolCall, key: str) -> None:
        self.call = call
        self.key = key
        self.held = False
        self.attempts = 0
        self.repeatable = False
        self.result: Message | None = None
        self.handoff: str | None = None


class Summary(NamedTuple):
    """`message` stands in for all before a run's own message `cut`; below zero, `cut` lies in its history."""

    message: Message
    cut: int
    kept: int

    def insert(self, history: Sequence[Message], own: Sequence[Message]) -> list[Message]:
        whole, at = [*history, *own], max(0, len(history) + self.cut)
        # The kept replies' token counts measured a context that is gone.
        kept = [m.replace(tokens=0) if m.tokens else m for m in whole[at : at + self.kept]]
        return [*whole[:at], self.message, *kept, *whole[at + self.kept :]]


class RunState:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.records: list[Record] = []
        self.start: Record = {}
        self.end: Record = {}
        self.status = "running"
        self.agent = ""
        self.handoffs: list[str] = []
        self.limits: dict[str, Any] = {}
        self.decisions: dict[str, Record] = {}
        self.history: Sequence[Message] = ()
        self.own: list[Message] = []
        self.summary: Summary | None = None
        self.partial = ""
        self.output: Any = None
        self.open: dict[str, OpenCall] = {}
        self.children: dict[str, RunState] = {}
        self.call_ids: set[str] = set()
        self.turns = 0
        self.turns_at_handoff = 0
        self.corrections = 0
        self.usage = Usage()
        self.cost: float | None = 0.0
        self.known_cost = 0.0  # the part of `cost` that has a price
        self.reserved: list[Record] = []  # model calls whose price is not known, and so counts in full
        self.spans: list[Span] = []
        self._unanswered = 0
        self._context: list[Message] | None = None

    def load(self, read: Callable[[str], Iterable[Record]]) -> RunState:
        """Fold this run's records and, in turn, its delegates'."""
        for record in read(self.run_id):
            self.apply(record)
        for child in self.children.values():
            child.load(read)
        return self

    def apply(self, record: Record) -> None:
        getattr(self, "_on_" + record["type"])(record)
        self.records.append(record)

    def _on_start(self, record: Record) -> None:
        self.start, self.agent, self.limits = record, record["agent"], record["limits"]
        self.set_history(record.get("history", self.history))
        self._add(record["message"])

    def _on_resume(self, record: Record) -> None:
        self.status, self.end, self.corrections = "running", {}, 0
        self.limits = {**self.limits, **record["limits"]}
        self.decisions.update(record["decisions"])

    def _on_reserve(self, record: Record) -> None:
        self.reserved.append(record)

    def _on_release(self, record: Record) -> None:
        self.reserved.pop()

    def _on_spend(self, record: Record) -> None:
        self.usage += record["usage"]
        self.cost = add_costs(self.cost, record["cost"])
        self.known_cost += record["cost"] or 0.0
        self.turns += record["turn"]

    def _on_partial(self, record: Record) -> None:
        self.partial += record["text"]

    def _on_message(self, record: Record) -> None:
        message = record["message"]
        self.partial, self.output = "", record.get("output", message.text)
        self.corrections += record.get("correction", False)
        self.open = {
            call.id: OpenCall(call, f"{self.start['nonce']}-{len(self.own)}-{index}")
            for index, call in enumerate(message.tool_calls)
        }
        self._unanswered = len(self.open)
        self.call_ids.update(self.open)
        self._add(message)

    def _on_summary(self, record: Record) -> None:
        self.summary = Summary(record["message"], len(self.own) - record["kept"], record["kept"])
        self._context = None

    def _on_hold(self, record: Record) -> None:
        self.open[record["call"]].held = True

    def _on_started(self, record: Record) -> None:
        item = self.open[record["call"]]
        item.attempts += 1
        item.repeatable = record["repeatable"]
        if record["delegate"] and item.key not in self.children:
            self.children[item.key] = RunState(item.key)

    def _on_result(self, record: Record) -> None:
        item = self.open[record["message"].call_id]
        item.result, item.handoff = record["message"], record.get("handoff")
        self._unanswered -= 1
        if self._unanswered:
            return
        for item in self.open.values():  # results join the conversation together, in the model's order
            assert item.result is not None
            self._add(item.result)
            if item.handoff:
                self.agent, self.turns_at_handoff = item.handoff, self.turns
                self.handoffs.append(item.call.name)
        self.open = {}

    def _on_end(self, record: Record) -> None:
        self.status, self.end = record["status"], record
        self.spans += record["spans"]

    def _add(self, message: Message) -> None:
        self.own.append(message)
        if self._context is not None:
            self._context.append(message)

    def set_history(self, history: Sequence[Message]) -> None:
        """Say what came before this run, where its records do not: a session's or a parent's messages."""
        self.history, self._context = history, None
        self.call_ids.update(call.id for message in history for call in message.tool_calls)

    def transcript(self) -> list[Message]:
        """This run's own messages, with the results that are in so far."""
        return self.own + [item.result for item in self.open.values() if item.result]

    def conversation(self) -> list[Message]:
        """Every message, with the latest summary in its place."""
        own = self.transcript()
        return self.summary.insert(self.history, own) if self.summary else [*self.history, *own]

    @property
    def context(self) -> list[Message]:
        """What the model is to see: the conversation from its last summary on. Not to be changed."""
        if self._context is None:
            whole = self.conversation()
            del whole[len(whole) - (len(self.open) - self._unanswered) :]
            self._context = whole[max((i for i, m in enumerate(whole) if m.summary), default=0) :]
        return self._context

    def tree(self) -> Iterator[RunState]:
        yield self
        for child in self.children.values():
            yield from child.tree()

    def totals(self) -> tuple[Usage, float | None]:
        """Usage and cost, with the delegates'."""
        usage, cost = self.usage, self.cost
        for more_usage, more_cost in map(RunState.totals, self.children.values()):
            usage, cost = usage + more_usage, add_costs(cost, more_cost)
        return usage, cost

    def question(self, item: OpenCall) -> Pending | None:
        """What must be decided before this call may run, if anything."""
        if item.attempts and not item.repeatable:
            suffix, reason = f".{item.attempts}", "in_doubt"
        elif item.held and not item.attempts:
            suffix, reason = "", "approval"
        else:
            return None
        call = item.call
        return Pending(item.key + suffix, call.name, call.args or {}, reason, self.agent, call.id, item.key)

    def pending(self, decisions: Decisions) -> Iterator[Pending]:
        for item in self.open.values():
            if item.result is None and item.key in self.children:
                yield from self.children[item.key].pending(decisions)
            elif item.result is None and (question := self.question(item)) and question.id not in decisions:
                yield question

    def ready(self, decisions: Decisions) -> list[OpenCall]:
        """The calls that can move on without a further decision."""
        return [
            item for item in self.open.values() if item.result is None and self._can_move(item, decisions)
        ]

    def _can_move(self, item: OpenCall, decisions: Decisions) -> bool:
        if item.key in self.children:
            return self.children[item.key].next_step(decisions) != "paused"
        question = self.question(item)
        return question is None or question.id in decisions

    def next_step(self, decisions: Decisions) -> str:
        """`ask` the model or `call` tools; or nothing to do, as the run is `paused` or `done`."""
        if self.open:
            return "call" if self.ready(decisions) else "paused"
        return "done" if self.own and self.own[-1].role == "assistant" else "ask"
