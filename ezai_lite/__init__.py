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
from .core.result import Call, Result
from .core.run_context import RunContext
from .core.span import Span
from .core.state import Pending
from .core.usage import Usage
from .core.version import __version__
from .models import Model
from .runtime.limits import Limits
from .tools import Registry, Tool, tool

if TYPE_CHECKING:
    from .context.compaction import Compaction
    from .loader import load
    from .memory.postgres import PostgresStore
    from .memory.sqlite import SQLiteStore
    from .memory.store import Store
    from .memory.tools import forget, remember
    from .runtime.teams import Handoff
    from .skills import Skill
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".context.compaction": "Compaction",
            ".loader": "load",
            ".memory.postgres": "PostgresStore",
            ".memory.sqlite": "SQLiteStore",
            ".memory.store": "Store",
            ".memory.tools": "forget remember",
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
