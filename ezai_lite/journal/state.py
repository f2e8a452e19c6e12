"""A run's state, as a fold over its records, and the step that follows from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ..core.messages import Message
from ..core.usage import Usage, add_costs
from .calls import CallState

if TYPE_CHECKING:
    from ..core.span import Span
    from . import records as r
    from .calls import Decisions

    NextStep = Literal["ask", "call", "paused", "done"]

DELIVERY = "delivery"  # the trigger of a run that brings the result of a wait which outlived its own run


class Summary:
    """`message` stands in for all before a run's own message `cut`; below zero, `cut` lies in its history."""

    def __init__(self, message: Message, cut: int, kept: int) -> None:
        self.message = message
        self.cut = cut
        self.kept = kept

    def insert(self, history: Sequence[Message], own: Sequence[Message]) -> list[Message]:
        whole = [*history, *own]
        at = max(0, len(history) + self.cut)
        # The kept replies' token counts measured a context that is gone.
        kept = [m.replace(tokens=0) if m.tokens else m for m in whole[at : at + self.kept]]
        return [*whole[:at], self.message, *kept, *whole[at + self.kept :]]


class RunState:
    """Anyone may read it.

    Only `apply` and `set_history` change it, and in a live run only its writer calls them.
    """

    start: r.StartRecord  # there once `has_started`

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.records: list[r.Record] = []
        self.has_started = False
        self.end: r.EndRecord | None = None  # unless the run has been resumed since
        self.status: r.Status = "running"
        self.agent = ""  # the one in control
        self.handoffs: list[str] = []  # the tools by which control was handed over
        self.limits: dict[str, Any] = {}
        self.budgets: list[r.BudgetTerms] = []
        self.decisions: dict[str, r.StoredDecision] = {}
        self.inbox_read = 0

        self.history: Sequence[Message] = ()  # what came before the run, less its `omissions`
        self.given_history: Sequence[Message] = ()
        self.omissions: list[r.OmitRecord] = []
        self.own: list[Message] = []
        self.has_reply = False
        self.summary: Summary | None = None
        self.partial = ""
        self.output: Any = None

        self.open: dict[str, CallState] = {}  # the latest reply's calls, until all of them have a result
        self.detached: dict[str, CallState] = {}  # by key: calls that the run ended without
        self.children: dict[str, RunState] = {}
        self.call_ids: set[str] = set()

        self.turns = 0
        self.turns_at_handoff = 0
        self.corrections = 0
        self.cut_at_tokens = 0  # the size of the latest reply, if it ran into its output limit
        self.usage = Usage()
        self.cost: float | None = 0.0
        self.known_cost = 0.0  # the part of `cost` that has a price
        self.unconfirmed_cost = 0.0  # of lost replies for which nothing was reserved
        self.unseen_requests = 0  # how often a process died when it may have been waiting for a reply
        self.reserved: list[r.ReserveRecord] = []  # calls whose price is not known, and so counts in full
        self.spans: list[Span] = []

        self._unanswered = 0
        self._queued: list[Message] = []  # from the inbox; they wait until the reply under way is complete
        self._context: list[Message] | None = None

    def load(self, read: Callable[[str], Iterable[r.Record]]) -> RunState:
        """Fold this run's records and, in turn, its delegates'."""
        for record in read(self.run_id):
            self.apply(record)
        for child in self.children.values():
            child.load(read)
        return self

    def apply(self, record: r.Record) -> None:
        if record["type"] == "spend":
            self._on_spend(record)
        elif record["type"] == "message":
            self._on_message(record)
        elif record["type"] == "started":
            self._on_started(record)
        elif record["type"] == "result":
            self._on_result(record)
        elif record["type"] == "start":
            self._on_start(record)
        elif record["type"] == "resume":
            self._on_resume(record)
        elif record["type"] == "end":
            self._on_end(record)
        elif record["type"] == "reserve":
            self.reserved.append(record)
        elif record["type"] == "release":
            self.reserved.pop()
        elif record["type"] == "partial":
            self.partial += record["text"]
        elif record["type"] == "summary":
            self.summary = Summary(record["message"], len(self.own) - record["kept"], record["kept"])
            self._context = None
        elif record["type"] == "omit":
            self.omissions.append(record)
            self.set_history(self.given_history)
        elif record["type"] == "hold":
            self.open[record["call"]].hold()
        elif record["type"] == "wait":
            self.open[record["call"]].begin_waiting(record)
        elif record["type"] == "doubt":
            self.open[record["call"]].fall_in_doubt(record["note"])
        else:
            self._on_inbox(record)  # mypy fails here if a new type of record has no branch
        self.records.append(record)

    def _on_start(self, record: r.StartRecord) -> None:
        self.start = record
        self.has_started = True
        self.status = "running"
        self.end = None
        self.agent = record["agent"]
        self._take_limits(record)
        self.set_history(record.get("history", self.given_history))
        if "fork" in record:
            self.agent = record["fork"]["agent"]
            self.handoffs += record["fork"]["handoffs"]
        else:
            self._add(record["message"])

    def _on_resume(self, record: r.ResumeRecord) -> None:
        if self.status == "running" and not self.open and self.records[-1]["type"] != "reserve":
            self.unseen_requests += 1
        self.status = "running"
        self.end = None
        self.corrections = 0
        self._take_limits(record)
        self.decisions.update(record["decisions"])

    def _take_limits(self, record: r.StartRecord | r.ResumeRecord) -> None:
        self.limits.update(record["limits"])
        if given := record.get("budgets"):
            self.budgets = [*self.budgets_beside(given), *given]

    def budgets_beside(self, given: Sequence[r.BudgetTerms]) -> Iterator[r.BudgetTerms]:
        """What still holds of the run's own budgets. A name given again replaces only the amounts given."""
        for terms in self.budgets:
            kept = terms.copy()
            for new in given:  # one name may stand for several, such as a day's and a month's
                if new["name"] == terms["name"] and new["max_usd"] is not None:
                    kept["max_usd"] = None
                if new["name"] == terms["name"] and new["max_total_tokens"] is not None:
                    kept["max_total_tokens"] = None
            if kept["max_usd"] is not None or kept["max_total_tokens"] is not None:
                yield kept

    def _on_spend(self, record: r.SpendRecord) -> None:
        self.unseen_requests = 0
        self.usage += record["usage"]
        self.cost = add_costs(self.cost, record["cost"])
        self.known_cost += record["cost"] or 0.0
        self.unconfirmed_cost += record.get("unconfirmed", 0.0)
        if record["turn"]:
            self.turns += 1
            self.cut_at_tokens = record["usage"].output if record.get("cut") else 0

    def _on_message(self, record: r.MessageRecord) -> None:
        message = record["message"]
        self.partial = ""
        self.has_reply = True
        self.output = record.get("output", message.text)
        if record.get("correction"):
            self.corrections += 1
        self.open = {}
        for index, call in enumerate(message.tool_calls):
            self.open[call.id] = CallState(call, f"{self.start['nonce']}-{len(self.own)}-{index}")
        self._unanswered = len(self.open)
        self.call_ids.update(self.open)
        self._add(message)
        if not self.open:
            self._add_queued()

    def _on_started(self, record: r.StartedRecord) -> None:
        item = self.open[record["call"]]
        item.start(record["repeatable"], record.get("args"))
        if "args" in record:  # from here on, the model too sees the call as it was approved
            calls = [each.call for each in self.open.values()]
            self.own[-1] = self.own[-1].replace(tool_calls=calls)
            self._context = None
        if record["delegate"] and item.key not in self.children:
            self.children[item.key] = RunState(item.key)

    def _on_result(self, record: r.ResultRecord) -> None:
        item = self.open[record["message"].call_id]
        item.finish(record["message"], record.get("handoff"))
        if record.get("detached"):
            self.detached[item.key] = item
        self._unanswered -= 1
        if self._unanswered:
            return
        for item in self.open.values():  # results join the conversation together, in the model's order
            assert item.result is not None
            self._add(item.result)
            if item.handoff:
                self.agent = item.handoff
                self.turns_at_handoff = self.turns
                self.handoffs.append(item.call.name)
        self.open = {}
        self._add_queued()

    def _on_inbox(self, record: r.InboxRecord) -> None:
        self.inbox_read = record["read"]
        self.decisions.update(record["decisions"])
        self._queued += record["messages"]
        if not self.open and not self.partial:
            self._add_queued()

    def _on_end(self, record: r.EndRecord) -> None:
        self.status = record["status"]
        self.end = record
        self.spans += record["spans"]
        if self.is_over:
            self._add_queued()
        if self.omissions and not self.has_reply:  # leaving things out did not help, so they are back in
            self.omissions = []
            self.set_history(self.given_history)

    def _add(self, message: Message) -> None:
        self.own.append(message)
        if self._context is not None:
            self._context.append(message)

    def _add_queued(self) -> None:
        while self._queued:
            self._add(self._queued.pop(0))

    def set_history(self, history: Sequence[Message]) -> None:
        """Say what came before this run, where its records do not: a session's or a parent's messages."""
        self.given_history = history
        self.call_ids.update(call.id for message in history for call in message.tool_calls)
        if self.omissions:
            from .omissions import without

            history = without(history, self.omissions)
        self.history = history
        self._context = None

    @property
    def is_over(self) -> bool:
        """Whether the run was superseded or cancelled for good, and so must never go on."""
        return self.end is not None and self.end.get("superseded", False)

    def transcript(self) -> list[Message]:
        """This run's own messages, with the results that are in so far."""
        return self.own + [item.result for item in self.open.values() if item.result]

    def conversation(self) -> list[Message]:
        """Every message, with the latest summary in its place."""
        if self.summary:
            return self.summary.insert(self.history, self.transcript())
        return [*self.history, *self.transcript()]

    @property
    def context(self) -> list[Message]:
        """What the model is to see: the conversation from its last summary on. Not to be changed."""
        if self._context is None:
            whole = self.conversation()
            early_results = len(self.open) - self._unanswered
            del whole[len(whole) - early_results :]
            last_summary = max((at for at, message in enumerate(whole) if message.summary), default=0)
            self._context = whole[last_summary:]
        return self._context

    def tree(self) -> Iterator[RunState]:
        """This run and all its delegates, each before its own."""
        yield self
        for child in self.children.values():
            yield from child.tree()

    def totals(self) -> tuple[Usage, float | None]:
        """Usage and cost, with the delegates'."""
        usage, cost = self.usage, self.cost
        for child in self.children.values():
            child_usage, child_cost = child.totals()
            usage += child_usage
            cost = add_costs(cost, child_cost)
        return usage, cost

    def unfinished_calls(self) -> Iterator[tuple[RunState, CallState]]:
        """Each call without a result, with its run. A call to a delegate stands for that delegate's calls."""
        for item in self.open.values():
            if item.result is not None:
                continue
            if item.key in self.children:
                yield from self.children[item.key].unfinished_calls()
            else:
                yield self, item

    def pending(self, decisions: Decisions) -> Iterator[tuple[RunState, CallState]]:
        """The calls, at any depth, that cannot move until something is decided."""
        for run, item in self.unfinished_calls():
            if item.pending_reason and item.pending_id not in decisions:
                yield run, item

    def movable(self, decisions: Decisions) -> list[CallState]:
        """This run's calls that can move on without a further decision."""
        return [item for item in self.open.values() if self._can_move(item, decisions)]

    def _can_move(self, item: CallState, decisions: Decisions) -> bool:
        if item.result is not None:
            return False
        if item.key in self.children:
            return self.children[item.key].next_step(decisions) != "paused"
        return item.pending_reason is None or item.pending_id in decisions

    def next_step(self, decisions: Decisions) -> NextStep:
        """`ask` the model or `call` tools; or nothing to do, as the run is `paused` or `done`."""
        if self.open:
            is_stuck = not any(self._can_move(item, decisions) for item in self.open.values())
            return "paused" if is_stuck else "call"
        if self.own and self.own[-1].role == "assistant":
            return "done"
        return "ask"

    def timed_out(self, now: float) -> list[CallState]:
        """The waiting calls of a top run whose time is up."""
        waiting = [item for _, item in self.pending(self.decisions)]
        return [item for item in waiting if item.until is not None and item.until <= now]

    def can_go_on(self, now: float) -> bool:
        """Whether a top run has work to do without a new decision."""
        if self.status == "done" or self.is_over:
            return False
        if self.status != "paused":
            return True
        return self.next_step(self.decisions) != "paused" or bool(self.timed_out(now))
