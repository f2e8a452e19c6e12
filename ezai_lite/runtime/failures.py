"""What an error means for its run: whether to ask again with less, and how the journal tells of it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ..core.errors import (
    AuthError,
    Cancelled,
    ContextOverflow,
    EzaiError,
    LimitExceeded,
    ProviderError,
    RateLimitError,
    Refused,
    is_host_timeout,
)
from ..core.log import log
from ..journal.state import DELIVERY, RunState
from .invocation import Invocation

if TYPE_CHECKING:
    from ..journal.records import EndRecord, Status, StopReason

# With these a server says that it read the request, and will not take what is in it.
_REFUSALS = (400, 413, 415, 422)
# These say that the address, the account or the model's name is wrong, whatever the messages are.
_NOT_ABOUT_MESSAGES = (401, 402, 403, 404, 405, 407)
_MONEY_LIMITS = ("max_usd", "max_total_tokens", "budget")


def leave_something_out(invocation: Invocation, error: ProviderError) -> bool:
    """If a new message is refused, the cause may be an earlier one. Tell whether to ask again."""
    state = invocation.state
    if state.has_reply or not state.history or invocation.parent or "fork" in state.start:
        return False
    if not _may_be_about_messages(error):
        return False
    from ..journal.omissions import next_omission

    omission = next_omission(state.history, state.own)
    if omission is None or (omission["what"] == "older" and state.summary):  # which has replaced those
        return False
    log.warning(
        "the request was refused, so it is sent again without %s history: %s", omission["what"], error
    )
    invocation.writer.commit(state, omission)
    return True


def status_after(error: BaseException) -> Status:
    if isinstance(error, (LimitExceeded, Cancelled)) or not isinstance(error, Exception):
        return "stopped"
    return "stopped" if is_host_timeout(error) else "failed"


def explain(end: EndRecord, error: BaseException, state: RunState, is_unattended: bool) -> None:
    """Add to a run's last record why it ended, and what its session's next message should go without."""
    end["error"] = words(error)
    if end["status"] == "stopped":
        end["reason"] = _stop_reason(error)
        end["at"] = time.time()
    if is_unattended and isinstance(error, LimitExceeded) and error.renews_at is not None:
        end["renews_at"] = error.renews_at
    is_refused = _is_refusal(error)
    is_too_costly = isinstance(error, LimitExceeded) and error.limit in _MONEY_LIMITS
    if is_refused:
        end["refused"] = True
    # A late delivery has no sender who could send it again, so it stays in the session whatever it costs.
    if len(state.own) == 1 and (is_refused or (is_too_costly and state.start["trigger"] != DELIVERY)):
        end["rejected"] = True


def words(error: BaseException) -> str:
    """Only our own messages are known to hold no secret."""
    name = type(error).__name__
    return f"{name}: {error}" if isinstance(error, EzaiError) else name


def _stop_reason(error: BaseException) -> StopReason | None:
    if isinstance(error, LimitExceeded):
        return "deadline" if error.limit == "timeout_s" else "limit"
    if is_host_timeout(error):
        return "deadline"
    if isinstance(error, (Cancelled, KeyboardInterrupt, GeneratorExit)):
        return "cancelled"
    return None  # such as SystemExit: the process is going, and nobody meant the run to stop


def _is_refusal(error: BaseException) -> bool:
    """Whether sending the same messages again, with more after them, would surely end the same way."""
    if isinstance(error, ProviderError):
        return _may_be_about_messages(error) and (
            isinstance(error, ContextOverflow) or error.status in _REFUSALS
        )
    return isinstance(error, Refused)


def _may_be_about_messages(error: ProviderError) -> bool:
    """Whether the server turned the request down for good, and perhaps for something that it held."""
    if error.retryable or isinstance(error, (AuthError, RateLimitError)):
        return False
    return isinstance(error, ContextOverflow) or not (error.billed or error.status in _NOT_ABOUT_MESSAGES)
