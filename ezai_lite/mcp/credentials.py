"""Where an HTTP server's bearer token comes from: a function of the user's, OAuth, or nowhere."""

from __future__ import annotations

from typing import TYPE_CHECKING

import requests

from ..core.stop import Stop
from .config import Http, OAuth
from .headers import is_bearer_token
from .protocol import Unsent

if TYPE_CHECKING:
    from .oauth.tokens import Tokens


class Credentials:
    def __init__(self, server: Http) -> None:
        self._server = server
        self._tokens: Tokens | None = None
        if isinstance(server.auth, OAuth):
            self._oauth()

    def token(self, stop: Stop) -> str | None:
        if self._tokens:
            return self._tokens.current(stop)
        if not callable(self._server.auth):
            return None
        try:
            token = self._server.auth()
        except Exception as error:
            raise Unsent(f"has no token, as its auth function raised {error!r}") from None
        if not isinstance(token, str) or not is_bearer_token(token := token.strip().removeprefix("Bearer ")):
            raise Unsent("has no token, as its auth function must return one as a line of ASCII text")
        self._server.conceal(token)
        return token

    def renew(self, refused: requests.Response, used: str | None, tried: set[str], stop: Stop) -> bool:
        """Whether there is now a better token than `used`. `tried` has the ways taken for this request."""
        if self._server.has_fixed_login:
            return False
        if callable(self._server.auth):
            first = refused.status_code == 401 and not tried
            tried.add("function")
            return first and self.token(stop) != used
        challenge = refused.headers.get("WWW-Authenticate", "")
        return self._oauth().renew(refused.status_code, challenge, used, tried, stop)

    def _oauth(self) -> Tokens:
        if self._tokens is None:
            from .oauth.tokens import Tokens

            self._tokens = Tokens(self._server)
        return self._tokens
