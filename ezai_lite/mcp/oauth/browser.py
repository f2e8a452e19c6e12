"""A person's login: the authorization code flow with PKCE, redirected to a port on this machine."""

from __future__ import annotations

import base64
import hashlib
import os
import secrets
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, quote, urlencode

from ...core.stop import POLL_S, Stop
from ..config import Http, OAuth
from .discovery import Issuer, LoginFailed, secure, turned_down
from .grants import identify, redeem
from .saved import Login


def authorize(
    server: Http, options: OAuth, issuer: Issuer, scope: str, browser: Callable[[str], object], stop: Stop
) -> Login:
    if "S256" not in issuer.offers("code_challenge_methods_supported"):
        raise LoginFailed(f"{issuer.name} does not offer PKCE with S256, without which a login is not safe")
    page = secure(server, issuer.metadata.get("authorization_endpoint"), "authorization_endpoint")
    verifier = secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    with _listening(options.callback_port) as listener:
        # An app with a fixed port is registered under the name, as it is for other MCP clients.
        host = "localhost" if options.callback_port else "127.0.0.1"
        redirect_uri = f"http://{host}:{listener.server_address[1]}/callback"
        login = identify(server, options, issuer, scope, redirect_uri, stop)
        query = {
            "response_type": "code",
            "client_id": login.client_id,
            "redirect_uri": redirect_uri,
            "state": listener.state,
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
            "resource": issuer.resource,
            **({"scope": scope} if scope else {}),
        }
        try:
            browser(page + ("&" if "?" in page else "?") + urlencode(query, quote_via=quote))
        except Exception as error:
            raise LoginFailed(f"the browser function raised {error!r}") from None
        while listener.answer is None:
            stop.sleep(POLL_S)
        answer = listener.answer
    # Checked first and to the letter: another issuer's code, or its error, must not pass for this one's.
    promised = issuer.metadata.get("authorization_response_iss_parameter_supported")
    expected = issuer.metadata["issuer"]
    if (promised or "iss" in answer) and answer.get("iss") != expected:
        raise LoginFailed(f"the answer came from the issuer {answer.get('iss')!r}, not from {expected!r}")
    if not answer.get("code"):
        raise turned_down("the login was refused", answer)
    grant = {
        "grant_type": "authorization_code",
        "code": answer["code"],
        "code_verifier": verifier,
        "redirect_uri": redirect_uri,
    }
    return redeem(server, options, login, grant, stop)


class _Listener(socketserver.ThreadingTCPServer):
    """It has threads because browsers open spare connections and send nothing on them."""

    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # on Windows this would let another program share the port

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Callback)
        self.state = secrets.token_urlsafe(24)
        self.answer: dict[str, str] | None = None

    def handle_error(self, request: object, client_address: object) -> None:
        """A browser that hangs up is no reason to print a traceback."""


class _Callback(BaseHTTPRequestHandler):
    server: _Listener
    timeout = 10

    def do_GET(self) -> None:
        """Any program here can call, so a request without our state is turned away and ends nothing."""
        query = dict(parse_qsl(self.path.partition("?")[2], keep_blank_values=True))
        ours = secrets.compare_digest(query.get("state", "").encode(), self.server.state.encode())
        try:
            self.send_response(200 if ours else 400)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(
                b"You can close this page." if ours else b"This is not the login that is waiting."
            )
        finally:
            if ours and self.server.answer is None:
                self.server.answer = query

    def log_message(self, format: str, *args: object) -> None:
        """The request's line holds the code."""


@contextmanager
def _listening(port: int) -> Iterator[_Listener]:
    try:
        listener = _Listener(port)
    except OSError as error:
        raise LoginFailed(f"the callback port {port} cannot be opened: {error.strerror}") from None
    with listener:
        threading.Thread(target=listener.serve_forever, args=(POLL_S,), name="mcp-login", daemon=True).start()
        try:
            yield listener
        finally:
            listener.shutdown()
