"""Whether to try again, and after how long."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Callable

from ..core.errors import ProviderError
from ..core.log import log
from ..core.stop import Stop

FIRST_DELAY_S = 0.5
MAX_DELAY_S = 8.0
MAX_RETRY_AFTER_S = 120.0

_SLIPS = (
    r"(?i)(tool_use|output_parse|json_validate|schema_enforcement)_failed|malformed_|unexpected_tool_call"
)
_jitter = random.SystemRandom()  # leaves the host's seeded generator alone, and differs between forks


def may_ask_again(error: ProviderError, shown: set[str]) -> bool:
    """Whether another attempt may follow one whose deltas of these kinds have reached the caller.

    A model that thinks and then garbles its call gets another try, as it does when nothing is streamed.
    """
    if shown == {"reasoning"}:
        return re.search(_SLIPS, error.code or "") is not None
    return not shown


class Retries:
    """The failed attempts of one call.

    A call that is turned away while others like it succeed has only lost a race for the server's capacity, so
    its earlier failures are forgiven, for up to `patience_s`. Pausing every thread on a 429 instead would
    leave most of the allowed rate unused.
    """

    def __init__(
        self,
        max_retries: int,
        patience_s: float,
        stop: Stop,
        on_retry: Callable[[ProviderError, float], None] | None = None,
    ) -> None:
        self._max_retries = max_retries
        self._stop = stop
        self._on_retry = on_retry
        self._failures: list[ProviderError] = []
        self._failed_at = time.monotonic()
        self._patient_until = self._failed_at + patience_s

    def wait_or_raise(self, error: ProviderError, sibling_answered_at: float | None) -> None:
        """Return when it is time for the next attempt, or raise `error`."""
        now = time.monotonic()
        if sibling_answered_at and sibling_answered_at >= self._failed_at and now < self._patient_until:
            # What may have been billed is never forgiven: each further attempt would cost money.
            self._failures = [failure for failure in self._failures if failure.billed]
        self._failed_at = now
        self._failures.append(error)
        malformed_twice = sum(failure.code == "malformed" for failure in self._failures) > 1
        too_long = (error.retry_after_s or 0) > MAX_RETRY_AFTER_S
        if not error.retryable or len(self._failures) > self._max_retries or malformed_twice or too_long:
            raise error
        delay_s = error.retry_after_s
        if delay_s is None:
            doublings = min(len(self._failures) - 1, 10)
            delay_s = min(MAX_DELAY_S, FIRST_DELAY_S * 2**doublings) * _jitter.uniform(0.75, 1)
        if self._on_retry:
            self._on_retry(error, delay_s)
        log.info("trying again in %.1f s: %s", delay_s, error)
        self._stop.sleep(delay_s)
