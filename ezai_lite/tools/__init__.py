"""Functions as a model sees them: described, validated, called and rendered."""

from .definition import Tool, as_tool, is_tool, tool
from .names import safe_name
from .registry import Registry
from .results import MAX_RESULT_CHARS, render

__all__ = ["MAX_RESULT_CHARS", "Registry", "Tool", "as_tool", "is_tool", "render", "safe_name", "tool"]
