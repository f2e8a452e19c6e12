"""`evaluate`: a batch whose items are attempts at cases."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ..agent import Agent
from ..core.errors import ConfigError, EzaiError
from ..core.stop import Flag, Stop
from ..models import Model
from ..providers import Provider
from ..runtime.definition import checked, checked_budgets, many
from ..runtime.in_order import Outcome, in_order
from ..runtime.limits import Limits
from ..store.accounts import Account
from ..store.backend import Backend
from ..store.budgets import Budget
from .case import Case, checked_repeat
from .expectations import unknown_names
from .judge import judge_for
from .report import Attempt, CaseReport, Report
from .trial import Trial


def evaluate(
    agent: Agent,
    cases: Iterable[Case],
    *,
    repeat: int = 1,
    concurrency: int = 8,
    judge_model: str | Model | None = None,
    judge_provider: str | Provider | None = None,
    budgets: Iterable[Budget] = (),
    limits: Limits | None = None,
    deps: Any = None,
    cancel: Flag | None = None,
    progress: bool | None = None,
) -> Report:
    """Run each case `repeat` times, `concurrency` at a time. Tools really run; the agent's store is unused.

    `judge_model` grades rubrics, and is the agent's own model by default. `budgets` cover the judge too.
    Once one is spent, the key is refused or `cancel` is set, the remaining cases fail without running,
    and the report's `stopped` says why. `limits` and `deps` are as for `agent.run`.
    """
    checked("evaluate", agent, Agent)
    given = [checked("cases", case, Case) for case in many("cases", cases)]
    if not given:
        raise ConfigError("there are no cases to evaluate")
    checked_repeat(repeat)
    shared = [_SharedBudget(budget) for budget in checked_budgets(budgets)]
    provider, model = agent.choose_model()  # once, so that all attempts share the provider's connections
    agent = agent.replace(provider=provider, model=model)
    if agent.budgets:
        agent = agent.replace(budgets=map(_SharedBudget, agent.budgets))

    attempts: list[list[Attempt]] = [[] for _ in given]
    jobs: list[int] = []  # a case's index, for each attempt at it
    for index, case in enumerate(given):
        if mistakes := list(unknown_names(case, agent)):
            attempts[index].append(Attempt(failures=mistakes))
        else:
            jobs += [index] * (case.repeat or repeat)

    with judge_for(agent, judge_model, judge_provider) as judge:

        def work(index: int, stop: Stop) -> Outcome[Attempt]:
            trial = Trial(agent, judge, given[index], budgets=shared, cancel=stop, deps=deps, limits=limits)
            return trial.run()

        batch = in_order(work, jobs, concurrency=concurrency, cancel=cancel, progress=progress)
        made, stopped = _gather(batch)

    made += [Attempt(error="not run, as the eval had stopped")] * (len(jobs) - len(made))
    for index, attempt in zip(jobs, made):
        attempts[index].append(attempt)
    reports = map(CaseReport, _unique_names(given), attempts, [case.min_pass_rate for case in given])
    return Report(list(reports), agent.name, model.id, stopped)


class _SharedBudget(Budget):
    """Each attempt has a store of its own, so this keeps the one account in the caller's Budget object."""

    def __init__(self, budget: Budget) -> None:
        super().__init__(**budget.terms)
        self._budget = budget

    def account(self, store: Backend | None, user_id: str | None, session_id: str | None) -> Account:
        return self._budget.account(None, user_id, session_id)


def _gather(attempts: Iterable[Attempt]) -> tuple[list[Attempt], str | None]:
    """What has been paid for is reported, even if the batch stops early. The second value is why it did."""
    made = []
    try:
        for attempt in attempts:
            made.append(attempt)
    except EzaiError as error:
        return made, str(error)
    return made, None


def _unique_names(cases: Sequence[Case]) -> list[str]:
    """Reports are compared by name."""
    names: dict[str, None] = {}
    for case in cases:
        name, count = case.name, 1
        while name in names:
            count += 1
            name = f"{case.name} ({count})"
        names[name] = None
    return list(names)
