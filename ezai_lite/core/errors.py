"""The one exception tree.

EzaiError
├── ConfigError         the caller's mistake; trying again cannot help
├── ProviderError       the model's service failed
│   ├── AuthError
│   ├── RateLimitError
│   └── ContextOverflow
├── Refused             the model declined, or a content filter stopped it
│   └── PromptFiltered  the service refused the request for its content; also a ProviderError
├── OutputError         the answer did not fit `output_type`
├── GuardrailTripped
│   └── Retry           an output guardrail sends the answer back to the model
├── LimitExceeded
├── Cancelled
├── RunConflict         someone else is running this run, or it has ended for good
├── schema.Mismatch     a value does not fit its type; goes back to the model
├── StoreError
├── MCPError
└── ToolError           a tool's own words to the model; never ends a run

`Wait` and `InDoubt` are no errors, and are in `signals.py`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ..journal.result import Result

    ConflictReason = Literal["in_use", "session_busy", "cancelled", "superseded", "decided", "ended"]


class EzaiError(Exception):
    """Base of every error we raise. If it ended a run, `result` is the run so far."""

    result: Result | None = None


class ConfigError(EzaiError):
    """An argument, a file or the environment is wrong."""


class ProviderError(EzaiError):
    """The model's service could not be reached, or answered with an error.

    `retryable` marks an outage or a passing limit. `billed` marks an attempt that the service may have
    charged for although no usage came back, such as a cut stream; budgets count it as spent.
    """

    def __init__(
        self,
        message: str = "",
        *,
        status: int | None = None,
        code: str | None = None,
        retryable: bool | None = None,
        retry_after_s: float | None = None,
        billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        if retryable is None:
            retryable = isinstance(self, RateLimitError) or status in (408, 409, 429) or (status or 0) >= 500
        self.retryable = retryable
        self.retry_after_s = retry_after_s
        self.billed = billed

    def add(self, words: str) -> None:
        """Put more words at the end of the message."""
        self.args = (f"{self}{words}",)

    def mark_billed(self) -> None:
        """Note that the model had begun its work when this happened."""
        self.billed = True


class AuthError(ProviderError):
    """The key was rejected."""


class RateLimitError(ProviderError):
    """Too many requests, or an empty account (which is not `retryable`)."""


class ContextOverflow(ProviderError):
    """The request is larger than the model's window."""


class Refused(EzaiError):
    """The model declined to answer, or a content filter stopped it."""


class PromptFiltered(Refused, ProviderError):
    """The service's content filter turned the request down before the model saw it."""


class OutputError(EzaiError):
    """The model's answer did not fit `output_type`, even after it was told why."""


class GuardrailTripped(EzaiError):
    """A guardrail rejected the input or the answer."""


class Retry(GuardrailTripped):
    """Raise this in an output guardrail to have the model answer again. The model is told your message."""


class LimitExceeded(EzaiError):
    """A limit stopped the run. `limit` names it, such as `"max_usd"`; `run_id` is the run that set it.

    If `limit` is `"budget"`, then `budget` is its name, and `renews_at` a `time.time()` value or `None`.
    """

    def __init__(
        self,
        message: str = "",
        *,
        limit: str | None = None,
        run_id: str | None = None,
        budget: str | None = None,
        renews_at: float | None = None,
    ) -> None:
        super().__init__(message)
        self.limit = limit
        self.run_id = run_id
        self.budget = budget
        self.renews_at = renews_at


class Cancelled(EzaiError):
    """The caller or a tool stopped the run."""


class RunConflict(EzaiError):
    """Another caller is running this run, or the request comes too late for it.

    `reason` names the usual causes. With `"in_use"` and `"session_busy"`, trying again later can help.
    """

    reason: ConflictReason | None = None

    def __init__(self, *args: object, reason: ConflictReason | None = None) -> None:
        super().__init__(*args)
        self.reason = reason


class StoreError(EzaiError):
    """The store could not be opened, read or written."""


class MCPError(EzaiError):
    """An MCP server could not be started, died, or broke the protocol."""


class ToolError(EzaiError):
    """Raise this in a tool to fail the call with exactly this text, and no traceback in the log."""


# Task queues end a job by raising one of these wherever its thread happens to be: Celery, RQ and Airflow.
_HOST_TIMEOUTS = {"SoftTimeLimitExceeded", "TimeLimitExceeded", "BaseTimeoutException", "AirflowTaskTimeout"}


def is_host_timeout(error: BaseException) -> bool:
    """Whether the host program, and not the code that was interrupted, raised this.

    It must reach the host.
    """
    return any(kind.__name__ in _HOST_TIMEOUTS for kind in type(error).__mro__)
