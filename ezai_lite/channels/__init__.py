"""What starts runs: HTTP, Lambda, MCP, Slack and channels of your own. Each is imported on first use."""

from typing import TYPE_CHECKING

from ..core.exports import lazy_exports

if TYPE_CHECKING:
    from .channel import Channel, serve
    from .exchange import Rejected, Request, Response
    from .http import HttpChannel
    from .mcp import serve_stdio
    from .serverless import lambda_handler
    from .slack import SlackChannel
    from .wsgi import wsgi_app
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".channel": "Channel serve",
            ".exchange": "Rejected Request Response",
            ".http": "HttpChannel",
            ".mcp": "serve_stdio",
            ".serverless": "lambda_handler",
            ".slack": "SlackChannel",
            ".wsgi": "wsgi_app",
        },
    )

__all__ = [
    "Channel",
    "HttpChannel",
    "Rejected",
    "Request",
    "Response",
    "SlackChannel",
    "lambda_handler",
    "serve",
    "serve_stdio",
    "wsgi_app",
]
