"""The built-in tools. No test here can reach anything but its own loopback server."""

import json
import socket
import ssl
import threading
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from ezai_lite import ToolError
from ezai_lite.tools import as_tool, render
from ezai_lite.tools.builtin import add, current_time, http_get, web
from tests.server import Reply, Server

OURS, INNER = "127.0.0.1", "127.0.0.2"
OK = b"HTTP/1.1 200 OK\r\n"


@pytest.fixture
def tls(request):
    return ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if getattr(request, "param", False) else None


@pytest.fixture(autouse=True)
def site(monkeypatch, tls):
    """A server, a stub resolver, and a fence that stops any connection to another address."""
    replies = []
    server = Server(then=lambda request: Reply(replies.pop(0), status=None), tls=tls)
    port, lookups, connect = server.address[1], [], socket.socket.connect
    hosts = {"site.test": [OURS], "inner.test": [INNER], "both.test": [OURS, INNER], "other.test": [OURS]}

    def resolve(host, *args, **kwargs):
        lookups.append(host)
        if host not in hosts:
            raise socket.gaierror("no such host")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, port)) for address in hosts[host]]

    def fence(sock, address):
        assert address == (OURS, port), "the guard let a connection through"
        return connect(sock, address)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", fence)
    monkeypatch.setattr(socket.socket, "connect_ex", fence)
    with server:
        yield SimpleNamespace(lookups=lookups, requests=server.requests, replies=replies)


@pytest.fixture
def public(site, monkeypatch):
    """The same site, counted as the only public address."""
    monkeypatch.setattr(web, "is_public", lambda address: address == OURS)
    return site


def redirect(location):
    return f"HTTP/1.1 302 Found\r\nLocation: {location}\r\n\r\n".encode()


def test_add_is_exact():
    made = as_tool(add)
    assert made.parameters["properties"] == {"a": {"type": "number"}, "b": {"type": "number"}}
    sums = [
        render(made.invoke(made.bind({"a": a, "b": b})))[0] for a, b in [(2, "3"), (0.1, 0.2), (2**60, 1)]
    ]
    assert sums == ["5", "0.3", str(2**60 + 1)]


def test_current_time_is_now_in_the_zone_asked_for():
    before = datetime.now(timezone.utc).replace(microsecond=0)
    assert before <= datetime.fromisoformat(current_time()) <= datetime.now(timezone.utc)
    assert datetime.fromisoformat(current_time("Asia/Tokyo")).utcoffset() == timedelta(hours=9)
    for zone in ("Mars/Base", "../x", "Europe", "a\0", "a" * 5000):
        with pytest.raises(ToolError, match="no time zone"):
            current_time(zone)


def test_only_public_addresses_count_as_public():
    inner = """0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 169.254.0.1 172.16.0.1 192.0.0.100 192.168.0.1 198.18.0.1
        224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1
        2002:a00:1:: fc00::1 fe80::1%1 fec0::1 ff0e::1"""
    assert not [address for address in inner.split() if web.is_public(address)]
    assert all(map(web.is_public, ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"]))


def test_a_name_that_resolves_to_loopback_is_refused(site):
    with pytest.raises(ToolError, match="not a public address"):
        http_get("http://site.test/")
    assert not site.requests


def test_a_page_is_fetched_with_one_lookup_and_no_proxy(public, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://inner.test")
    public.replies.append(OK + b"Content-Type: text/html; charset=latin-1\r\n\r\ncaf\xe9")
    assert http_get("http://site.test/é b?q=1#part") == "café"
    [got] = public.requests
    assert (got.path, got.headers["Host"], public.lookups) == ("/%C3%A9%20b?q=1", "site.test", ["site.test"])


@pytest.mark.parametrize(
    "url",
    ["http://inner.test/", "http://both.test/", "ftp://site.test/", "file:///x", "http://a:b@site.test/"],
)
def test_what_is_refused_directly_is_refused_after_a_redirect(public, url):
    public.replies.append(redirect(url))
    for start in (url, "http://site.test/"):
        with pytest.raises(ToolError, match="refused"):
            http_get(start)
    assert len(public.requests) == 1


def test_redirects_are_followed_up_to_a_limit(public):
    public.replies += [redirect("/é"), OK + b"\r\nhere", *[redirect("/again")] * 6]
    assert http_get("http://site.test/") == "here"
    assert public.requests[1].path == "/%C3%A9"
    with pytest.raises(ToolError, match="5 redirects"):
        http_get("http://site.test/")


def test_an_endless_body_is_cut(public):
    def endless():
        yield OK + b"\r\n"
        while True:
            yield b"x" * 65536

    public.replies.append(endless())
    assert (
        http_get("http://site.test/")[web.MAX_BYTES :] == "\n[truncated: the page was cut at 1,000,000 bytes]"
    )


@pytest.mark.parametrize("start", [OK + b"X: ", OK + b"\r\n"])
def test_a_slow_drip_meets_the_deadline(public, monkeypatch, start):
    def drip():
        yield start
        while not threading.Event().wait(0.01):
            yield b"x"

    monkeypatch.setattr(web, "TIMEOUT_S", 0.2)
    public.replies.append(drip())
    with pytest.raises(ToolError, match=r"within 0\.2 s"):
        http_get("http://site.test/")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (b"HTTP/1.1 404 Not Found\r\n\r\nno page", "HTTP 404: no page"),
        (OK + b"Content-Type: image/png\r\n\r\n\x89PNG\0", "image/png"),
        (OK + b"Content-Encoding: gzip\r\n\r\nabc", "not plain text"),
        (OK + b"Content-Length: 9\r\n\r\nabc", "IncompleteRead"),
        (b"nonsense\r\n", "BadStatusLine"),
    ],
)
def test_a_bad_answer_is_named(public, reply, words):
    public.replies.append(reply)
    with pytest.raises(ToolError, match=words):
        http_get("http://site.test/")


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
@pytest.mark.parametrize("tls", [True], indirect=True)
def test_https_checks_the_certificate_against_the_name(public, monkeypatch, tmp_path, variable, tls):
    authority = trustme.CA()
    authority.issue_cert("site.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    monkeypatch.delenv("CURL_CA_BUNDLE", raising=False)
    monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    public.replies.append(OK + b'Content-Length: 8\r\n\r\n{"a": 1}')
    assert json.loads(http_get("https://site.test/")) == {"a": 1}
    with pytest.raises(ToolError, match="CERTIFICATE_VERIFY_FAILED"):
        http_get("https://other.test/")


@given(
    st.lists(st.sampled_from(["http://", "site.test", *":/[]@%.9 \r\n\0é\ud800"]), max_size=8).map("".join)
)
def test_any_url_fails_only_with_a_tool_error(url):
    with pytest.raises(ToolError):
        http_get("http://" + url)
