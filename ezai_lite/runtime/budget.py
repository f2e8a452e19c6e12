"""Lets model calls in under the limits that a top run and its delegates share.

Calls are admitted one at a time. Each sees what the others have spent or reserved, and how many are in
flight.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..core.errors import LimitExceeded
from ..core.stop import Stop
from ..journal.state import RunState
from ..store.writer import JournalWriter
from .limits import DEFAULT_MAX_TURNS, exceeded

if TYPE_CHECKING:
    from .holding import Holding

Scope = tuple[RunState, Mapping[str, Any]]  # a run, and the limits that cover it and its delegates


def pauses() -> Iterator[float]:
    """How long to wait each time for room. They grow, since each look at an account reads the store."""
    pause_s = 0.01
    while True:
        yield pause_s
        pause_s = min(1.5 * pause_s, 0.25)


class Ticket:
    """One model call. `scopes` are its own run's, and then each one above that."""

    def __init__(self, scopes: Sequence[Scope], *, is_turn: bool) -> None:
        self.scopes = scopes
        self.is_turn = is_turn


class Gate:
    def __init__(self, writer: JournalWriter) -> None:
        self._writer = writer
        self._lock = threading.RLock()
        self._in_flight: list[Ticket] = []
        self._advance: Holding | None = None

    def admit(self, ticket: Ticket, stop: Stop, reserve: Callable[[bool], bool] | None) -> None:
        """Wait until the call may be sent, or raise `LimitExceeded`.

        `reserve` is told whether other calls are in flight. It raises to refuse, and gives False to wait.
        """
        for pause_s in pauses():
            with self._lock:
                is_crowded = any(other is not ticket for other in self._in_flight)
                refusal = self._out_of_turns(ticket)
                if refusal and not is_crowded:
                    raise refusal
                if not refusal and (reserve is None or reserve(is_crowded)):
                    self._in_flight.append(ticket)
                    return
            stop.sleep(pause_s)  # the others may yet give back what they reserved

    def leave(self, ticket: Ticket) -> None:
        with self._lock:
            if ticket in self._in_flight:
                self._in_flight.remove(ticket)

    def keep_advance(self, holding: Holding) -> None:
        """Keep what was set aside for the run's first model call before the run began."""
        self._advance = holding

    def take_advance(self) -> Holding | None:
        advance, self._advance = self._advance, None
        return advance

    def _out_of_turns(self, ticket: Ticket) -> LimitExceeded | None:
        own = ticket.scopes[0][0]
        limited = [(state, limits["max_turns"]) for state, limits in ticket.scopes if "max_turns" in limits]
        for state, most in limited:
            turns = self._writer.read(partial(_turns_taken, state))
            for other in self._in_flight:
                if other.is_turn and any(run is state for run, _ in other.scopes):
                    turns += 1
            if turns >= most:
                return _too_many_turns(state, most, turns, own)
        if not limited and own.turns >= DEFAULT_MAX_TURNS:
            return _too_many_turns(own, DEFAULT_MAX_TURNS, own.turns, own)
        return None


def _turns_taken(state: RunState) -> int:
    return sum([run.turns for run in state.tree()])


def _too_many_turns(limited: RunState, most: int, turns: int, asking: RunState) -> LimitExceeded:
    why = f"{turns} turns were taken"
    if asking.partial:
        why += ", the last on a reply cut at max_tokens"
    return exceeded(limited.run_id, "max_turns", most, why)
