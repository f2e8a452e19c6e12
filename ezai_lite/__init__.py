"""A small synchronous runtime for LLM agents. What a plain run does not need is imported on first use."""

from typing import TYPE_CHECKING

from .agent import Agent
from .context.builder import ContextBuilder
from .core.completion import Settings
from .core.errors import (
    AuthError,
    Cancelled,
    ConfigError,
    ContextOverflow,
    EzaiError,
    GuardrailTripped,
    LimitExceeded,
    MCPError,
    OutputError,
    PromptFiltered,
    ProviderError,
    RateLimitError,
    Refused,
    Retry,
    RunConflict,
    StoreError,
    ToolError,
)
from .core.events import (
    Compact,
    Event,
    GuardrailEvent,
    HandoffEvent,
    HostedToolEvent,
    LLMDone,
    LLMStart,
    ReasoningDelta,
    RetryEvent,
    RunDone,
    RunStart,
    TextDelta,
    ToolDone,
    ToolStart,
)
from .core.exports import lazy_exports
from .core.messages import Citation, HostedCall, Message, ToolCall
from .core.run_context import RunContext
from .core.signals import InDoubt, Wait
from .core.span import Span
from .core.usage import Usage
from .core.version import __version__
from .journal.calls import Decision, Pending
from .journal.result import Call, Result
from .models import Model
from .runtime.limits import Limits
from .runtime.teams import Handoff
from .tools import Registry, Tool

if TYPE_CHECKING:
    from .context.compaction import Compaction
    from .context.markdown import Markdown
    from .core.content import File, Lazy
    from .loader import load
    from .skills import Skill
    from .store.budgets import Budget
    from .store.dynamodb import DynamoDBStore
    from .store.postgres import PostgresStore
    from .store.sqlite import SQLiteStore
    from .store.store import Store
    from .store.tools import forget, remember
    from .tools import tool
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".context.compaction": "Compaction",
            ".context.markdown": "Markdown",
            ".core.content": "File Lazy",
            ".tools": "tool",
            ".loader": "load",
            ".store.postgres": "PostgresStore",
            ".store.sqlite": "SQLiteStore",
            ".store.store": "Store",
            ".store.tools": "forget remember",
            ".store.budgets": "Budget",
            ".store.dynamodb": "DynamoDBStore",
            ".skills": "Skill",
        },
    )

__all__ = [
    "Agent",
    "AuthError",
    "Budget",
    "Call",
    "Cancelled",
    "Citation",
    "Compact",
    "Compaction",
    "ConfigError",
    "ContextBuilder",
    "ContextOverflow",
    "Decision",
    "DynamoDBStore",
    "Event",
    "EzaiError",
    "File",
    "GuardrailEvent",
    "GuardrailTripped",
    "Handoff",
    "HandoffEvent",
    "HostedCall",
    "HostedToolEvent",
    "InDoubt",
    "LLMDone",
    "LLMStart",
    "Lazy",
    "LimitExceeded",
    "Limits",
    "MCPError",
    "Markdown",
    "Message",
    "Model",
    "OutputError",
    "Pending",
    "PostgresStore",
    "PromptFiltered",
    "ProviderError",
    "RateLimitError",
    "ReasoningDelta",
    "Refused",
    "Registry",
    "Result",
    "Retry",
    "RetryEvent",
    "RunConflict",
    "RunContext",
    "RunDone",
    "RunStart",
    "SQLiteStore",
    "Settings",
    "Skill",
    "Span",
    "Store",
    "StoreError",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolDone",
    "ToolError",
    "ToolStart",
    "Usage",
    "Wait",
    "__version__",
    "forget",
    "load",
    "remember",
    "tool",
]
