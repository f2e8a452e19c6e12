"""The part of entering a run that is about the store: its claim, its session and its first commit."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..core.content import File, Part
from ..core.errors import RunConflict
from ..core.messages import Message
from ..core.stop import Stop
from ..journal.state import RunState
from ..store import impatient
from ..store.attending import catch_up, needs_attention
from ..store.erasing import is_erased
from ..store.session_log import SessionLog
from ..store.stored_writer import StoredWriter
from .definition import AgentDefinition
from .invocation import Invocation
from .options import Options

if TYPE_CHECKING:
    from ..journal.records import IfBusy, StartRecord

_GRACE_S = 0.5  # past its deadline, a run still has to write how it ended


def writer_for(agent: AgentDefinition, state: RunState, options: Options, began: float) -> StoredWriter:
    """A writer to the agent's store, which does not keep a run with a time limit waiting beyond it."""
    assert agent.store is not None
    deadlines = []
    if (timeout_s := options.limits.get("timeout_s", agent.limits.timeout_s)) is not None:
        deadlines.append(began + timeout_s)
    if isinstance(options.cancel, Stop) and options.cancel.deadline is not None:
        deadlines.append(options.cancel.deadline)
    store = impatient.until(agent.store, min(deadlines) + _GRACE_S) if deadlines else agent.store
    return StoredWriter(store, state)


def load_and_claim(writer: StoredWriter, is_work: Callable[[RunState], bool]) -> bool:
    """Read the run before locking it. If we locked one with nothing to do, a caller that needs to resume it
    could get `RunConflict`.
    """
    store = writer.store
    writer.load()
    seems_work = is_work(writer.state)
    if not seems_work and not needs_attention(store, writer.state):
        return False
    try:
        writer.claim(writer.state)
    except RunConflict:
        if seems_work:
            raise
        return False  # its holder will see to it
    writer.load()
    is_work(writer.state)  # it may be somebody else's run by now, which this refuses
    if not writer.state.has_started and is_erased(store, writer.state.run_id):
        raise RunConflict(f"run {writer.state.run_id!r} has run already, and was deleted; use a new run_id")
    catch_up(writer)
    return is_work(writer.state)


def start_stored(
    invocation: Invocation, start: StartRecord, typed: Sequence[Part], if_busy: IfBusy | None
) -> None:
    """Commit a new run's first record. `if_busy` is `None` unless the run joins a session."""
    store, stored = invocation.writer.store, invocation.stored
    assert store is not None and stored is not None
    start["digest"] = digest_of(typed)
    if if_busy and start["session_id"] is not None:
        session = SessionLog(store, start["session_id"], start["user_id"])
        if invocation.active.budgets:
            _pay_in_advance(invocation, session, start)
        start["session_position"] = session.join(invocation.id)
        if if_busy == "reject":
            _refuse_if_busy(session, start["session_position"], invocation.id)
        elif if_busy != "overlap":
            start["if_busy"] = if_busy
    invocation.writer.commit(invocation.state, start, puts=stored.first_note(invocation.base_request()))
    stored.enter_session(invocation.stop)


def _refuse_if_busy(session: SessionLog, position: int, run_id: str) -> None:
    """The run's entry stays in the session's log, where one without a run counts for nothing."""
    from ..store.busy import busy_runs

    if busy_runs(session, position, run_id):
        raise RunConflict(
            f"session {session.id!r} is still answering an earlier message; try again later",
            reason="session_busy",
        )


def _pay_in_advance(invocation: Invocation, session: SessionLog, start: StartRecord) -> None:
    """A message that the budget will not pay for must not end a paused run that came before it."""
    from ..store.history import session_history
    from .reservation import Reservation

    history: list[Message] = []
    if not start["skips_history"]:
        history, _ = session_history(session, session.size())
    base = invocation.base_request()
    request = base._replace(messages=[*base.messages, *history, start["message"]], memo=None)
    Reservation(invocation, request).make_advance()


def digest_of(parts: Sequence[Part]) -> str:
    """Tells a redelivered input from another, without reading its references.

    It is taken after the guardrails: a hash of the raw text would give away a short secret that they removed.
    """
    named: list[object] = []
    for part in parts:
        if isinstance(part, File):
            named.append([part.path, part.url, part.base64])
        else:
            named.append(part if isinstance(part, str) else False)  # any Lazy equals any other
    return hashlib.sha256(json.dumps(named).encode()).hexdigest()
