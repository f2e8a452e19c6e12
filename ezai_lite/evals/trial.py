"""One attempt at a case: the conversation, and then its grade."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from ..agent import Agent
from ..core.content import Content
from ..core.errors import ConfigError
from ..core.messages import ToolCall
from ..journal.calls import Pending
from ..journal.result import Result
from ..runtime.batch import attempt
from ..runtime.in_order import Outcome
from ..store.sqlite import SQLiteStore
from . import expectations
from .case import Case
from .judge import Verdict, question
from .patterns import attempted_calls, shown
from .report import Attempt, total_cost


class _RunFailed(Exception):
    """A run of the agent or of the judge ended with an error."""


class Trial:
    """`keywords` go to each of the agent's runs. The judge's get only the budgets and `cancel`."""

    def __init__(self, agent: Agent, judge: Agent[Verdict], case: Case, **keywords: Any) -> None:
        self._agent = agent
        self._judge = judge
        self._case = case
        self._keywords = {**keywords, "user_id": case.user_id}
        if case.deps is not None:
            self._keywords["deps"] = case.deps
        self._session_id = f"eval:{os.urandom(12).hex()}"  # tools may key their own state by it
        # By id, as each last stood, since a resumed run's cost includes what came before.
        self._runs: dict[str, Result] = {}
        self._judge_runs: dict[str, Result] = {}
        self._fatal: Exception | None = None  # an error that the remaining attempts would meet too

    def run(self) -> Outcome[Attempt]:
        began = time.monotonic()
        failures: list[str] = []
        problem = None
        try:
            last = self._converse()
            failures.extend(self._grade(last))
            for rubric in self._case.judge:
                if not failures:  # otherwise a verdict could change nothing, and is not paid for
                    failures.extend(self._ask_judge(rubric, last))
        except (_RunFailed, ConfigError) as error:
            problem = str(error)

        results = list(self._runs.values())
        paid = [*results, *self._judge_runs.values()]
        made = Attempt(
            failures=failures,
            error=problem,
            text=results[-1].text if results else "",
            calls=[{"name": call.name, "args": call.args} for call in self._calls()],
            cost=total_cost(run.cost for run in paid),
            tokens=sum(run.usage.total for run in paid),
            duration_s=time.monotonic() - began,
            results=results,
        )
        return Outcome(made, "done" if made.passed else "failed", made.cost, self._fatal)

    def _converse(self) -> Result:
        if self._agent.store is None:
            return self._take_turns(self._agent)
        # Tools may need a store. It must not be the real one, nor hold what another attempt remembered.
        with closing(SQLiteStore(":memory:")) as scratch:
            return self._take_turns(self._agent.replace(store=scratch))

    def _take_turns(self, agent: Agent) -> Result:
        last = None
        for turn in self._case.turns:
            last = self._say(agent, turn, last)
            while approved := [each.id for each in last.pending if self._approves(each)]:
                last = self._go(partial(agent.resume, last, approve=approved, by="eval"))
        assert last is not None
        return last

    def _say(self, agent: Agent, turn: Content, last: Result | None) -> Result:
        if last and (questions := [each for each in last.pending if each.reason == "question"]):
            return self._go(partial(agent.resume, last, results={questions[0].id: turn}))
        if agent.store is not None:
            return self._go(partial(agent.run, turn, session_id=self._session_id))
        return self._go(partial(agent.run, turn, history=last.messages if last else None))

    def _approves(self, call: Pending) -> bool:
        return call.reason == "approval" and any(
            pattern.matches(call.name, call.args) for pattern in self._case.approve
        )

    def _go(self, verb: Callable[..., Result]) -> Result:
        result = self._attempt(partial(verb, **self._keywords), self._runs)
        if result.error:
            raise _RunFailed(f"the run failed: {result.error}")
        return result

    def _attempt(self, run: Callable[[], Result], kept: dict[str, Result]) -> Result:
        outcome = attempt(self._agent, run, self._keywords["budgets"])
        self._fatal = outcome.fatal
        kept[outcome.value.run_id] = outcome.value
        return outcome.value

    def _calls(self) -> list[ToolCall]:
        return [call for run in self._runs.values() for call in attempted_calls(run)]

    def _grade(self, last: Result) -> Iterator[str]:
        case = self._case
        yield from expectations.of_answer(case, last)
        yield from expectations.of_calls(case, self._calls())
        yield from expectations.of_cost(case, total_cost(run.cost for run in self._runs.values()))
        for check in case.check:
            yield from expectations.of_check(check, last)

    def _ask_judge(self, rubric: str, last: Result) -> Iterator[str]:
        keywords = {name: self._keywords[name] for name in ("budgets", "cancel", "user_id")}
        # The run's messages, and not the case's input, so that what a guardrail removed stays removed.
        ask = partial(self._judge.run, question(rubric, last.messages), **keywords)
        result = self._attempt(ask, self._judge_runs)
        if result.error:
            raise _RunFailed(f"the judge gave no verdict: {result.error}")
        if not result.output.passed:
            yield f"the judge failed it on {shown(rubric, 60)}: {result.output.reason}"
