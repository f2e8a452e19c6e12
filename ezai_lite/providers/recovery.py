"""What follows a failed attempt: a new sign-in, a corrected request, a wait, or the error.

An attempt is repeated only while nothing of it has reached the caller; see `may_ask_again`.
"""

from __future__ import annotations

from collections.abc import Callable

from ..core.completion import Request
from ..core.errors import AuthError, ProviderError
from ..core.stop import Stop
from ..transport.client import Exchange
from ..transport.failures import garbled, given_up, rejection
from ..transport.retry import Retries, may_ask_again
from .codec import Encoded
from .remedies import Corrections
from .reply import GivenUp, Reply, Reported
from .rules import Row

Waiter = Callable[[ProviderError], None]  # returns when it is time for the next attempt, or raises the error


class Recovery:
    """The failures of one call. `renew` gets ready to sign in anew, and tells whether that may help."""

    def __init__(
        self,
        request: Request,
        encode: Callable[[Row], Encoded],
        renew: Callable[[AuthError], bool],
        wait: Waiter,
    ) -> None:
        self.corrections = Corrections(request, encode)
        self._on_retry = request.on_retry
        self._renew = renew
        self._wait = wait
        self._has_renewed = False

    def next_attempt(self, error: ProviderError, sent: Encoded, reply: Reply) -> Encoded:
        """What to send now that `sent` has failed. Raises `error` if there is nothing left to try."""
        if reply.begun:
            error.mark_billed()
        if not may_ask_again(error, reply.shown):
            raise error
        if isinstance(error, AuthError) and not (self._has_renewed or error.billed) and self._renew(error):
            self._has_renewed = True
            if self._on_retry:
                self._on_retry(error, 0.0)
            return sent
        if not reply.begun and (corrected := self.corrections.correct(error, sent)):
            return corrected
        self._wait(error)
        return sent


def waiter(
    request: Request | None,
    max_retries: int,
    patience_s: float,
    advise: Callable[[ProviderError], None],
    answered_at: Callable[[], float | None],
) -> Waiter:
    """`advise` adds a remedy to an error. `answered_at` tells when the model last answered anyone."""
    stop = Stop(request.deadline, request.cancel) if request else Stop()
    retries = Retries(max_retries, patience_s, stop, request.on_retry if request else None)

    def wait(error: ProviderError) -> None:
        advise(error)
        retries.wait_or_raise(error, answered_at())

    return wait


def unreadable(exchange: Exchange, error: Exception, source: str) -> ProviderError:
    """The error for a 200 that held no answer. `source` is the text that was being read."""
    if isinstance(error, Reported):
        return rejection(exchange, 200, source, {})
    if isinstance(error, GivenUp):
        return given_up(exchange, str(error))
    return garbled(exchange, error, source)
