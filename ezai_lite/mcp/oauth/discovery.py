"""Finding out who issues a server's tokens, and talking to that issuer.

Every address here is the server's word, so each must be HTTPS, and none is followed through a redirect.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from ...core import bounded_json
from ...core.errors import MCPError
from ...core.stop import Stop
from ...core.tuples import NamedTuple
from ...transport.adapter import Session
from ..config import Http
from ..protocol import Json, Unsent
from ..web import Headers, beginning, exchange, origin_of

MAX_DOCUMENT_BYTES = 1_000_000


class LoginFailed(Unsent):
    """No token could be had. `code` is OAuth's word for the reason, if the issuer gave one."""

    def __init__(self, why: str, code: object = None) -> None:
        super().__init__(f"cannot be logged in to: {why}")
        self.code = code


class Issuer(NamedTuple):
    """An authorization server and its metadata, with the `resource` and `scopes` of the MCP server."""

    name: str
    metadata: Json
    resource: str
    scopes: list[str]

    def offers(self, key: str) -> list[str]:
        return words(self.metadata.get(key))


def read_challenge(header: str) -> dict[str, str]:
    """The parameters of a WWW-Authenticate header, from its Bearer challenge on."""
    bearer = re.split(r"(?i)(?:^|,)\s*bearer\s", header, maxsplit=1)[-1]
    pairs = re.findall(r'\b(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))', bearer)
    return {name.lower(): quoted or bare for name, quoted, bare in reversed(pairs)}


def discover(server: Http, challenge: dict[str, str], wanted: str | None, stop: Stop) -> Issuer:
    """The server's first issuer, or the `wanted` one."""
    origin, path = origin_of(secure(server, server.url, "url")), urlsplit(server.url).path
    well_known = f"{origin}/.well-known/oauth-protected-resource"
    places = [challenge.get("resource_metadata"), well_known + path.rstrip("/"), well_known]
    about = _first_document(server, filter(None, places), stop)
    if about is None:  # under the revision 2025-03-26, a server was its own issuer
        about = {"resource": origin + path, "authorization_servers": [origin]}
    resource = secure(server, about.get("resource"), "resource")
    covered = urlsplit(resource).path.rstrip("/") + "/"
    if origin_of(resource) != origin or not f"{path}/".startswith(covered):
        raise LoginFailed(f"its metadata is about another server, {resource}")
    named = words(about.get("authorization_servers"))
    if wanted and wanted not in named:
        raise LoginFailed(f"it names the issuers {named}, not {wanted!r}; if that is right, set issuer")
    name = secure(server, wanted or next(iter(named), None), "issuer")
    return Issuer(name, _metadata(server, name, stop), resource, words(about.get("scopes_supported")))


def secure(server: Http, url: object, what: str) -> str:
    """`url`, if secrets may be sent there. Only a server on this machine may point at this machine."""
    if isinstance(url, str) and re.fullmatch(r"[!-\[\]-~]+", url):
        with suppress(ValueError):
            parts = urlsplit(url)
            if _is_loopback(url):
                allowed = _is_loopback(server.url) and parts.scheme in ("http", "https")
            else:
                allowed = parts.scheme == "https" and bool(parts.hostname)
            if allowed:
                return url
    raise LoginFailed(f"its {what} is missing or is not a public https address")


def fetch(url: str, headers: Headers, body: bytes | None, stop: Stop) -> tuple[int, Json]:
    """The status and the JSON object of a GET, or with a `body` of a POST. Any other answer is `{}`."""
    verb, headers = "GET" if body is None else "POST", {"Accept": "application/json", **headers}
    try:
        with Session() as pool, exchange(pool, verb, url, headers, body, stop) as (response, blocks):
            data = beginning(blocks, MAX_DOCUMENT_BYTES)
    except MCPError as error:
        raise LoginFailed(f"the login service {error}") from None
    with suppress(ValueError):
        if isinstance(document := bounded_json.loads(data), dict):
            return response.status_code, document
    return response.status_code, {}


def turned_down(what: str, answer: Json) -> LoginFailed:
    reason = ": ".join(str(answer[key]) for key in ("error", "error_description") if answer.get(key))
    return LoginFailed(f"{what} ({reason or 'no reason was given'})", answer.get("error"))


def words(value: object) -> list[str]:
    return [word for word in value if isinstance(word, str)] if isinstance(value, list) else []


def _metadata(server: Http, issuer: str, stop: Stop) -> Json:
    origin, path = origin_of(issuer), urlsplit(issuer).path.rstrip("/")
    places = [
        f"{origin}/.well-known/oauth-authorization-server{path}",
        f"{origin}/.well-known/openid-configuration{path}",
        f"{origin}{path}/.well-known/openid-configuration",
    ]
    metadata = _first_document(server, places, stop)
    if metadata is None:
        raise LoginFailed(
            f"{issuer} publishes no OAuth metadata; if the server takes a key, put it in headers"
        )
    # URL libraries add a slash to a bare host, so servers often spell one issuer in both ways.
    spellings = [issuer] if path else [issuer.rstrip("/"), issuer.rstrip("/") + "/"]
    if metadata.get("issuer") not in spellings:
        raise LoginFailed(f"the metadata of {issuer} is that of another issuer, {metadata.get('issuer')!r}")
    return metadata


def _first_document(server: Http, places: Iterable[str], stop: Stop) -> Json | None:
    for url in dict.fromkeys(places):
        ours = server.headers if origin_of(url) == origin_of(server.url) else {}
        status, document = fetch(secure(server, url, "metadata's address"), ours, None, stop)
        if status == 200 and ("resource" in document or "issuer" in document):
            return document
    return None


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
