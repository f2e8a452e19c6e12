"""Rebuilding the request of any turn of a stored run, from its journal and the notes beside it."""

from __future__ import annotations

import json
from typing import Any

from ..core.completion import Request, Settings, ToolSpec
from ..core.errors import ConfigError
from ..core.ids import ANYONE
from ..core.messages import Message
from ..journal.records import EndRecord
from ..journal.request import next_request
from ..journal.state import RunState
from ..models import Model
from ..providers.history import mend
from . import prompts
from .backend import Backend
from .history import session_history
from .runs import load_run
from .session_log import session_of

# These end a run over its last reply, or before its next request.
_BETWEEN_TURNS = ("LimitExceeded", "Refused", "GuardrailTripped", "OutputError", "ConfigError")


class SentRequest(Request):
    """A Request as it was sent. `missing` says, in words, what the store could not give back."""

    missing: tuple[str, ...] = ()

    def __eq__(self, other: object) -> bool:
        """Equal to the Request that the provider got. Its deadline and callbacks were never sent."""
        if not isinstance(other, Request):
            return NotImplemented
        return _as_sent(self) == _as_sent(other)

    def __ne__(self, other: object) -> bool:  # a tuple has its own
        return not self == other


def _as_sent(request: Request) -> tuple[object, ...]:
    return request.model, [*request.messages], [*request.tools], request.settings, request.output_schema


class _SentTool(ToolSpec):
    """Equal to the Tool that it was stored from."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ToolSpec):
            return NotImplemented
        return (self.name, self.description, self.parameters) == (
            other.name,
            other.description,
            other.parameters,
        )


class Moment:
    """A stored run as it stood just before it asked for a turn. Without `turn`, it is the last one."""

    def __init__(self, store: Backend, run_id: str, turn: int | None, user_id: str | None = ANYONE) -> None:
        whole = load_run(store, run_id, delegates=False)
        if not whole.has_started or user_id not in (ANYONE, whole.start["user_id"]):
            raise ConfigError(f"there is no run {run_id!r}")
        positions = _turn_positions(whole)
        if not positions:
            raise ConfigError(f"run {run_id!r} has sent nothing to the model")
        if turn is None:
            turn = len(positions)
        if isinstance(turn, bool) or not isinstance(turn, int) or not 1 <= turn <= len(positions):
            raise ConfigError(f"run {run_id!r} has turns 1 to {len(positions)}, not {turn!r}")
        self.turn = turn
        self._top_id = _top_id(store, whole)
        self.missing: list[str] = []
        self.state, self.note = self._fold(store, whole, positions[turn - 1])

    def _fold(self, store: Backend, whole: RunState, position: int) -> tuple[RunState, prompts.Note | None]:
        state = RunState(whole.run_id)
        for record in whole.records[:position]:
            state.apply(record)
        noted_at, note = prompts.read_note(store, self._top_id, whole.run_id, position)
        if note and any(record["type"] == "resume" for record in state.records[noted_at:]):
            self.missing.append("any change to the instructions, tools or settings since the run was resumed")
        mark = note["history"] if note else None
        if "history" not in state.start and not state.start["skips_history"]:
            state.set_history(self._history(store, state, mark))
        if mark and mark["checksum"] != prompts.checksum(state.given_history):
            self.missing.append(
                "some of the history: earlier runs of the session were since erased or changed"
            )
        return state, note

    def _history(self, store: Backend, state: RunState, mark: prompts.HistoryMark | None) -> list[Message]:
        if place := session_of(store, state):
            return mend(session_history(*place, as_of=mark["unfinished"] if mark else None)[0])
        parent_id = state.start["parent_run_id"]
        if parent_id is None or not (mark and mark["checksum"]):
            return []
        # A forked delegate saw its parent's conversation, up to the reply that called it.
        parent = load_run(store, parent_id, delegates=False)
        scratch = RunState(parent_id)
        for record in parent.records:
            scratch.apply(record)
            if state.run_id in scratch.children:
                break
        return self._fold(store, parent, len(scratch.records))[0].context[:-1]


def _top_id(store: Backend, state: RunState) -> str:
    while state.has_started and (parent_id := state.start["parent_run_id"]):
        state = load_run(store, parent_id, delegates=False, stop=1)
    return state.run_id


def _turn_positions(state: RunState) -> list[int]:
    """How many records the run had when each turn was asked for. A turn that got no reply counts too."""
    positions = []
    asked_at = None  # of a request that has not been answered yet
    scratch = RunState(state.run_id)
    for position, record in enumerate(state.records):
        if record["type"] == "spend" and record["turn"]:
            # A budget's reservation is released in the reply's commit, just before this record.
            was_released = state.records[position - 1]["type"] == "release"
            positions.append(position - was_released)
            asked_at = None
        elif record["type"] == "end" and scratch.status == "running" and _was_asking(scratch, record):
            asked_at = position
        scratch.apply(record)
    if state.status == "running" and state.next_step({}) == "ask":
        asked_at = len(state.records)
    return positions if asked_at is None else [*positions, asked_at]


def _was_asking(state: RunState, end: EndRecord) -> bool:
    """Whether the run ended with a request under way."""
    if (end["error"] or "").startswith(_BETWEEN_TURNS) and end.get("reason") != "deadline":
        return False
    last = state.records[-1]
    if (
        end.get("superseded")
        and last["type"] == "result"
        and (last["message"].is_error or "detached" in last)
    ):
        return False  # such a result came with this very end
    return state.next_step({}) == "ask"


def sent_request(store: Backend, run_id: str, turn: int | None, user_id: str | None) -> SentRequest:
    moment = Moment(store, run_id, turn, user_id)
    state, missing = moment.state, moment.missing
    request = next_request(_base(store, moment.note, missing), state)
    if cap := _output_cap(state):
        request = request._replace(settings=request.settings._replace(max_tokens=cap))
    was_sent_back = any(record["type"] == "message" and record.get("withheld") for record in state.records)
    was_cut_unseen = (
        state.cut_at_tokens and not state.partial and state.own[-1:] != [] and state.own[-1].role != "tool"
    )
    if was_sent_back or was_cut_unseen:
        missing.append("any answer that had not passed the output guardrails, which is never stored")
    sent = SentRequest(*request)
    sent.missing = tuple(missing)
    return sent


def _base(store: Backend, note: prompts.Note | None, missing: list[str]) -> Request:
    if note is None:
        missing.append("the instructions, memory, tools and settings: an older release wrote this run")
        return Request("", [])
    system, setup = prompts.read_text(store, note["system"]), prompts.read_setup(store, note["setup"])
    messages = [Message.system(system)] if system else []
    if system is None:
        missing.append("the instructions and memory, which were erased")
    if setup is None:
        missing.append("the tools and settings, which were erased")
        return Request("", messages)
    if json.dumps(prompts.MASK) in json.dumps(setup["settings"]):
        missing.append("a credential in the settings, which is never stored")
    tools = tuple(_SentTool(*spec) for spec in setup["tools"])
    return Request(
        _model(setup["model"]), messages, tools, Settings(**setup["settings"]), setup["output_schema"]
    )


def _model(saved: str | dict[str, Any]) -> str | Model:
    if isinstance(saved, str):
        return saved
    return Model(**{name: _tuples(value) for name, value in saved.items() if name in Model._fields})


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _output_cap(state: RunState) -> int | None:
    """The cap that a budget put on the reply that comes next."""
    for record in reversed(state.records):
        if record["type"] == "reserve":
            cap: int | None = record.get("cap")
            return cap
        if record["type"] == "spend" or record["type"] == "resume":
            break
    return None
