"""Going on with a run, and the decisions that let its waiting calls move.

All decisions of one request are checked together and committed together. One that was made before is ignored,
so a redelivered approval or retry does nothing. Only a call that is yet to start can still be held back.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..core.content import Content
from ..core.errors import ConfigError, RunConflict
from ..core.ids import ANYONE
from ..core.messages import Message
from ..journal.records import Record
from ..journal.state import Pending
from ..tools import render
from .opening import can_go_on, commit_resume, load_and_claim

if TYPE_CHECKING:
    from ..agent import Agent
    from .run import Run

_RUNS = {"approve": "approval", "retry": "in_doubt"}  # the verdicts that run a call, and what each answers


class Resume:
    input: Content | None = None
    parent_call_id: str | None = None

    def __init__(self, user_id: str | None, max_result_chars: int, **verdicts: Any) -> None:
        self.user_id = user_id
        self.asked: dict[str, Record] = {}
        self.new: dict[str, Record] = {}
        for verdict, given in verdicts.items():
            for id, detail in _entries(verdict, given):
                if self.asked.get(id, {}).get("verdict", verdict) != verdict:
                    raise ConfigError(f"{id!r} is in both {self.asked[id]['verdict']} and {verdict}")
                decision: Record = {"verdict": verdict}
                self.asked[id] = decision
                if verdict == "results":
                    decision["outcome"] = Message("tool", render(detail, max_result_chars)).to_dict()
                elif verdict == "deny" and detail:
                    decision["reason"] = str(detail)

    def load(self, run: Run, claim: ExitStack) -> bool:
        return load_and_claim(run, claim, lambda: self._has_work(run))

    def _has_work(self, run: Run) -> bool:
        state, start, tree = run.state, run.state.start, run.tree
        if not start or self.user_id not in (ANYONE, start["user_id"]):
            raise ConfigError(f"there is no run {run.id!r} to resume")
        if start["parent_run_id"]:
            raise ConfigError(f"run {run.id!r} is a delegate's; resume {start['parent_run_id']!r}")
        if start["agent"] != run.lineup[0].name:
            raise ConfigError(
                f"run {run.id!r} belongs to agent {start['agent']!r}, not {run.lineup[0].name!r}"
            )
        if start["digest"] and tree.store is None:
            raise ConfigError(f"run {run.id!r} lives in a store; resume it with an agent that has that store")
        if state.end.get("superseded"):
            raise RunConflict(
                f"run {run.id!r} was superseded by a later change to its session, and cannot go on"
            )
        tree.session_id, tree.user_id, tree.trigger = start["session_id"], start["user_id"], start["trigger"]
        pending = {item.id: item for item in state.pending(state.decisions)}
        not_started = {item.id for item in state.pending({})}
        self.new = {}
        for id, decision in self.asked.items():
            verdict, earlier = decision["verdict"], state.decisions.get(id, {}).get("verdict")
            if verdict == earlier:
                continue
            if earlier is None:
                _check(id, verdict, pending, run.lineup[0])
            elif not (id in not_started and earlier in _RUNS and verdict not in _RUNS):
                raise RunConflict(f"{id!r} was already settled by {earlier}, so {verdict} comes too late")
            self.new[id] = decision
        return bool(self.new) or can_go_on(state)

    def begin(self, run: Run) -> None:
        commit_resume(run, self.new)


def _entries(verdict: str, given: Any) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping) and verdict in ("deny", "results"):
        entries = list(given.items())
    elif verdict == "results" and given:
        raise ConfigError("results maps ids from `pending` to outcomes")
    elif isinstance(given, (str, Pending)):
        entries = [(given, None)]
    elif isinstance(given, Mapping) or not hasattr(given or (), "__iter__"):
        # {"id": False} must never be read as an approval of "id".
        raise ConfigError(f"{verdict} lists ids from `pending`; it does not take a {type(given).__name__}")
    else:
        entries = [(item, None) for item in given or ()]
    entries = [(item.id if isinstance(item, Pending) else item, detail) for item, detail in entries]
    if not all(isinstance(id, str) for id, _ in entries):
        raise ConfigError(f"{verdict} takes ids from `pending`, which are text")
    return entries


def _check(id: str, verdict: str, pending: dict[str, Pending], agent: Agent) -> None:
    if id not in pending:
        raise ConfigError(f"{id!r} is not pending; pending now: {', '.join(map(repr, pending)) or 'nothing'}")
    if verdict in _RUNS and not _has_tool(agent, name := pending[id].name):
        raise ConfigError(f"agent {agent.name!r} has no tool {name!r}; resume with one that has, or deny it")
    if pending[id].reason == _RUNS.get(verdict, pending[id].reason):
        return
    if verdict == "approve":
        raise ConfigError(
            f"{id!r} may have run already, so approve cannot run it; use retry, deny or results"
        )
    raise ConfigError(f"{id!r} has not run, so there is nothing to retry; use approve or deny")


def _has_tool(agent: Agent, name: str) -> bool:
    """Here or in a subagent. Without the tool, a decision would be spent on a call that cannot run."""
    subagents = [tool.agent for tool in agent.specs if hasattr(tool, "agent")]
    return name in agent.toolbox or any(_has_tool(subagent, name) for subagent in subagents)
