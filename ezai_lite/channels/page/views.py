"""A stored run as the page draws it: its messages, what became of each call, and what can be done next."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ...core.errors import ConfigError
from ...core.messages import Message
from ...journal.calls import CallState
from ...journal.ending import ending
from ...journal.state import RunState
from ...store.backend import Backend
from ...store.callbacks import find_callback
from ..exchange import Json

if TYPE_CHECKING:
    from ...journal.calls import Decisions
    from ...journal.records import FinalReason, Verdict

_CALLBACK_ID = re.compile(r"[0-9a-f]{32}-[A-Za-z0-9_-]+")


def message_view(message: Message) -> Json:
    """Files are only named, and vendors' state is left out: both are large, and say nothing to a person."""
    view = message.replace(content=message.text, state=None, tokens=0, counted="").to_dict()
    if message.files:
        view["files"] = [file.name for file in message.files]
    return view


def steps_view(state: RunState, decisions: Decisions, *, delegates: bool) -> Json:
    """One run's messages and calls. With `delegates`, a call to one has that run's steps, in turn."""
    turns, calls, cut_short = _replay(state, decisions)
    messages = [message_view(message) for message in state.transcript()]
    for reply, turn in zip([each for each in messages if each["role"] == "assistant"], turns):
        reply["turn"] = turn
    views: dict[str, Json] = {}
    for item in calls:
        made = [each for id, each in decisions.items() if id.partition(".")[0] == item.key]
        child = state.children.get(item.key)
        was_cut_short = item.call.id in cut_short or bool(child and child.is_over)
        view = views[item.call.id] = {
            "outcome": _outcome(item, made[-1]["verdict"] if made else None, was_cut_short),
            "changed": any("args" in each for each in made),
        }
        if delegates and child and child.has_started:
            view["delegate"] = steps_view(child, decisions, delegates=True)
    return {
        "run_id": state.run_id,
        "agent": state.agent,
        "turns": state.turns,
        "messages": messages,
        "calls": views,
    }


def _replay(state: RunState, decisions: Decisions) -> tuple[list[int], list[CallState], set[str]]:
    """The turn of each reply, every call, and the ids of the calls that the run's end cut short.

    A state keeps only the calls of its latest reply, so the records are folded again.
    """
    scratch = RunState(state.run_id)
    turns, calls, cut_short = [], [], set()
    for record in state.records:
        if record["type"] == "result" and state.is_over:
            reasons: tuple[FinalReason, ...] = ("cancelled", "superseded")
            if any(record in ending(scratch, decisions, reason) for reason in reasons):
                cut_short.add(record["message"].call_id)
        scratch.apply(record)
        if record["type"] == "message" and record["message"].role == "assistant":
            turns.append(scratch.turns)
            calls += list(scratch.open.values())
    return turns, calls, cut_short


def _outcome(item: CallState, verdict: Verdict | None, was_cut_short: bool) -> str | None:
    """Why the call's result is not its tool's own. To the model most of these are errors, but none failed."""
    if item.result is None:
        return None
    if verdict == "deny":
        return "given up" if item.attempts else "denied"
    if verdict == "timeout":
        return "timed out"
    if verdict == "results":
        return "answered" if item.wait and item.wait["reason"] == "question" else "result supplied"
    if was_cut_short and item.result.is_error:
        return "interrupted" if item.attempts else "not run"
    return None


def next_moves(state: RunState, *, is_live: bool) -> Json:
    """The calls that wait for a person, and whether the run can go on without one."""
    if state.is_over:
        return {"pending": [], "resumable": False}
    pending = list(_pending(state))
    if is_live:  # a call that has started and has no result yet is running, not in doubt
        return {"pending": [item for item in pending if item["reason"] != "in_doubt"], "resumable": False}
    is_stuck = bool(pending) and not state.timed_out(time.time())
    return {"pending": pending, "resumable": state.can_go_on(time.time()) and not is_stuck}


def _pending(state: RunState) -> Iterator[Json]:
    # Unlike a Result, this includes the calls that a dead process left in doubt.
    for run, item in state.pending(state.decisions):
        pending = item.as_pending(run.agent)
        yield {**pending._asdict(), "note": pending.note, "until": pending.until}


def without_callback_ids(view: Json, store: Backend) -> bytes:
    """The view as JSON. A tool may quote its callback id, and whoever reads one can deliver a result."""

    def hide(found: re.Match[str]) -> str:
        with suppress(ConfigError):
            find_callback(store, found[0])
            return "[callback id]"
        return found[0]

    return _CALLBACK_ID.sub(hide, json.dumps(view)).encode()
