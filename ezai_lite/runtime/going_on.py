"""Going on with a run that exists: whose request may do so, and the record that says it happened."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.errors import ConfigError
from ..core.run_context import RunContext
from ..journal.state import RunState
from .definition import AgentDefinition
from .invocation import Invocation
from .options import Caller, Options

if TYPE_CHECKING:
    from ..core.content import Part
    from ..journal.records import ResumeRecord, StoredDecision


def check_redelivery(
    agent: AgentDefinition, state: RunState, caller: Caller, parts: Sequence[Part], deps: object
) -> None:
    """Raise unless this request is the one that started the run."""
    start = state.start
    asked = caller.session_id, caller.user_id, agent.name, None
    stored = start["session_id"], start["user_id"], start["agent"], start["parent_run_id"]
    if asked != stored or not _is_same_input(agent, state, parts, deps):
        raise ConfigError(
            f"run {state.run_id!r} exists with another input, session, user or agent; use a new run_id"
        )


def _is_same_input(agent: AgentDefinition, state: RunState, parts: Sequence[Part], deps: object) -> bool:
    from .guard import Checks
    from .opening import digest_of

    if digest_of(parts) == state.start["digest"]:
        return True
    checks = Checks(agent.guardrails, "input", context_outside(agent, state, deps))
    return digest_of(checks.of_typed(parts)) == state.start["digest"]


def changes_caps(state: RunState, options: Options) -> bool:
    """Whether a run that stays paused has new limits or budgets to store, for whoever goes on with it."""
    if state.status != "paused" or state.is_over:
        return False
    has_new_limit = any(state.limits.get(name) != value for name, value in options.lasting_limits.items())
    return has_new_limit or any(budget.terms not in state.budgets for budget in options.budgets)


def resume_record(invocation: Invocation, decisions: dict[str, StoredDecision]) -> ResumeRecord:
    """With the caller's decisions, and a time-out for each other wait whose time is up."""
    now, options = time.time(), invocation.options
    timeouts: dict[str, StoredDecision] = {}
    if invocation.parent is None:
        timeouts = {
            item.pending_id: {"verdict": "timeout", "at": now} for item in invocation.state.timed_out(now)
        }
    record: ResumeRecord = {
        "type": "resume",
        "limits": options.lasting_limits,
        "decisions": {**timeouts, **decisions},
        "at": now,
    }
    if options.budgets:
        record["budgets"] = [budget.terms for budget in options.budgets]
    return record


def go_on(invocation: Invocation, record: ResumeRecord) -> None:
    invocation.writer.commit(invocation.state, record)
    if invocation.stored:
        invocation.stored.enter_session(invocation.stop)


def context_outside(agent: AgentDefinition, state: RunState, deps: object) -> RunContext:
    """The context for a guardrail that checks something for a run, but not in it."""
    start = state.start
    user_id = start["user_id"]
    return RunContext(
        deps=deps,
        run_id=state.run_id,
        session_id=start["session_id"],
        user_id=user_id,
        trigger=start["trigger"],
        agent=agent.name,
        memory=agent.store.memory(user_id) if agent.store is not None and user_id is not None else None,
    )
