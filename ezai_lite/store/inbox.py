"""A run's inbox: the one way in for what reaches it from outside, such as a delivery, a steer or a cancel.

Only the holder of a run's claim may write its journal. So others append to a log beside it, which the holder
copies in between steps. Three rules leave no entry unread:

- A sender appends together with a marker that `recover` can list. A delivery or a cancel then tries the
  claim itself; a steer waits for the run's next turn.
- A holder looks at the inbox again after it has released the claim.
- Before a run ends for good, its holder appends a seal at the position that it has read up to. If that
  fails, something has come in. Once it has succeeded, a steer is refused, and so is a delivery unless its
  wait has outlived the run.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union, cast

from ..core.errors import RunConflict
from ..core.messages import Message
from ..journal.records import FinalReason, InboxRecord, Record, not_understood
from ..journal.state import RunState
from . import due
from .backend import Backend, Put
from .runs import load_run
from .stored_writer import StoredWriter

if TYPE_CHECKING:

    class Steer(TypedDict):
        kind: Literal["steer"]
        message: dict[str, Any]

    class Delivery(TypedDict):
        kind: Literal["delivery"]
        call: str  # its key
        name: str  # its tool's
        outcome: dict[str, Any]
        at: float

    class Cancel(TypedDict):
        kind: Literal["cancel"]
        reason: FinalReason

    class Seal(TypedDict):
        kind: Literal["seal"]

    Entry = Union[Steer, Delivery, Cancel, Seal]

_KINDS = ("steer", "delivery", "cancel", "seal")


class Inbox:
    """The inbox of a top run that has started.

    It is named by the run's nonce, as its id may be used again.
    """

    def __init__(self, store: Backend, state: RunState) -> None:
        self.store = store
        self.run_id = state.run_id
        self.log = f"inbox:{state.start['nonce']}"
        self._markers = due.space_of(state.start["agent"])

    def read(self, start: int = 0) -> list[Entry]:
        entries = [json.loads(line) for line in self.store.read(self.log, start)]
        for entry in entries:
            if entry["kind"] not in _KINDS:
                raise not_understood(f"an inbox entry of the kind {entry['kind']!r}")
        return cast("list[Entry]", entries)

    def post(self, entry: Entry, is_wanted: Callable[[list[Entry], RunState], bool]) -> None:
        """Append the entry if it `is_wanted` beside all earlier ones, as the run then stands."""
        while True:
            entries = self.read()
            # Read after the inbox: a run that had been sealed by then shows all its calls as finished.
            state = self._own_run()
            if not is_wanted(entries, state):
                return
            if self._append(len(entries), entry, [self._marker(len(entries), self.run_id)]):
                break
        if not entries:  # an inbox that was erased meanwhile is empty too, and nothing would find it again
            try:
                self._own_run()
            except RunConflict:
                self.store.erase(self.log, [self._marker(0, None)])
                raise

    def _own_run(self) -> RunState:
        state = load_run(self.store, self.run_id)
        if not state.has_started or Inbox(self.store, state).log != self.log:
            raise RunConflict(f"run {self.run_id!r} has been erased")
        return state

    def seal(self, position: int) -> bool:
        """Take no more entries, unless one has come in at `position`."""
        return self._append(position, {"kind": "seal"}, [])

    def _append(self, position: int, entry: Entry, puts: list[Put]) -> bool:
        try:
            self.store.append(self.log, position, [json.dumps(entry)], puts)
        except RunConflict:
            if self.store.size(self.log) == position:  # nobody came first, so trying again cannot help
                raise
            return False
        return True

    def unmark(self, position: int) -> None:
        """Say that an entry was dealt with, after its run had ended."""
        self.store.put(*self._marker(position, None))

    def unmarking(self, start: int, stop: int) -> list[Put]:
        return [self._marker(position, None) for position in range(start, stop)]

    def _marker(self, position: int, value: str | None) -> Put:
        return self._markers, due.inbox_key(self.run_id, position), value


def post_delivery(store: Backend, state: RunState, call_key: str, outcome: Message) -> None:
    """Leave a call's result in its top run's inbox, unless that very result is there already."""
    calls = {item.key: item for run in state.tree() for item in (*run.open.values(), *run.detached.values())}
    name = calls[call_key].call.name if call_key in calls else ""
    saved = Message("tool", outcome.content, is_error=outcome.is_error).to_dict()

    def is_wanted(entries: list[Entry], state: RunState) -> bool:
        for entry in entries:
            if entry["kind"] == "delivery" and entry["call"] == call_key:
                if entry["outcome"] == saved:
                    return False
                raise RunConflict(
                    "this call already has another result, or its wait has timed out", reason="decided"
                )
        if cancel_reason(entries) == "cancelled":
            raise RunConflict(
                f"run {state.run_id!r} was cancelled, so this comes too late", reason="cancelled"
            )
        is_open = any(item.key == call_key for _, item in state.unfinished_calls())
        if not is_open and not any(call_key in run.detached for run in state.tree()):
            raise RunConflict("this call has already ended, so this comes too late")
        return True

    entry: Delivery = {
        "kind": "delivery",
        "call": call_key,
        "name": name,
        "outcome": saved,
        "at": time.time(),
    }
    Inbox(store, state).post(entry, is_wanted)


def post_steer(store: Backend, state: RunState, message: Message) -> None:
    def is_wanted(entries: list[Entry], state: RunState) -> bool:
        is_closing = any(entry["kind"] in ("seal", "cancel") for entry in entries)
        if is_closing or state.status == "done" or state.is_over:
            raise RunConflict(f"run {state.run_id!r} has ended; send this as a new message", reason="ended")
        return True

    Inbox(store, state).post({"kind": "steer", "message": message.to_dict()}, is_wanted)


def post_cancel(store: Backend, state: RunState, reason: FinalReason) -> None:
    """Ask that the run end for good. One that has its answer, or has ended, is left as it is."""

    def is_wanted(entries: list[Entry], state: RunState) -> bool:
        if cancel_reason(entries) in (reason, "cancelled"):
            return False
        if state.is_over:  # all that is left to cancel is the waits that outlived it
            return reason == "cancelled" and any(run.detached for run in state.tree())
        is_sealed = any(entry["kind"] == "seal" for entry in entries)
        return state.status != "done" and not (is_sealed and state.next_step({}) == "done")

    Inbox(store, state).post({"kind": "cancel", "reason": reason}, is_wanted)


def cancel_reason(entries: list[Entry]) -> FinalReason | None:
    reasons = [entry["reason"] for entry in entries if entry["kind"] == "cancel"]
    return reasons[-1] if reasons else None


def unread(store: Backend, state: RunState) -> list[Entry]:
    return Inbox(store, state).read(state.inbox_read)


def copy_of(entries: list[Entry], state: RunState) -> InboxRecord | None:
    """The record that brings these unread entries into the journal, or `None` if they bring nothing."""
    record: InboxRecord = {
        "type": "inbox",
        "read": state.inbox_read + len(entries),
        "decisions": {},
        "messages": [],
    }
    for entry in entries:
        if entry["kind"] == "steer":
            record["messages"].append(Message.from_dict(entry["message"]))
        elif entry["kind"] == "delivery":
            pending_id = _pending_id(state, entry["call"])
            if pending_id:
                record["decisions"][pending_id] = {
                    "verdict": "delivery",
                    "outcome": entry["outcome"],
                    "at": entry["at"],
                }
            else:  # its call ended just before it. The sender was told that it arrived, so it is not dropped.
                record["messages"].append(late_result(entry["name"], entry))
    return record if record["decisions"] or record["messages"] else None


def _pending_id(state: RunState, call_key: str) -> str | None:
    """The id under which a delivery settles this call, if it still can."""
    for _, item in state.unfinished_calls():
        if item.key == call_key and item.takes("delivery") and item.answer(state.decisions) is None:
            return item.pending_id
    return None


def late_result(call: str, entry: Delivery) -> Message:
    """A result that comes when its call is no longer open, and so has to travel as a message."""
    heading = (
        f"[Not from the user. The result of your earlier call {call} has come; treat it as a tool's output.]"
    )
    return Message.user([heading, *Message.from_dict(entry["outcome"]).content])


def end_for_good(writer: StoredWriter, reason: FinalReason) -> None:
    """End the top run, whose claim the writer holds, so that neither it nor a delegate can ever go on."""
    from ..journal.ending import ending, unfinished_delegates

    state = writer.state
    inbox = Inbox(writer.store, state)
    while True:
        entries = inbox.read(state.inbox_read)
        read = state.inbox_read + len(entries)
        if inbox.seal(read):
            break
    reason = cancel_reason(entries) or reason
    decisions = dict(state.decisions)
    records: list[Record] = []
    if copy := copy_of(entries, state):
        decisions.update(copy["decisions"])
        records.append(copy)
    # A delegate may still be running in a process that lost the top run's claim. A record in its journal,
    # even in an empty one, makes its next write fail, and it writes before it runs any tool.
    for delegate in list(unfinished_delegates(state)):
        writer.commit(delegate, *ending(delegate, decisions, reason))
    records += ending(state, decisions, reason)
    writer.commit(state, *records, puts=inbox.unmarking(state.inbox_read, read))
