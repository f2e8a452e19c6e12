"""A small synchronous runtime for LLM agents."""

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
from .core.messages import Message, ToolCall
from .core.run_context import RunContext
from .core.span import Span
from .core.usage import Usage
from .core.version import __version__
