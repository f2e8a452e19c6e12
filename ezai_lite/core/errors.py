"""The one exception tree.

EzaiError
├── ConfigError         the caller's mistake; trying again cannot help
├── ProviderError       the model's service failed
│   ├── AuthError
│   ├── RateLimitError
│   └── ContextOverflow
├── Refused             the model declined, or a content filter stopped it
├── OutputError         the answer did not fit `output_type`
├── GuardrailTripped
├── LimitExceeded
├── Cancelled
├── RunConflict         someone else drives this run, or it was superseded
├── schema.Mismatch     a value does not fit its type; goes back to the model
├── StoreError
├── MCPError
└── ToolError           a tool's own words to the model; never ends a run
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..journal.result import Result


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


class AuthError(ProviderError):
    """The key was rejected."""


class RateLimitError(ProviderError):
    """Too many requests, or an empty account (which is not `retryable`)."""


class ContextOverflow(ProviderError):
    """The request is larger than the model's window."""


class Refused(EzaiError):
    """The model declined to answer, or a content filter stopped it."""


class OutputError(EzaiError):
    """The model's answer did not fit `output_type`, even after it was told why."""


class GuardrailTripped(EzaiError):
    """A guardrail rejected the input or the answer."""


class LimitExceeded(EzaiError):
    """A limit stopped the run. `limit` names it, such as `"max_usd"`; `run_id` is the run that set it."""

    def __init__(self, message: str = "", *, limit: str | None = None, run_id: str | None = None) -> None:
        super().__init__(message)
        self.limit = limit
        self.run_id = run_id


class Cancelled(EzaiError):
    """The caller or a tool stopped the run."""


class RunConflict(EzaiError):
    """Another caller is driving this run, or a newer message superseded it."""


class StoreError(EzaiError):
    """The store could not be opened, read or written."""


class MCPError(EzaiError):
    """An MCP server could not be started, died, or broke the protocol."""


class ToolError(EzaiError):
    """Raise this in a tool to fail the call with exactly this text, and no traceback in the log."""
