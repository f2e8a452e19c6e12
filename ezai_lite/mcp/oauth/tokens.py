"""One server's access token: used as it is saved, refreshed when it is old, and else asked for anew.

The saved login is read for every request, so another process's refresh, login or logout counts at once.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress

from ...core.errors import LimitExceeded
from ...core.stop import Stop
from ...transport.watch import watched
from ..config import Http, OAuth
from .discovery import LoginFailed, discover, read_challenge
from .grants import identify, redeem
from .saved import Login, LoginFile, LoginInMemory

REFRESH_S = 30.0

_FINAL = ("invalid_grant", "invalid_client", "unauthorized_client")


class Tokens:
    def __init__(self, server: Http) -> None:
        self._server = server
        self._options = options = server.auth if isinstance(server.auth, OAuth) else OAuth()
        self._unattended = options.grant == "client_credentials"
        self.file = LoginFile(server.name, server.url, options.token_dir)
        self._saved = LoginInMemory() if self._unattended else self.file

    def current(self, stop: Stop) -> str | None:
        login = self._load()
        if 0 < login.renew_at < time.time() and self._can_refresh(login):
            with suppress(LoginFailed):  # the old token may still work; if not, `renew` reports the cause
                self._refresh(login.access_token, stop)
            login = self._load()
        return login.access_token or None

    def renew(self, status: int, header: str, used: str | None, tried: set[str], stop: Stop) -> bool:
        """Answer a 401 or a 403. Whether there is now a token that is worth trying."""
        challenge, login = read_challenge(header), self._load()
        if status == 403 and challenge.get("error") != "insufficient_scope":
            return False
        if login.access_token not in ("", used):
            return True
        if status == 401 and self._can_refresh(login) and "refresh" not in tried:
            tried.add("refresh")
            self._refresh(login.access_token, stop)
            if self._load().access_token:
                return True
        lacking = [word for word in challenge.get("scope", "").split() if word not in login.scope.split()]
        if not (self._unattended or self._options.browser):
            if status == 403 and lacking and login.access_token:
                self._want(lacking, stop)
                raise LoginFailed(f"this needs the scope {' '.join(lacking)!r}; run `ezai login DIR SERVER`")
            return False
        if (status == 401 and "login" in tried) or (status == 403 and used and not lacking):
            return False  # asking for the same again would get the same
        tried.add("login")
        with self._saved.locked(stop):
            if self._load().access_token in ("", used):
                self._saved.save(self._obtain(challenge, self._options.browser, stop))
        return True

    def log_in(self, header: str, browser: Callable[[str], object], stop: Stop) -> str | None:
        """Get new tokens, whatever is saved. The lock is free meanwhile, so that running agents go on."""
        with self._saved.locked(stop):
            pass  # a folder that cannot be written is reported before the person has done anything
        login = self._obtain(read_challenge(header), browser, stop)
        with self._saved.locked(stop):
            self._saved.save(login)
        return None if self._unattended else self.file.path

    def _load(self) -> Login:
        login, options = self._saved.load(), self._options
        if options.client_id not in ("", login.client_id) or options.issuer not in (None, login.issuer):
            return Login()  # it was made with other settings
        self._server.conceal(login.access_token)
        return login

    def _can_refresh(self, login: Login) -> bool:
        return bool(login.access_token if self._unattended else login.refresh_token)

    def _refresh(self, old: str, stop: Stop) -> None:
        """The caller may stop waiting, but the refresh goes on: cut short, it would lose the new token."""
        with closing(watched(self._refreshing(old), stop)) as steps:
            next(steps, None)

    def _refreshing(self, old: str) -> Generator[None, None, None]:
        try:
            with self._saved.locked(Stop().within(2 * REFRESH_S)):
                login = self._load()
                if login.access_token == old and self._can_refresh(login):  # nobody else was quicker
                    self._saved.save(self._refreshed(login, Stop().within(REFRESH_S)))
        except LimitExceeded:
            raise LoginFailed("refreshing its token took too long") from None
        yield

    def _refreshed(self, login: Login, stop: Stop) -> Login:
        if self._unattended:
            return self._as_client(login, stop)
        grant = {"grant_type": "refresh_token", "refresh_token": login.refresh_token}
        try:
            return redeem(self._server, self._options, login, grant, stop)
        except LoginFailed as error:
            if error.code not in _FINAL:  # an outage costs no login
                raise
            return login._replace(access_token="", refresh_token="")

    def _want(self, scopes: list[str], stop: Stop) -> None:
        """Note scopes for the next login to ask for."""
        with self._saved.locked(stop):
            login = self._load()
            self._saved.save(login._replace(wanted_scope=_joined([*login.wanted_scope.split(), *scopes])))

    def _obtain(
        self, challenge: dict[str, str], browser: Callable[[str], object] | None, stop: Stop
    ) -> Login:
        server, options, last = self._server, self._options, self._load()
        # A client that was registered by hand belongs to one issuer. The server cannot move it to another.
        issuer = discover(server, challenge, options.issuer or (options.client_id and last.issuer), stop)
        asked = challenge.get("scope", "").split()
        scopes = [*options.scopes] or asked or issuer.scopes
        if challenge.get("error") == "insufficient_scope":
            scopes = [*options.scopes, *asked]
        if last.issuer == issuer.name:
            scopes = [*last.scope.split(), *last.wanted_scope.split(), *scopes]
        if self._unattended or browser is None:
            return self._as_client(identify(server, options, issuer, _joined(scopes), "", stop), stop)
        if "offline_access" in issuer.offers("scopes_supported") and scopes:
            scopes = [*scopes, "offline_access"]  # alone, it would replace the issuer's default scopes
        from .browser import authorize

        return authorize(server, options, issuer, _joined(scopes), browser, stop)

    def _as_client(self, login: Login, stop: Stop) -> Login:
        grant = {"grant_type": "client_credentials", **({"scope": login.scope} if login.scope else {})}
        return redeem(self._server, self._options, login, grant, stop)


def _joined(scopes: list[str]) -> str:
    return " ".join(dict.fromkeys(scopes))
