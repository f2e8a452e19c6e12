"""Functions as a model sees them: described, validated, called and rendered."""

from typing import TYPE_CHECKING

from ..core.exports import lazy_exports
from .definition import Tool, as_tool
from .names import safe_name
from .registry import Registry
from .results import MAX_RESULT_CHARS as MAX_RESULT_CHARS
from .results import render as render

if TYPE_CHECKING:
    from .decorator import is_tool as is_tool
    from .decorator import tool
    from .hosted import CodeExecution, WebSearch
    from .search import ToolSearch
    from .workspace import Workspace
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".hosted": "CodeExecution WebSearch",
            ".decorator": "is_tool tool",
            ".search": "ToolSearch",
            ".workspace": "Workspace",
        },
    )

__all__ = [
    "CodeExecution",
    "Registry",
    "Tool",
    "ToolSearch",
    "WebSearch",
    "Workspace",
    "as_tool",
    "safe_name",
    "tool",
]
