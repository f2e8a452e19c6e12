"""Ready-made tools. An agent has them only if it lists them."""

from .basics import add, ask_user, current_time
from .web import http_get

__all__ = ["add", "ask_user", "current_time", "http_get"]
