"""Which credential goes where, and that none comes back in an error."""

import base64
import html
import json
import socket
from urllib.parse import quote

import pytest
import requests

from ezai_lite import ConfigError, ProviderError
from ezai_lite.providers import Anthropic, Gemini, Ollama, OpenAI, resolve
from tests.providers.dialects import ANTHROPIC, GEMINI, KEY, ask
from tests.server import Reply, Server, chat, error
from tests.support import free_port

SECRET = "Zq7/rT9+uW2&xY4=kLm0pQ8s"
SPELLINGS = [
    SECRET,
    SECRET.replace("/", "\\/"),
    json.dumps(SECRET.replace("/", "\\/")),
    "".join(f"\\u{ord(char):04X}" for char in SECRET),
    quote(SECRET, safe=""),
    quote(quote(SECRET, safe=""), safe=""),
    html.escape(SECRET).replace("/", "&#x2F;"),
    base64.b64encode(SECRET.encode()).decode(),
    SECRET[:20] + "...",
]


def signed(sign):
    session = requests.Session()
    session.auth = sign
    return session


def with_header(name, value):
    def sign(request):
        request.headers[name] = value
        return request

    return signed(sign)


def with_query(request):
    request.url += f"?sig={quote(SECRET, safe='')}"
    return request


WAYS = {
    "api_key": lambda url: {"api_key": SECRET},
    "header": lambda url: {"headers": {"X-Client-Secret": SECRET}},
    "cookie": lambda url: {"headers": {"Cookie": f"sid={SECRET}; lang=en"}},
    "query": lambda url: {"base_url": f"{url}?api-version=2024-10-21&key={quote(SECRET, safe='')}"},
    "login": lambda url: {"base_url": url.replace("//", f"//ada:{quote(SECRET, safe='')}@")},
    "session.auth": lambda url: {"session": with_header("Authorization", f"Bearer {SECRET}")},
    "session.auth, any header": lambda url: {"session": with_header("X-Badge", SECRET)},
    "session.auth, basic": lambda url: {"session": signed(("ada", SECRET))},
    "session.auth, query": lambda url: {"session": signed(with_query)},
}


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("way", WAYS)
def test_no_secret_of_the_request_is_in_an_error_in_any_spelling(way, status):
    with Server(Reply(" | ".join([*SPELLINGS, "2024-10-21"]), status)) as server:
        provider = OpenAI(**{"base_url": server.url, "max_retries": 0, **WAYS[way](server.url)})
        with pytest.raises(ProviderError) as raised:
            ask(provider)
    said = str(raised.value)
    assert said.count("[redacted]") == len(SPELLINGS) and "Zq7" not in said and "2024-10-21" in said


def test_a_key_in_the_address_is_not_in_a_connection_error():
    with pytest.raises(ProviderError, match="cannot connect") as raised:
        ask(OpenAI(base_url=f"http://127.0.0.1:{free_port()}?key={KEY}", max_retries=0))
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        (lambda url: {"headers": {"api-key": "their-own"}}, False),
        (lambda url: {"headers": {"X-API-Key": "their-own"}}, False),
        (lambda url: {"base_url": f"{url}?api-key=their-own"}, False),
        (lambda url: {"session": with_header("api-key", "their-own")}, False),
        (lambda url: {"headers": {"Helicone-Auth": "a gateway's"}}, True),
        (lambda url: {}, True),
    ],
)
def test_the_variables_key_stays_home_when_the_caller_brings_a_credential(options, sent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with Server(chat("ok")) as server:
        ask(OpenAI(**{"base_url": server.url, **options(server.url)}))
    assert (KEY in str(server.requests[0].headers)) == sent


def test_an_empty_api_key_warns_as_it_falls_back(monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with Server(chat("ok")) as server:
        ask(OpenAI(base_url=server.url, api_key=""))
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "OPENAI_API_KEY is sent to 127.0.0.1" in caplog.text and KEY not in caplog.text


@pytest.mark.parametrize("ending", ["", "/", "/v1beta"])
def test_googles_variable_for_a_gateway_is_read(ending, monkeypatch):
    with Server(GEMINI.turn) as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"{server.url}/google{ending}")
        provider = Gemini()
        assert not provider.official
        ask(provider)
    assert server.requests[0].path == "/google/v1beta/models/m:generateContent"


def test_anthropics_token_goes_as_a_bearer_unless_there_is_a_key(monkeypatch):
    with Server(then=ANTHROPIC.turn) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "a-token")
        ask(resolve()[0])
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        ask(Anthropic())
    sent = [(request.headers["Authorization"], request.headers["x-api-key"]) for request in server.requests]
    assert sent == [("Bearer a-token", None), (None, KEY)]


@pytest.mark.parametrize("listening", [True, False])
def test_an_error_names_the_proxy_and_not_its_password(listening, monkeypatch):
    with Server(error(502, "Bad gateway for hunter22")) as proxy, Server() as ollama:
        address = proxy.url[7:] if listening else f"127.0.0.1:{free_port()}"
        monkeypatch.setenv("http_proxy", f"http://ada:hunter22@{address}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(ProviderError, match=f"the proxy {address}.*NO_PROXY") as raised:
            ask(Ollama(base_url=ollama.url, max_retries=0))
    assert "hunter22" not in str(raised.value) and "ollama serve" not in str(raised.value)


def test_a_proxy_address_that_cannot_be_read_is_an_error_without_its_password(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://ada:hunter22@[::1")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Server() as server, pytest.raises(ConfigError) as raised:
        ask(OpenAI(base_url=server.url))
    assert "hunter22" not in str(raised.value)


def test_a_connection_is_kept_alive_through_a_long_silence(monkeypatch):
    opened, connect = [], socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda sock, to: opened.append(sock) or connect(sock, to))
    with Server(ANTHROPIC.turn) as server:
        provider = ANTHROPIC.provider(server)
        ask(provider)
        assert opened[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        if hasattr(socket, "TCP_KEEPIDLE"):
            assert opened[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 60
