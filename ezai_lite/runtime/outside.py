"""What reaches a stored run from outside: a delivery, a cancel, a steer, and `recover`.

Each goes through the run's inbox or its markers, so it works from any process, and none needs a thread that
waits.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from ..core.content import Content
from ..core.errors import ConfigError, EzaiError, RunConflict, is_host_timeout
from ..core.ids import ANYONE, to_id
from ..core.log import log
from ..core.messages import Message, to_parts
from ..core.stop import Stop
from ..journal.calls import TIMED_OUT, CallState
from ..journal.result import Result
from ..journal.state import DELIVERY, RunState
from ..store import due, index
from ..store.attending import attend
from ..store.backend import Backend
from ..store.busy import busy_runs
from ..store.callbacks import find_callback, unknown_callback
from ..store.erasing import is_erased
from ..store.inbox import Inbox, cancel_reason, late_result, post_cancel, post_delivery, post_steer, unread
from ..store.runs import load_run
from ..store.session_log import session_of
from ..store.superseding import is_unfinished, waits_for_a_person
from ..tools import render
from .definition import AgentDefinition
from .entry import Entry, NewInput
from .going_on import context_outside, go_on, resume_record
from .guard import Checks
from .invocation import Invocation
from .loop import drive, last_result
from .options import Caller, Options
from .resume import check_owner

MAX_RECOVERIES = 3  # without progress, before a run is given up
_CLAIM_TRIES = 50  # while someone holds a paused run for a moment
_CLAIM_PAUSE_S = 0.02

DepsFor = Callable[[Result], Any]


def store_of(agent: AgentDefinition, verb: str) -> Backend:
    if agent.store is None:
        raise ConfigError(f"{verb} needs a store, such as Agent(store=SQLiteStore('agent.db'))")
    return agent.store


def _find(
    agent: AgentDefinition, run: str | Result, user_id: str | None, verb: str
) -> tuple[Backend, RunState]:
    store = store_of(agent, verb)
    run_id = run.run_id if isinstance(run, Result) else to_id("run", "" if run is None else run)
    state = load_run(store, run_id)
    check_owner(agent, state, to_id("user_id", user_id), verb)
    return store, state


def cancel(agent: AgentDefinition, run: str | Result, user_id: str | None) -> Result:
    store, state = _find(agent, run, user_id, "cancel")
    post_cancel(store, state, "cancelled")
    return Result(attend(store, state.run_id))


def steer(agent: AgentDefinition, run: str | Result, input: Content, user_id: str | None, deps: Any) -> None:
    store, state = _find(agent, run, user_id, "steer")
    parts = to_parts(input)
    if not any(part.strip() if isinstance(part, str) else part for part in parts):
        raise ConfigError("the input is empty")
    checks = Checks(agent.guardrails, "input", context_outside(agent, state, deps))
    post_steer(store, state, Message.user(checks.of_references(checks.of_typed(parts))).resolved())


class Mover:
    """Moves runs on with no new input or decision. It never runs one that had `deps` without `deps_for`."""

    def __init__(self, agent: AgentDefinition, verb: str, deps_for: DepsFor | None, options: Options) -> None:
        self.agent = agent
        self.store = store_of(agent, verb)
        self._deps_for = deps_for
        self.options = options

    def deliver(self, callback_id: str, value: Any, resume: bool) -> Result:
        run_id, call_key = find_callback(self.store, callback_id)
        state = load_run(self.store, run_id)
        if not state.has_started:
            raise unknown_callback()
        check_owner(self.agent, state, ANYONE, "deliver to")
        post_delivery(
            self.store, state, call_key, Message("tool", render(value, self.agent.max_result_chars))
        )
        for _ in range(_CLAIM_TRIES if resume else 0):
            state = load_run(self.store, run_id)
            if not self._may_run(state):
                if state.status != "done":
                    log.warning("run %s has its delivery, but needs deps_for= to go on", run_id)
                break
            try:
                if state.is_over:
                    return self._follow_up(state, call_key) or Result(state)
                result = last_result(drive(_GoOn(self, state, is_recovery=False)))
            except RunConflict as conflict:
                if conflict.result is not None:
                    raise
                if state.status == "running" or state.is_over:  # whoever runs it will read the inbox
                    break
            else:
                if result.status != "paused" or not self._is_unread(run_id, call_key):
                    return result
            time.sleep(_CLAIM_PAUSE_S)
        return Result(load_run(self.store, run_id))

    def _is_unread(self, run_id: str, call_key: str) -> bool:
        entries = unread(self.store, load_run(self.store, run_id))
        return any(entry["kind"] == "delivery" and entry["call"] == call_key for entry in entries)

    def recover(self, max_age: timedelta | float) -> list[Result]:
        max_age_s = max_age.total_seconds() if isinstance(max_age, timedelta) else max_age
        if isinstance(max_age_s, bool) or not isinstance(max_age_s, (int, float)) or not max_age_s >= 0:
            raise ConfigError(f"max_age is a timedelta or a number of seconds, not {max_age!r}")
        now, name = time.time(), self.agent.name
        markers: dict[str, list[str]] = {
            run_id: [] for run_id in index.running_since(self.store, name, now - max_age_s)
        }
        for key, run_id in due.due_markers(self.store, name, now - max_age_s, now):
            markers.setdefault(run_id, []).append(key)
        cancel = self.options.cancel
        stop = cancel if isinstance(cancel, Stop) else Stop(None, cancel)
        results: list[Result] = []
        for run_id, keys in markers.items():
            if stop.due:
                break
            try:
                self._recover(load_run(self.store, run_id), keys, results)
            except Exception as error:
                if is_host_timeout(error):
                    raise
                _note_failure(run_id, error, results)
        return results

    def _recover(self, state: RunState, markers: list[str], results: list[Result]) -> None:
        if not state.has_started or state.start["agent"] != self.agent.name or state.status == "done":
            self._unmark(markers)
        elif state.is_over:
            self._recover_waits(state, markers, results)
        elif self._may_run(state):
            entry = _GoOn(self, state, is_recovery=True)
            if entry.is_work(state) or markers:
                result = last_result(drive(entry))
                has_ended_it = entry.state.is_over and entry.writer and entry.writer.has_committed
                if entry.has_work or has_ended_it:
                    results.append(result)
        else:
            entries = unread(self.store, state)
            # A delivery stays unread, for whoever has the deps. The rest can be seen to without them.
            if cancel_reason(entries) or not any(entry["kind"] == "delivery" for entry in entries):
                after = attend(self.store, state.run_id)
                results += [Result(after)] if after.is_over else []

    def _recover_waits(self, state: RunState, markers: list[str], results: list[Result]) -> None:
        """A superseded run's waits outlive it.

        Each that has its result, or has timed out, starts a new run.
        """
        inbox = Inbox(self.store, state)
        waits = {item.key: item for run in state.tree() for item in run.detached.values()}
        for item in waits.values():
            if item.until is not None and item.until <= time.time():
                with suppress(RunConflict):  # its delivery, or a cancel, came first
                    post_delivery(self.store, state, item.key, Message("tool", TIMED_OUT, is_error=True))
        self._unmark(
            [key for key in markers if not key.startswith("now:") or key == due.wake_key(state.run_id)]
        )
        entries = inbox.read()
        for position, entry in enumerate(entries):
            key = due.inbox_key(state.run_id, position)
            if (
                entry["kind"] == "delivery"
                and entry["call"] in waits
                and cancel_reason(entries) != "cancelled"
            ):
                if self._may_run(state) and (
                    result := self._follow_up(state, entry["call"], only_if_new=True)
                ):
                    results.append(result)
            elif key in markers:
                self._unmark([key])

    def _unmark(self, keys: list[str]) -> None:
        for key in keys:
            self.store.put(due.space_of(self.agent.name), key, None)

    def _follow_up(self, state: RunState, call_key: str, *, only_if_new: bool = False) -> Result | None:
        """Bring a wait's result to the end of its session, in a run whose id makes it happen once."""
        inbox = Inbox(self.store, state)
        item = next((run.detached[call_key] for run in state.tree() if call_key in run.detached), None)
        if item is None:  # it was read before the run ended, so the session has it
            return None
        position, entry = next(
            (position, entry)
            for position, entry in enumerate(inbox.read())
            if entry["kind"] == "delivery" and entry["call"] == call_key
        )
        follow_up = load_run(self.store, f"{call_key}:{DELIVERY}")
        if is_erased(self.store, follow_up.run_id) or (follow_up.has_started and only_if_new):
            inbox.unmark(position)
            return None
        if not follow_up.has_started and self._must_wait(state, follow_up.run_id):
            return None  # the marker stays, so `recover` tries again
        way_in = _FollowUp(self, state, follow_up, late_result(_described(item), entry))
        try:
            result = last_result(drive(way_in))
        finally:
            if way_in.state.has_started:
                inbox.unmark(position)
        return result if way_in.has_work or not only_if_new else None

    def _must_wait(self, state: RunState, own_id: str) -> bool:
        """For a run that is under way, whose words the model should see, or for one that a person must
        decide.
        """
        place = session_of(self.store, state)
        if place is None:
            return False
        session, position = place
        if busy_runs(session, session.size(), own_id):
            return True
        later = [run.run_id for run, _ in session.runs(start=position + 1) if is_unfinished(run)]
        return any(waits_for_a_person(load_run(self.store, run_id)) for run_id in later)

    def _may_run(self, state: RunState) -> bool:
        if self._deps_for is None and _had_deps(state):
            log.info("run %s had deps, so it is left for a call with deps_for=", state.run_id)
            return False
        return True

    def options_for(self, state: RunState) -> Options:
        deps = self._deps_for(Result(state)) if self._deps_for and _had_deps(state) else None
        return self.options.with_deps(deps)


class _GoOn(Entry):
    is_unattended = True

    def __init__(self, mover: Mover, state: RunState, *, is_recovery: bool) -> None:
        super().__init__(mover.agent, state, mover.options)
        self._mover = mover
        self._is_recovery = is_recovery

    def is_work(self, state: RunState) -> bool:
        now = time.time()
        if not state.has_started or not state.can_go_on(now):
            return False
        goes_on_at = due.goes_on_at(state.end)
        if state.status in ("running", "paused") or (goes_on_at is not None and goes_on_at <= now):
            return True
        # It failed, or someone stopped it. Only what it was waiting for is a reason to go on.
        decisions = [item.decision(state.decisions) for _, item in state.unfinished_calls()]
        return any(each and each["verdict"] == "delivery" for each in decisions) or bool(state.timed_out(now))

    def find_options(self) -> Options:
        return self._mover.options_for(self.state) if self.has_work else self.options

    def begin(self, invocation: Invocation) -> None:
        state = invocation.state
        invocation.base_request()  # a process without the key must not use up the run's recoveries
        record = resume_record(invocation, {})
        if not self._is_recovery:
            go_on(invocation, record)
            return
        progress = record["recovered_at_progress"] = _progress(state)
        earlier = [each.get("recovered_at_progress") for each in state.records if each["type"] == "resume"]
        if earlier[-MAX_RECOVERIES:] == [progress] * MAX_RECOVERIES:
            invocation.writer.commit(state, record)
            raise EzaiError(
                f"the run was recovered {MAX_RECOVERIES} times and got no further; resume it yourself"
            )
        go_on(invocation, record)


class _FollowUp(NewInput):
    """What is delivered is a tool's output, so the input guardrails, which are for users, do not see it."""

    is_unattended = True

    def __init__(self, mover: Mover, waited: RunState, state: RunState, message: Message) -> None:
        caller = Caller(waited.start["session_id"], waited.start["user_id"], DELIVERY)
        super().__init__(mover.agent, state, mover.options_for(waited).under(waited), caller, message.content)
        self.guardrails = ()


def _had_deps(state: RunState) -> bool:
    return state.has_started and state.start.get("had_deps", True)


def _progress(state: RunState) -> int:
    steps = ("message", "result", "partial", "summary", "wait")
    return sum(record["type"] in steps for run in state.tree() for record in run.records)


def _described(item: CallState) -> str:
    return f"{item.call.name}({json.dumps(item.call.args, ensure_ascii=False):.500})"


def _note_failure(run_id: str, error: Exception, results: list[Result]) -> None:
    result = getattr(error, "result", None)
    if isinstance(result, Result):
        results.append(result)
    elif isinstance(error, RunConflict):
        return  # it is alive
    log.warning("recovering run %s: %s", run_id, error, exc_info=not isinstance(error, EzaiError))
