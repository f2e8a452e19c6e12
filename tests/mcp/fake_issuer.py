"""An OAuth authorization server that rotates refresh tokens, and guards a fake MCP server with its tokens."""

import base64
import hashlib
import secrets
from urllib.parse import parse_qsl, unquote, urlencode

import requests

from tests.server import Reply, Server


def browse(url):
    """A person who agrees at once."""
    requests.get(url, timeout=30).raise_for_status()


class FakeIssuer(Server):
    """`grants` has each request for a token. `on[path]` replaces an answer; `redirect` alters a login's."""

    def __init__(self, mcp):
        super().__init__(then=self._route)
        self.grants, self.logins, self.on, self.redirect = [], [], {}, {}
        self.codes, self.access, self.refresh = {}, {}, {}
        self.lifetime_s, self.rotates, self.needs = 3600, True, {}
        self.about = {
            "resource": mcp.origin,
            "authorization_servers": [self.url],
            "scopes_supported": ["read"],
        }
        self.metadata = {
            "issuer": self.url,
            **{
                f"{name}_endpoint": f"{self.url}/{name}"
                for name in ("authorization", "token", "registration")
            },
            "code_challenge_methods_supported": ["S256"],
        }
        mcp.guard = self._guard

    def kinds(self):
        return [grant["grant_type"] for grant in self.grants]

    def _guard(self, request):
        if request.path == "/about":
            return self.about
        where = f'resource_metadata="http://{request.headers["Host"]}/about"'
        given = request.headers.get("Authorization", "")
        scope = self.access.get(given.removeprefix("Bearer "))
        if scope is None:
            return Reply(f"bad token {given}", 401, {"WWW-Authenticate": f'Basic realm="x", Bearer {where}'})
        needed = self.needs.get(request.body and request.json.get("method"))
        if needed and needed not in scope.split():
            challenge = f'Bearer error="insufficient_scope", scope="{needed}", {where}'
            return Reply("no", 403, {"WWW-Authenticate": challenge})
        return None

    def _route(self, request):
        path, _, query = request.path.partition("?")
        if path in self.on:
            return self.on[path]
        if path == "/.well-known/oauth-authorization-server":
            return self.metadata
        if path == "/registration":
            return Reply({"client_id": "registered"}, 201)
        if path == "/authorization":
            asked, code = dict(parse_qsl(query)), secrets.token_hex(8)
            self.logins.append(asked)
            self.codes[code] = asked
            answer = urlencode({"code": code, "state": asked["state"], **self.redirect})
            return Reply(b"", 302, {"Location": f"{asked['redirect_uri']}?{answer}"})
        return self.token(request) if path == "/token" else Reply(b"", 404)

    def token(self, request):
        form = dict(parse_qsl(request.body.decode()))
        if basic := request.headers.get("Authorization"):
            form["basic"] = [*map(unquote, base64.b64decode(basic.split()[1]).decode().split(":"))]
        self.grants.append(form)
        scope = self._scope(form)
        if scope is None or form["resource"] != self.about["resource"]:
            return Reply({"error": "invalid_grant", "error_description": f"not {form}"}, 400)
        answer = {"access_token": f"at-{secrets.token_hex(8)}", "expires_in": self.lifetime_s}
        self.access[answer["access_token"]] = scope
        if form["grant_type"] == "authorization_code" or ("refresh_token" in form and self.rotates):
            self.refresh.pop(form.get("refresh_token"), None)
            answer["refresh_token"] = f"rt-{secrets.token_hex(8)}"
            self.refresh[answer["refresh_token"]] = scope
        return answer

    def _scope(self, form):
        if form["grant_type"] == "refresh_token":
            return self.refresh.get(form["refresh_token"])
        if form["grant_type"] == "client_credentials":
            secret = form.get("client_secret") or form["basic"][1]
            return form.get("scope", "") if secret == "p:ss w+rd" else None
        asked = self.codes.pop(form["code"])
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
        fits = proof.rstrip("=") == asked["code_challenge"] and form["redirect_uri"] == asked["redirect_uri"]
        return asked.get("scope", "") if fits else None
