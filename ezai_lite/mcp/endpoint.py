"""What both HTTP transports share: our headers and token, redirects, and the meaning of a refusal.

Our headers go to the configured origin and nowhere else.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urljoin

import requests

from ..core.errors import MCPError
from ..core.stop import Stop
from ..transport.adapter import Session
from ..transport.client import MAX_ERROR_BYTES
from .config import Http
from .credentials import Credentials
from .protocol import Rejected, Unsent, decode
from .web import Answer, Headers, beginning, exchange, origin_of

FAREWELL_S = 1.0
MAX_RENEWALS = 3  # a saved token, a refreshed one, a new login

_WRONG_PLACE = " (url must be the streamable HTTP endpoint, often /mcp, or the older kind, often /sse)"
_HINTS = {
    401: ' (log in with `ezai login DIR SERVER`, or give headers={"Authorization": "Bearer ..."})',
    404: _WRONG_PLACE,
    405: _WRONG_PLACE,
}


def refusal(status: int, body: bytes) -> MCPError:
    if status < 400:
        return MCPError(f"answered with a redirect ({status}) that is not followed; give the final url")
    text = f"answered HTTP {status}{_HINTS.get(status, '')}: {body.decode(errors='replace') or 'no body'}"
    if status in (401, 403, 429):
        return Unsent(text)
    with suppress(MCPError):
        for message in decode(body):
            if isinstance(error := message.get("error"), dict):
                return Rejected(text, error.get("code"), error.get("data"), status)
    return Rejected(text, status=status)


class Endpoint:
    def __init__(self, server: Http, credentials: Credentials) -> None:
        self.url = server.url
        self._server = server
        self._credentials = credentials
        self._pool = Session()

    @contextmanager
    def send(
        self,
        verb: str,
        body: bytes | None,
        headers: Headers,
        stop: Stop,
        refuse: Callable[[int, bytes], MCPError] = refusal,
    ) -> Iterator[Answer]:
        """A successful response and its body. Leaving early hangs up."""
        headers = {**self._server.headers, "Content-Type": body and "application/json", **headers}
        may_move, renewals = True, 0
        tried: set[str] = set()
        while True:
            if token := self._credentials.token(stop):
                headers["Authorization"] = f"Bearer {token}"
            with exchange(self._pool, verb, self.url, headers, body, stop) as (response, blocks):
                status = response.status_code
                if status < 300:
                    yield response, blocks
                    return
                if may_move and self._moved(response):
                    may_move = False
                    continue
                error = refuse(status, beginning(blocks, MAX_ERROR_BYTES))
            # These two come before the server has looked at the message, so it may be sent again.
            # A farewell is not worth a login.
            if status not in (401, 403) or renewals == MAX_RENEWALS or verb == "DELETE":
                raise error
            if not self._credentials.renew(response, token, tried, stop):
                raise error
            renewals += 1

    def move(self, location: str) -> bool:
        """Send what follows to `location`, unless that is on another origin."""
        with suppress(ValueError):
            target = urljoin(self.url, location)
            if origin_of(target) == origin_of(self.url):
                self.url = target
                return True
        return False

    def close(self) -> None:
        self._pool.close()

    def _moved(self, response: requests.Response) -> bool:
        """Follow a redirect such as that from /mcp to /mcp/."""
        location = response.headers.get("Location")
        return response.status_code in (307, 308) and location is not None and self.move(location)
