"""A small synchronous runtime for LLM agents. What a plain run does not need is imported on first use."""

from typing import TYPE_CHECKING

from .agent import Agent
from .context.builder import ContextBuilder
from .context.markdown import Markdown
from .core.completion import Settings
from .core.content import File, Lazy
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
    ProviderError,
    RateLimitError,
    Refused,
    RunConflict,
    StoreError,
    ToolError,
)
from .core.events import Event
from .core.exports import lazy_exports
from .core.messages import Message, ToolCall
from .core.run_context import RunContext
from .core.span import Span
from .core.usage import Usage
from .core.version import __version__
from .journal.result import Call, Result
from .journal.state import Pending
from .models import Model
from .runtime.limits import Limits
from .tools import Registry, Tool, tool

if TYPE_CHECKING:
    from .context.compaction import Compaction
    from .loader import load
    from .runtime.teams import Handoff
    from .skills import Skill
    from .store.postgres import PostgresStore
    from .store.sqlite import SQLiteStore
    from .store.store import Store
    from .store.tools import forget, remember
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".context.compaction": "Compaction",
            ".loader": "load",
            ".store.postgres": "PostgresStore",
            ".store.sqlite": "SQLiteStore",
            ".store.store": "Store",
            ".store.tools": "forget remember",
            ".runtime.teams": "Handoff",
            ".skills": "Skill",
        },
    )

__all__ = [
    "Agent",
    "AuthError",
    "Call",
    "Cancelled",
    "Compaction",
    "ConfigError",
    "ContextBuilder",
    "ContextOverflow",
    "Event",
    "EzaiError",
    "File",
    "GuardrailTripped",
    "Handoff",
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
    "ProviderError",
    "RateLimitError",
    "Refused",
    "Registry",
    "Result",
    "RunConflict",
    "RunContext",
    "SQLiteStore",
    "Settings",
    "Skill",
    "Span",
    "Store",
    "StoreError",
    "Tool",
    "ToolCall",
    "ToolError",
    "Usage",
    "__version__",
    "forget",
    "load",
    "remember",
    "tool",
]
