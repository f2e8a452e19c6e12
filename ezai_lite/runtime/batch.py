"""`agent.map`: one run for each input.

A batch keeps no record of its own. With a `batch_id`, each run's id follows from its input, so running the
batch again is a redelivery of every run: a finished one is read from the store, and any other goes on.
"""

from __future__ import annotations

import hashlib
import json
import operator
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..core.content import Content, Lazy
from ..core.errors import AuthError, ConfigError, EzaiError, LimitExceeded, RateLimitError
from ..core.ids import to_id
from ..core.log import log
from ..core.messages import to_parts
from ..core.stop import Stop
from ..journal.result import Result
from ..journal.state import RunState
from .definition import AgentDefinition
from .in_order import Outcome, in_order
from .opening import digest_of
from .options import Caller, Options
from .progress import Ending

if TYPE_CHECKING:
    from ..store.budgets import Budget

# An input with its run's id, or with the reason why it can have none.
_Job = tuple[Content, "str | ConfigError"]


def map_inputs(
    agent: AgentDefinition,
    run: Callable[[Content, str, Stop], Result],
    inputs: Iterable[Content],
    caller: Caller,
    options: Options,
    batch_id: str | None,
    concurrency: int,
    progress: bool | None,
) -> Generator[Result, None, None]:
    """`run` takes an input, its run's id and what cancels it. It has `caller` and `options` already."""
    if isinstance(inputs, (str, bytes, Mapping)) or not isinstance(inputs, Iterable):
        raise ConfigError(f"map takes a list of inputs, or any other iterable, not {type(inputs).__name__}")
    if batch_id is not None and agent.store is None:
        raise ConfigError("batch_id needs a store, which is what remembers the batch's runs")
    agent.choose_model()  # without a key, every input would fail in the same way

    def work(job: _Job, stop: Stop) -> Outcome[Result]:
        input, run_id = job
        if isinstance(run_id, ConfigError):
            return Outcome(_failed(agent, _new_id(), run_id), "failed", 0.0)
        return attempt(agent, lambda: run(input, run_id, stop), options.budgets, run_id)

    jobs: Iterator[_Job]
    if batch_id is None:
        jobs = ((input, _new_id()) for input in inputs)
    else:
        ids = _LastingIds(to_id("batch_id", batch_id), agent.name, caller.user_id)
        jobs = ((input, ids.next_for(input)) for input in inputs)
    total = operator.length_hint(inputs)
    return in_order(
        work, jobs, concurrency=concurrency, cancel=options.cancel, progress=progress, total=total
    )


def attempt(
    agent: AgentDefinition, run: Callable[[], Result], budgets: Sequence[Budget] = (), run_id: str = ""
) -> Outcome[Result]:
    """What `run` gives, or else a Result with `error`. `budgets` are those that `run` adds to the agent's."""
    try:
        result = run()
    except Exception as error:
        if not isinstance(error, EzaiError):  # the Result will have only its name
            log.warning("a run of the batch failed", exc_info=error)
        so_far = getattr(error, "result", None)
        if not isinstance(so_far, Result) or not so_far.error:
            so_far = _failed(agent, run_id, error)
        return Outcome(so_far, "failed", so_far.cost, error if _is_fatal(error, agent, budgets) else None)
    return Outcome(result, ending_of(result), result.cost)


def ending_of(result: Result) -> Ending:
    """How a run counts in a batch's totals."""
    if result.status == "done":
        return "done"
    return "paused" if result.status == "paused" else "failed"


def _is_fatal(error: Exception, agent: AgentDefinition, budgets: Sequence[Budget]) -> bool:
    """Whether the remaining inputs would meet this error too."""
    if isinstance(error, LimitExceeded) and error.limit == "budget":
        # No run of a batch has a session, so each has its own account in a budget that is per session.
        return any(
            budget.name == error.budget and budget.per != "session"
            for budget in [*budgets, *_team_budgets(agent)]
        )
    is_out_of_credit = isinstance(error, RateLimitError) and not error.retryable
    return is_out_of_credit or isinstance(error, AuthError)


def _team_budgets(agent: AgentDefinition) -> Iterator[Budget]:
    yield from agent.budgets
    for name in agent.toolbox:
        if subagent := agent.subagent(name):
            yield from _team_budgets(subagent)


def _failed(agent: AgentDefinition, run_id: str, error: Exception) -> Result:
    """The Result for an input that was refused before it had a run."""
    words = type(error).__name__
    if isinstance(error, EzaiError):  # only our own messages are known to hold no secret
        words += f": {error}"
    state = RunState(run_id)
    state.apply({"type": "end", "status": "failed", "error": words, "spans": []})
    return Result(state, agent=agent.name)


def _new_id() -> str:
    return f"batch:{os.urandom(12).hex()}"


class _LastingIds:
    """Run ids that do not depend on an input's place. They have colons, which an HTTP client's id may not.

    An input that is repeated gets a run each time, as it does without a `batch_id`. Its id ends in a count.
    """

    def __init__(self, batch_id: str, agent: str, user_id: str | None) -> None:
        self._prefix = f"batch:{batch_id[:100]}"
        self._scope = [batch_id, agent, user_id]
        self._seen: dict[bytes, int] = {}

    def next_for(self, input: Any) -> str | ConfigError:
        try:
            parts = to_parts(input)
        except ConfigError as error:
            return error
        key = hashlib.sha256(json.dumps([self._scope, digest_of(parts)]).encode()).digest()[:15]
        count = self._seen[key] = self._seen.get(key, 0) + 1
        if count > 1 and any(isinstance(part, Lazy) for part in parts):
            return ConfigError(
                "with a batch_id, inputs must differ in more than a Lazy; add text that names each one"
            )
        return f"{self._prefix}:{key.hex()}:{count}"
