"""Whether to try again, and after how long."""

from __future__ import annotations

import random
from collections.abc import Callable

from ..core.errors import ProviderError
from ..core.log import log
from ..core.stop import Stop

FIRST_DELAY_S = 0.5
MAX_DELAY_S = 8.0
MAX_RETRY_AFTER_S = 120.0

_jitter = random.SystemRandom()  # leaves the host's seeded generator alone, and differs between forks


def wait_or_raise(
    failures: list[ProviderError],
    max_retries: int,
    stop: Stop,
    on_retry: Callable[[ProviderError, float], None] | None = None,
) -> None:
    """Return when it is time for the next attempt, or raise the last of this call's `failures`."""
    error = failures[-1]
    malformed_twice = sum(failure.code == "malformed" for failure in failures) > 1
    too_long = (error.retry_after_s or 0) > MAX_RETRY_AFTER_S
    if not error.retryable or len(failures) > max_retries or malformed_twice or too_long:
        raise error
    delay_s = error.retry_after_s
    if delay_s is None:
        delay_s = min(MAX_DELAY_S, FIRST_DELAY_S * 2 ** min(len(failures) - 1, 10)) * _jitter.uniform(0.75, 1)
    if on_retry:
        on_retry(error, delay_s)
    log.info("trying again in %.1f s: %s", delay_s, error)
    stop.sleep(delay_s)
