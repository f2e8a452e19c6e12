"""Requests to an issuer: who we are as a client, and tokens in exchange for a grant."""

from __future__ import annotations

import base64
import json
import re
import time
from urllib.parse import quote, urlencode

from ...core.stop import Stop
from ..config import Http, OAuth
from ..headers import is_bearer_token
from ..session import CLIENT
from .discovery import Issuer, LoginFailed, fetch, secure, turned_down
from .saved import Login

EARLY_S = 60.0  # a token is renewed this long before it ends, or halfway through a shorter life

_SECRET_METHODS = ("client_secret_basic", "client_secret_post")


def identify(
    server: Http, options: OAuth, issuer: Issuer, scope: str, redirect_uri: str, stop: Stop
) -> Login:
    """A login without tokens, for the configured client, one described at a URL, or one registered now."""
    endpoint = secure(server, issuer.metadata.get("token_endpoint"), "token_endpoint")
    login = Login(issuer.name, endpoint, issuer.resource, auth_method="none", scope=scope)
    offered = issuer.offers("token_endpoint_auth_methods_supported")
    secret_method = next((method for method in _SECRET_METHODS if method in offered), _SECRET_METHODS[0])
    if options.client_secret:
        return login._replace(client_id=options.client_id, auth_method=secret_method)
    if options.client_id:
        return login._replace(client_id=options.client_id)
    if options.client_metadata_url and issuer.metadata.get("client_id_metadata_document_supported"):
        return login._replace(client_id=options.client_metadata_url)
    if not issuer.metadata.get("registration_endpoint"):
        raise LoginFailed(
            f"{issuer.name} does not let clients register; register an app there with the redirect "
            "http://localhost:PORT/callback, and give its client_id and callback_port"
        )
    if "client_secret_post" in offered:  # servers on version 1 of the Python SDK miss an id in a Basic header
        secret_method = "client_secret_post"
    # Each login registers afresh. An issuer that has forgotten a client says so only in the browser, where
    # we could not recover from it, and the redirect's port differs each time.
    request = {
        "client_name": CLIENT["name"],
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none" if "none" in offered or not offered else secret_method,
        **({"scope": scope} if scope else {}),
    }
    url = secure(server, issuer.metadata["registration_endpoint"], "registration_endpoint")
    status, client = fetch(url, {"Content-Type": "application/json"}, json.dumps(request).encode(), stop)
    if status >= 300 or not client.get("client_id"):
        raise turned_down(f"registering a client got HTTP {status}", client)
    login = login._replace(client_id=str(client["client_id"]))
    if not client.get("client_secret"):
        return login
    method = str(client.get("token_endpoint_auth_method") or secret_method)
    return login._replace(client_secret=str(client["client_secret"]), auth_method=method)


def redeem(server: Http, options: OAuth, login: Login, grant: dict[str, str], stop: Stop) -> Login:
    """`login` with the tokens that `grant` buys."""
    secret = options.client_secret or login.client_secret
    form = {**grant, "resource": login.resource}
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    server.conceal(secret, *(grant.get(key, "") for key in ("refresh_token", "code", "code_verifier")))
    if login.auth_method == "client_secret_basic":
        pair = base64.b64encode(f"{quote(login.client_id, '')}:{quote(secret, '')}".encode()).decode()
        server.conceal(pair)
        headers["Authorization"] = f"Basic {pair}"
    else:
        form["client_id"] = login.client_id
    if login.auth_method == "client_secret_post":
        form["client_secret"] = secret
    status, answer = fetch(login.token_endpoint, headers, urlencode(form).encode(), stop)
    token = answer.get("access_token")
    if status >= 300 or not isinstance(token, str) or not is_bearer_token(token):
        raise turned_down(f"asking for a token got HTTP {status} and none", answer)
    renew_at = 0.0
    if re.fullmatch(r"[1-9][0-9]{0,9}(\.[0-9]+)?", lifetime := str(answer.get("expires_in"))):
        renew_at = time.time() + max(float(lifetime) - EARLY_S, float(lifetime) / 2)
    refresh_token = str(answer.get("refresh_token") or login.refresh_token)  # not every issuer rotates it
    return login._replace(access_token=token, refresh_token=refresh_token, renew_at=renew_at)
