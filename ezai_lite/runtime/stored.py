"""What an invocation does only if it has a store: watch the inbox, recall the session, note the prompt."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..core.completion import Request
from ..core.errors import Cancelled, EzaiError, RunConflict, StoreError
from ..core.log import log
from ..core.messages import Message
from ..core.stop import Flag, Stop, has_expired
from ..journal.state import DELIVERY, RunState
from ..providers.history import mend
from ..store import callbacks, impatient
from ..store.attending import look_again
from ..store.backend import Backend, Put
from ..store.inbox import Inbox, cancel_reason, copy_of, post_delivery, unread
from ..store.prompts import HistoryMark, PromptLog, checksum
from ..store.runs import log_name
from ..store.session_log import SessionLog, session_of
from ..store.stored_writer import StoredWriter
from ..store.superseding import supersede
from ..store.user_memory import UserMemory

POLL_S = 0.25  # how often a run that waits for the model, or for a tool, looks for a cancel


class InboxWatch:
    """A top run's inbox, as its holder reads it. It is a Flag too, which a cancel there or the caller's sets.

    It has no thread. Whoever waits on the run's behalf asks `is_set` anyway, and that reads the store now and
    then.
    """

    def __init__(self, writer: StoredWriter, cancel: Flag | None) -> None:
        self._store = writer.store
        self._writer = writer
        self._cancel = cancel
        self._is_cancelled = False
        self._seen = 0  # how many entries are known to hold no cancel
        self._looked_at = time.monotonic()

    @property
    def has_expired(self) -> bool:
        return has_expired(self._cancel)

    def is_set(self) -> bool:
        if self._cancel is not None and self._cancel.is_set():
            return True
        if not self._is_cancelled and time.monotonic() - self._looked_at > POLL_S:
            with suppress(StoreError):  # an outage is no cancel; the run's next write will report it
                self._look(impatient.until(self._store, time.monotonic() + POLL_S))
        return self._is_cancelled

    def check(self) -> None:
        """Look now, and raise if the run has been cancelled."""
        self._look(self._store)
        if self._is_cancelled:
            raise Cancelled("the run was cancelled")

    def _look(self, store: Backend) -> None:
        state, seen = self._writer.state, self._seen
        self._looked_at = time.monotonic()
        if state.has_started:
            entries = Inbox(store, state).read(seen)
            if cancel_reason(entries):
                self._is_cancelled = True
            self._seen = seen + len(entries)

    def take(self, *, and_seal: bool = False) -> bool:
        """Copy what has come into the journal, and tell whether anything had.

        If not, seal the inbox on request.
        """
        state = self._writer.state
        if and_seal and Inbox(self._store, state).seal(state.inbox_read):  # so nothing had come
            return False
        while True:
            entries = unread(self._store, state)
            if cancel_reason(entries):
                raise Cancelled("the run was cancelled")
            if copy := copy_of(entries, state):
                self._writer.commit(state, copy)
                return True
            if not and_seal or Inbox(self._store, state).seal(state.inbox_read + len(entries)):
                return False

    def look_again(self, *, may_go_on: bool) -> bool:
        """Once the claim is released: see `attending.look_again`."""
        try:
            return look_again(self._writer, may_go_on=may_go_on)
        except EzaiError as failure:  # the entry and its marker are still there, for `recover`
            log.warning("run %s could not read its inbox: %s", self._writer.state.run_id, failure)
            return False

    def post_unsaved(self, results: dict[str, Message]) -> None:
        """Leave results that the journal would not take where the run's next holder finds them."""
        for call_key, result in results.items():
            try:
                post_delivery(self._store, self._writer.state, call_key, result)
            except Exception as error:  # the run is ending with an error already, and that one says more
                log.warning(
                    "the result of tool %r is only in the error's result (%s)",
                    result.name,
                    type(error).__name__,
                )


class StoredRun:
    """One invocation of one stored run, which may be a delegate's."""

    def __init__(self, writer: StoredWriter, state: RunState) -> None:
        self._store = writer.store
        self._writer = writer
        self._state = state
        self._prompts = PromptLog(writer.store, writer.state.run_id, state.run_id)
        self._unfinished: dict[str, int] = {}  # of the session's earlier runs, as they were recalled
        self._first: Request | None = None
        self._noted: Request | None = None

    def memory(self, user_id: str) -> UserMemory:
        return UserMemory(self._store, user_id, self._refuse_if_erased)

    def _refuse_if_erased(self) -> None:
        """A tool that was abandoned may still be running when its user has been deleted."""
        top = self._writer.state
        if top.has_started and not self._store.size(log_name(top.run_id)):
            raise RunConflict(f"run {top.run_id!r} has been erased, so it can no longer change memory")

    def callback_id(self, call_key: str) -> Callable[[], str]:
        return partial(callbacks.callback_id, self._store, self._writer.state.run_id, call_key)

    def recall_session(self) -> None:
        """Give the run its session's earlier messages, and change nothing there."""
        if self._state.has_started and (place := session_of(self._store, self._state)):
            self._recall(*place, moves_on=False)

    def enter_session(self, stop: Stop) -> None:
        """As `recall_session`.

        But until its first reply, a run also waits its turn and ends those before it.
        """
        state = self._state
        place = session_of(self._store, state)
        if place is None:
            return
        if "if_busy" in state.start and not state.turns:
            from ..store.busy import wait_for_turn

            wait_for_turn(*place, state.run_id, stop, interrupt=state.start["if_busy"] == "interrupt")
        self._recall(*place, moves_on=not state.turns)

    def _recall(self, session: SessionLog, position: int, *, moves_on: bool) -> None:
        from ..store.history import session_history

        def end(run_id: str) -> RunState | None:
            return supersede(self._store, run_id, spare_people=self._state.start["trigger"] == DELIVERY)

        history, self._unfinished = session_history(session, position, supersede=end if moves_on else None)
        if not self._state.start["skips_history"]:
            self._writer.set_history(self._state, mend(history))

    def first_note(self, base: Request) -> list[Put]:
        """For the run's first commit, so that the prompt is known even if the first request never returns."""
        history = self._state.given_history  # a forked delegate has it by now, and a session's run does not
        mark: HistoryMark | None = {"checksum": checksum(history), "unfinished": {}} if history else None
        self._first = base
        return self._prompts.note(0, base, mark)

    def note(self, base: Request) -> None:
        """Note what is sent besides the conversation, if that has changed."""
        if base is self._noted:
            return
        state, writer = self._state, self._writer
        mark: HistoryMark = {"checksum": checksum(state.given_history), "unfinished": self._unfinished}
        # Only a note with the same texts may be replaced: erasing a run finds its texts through its notes.
        completes_the_first = len(state.records) == 1 and base is self._first
        puts = self._prompts.note(0 if completes_the_first else len(state.records), base, mark)
        if self._noted is None:
            writer.defer(state, puts=puts)
        else:
            writer.commit(state, puts=puts)
        self._noted = base
