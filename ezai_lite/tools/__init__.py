"""Functions as a model sees them: described, validated, called and rendered."""

from .definition import Tool, as_tool, tool
from .definition import is_tool as is_tool
from .names import safe_name
from .registry import Registry
from .results import MAX_RESULT_CHARS as MAX_RESULT_CHARS
from .results import render as render

__all__ = ["Registry", "Tool", "as_tool", "safe_name", "tool"]
