"""A server on the official Python SDK that is its own issuer, and whose refresh tokens work once."""

import os
import secrets

from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken

PORT = int(os.environ["PORT"])
ORIGIN = f"http://127.0.0.1:{PORT}"
clients, codes, access, refresh, spent = {}, {}, {}, {}, []


class Provider:
    async def get_client(self, client_id):
        return clients.get(client_id)

    async def register_client(self, client_info):
        clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code, asked = secrets.token_hex(), {**params.model_dump(exclude={"state"}), "scopes": []}
        codes[code] = AuthorizationCode(code=code, expires_at=2e10, client_id=client.client_id, **asked)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return issue(codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        spent.append(refresh.pop(refresh_token.token))
        return issue(refresh_token)

    async def load_access_token(self, token):
        return access.get(token)


def issue(grant):
    token, renewal = secrets.token_hex(), secrets.token_hex()
    about = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
    access[token] = AccessToken(token=token, **about)
    refresh[renewal] = RefreshToken(token=renewal, **about)
    return OAuthToken(access_token=token, refresh_token=renewal, expires_in=3600)


def expire() -> int:
    """End every access token, and say how many refresh tokens have been spent."""
    access.clear()
    return len(spent)


settings = AuthSettings(
    issuer_url=ORIGIN,
    resource_server_url=f"{ORIGIN}/mcp",
    validate_token_resource=True,
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = MCPServer("vault", auth_server_provider=Provider(), auth=settings)
server.add_tool(expire)
server.run("streamable-http", host="127.0.0.1", port=PORT)
