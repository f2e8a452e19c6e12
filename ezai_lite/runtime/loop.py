"""The one loop. `run` drains it, `stream` hands it out, `resume` and delegates feed it other state.

The state alone decides the next step, and each step commits what it did before it goes on. So the loop can be
cut anywhere and entered again.
"""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress

from ..core.errors import (
    AuthError,
    Cancelled,
    EzaiError,
    LimitExceeded,
    ProviderError,
    RateLimitError,
    Refused,
)
from ..core.events import Event, RunDone, RunStart
from ..core.log import log
from ..journal.records import Record
from ..journal.result import Result
from .ask import ask_model
from .dispatch import call_tools
from .opening import Opening
from .run import Run
from .setup import expected_output

STEPS = {"ask": ask_model, "call": call_tools}


def drive(run: Run, opening: Opening) -> Generator[Event, None, None]:
    error: BaseException | None = None
    with ExitStack() as claim:
        has_work = opening.load(run, claim)  # a request that is refused here is no run, and has no events
        run.seat()
        try:
            yield run.emit(
                RunStart, input=opening.input, trigger=run.tree.trigger, parent_call_id=opening.parent_call_id
            )
            if has_work:
                opening.begin(run)
                yield from run.take_asides()
                yield from _steps(run)
        except BaseException as caught:  # Ctrl-C and a stream left early end the run too
            error = caught
        result, error = _finish(run, error) if has_work else (_result(run), error)
    # The claim is free by now, so whoever hears of a pause may resume at once.
    heard = Cancelled("the stream was left early") if isinstance(error, GeneratorExit) else error
    if heard is not None:
        with suppress(AttributeError):  # a foreign exception may take no attributes
            heard.result = result  # type: ignore[attr-defined]
    done = run.emit(RunDone, result=result, error=heard, duration_s=time.monotonic() - run.began)
    if error is None or isinstance(error, Exception):
        yield from run.take_asides()
        yield done
    if error is not None:
        raise error


def _steps(run: Run) -> Iterator[Event]:
    while step := STEPS.get(run.state.next_step(run.decisions)):
        run.stop.check()
        yield from step(run)


def _finish(run: Run, error: BaseException | None) -> tuple[Result, BaseException | None]:
    state = run.state
    with run.tree.lock:
        if error is None:
            status = state.next_step(run.decisions)
        elif isinstance(error, (LimitExceeded, Cancelled)) or not isinstance(error, Exception):
            status = "stopped"
        else:
            status = "failed"
        spans = run.spans.finish(status, error, *state.totals())
        # Only our own messages are known to hold no secret.
        words = error and (
            f"{type(error).__name__}: {error}" if isinstance(error, EzaiError) else type(error).__name__
        )
        end: Record = {"type": "end", "status": status, "error": words, "spans": [] if run.parent else spans}
        if len(state.own) == 1 and _is_about_the_request(error):
            end["rejected"] = True
        saved = False
        try:
            # Input that a guardrail stopped leaves no trace, and an untouched paused run stays paused.
            if run.opened:
                run.commit(end)
                saved = True
        except EzaiError as failure:
            if error is None:
                error = failure
                end.update(status="failed", error=f"{type(error).__name__}: {error}")
            else:
                log.warning("run %s could not save how it ended: %s", run.id, failure)
        if not saved:
            for record in [*run.unsaved, end]:
                state.apply(record)
        run.closed = True
        result = _result(run)
    if run.parent:
        result.spans = spans  # they are stored once, in the top run's tree
    return result, error


def _is_about_the_request(error: BaseException | None) -> bool:
    """Whether sending the same messages again, with more after them, would end the same way."""
    if isinstance(error, LimitExceeded):
        return error.limit in ("max_usd", "max_total_tokens")
    if isinstance(error, ProviderError):
        return not (error.retryable or isinstance(error, (AuthError, RateLimitError)))
    return isinstance(error, Refused)


def _result(run: Run) -> Result:
    result = Result(run.state, run.decisions)
    result.agent = run.agent.name
    if result.status == "done" and (output := expected_output(run)):
        result.output = output.build(result.output)
    return result
