"""The ways into the loop. Each loads the run's state, and commits this invocation's first record."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Protocol

from ..core.content import Content, File, Part, to_parts
from ..core.errors import ConfigError
from ..core.log import log
from ..core.messages import Message
from ..journal.records import VERSION, Record
from ..journal.state import RunState
from ..providers.history import mend

if TYPE_CHECKING:
    from .run import Run


class Opening(Protocol):
    input: Content | None
    parent_call_id: str | None

    def load(self, run: Run, claim: ExitStack) -> bool:
        """Find the run's state and, if there is work to do, claim the run. Raise to refuse the request."""

    def begin(self, run: Run) -> None:
        """Commit `start` or `resume`."""


class NewInput:
    """`agent.run` and delegates. If the run's id exists already, this is a redelivery: go on with it."""

    def __init__(
        self, input: Content, history: Sequence[Message] | None = None, parent_call_id: str | None = None
    ) -> None:
        self.input: Content | None = input
        self.parts = to_parts(input)
        self.history = history
        self.parent_call_id = parent_call_id

    def load(self, run: Run, claim: ExitStack) -> bool:
        if run.parent:  # the top run has loaded the whole tree
            if has_work := run.state.status != "done":
                claim.enter_context(run.claim())
            return has_work
        return load_and_claim(run, claim, lambda: self._has_work(run))

    def _has_work(self, run: Run) -> bool:
        start, tree = run.state.start, run.tree
        if not start:
            return True
        asked = [tree.session_id, tree.user_id, run.lineup[0].name, None]
        same_caller = asked == [start[key] for key in ("session_id", "user_id", "agent", "parent_run_id")]
        if not (same_caller and self._is_same_input(run)):
            raise ConfigError(
                f"run {run.id!r} exists with another input, session, user or agent; use a new run_id"
            )
        tree.trigger = start["trigger"]
        return can_go_on(run.state)

    def _is_same_input(self, run: Run) -> bool:
        if _digest(self.parts) == run.state.start["digest"]:
            return True
        from .guard import guard_typed

        typed = guard_typed(run.lineup[0].guardrails, self.parts)
        return bool(_digest(typed) == run.state.start["digest"])

    def begin(self, run: Run) -> None:
        if run.state.start:
            commit_resume(run, {})
            return
        typed: Sequence[Part] = self.parts
        parts = typed
        if guardrails := run.agent.guardrails:
            from .guard import guard_references, guard_typed

            typed = guard_typed(guardrails, typed, run.emit_aside)
            parts = guard_references(guardrails, typed, run.emit_aside)
        run.prepare()  # a missing key or broken instructions should store nothing
        run.commit(self._start(run, typed, Message.user(parts).resolved()))
        recall_session(run)

    def _start(self, run: Run, typed: Sequence[Part], message: Message) -> Record:
        tree = run.tree
        skips_history = run.agent.context.skips(tree.trigger, "history")
        start: Record = {
            "type": "start",
            "version": VERSION,
            "agent": run.agent.name,
            "nonce": os.urandom(12).hex(),
            "started_at": time.time(),
            "parent_run_id": run.parent.id if run.parent else None,
            "session_id": tree.session_id,
            "user_id": tree.user_id,
            "trigger": tree.trigger,
            "limits": _lasting(run.given_limits),
            "skips_history": skips_history,
            "digest": None if tree.store is None else _digest(typed),
            "message": message,
        }
        if self.history is not None:
            start["history"] = [] if skips_history else mend(self.history)
        elif tree.session_id is not None and not run.parent:
            if tree.store is None:
                log.warning("session %r is not remembered: the agent has no store", tree.session_id)
            else:
                from ..store.sessions import Session, join_session

                session = Session(tree.store, tree.session_id, tree.user_id)
                start["session_position"] = join_session(session, run.id)
        return start


def load_and_claim(run: Run, claim: ExitStack, has_work: Callable[[], bool]) -> bool:
    """Look first, and claim only if there is work: a look must not make the run's driver lose the race."""
    store = run.tree.store
    if store is None:
        return has_work()
    from ..store.runs import load_run

    run.state = load_run(store, run.id)
    if has_work():
        claim.enter_context(run.claim())
        run.state = load_run(store, run.id)
        if has_work():
            return True
    recall_session(run, looking=True)
    return False


def can_go_on(state: RunState) -> bool:
    """Whether there is work without a new decision."""
    return state.status not in ("done", "paused") and not state.end.get("superseded")


def commit_resume(run: Run, decisions: dict[str, Record]) -> None:
    run.commit(
        {"type": "resume", "version": VERSION, "limits": _lasting(run.given_limits), "decisions": decisions}
    )
    recall_session(run)


def recall_session(run: Run, *, looking: bool = False) -> None:
    state, tree = run.state, run.tree
    if "session_position" not in state.start or tree.store is None or tree.session_id is None:
        return
    from ..store.sessions import Session, session_history

    session = Session(tree.store, tree.session_id, tree.user_id)
    is_new = not (looking or state.turns)
    history = session_history(session, state.start["session_position"], supersede=is_new)
    if not state.start["skips_history"]:
        state.set_history(mend(history))


def _lasting(limits: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in limits.items() if name != "timeout_s"}


def _digest(parts: Sequence[Part]) -> str:
    """Tells a redelivered input from another, without reading its references.

    It is taken after the guardrails: a hash of the raw text would give away a short secret that they removed.
    """
    import hashlib

    named = [[p.path, p.url, p.base64] if isinstance(p, File) else isinstance(p, str) and p for p in parts]
    return hashlib.sha256(json.dumps(named).encode()).hexdigest()
