"""Ready-made tools. An agent has them only if it lists them."""

from .basics import add, current_time
from .web import http_get

__all__ = ["add", "current_time", "http_get"]
