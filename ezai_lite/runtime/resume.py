"""Going on with a run, and the decisions that let its waiting calls move.

All decisions of one request are checked together and committed together. One that was made before is ignored,
so a redelivered approval or retry does nothing. Only a call that is yet to start can still be held back.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError, RunConflict, is_host_timeout
from ..core.ids import ANYONE, to_id
from ..core.messages import Message
from ..journal.calls import CallState, Pending, runs_the_call
from ..journal.result import Result, budgets_of, state_of
from ..journal.state import RunState
from ..tools import Tool, render
from .definition import AgentDefinition, checked_budgets
from .entry import Entry
from .going_on import changes_caps, go_on, resume_record
from .invocation import Invocation
from .options import Options

if TYPE_CHECKING:
    from ..journal.records import StoredDecision, Verdict
    from ..store.budgets import Budget


def with_kept_budgets(agent: AgentDefinition, run: str | Result, given: Iterable[Budget]) -> Iterable[Budget]:
    """Without a store, the accounts of a run's own budgets are in the objects that its Result keeps."""
    if agent.store is not None or not isinstance(run, Result):
        return given
    given = checked_budgets(given)
    names = [terms["name"] for terms in state_of(run).budgets_beside([budget.terms for budget in given])]
    return [*given, *(budget for budget in budgets_of(run) if budget.name in names)]


class Resume(Entry):
    def __init__(
        self,
        agent: AgentDefinition,
        run: str | Result,
        options: Options,
        user_id: str | None,
        by: str | None,
        verdicts: Mapping[Verdict, Any],
    ) -> None:
        if isinstance(run, Result):
            state = state_of(run) if agent.store is None else RunState(run.run_id)
        elif agent.store is None:
            raise ConfigError("without a store, resume takes the Result itself, not its id")
        else:
            state = RunState(to_id("run", "" if run is None else run))
        super().__init__(agent, state, options)
        self._user_id = to_id("user_id", user_id)
        self._by = to_id("by", by)
        self._asked: dict[str, StoredDecision] = {}
        self._seen_args: dict[str, dict[str, Any]] = {}  # of each Pending that was passed in place of its id
        self._new: dict[str, StoredDecision] = {}
        for verdict, given in verdicts.items():
            for item, detail in _entries(verdict, given):
                id = item.id if isinstance(item, Pending) else item
                if id in self._asked and self._asked[id]["verdict"] != verdict:
                    raise ConfigError(f"{id!r} is in both {self._asked[id]['verdict']} and {verdict}")
                self._asked[id] = self._decision(verdict, detail)
                if isinstance(item, Pending) and runs_the_call(verdict):
                    self._seen_args[id] = item.args

    def _decision(self, verdict: Verdict, detail: Any) -> StoredDecision:
        decision: StoredDecision = {"verdict": verdict, "at": time.time()}
        if self._by is not None:
            decision["by"] = self._by
        if verdict == "results":
            decision["outcome"] = Message("tool", render(detail, self.agent.max_result_chars)).to_dict()
        elif verdict == "deny" and detail:
            decision["reason"] = str(detail)
        elif verdict == "approve" and detail is not None:
            decision["args"] = _as_json(detail)
        return decision

    def is_work(self, state: RunState) -> bool:
        check_owner(self.agent, state, self._user_id, "resume")
        if state.start["digest"] and self.agent.store is None:
            raise ConfigError(
                f"run {state.run_id!r} lives in a store; resume it with an agent that has that store"
            )
        if state.end and state.is_over:
            if state.end.get("reason") == "cancelled":
                raise RunConflict(f"run {state.run_id!r} was cancelled, and cannot go on", reason="cancelled")
            how = "superseded by a later change to its session"
            raise RunConflict(f"run {state.run_id!r} was {how}, and cannot go on", reason="superseded")
        not_started = {item.pending_id: (run, item) for run, item in state.pending({})}
        self._new = {}
        for id, decision in self._asked.items():
            earlier = state.decisions.get(id)
            if earlier is None:
                if id not in not_started:
                    pending = [repr(each) for each in not_started if each not in state.decisions]
                    raise ConfigError(
                        f"{id!r} is not pending; pending now: {', '.join(pending) or 'nothing'}"
                    )
                self._check(state, *not_started[id], decision)
            elif earlier["verdict"] == decision["verdict"]:
                if earlier.get("args") != decision.get("args"):
                    raise RunConflict(f"{id!r} was already approved, with other arguments", reason="decided")
                if earlier.get("outcome") != decision.get("outcome"):
                    raise RunConflict(f"{id!r} was already given another result", reason="decided")
                continue
            elif not (id in not_started and _takes_back(decision, earlier)):
                first, second = earlier["verdict"], decision["verdict"]
                raise RunConflict(
                    f"{id!r} was already settled by {first}, so {second} comes too late", reason="decided"
                )
            self._new[id] = decision
        return bool(self._new) or state.can_go_on(time.time()) or changes_caps(state, self.options)

    def _check(self, top: RunState, run: RunState, item: CallState, decision: StoredDecision) -> None:
        id, verdict, name = item.pending_id, decision["verdict"], item.call.name
        if not item.takes(verdict):
            raise ConfigError(f"{id!r} {_WHY_NOT[item.phase]}")
        if not runs_the_call(verdict):
            return
        tool = _find_tool(self.agent, top, run, name)
        if tool is None:  # the decision would be spent on a call that cannot run
            raise ConfigError(
                f"agent {self.agent.name!r} has no tool {name!r}; resume with one that has, or deny it"
            )
        if id in self._seen_args and self._seen_args[id] != (item.call.args or {}):
            raise ConfigError(
                f"the args of {id!r} were changed, but the call would run with the model's; "
                "to change them, pass approve={item.id: args}"
            )
        if "args" in decision:
            try:
                tool.bind(decision["args"])
            except Exception as error:  # a dataclass's own checks may raise anything
                if is_host_timeout(error):
                    raise
                raise ConfigError(f"the changed arguments of {id!r} do not fit {name}: {error}") from error

    def begin(self, invocation: Invocation) -> None:
        go_on(invocation, resume_record(invocation, self._new))


_WHY_NOT = {
    "held": "has not run, so there is nothing to retry; use approve or deny",
    "in_doubt": "may have run already, so approve cannot run it; use retry, deny or results",
    "waiting": "has run, and waits for its result; use results or deny",
}


def _takes_back(decision: StoredDecision, earlier: StoredDecision) -> bool:
    return runs_the_call(earlier["verdict"]) and not runs_the_call(decision["verdict"])


def check_owner(agent: AgentDefinition, state: RunState, user_id: str | None, verb: str) -> None:
    """Refuse unless this is a top run of this agent and, if one is named, of this user."""
    if not state.has_started or user_id not in (ANYONE, state.start["user_id"]):
        raise ConfigError(f"there is no run {state.run_id!r} to {verb}")
    start = state.start
    if start["parent_run_id"]:
        raise ConfigError(f"run {state.run_id!r} is a delegate's; {verb} {start['parent_run_id']!r}")
    if start["agent"] != agent.name:
        raise ConfigError(f"run {state.run_id!r} belongs to agent {start['agent']!r}, not {agent.name!r}")


def _entries(verdict: Verdict, given: Any) -> list[tuple[str | Pending, Any]]:
    """Each id or Pending that a keyword of `resume` names, with what it is mapped to."""
    entries: list[tuple[Any, Any]]
    if isinstance(given, (str, Pending)) and verdict != "results":
        entries = [(given, None)]
    elif not given:
        entries = []
    elif isinstance(given, Mapping) and verdict != "retry":
        entries = list(given.items())
        # {"id": False} must never be read as an approval of "id".
        if verdict == "approve" and not all(isinstance(args, Mapping) for _, args in entries):
            raise ConfigError(
                "approve lists ids from `pending`; it does not take a dict, except of ids to new arguments"
            )
    elif verdict == "results":
        raise ConfigError("results maps ids from `pending` to outcomes")
    elif isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise ConfigError(f"{verdict} lists ids from `pending`; it does not take a {type(given).__name__}")
    else:
        entries = [(item, None) for item in given]
    if not all(isinstance(item, (str, Pending)) for item, _ in entries):
        raise ConfigError(f"{verdict} takes ids from `pending`, which are text")
    return entries


def _as_json(args: Mapping[str, Any]) -> dict[str, Any]:
    """A copy that is exactly what the journal will give back."""
    try:
        copied: dict[str, Any] = json.loads(json.dumps(dict(args), allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"changed arguments are JSON, as the model's are: {error}") from error
    return copied


def _find_tool(agent: AgentDefinition, state: RunState, wanted: RunState, name: str) -> Tool | None:
    """The tool that the run `wanted` would call, which is `state` or a delegate below it."""
    in_control = agent.handoff_chain(state.handoffs, state.run_id)[-1]
    if state is wanted:
        return in_control.toolbox.get(name)
    for item in state.open.values():
        child = state.children.get(item.key)
        if child and wanted in child.tree() and (subagent := in_control.subagent(item.call.name)):
            return _find_tool(subagent, child, wanted, name)
    return None
