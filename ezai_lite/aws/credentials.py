"""AWS credentials: from the caller's function, else the environment (Lambda), else the container (ECS, EKS).

Nothing else is tried. In particular the EC2 metadata address is never asked, so a machine with no credentials
gets an error at once. Profiles, SSO and EC2 roles come through a function.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from ..core.errors import ConfigError, ProviderError
from ..core.tuples import NamedTuple

REFRESH_EARLY_S = 300.0
KEEP_S = 60.0  # for credentials that do not say when they expire
FETCH_TIMEOUT_S = 2.0

_ECS = "169.254.170.2"
_CONTAINER_HOSTS = (_ECS, "169.254.170.23", "fd00:ec2::23", "localhost", "127.0.0.1", "::1")


class Credentials(NamedTuple):
    """An AWS key pair. Temporary ones have a `token`, and may have `expires_at`, a `time.time()` value."""

    access_key: str
    secret_key: str
    token: str | None = None
    expires_at: float | None = None

    def __repr__(self) -> str:
        return "Credentials(...)"


class CredentialSource:
    """Gives current credentials. It has no lock: threads that refresh at once each get a valid answer.

    `function` returns `(access_key, secret_key)`, with a token if there is one; `Credentials` and boto3's
    frozen credentials are such tuples.
    """

    def __init__(self, function: Callable[[], Any] | None = None) -> None:
        if function is not None and not callable(function):
            raise ConfigError("credentials is a function that returns (access_key, secret_key, token)")
        self._function = function
        self._cached: Credentials | None = None
        self._refresh_at = 0.0

    def get(self) -> Credentials:
        """Raises `ConfigError` if there are none, and `ProviderError` if the container's endpoint fails."""
        if self._function is None and os.environ.get("AWS_ACCESS_KEY_ID", "").strip():
            return _from_environment()
        cached, now = self._cached, time.time()  # the wall clock, which goes on while Lambda is frozen
        if cached and now < self._refresh_at:
            return cached
        try:
            fresh = _from_function(self._function) if self._function else _from_container()
        except (ConfigError, ProviderError):
            if cached and now < (cached.expires_at or 0):
                self._refresh_at = now + 1
                return cached  # this is why we refresh early
            raise
        self._cached = fresh
        if fresh.expires_at is None:
            self._refresh_at = now + KEEP_S
        else:
            self._refresh_at = max(fresh.expires_at - REFRESH_EARLY_S, (now + fresh.expires_at) / 2)
        return fresh

    def forget(self) -> None:
        """Ask the source again next time. Call this when AWS says that the credentials have expired."""
        self._cached = None


def _from_environment() -> Credentials:
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    access_key, secret_key, token = (os.environ.get(name, "") for name in names)
    if not secret_key.strip():
        raise ConfigError("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not")
    return _checked("the AWS_ variables", access_key, secret_key, token)


def _from_function(function: Callable[[], Any]) -> Credentials:
    try:
        given = function()
    except Exception as error:
        raise ConfigError(f"the function for AWS credentials raised {type(error).__name__}") from error
    if not isinstance(given, tuple) or len(given) < 2:
        raise ConfigError(
            f"the function for AWS credentials returned {type(given).__name__}, not (access_key, secret_key, "
            "token); with boto3, return session.get_credentials().get_frozen_credentials()"
        )
    return _checked("the function", *given[:3])._replace(expires_at=getattr(given, "expires_at", None))


def container_url(environ: Mapping[str, str]) -> str:
    """Where the container's credentials are. The request carries a token, so it may go nowhere else."""
    relative = environ.get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
    url = f"http://{_ECS}{relative}" if relative else environ.get("AWS_CONTAINER_CREDENTIALS_FULL_URI")
    if not url:
        raise ConfigError(
            "no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or pass credentials=, a "
            "function; profiles, SSO and EC2 roles are read only through such a function"
        )
    try:
        parts = urlsplit(url)
        allowed = parts.hostname in _CONTAINER_HOSTS and "@" not in parts.netloc
    except ValueError:
        allowed = False
    if not allowed:
        raise ConfigError(
            "AWS_CONTAINER_CREDENTIALS_FULL_URI or _RELATIVE_URI must lead to loopback or to the agent of "
            "ECS or EKS; for any other source pass credentials=, a function"
        )
    return url


def _from_container() -> Credentials:
    from datetime import datetime

    import requests

    url, token = container_url(os.environ), os.environ.get("AWS_CONTAINER_AUTHORIZATION_TOKEN", "")
    if path := os.environ.get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"):  # read each time, as it is rotated
        try:
            with open(path, encoding="utf-8-sig") as file:
                token = file.read()
        except (OSError, UnicodeError):
            raise ConfigError(f"cannot read AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE, {path}") from None
    headers = {"Authorization": token.strip()} if token.strip() else {}
    try:
        with requests.Session() as session:
            session.trust_env = False  # no proxy may see the keys
            reply = session.get(url, headers=headers, timeout=FETCH_TIMEOUT_S, allow_redirects=False)
        if reply.status_code != 200:
            message = f"the container's endpoint for AWS credentials answered {reply.status_code}"
            raise ProviderError(message, status=reply.status_code)
        body = reply.json()
        keys = _checked("the container", body["AccessKeyId"], body["SecretAccessKey"], body.get("Token"))
        if expiry := body.get("Expiration"):  # always in UTC
            return keys._replace(expires_at=datetime.fromisoformat(expiry[:19] + "+00:00").timestamp())
        return keys
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = type(error).__name__  # its text could hold the token or the keys
    raise ProviderError(f"the container's endpoint gave no AWS credentials ({cause})", retryable=True)


def _checked(source: str, access_key: Any, secret_key: Any, token: Any = None) -> Credentials:
    """Refuse what cannot go in a header here, since an HTTP library's own error would quote it."""
    parts = [
        part.strip() if isinstance(part, str) else "\0" for part in (access_key, secret_key, token or "")
    ]
    if not all(parts[:2]) or not all(part.isascii() and part.isprintable() for part in parts):
        raise ConfigError(f"the AWS credentials from {source} are empty, or are not one line of ASCII text")
    return Credentials(parts[0], parts[1], parts[2] or None)
