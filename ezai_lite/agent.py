"""The Agent's verbs. Each is a way into the one loop, or leaves word for a run in its inbox."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .core.errors import ConfigError
from .core.events import Event, EventOf
from .core.ids import ANYONE, to_id
from .core.messages import Message
from .journal.result import Output, Result
from .journal.state import RunState
from .runtime.definition import AgentDefinition, Hook, many
from .runtime.entry import NewInput
from .runtime.limits import Limits
from .runtime.loop import drive, last_result
from .runtime.options import Caller, Options

if TYPE_CHECKING:
    from datetime import timedelta

    from .core.content import Content
    from .core.stop import Flag
    from .journal.calls import Pending
    from .journal.records import IfBusy, Verdict
    from .store.budgets import Budget

    Ids = Iterable[str | Pending]

_IF_BUSY = ("overlap", "wait", "reject", "interrupt")
_DAY_S = 86_400


class Agent(AgentDefinition[Output]):
    """A model with instructions and tools. It holds no conversation, and is safe to share between threads.

    `output_type` is the type of `result.output`. `limits` cap each run, and `budgets` many runs together. A
    `store` keeps sessions and lets any process go on with a run. `resources` are closed with the agent, as
    MCP connections should be.
    """

    def run(
        self,
        input: Content,
        *,
        session_id: str | None = None,
        user_id: str | None = None,
        run_id: str | None = None,
        trigger: str = "user",
        history: Sequence[Message] | None = None,
        if_busy: IfBusy = "overlap",
        deps: Any = None,
        limits: Limits | None = None,
        budgets: Iterable[Budget] = (),
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
    ) -> Result[Output]:
        """Run to an answer or a pause. An error that ends the run has the run so far as `.result`.

        `if_busy` says what to do if an earlier run of the session is still under way.
        """
        caller, options = Caller(session_id, user_id, trigger), Options(deps, limits, budgets, hooks, cancel)
        return last_result(self._start(input, run_id, history, if_busy, caller, options))

    def stream(
        self,
        input: Content,
        *,
        session_id: str | None = None,
        user_id: str | None = None,
        run_id: str | None = None,
        trigger: str = "user",
        history: Sequence[Message] | None = None,
        if_busy: IfBusy = "overlap",
        deps: Any = None,
        limits: Limits | None = None,
        budgets: Iterable[Budget] = (),
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
        nested: bool = False,
    ) -> Generator[EventOf[Output], None, None]:
        """`run`, as its events; `nested` adds the delegates'. Leaving the stream early cancels the run."""
        options = Options(deps, limits, budgets, hooks, cancel, streaming=True, nested=nested)
        return self._start(input, run_id, history, if_busy, Caller(session_id, user_id, trigger), options)

    def map(
        self,
        inputs: Iterable[Content],
        *,
        concurrency: int = 8,
        batch_id: str | None = None,
        progress: bool | None = None,
        user_id: str | None = None,
        trigger: str = "user",
        history: Sequence[Message] | None = None,
        deps: Any = None,
        limits: Limits | None = None,
        budgets: Iterable[Budget] = (),
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
    ) -> Generator[Result[Output], None, None]:
        """Run each input, `concurrency` at a time, and yield the Results in order. A failed one has `error`.

        Once a shared budget is spent or the key is refused, it yields what is under way and raises. With a
        store and a `batch_id`, running it again pays only for the inputs that are not done. `progress` shows
        a line on standard error; by default, only if that is a terminal.
        """
        from .runtime.batch import map_inputs

        caller, options = Caller(None, user_id, trigger), Options(deps, limits, budgets, hooks, cancel)
        history = None if history is None else many("history", history)

        def run(input: Content, run_id: str, stop: Flag) -> Result[Output]:
            return self.run(
                input,
                user_id=user_id,
                run_id=run_id,
                trigger=trigger,
                history=history,
                deps=deps,
                limits=limits,
                budgets=options.budgets,
                hooks=options.hooks,
                cancel=stop,
            )

        return map_inputs(self, run, inputs, caller, options, batch_id, concurrency, progress)

    def resume(
        self,
        run: str | Result,
        *,
        approve: Ids | Mapping[str, Mapping[str, Any]] = (),
        deny: Ids | Mapping[str, str] = (),
        retry: Ids = (),
        results: Mapping[str, Any] | None = None,
        by: str | None = None,
        user_id: str | None = ANYONE,
        deps: Any = None,
        limits: Limits | None = None,
        budgets: Iterable[Budget] = (),
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
    ) -> Result[Output]:
        """Go on with a run that paused, stopped, failed or lost its process. `user_id` confines it.

        `approve={id: args}` runs a call with other arguments. `by` records who decided.
        """
        from .runtime.resume import Resume, with_kept_budgets

        verdicts: dict[Verdict, Any] = {"approve": approve, "deny": deny, "retry": retry, "results": results}
        options = Options(deps, limits, with_kept_budgets(self, run, budgets), hooks, cancel)
        return last_result(drive(Resume(self, run, options, user_id, by, verdicts)))

    def resume_stream(
        self,
        run: str | Result,
        *,
        approve: Ids | Mapping[str, Mapping[str, Any]] = (),
        deny: Ids | Mapping[str, str] = (),
        retry: Ids = (),
        results: Mapping[str, Any] | None = None,
        by: str | None = None,
        user_id: str | None = ANYONE,
        deps: Any = None,
        limits: Limits | None = None,
        budgets: Iterable[Budget] = (),
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
        nested: bool = False,
    ) -> Generator[EventOf[Output], None, None]:
        """`resume`, as its events."""
        from .runtime.resume import Resume, with_kept_budgets

        verdicts: dict[Verdict, Any] = {"approve": approve, "deny": deny, "retry": retry, "results": results}
        budgets = with_kept_budgets(self, run, budgets)
        options = Options(deps, limits, budgets, hooks, cancel, streaming=True, nested=nested)
        return drive(Resume(self, run, options, user_id, by, verdicts))

    def deliver(
        self,
        callback_id: str,
        value: Any,
        *,
        resume: bool = True,
        deps_for: Callable[[Result], Any] | None = None,
        limits: Limits | None = None,
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
    ) -> Result[Output]:
        """Give a waiting call its result, from any process, and go on with its run.

        Once this has stored `value`, it is not lost. The run goes on here unless `resume` is false, someone
        else is running it, or it had `deps` and there is no `deps_for`; `recover` then finishes it if need
        be.
        """
        from .runtime.outside import Mover

        mover = Mover(self, "deliver", deps_for, Options(None, limits, (), hooks, cancel))
        return mover.deliver(callback_id, value, resume)

    def recover(
        self,
        *,
        max_age: timedelta | float = _DAY_S,
        deps_for: Callable[[Result], Any] | None = None,
        limits: Limits | None = None,
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
    ) -> list[Result[Output]]:
        """Go on with this agent's runs that nobody will resume, and return them. Call it regularly.

        Those are runs that died or ran out of time within `max_age`, waits that have timed out, and unread
        deliveries. A run that had `deps` needs `deps_for`, which gets its Result. A run's failure is not
        raised.
        """
        from .runtime.outside import Mover

        return Mover(self, "recover", deps_for, Options(None, limits, (), hooks, cancel)).recover(max_age)

    def cancel(self, run: str | Result, *, user_id: str | None = ANYONE) -> Result:
        """End a stored run for good, from any process, and return it as it now stands.

        One that is under way stops within a moment, with `Cancelled`. One that is done stays done.
        """
        from .runtime import outside

        return outside.cancel(self, run, user_id)

    def steer(
        self, run: str | Result, input: Content, *, user_id: str | None = ANYONE, deps: Any = None
    ) -> None:
        """Add a message to a stored run, which the model reads at its next turn.

        `RunConflict` if it has ended.

        The message passes the input guardrails; `deps` is for their context.
        """
        from .runtime import outside

        outside.steer(self, run, input, user_id, deps)

    def fork(
        self,
        run: str | Result,
        turn: int | None = None,
        *,
        user_id: str | None = ANYONE,
        deps: Any = None,
        limits: Limits | None = None,
        budgets: Iterable[Budget] = (),
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
    ) -> Result[Output]:
        """Ask a turn of a stored run again, of this agent, in a new run. The default is its last turn.

        No call from before that turn runs again. The new run has the same user, and no session.
        """
        from .runtime.fork import Fork

        run_id = run.run_id if isinstance(run, Result) else run
        return last_result(
            drive(Fork(self, run_id, turn, user_id, Options(deps, limits, budgets, hooks, cancel)))
        )

    def replace(self, **changes: Any) -> Agent[Any]:
        """A copy with some keywords changed. It shares this agent's store and resources."""
        changed: Agent[Any] = self._copy_with(changes)
        return changed

    def _start(
        self,
        input: Content,
        run_id: str | None,
        history: Any,
        if_busy: IfBusy,
        caller: Caller,
        options: Options,
    ) -> Generator[Event, None, None]:
        if if_busy not in _IF_BUSY:
            raise ConfigError(f"if_busy is one of {', '.join(_IF_BUSY)}, not {if_busy!r}")
        if if_busy != "overlap" and self.store is None:
            raise ConfigError("if_busy needs a store, which is what knows a session's runs")
        if history is not None:
            if caller.session_id is not None and self.store is not None:
                raise ConfigError("give history= or session_id=, not both: a session brings its own history")
            history = [
                m if isinstance(m, Message) else Message.from_dict(m) for m in many("history", history)
            ]
        state = RunState(os.urandom(12).hex() if run_id is None else to_id("run_id", run_id))
        entry = NewInput(self, state, options, caller, input, history, if_busy, has_new_id=run_id is None)
        if not any(part.strip() if isinstance(part, str) else part for part in entry.parts):
            raise ConfigError("the input is empty")
        return drive(entry)
