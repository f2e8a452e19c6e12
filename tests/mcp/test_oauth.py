"""Logins and tokens, against an issuer on loopback. The conformance suite is in tests/live/test_mcp.py."""

import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from ezai_lite.core.errors import Cancelled, ConfigError, MCPError
from ezai_lite.core.stop import Stop
from ezai_lite.mcp import Http, OAuth, Stdio, connect_all, login, logout
from ezai_lite.mcp.oauth.discovery import read_challenge, secure
from tests.mcp.fake_issuer import FakeIssuer, browse
from tests.mcp.support import call, posix_only
from tests.server import Reply
from tests.support import free_port, wait_until

MACHINE = {"grant": "client_credentials", "client_id": "bot", "client_secret": "p:ss w+rd"}


@pytest.fixture
def issuer(bench):
    bench.http()
    return bench.cleanup.enter_context(FakeIssuer(bench.server))


@pytest.fixture
def crm(bench, issuer):
    return Http("fake", bench.server.url)


@pytest.fixture
def logged_in(bench, crm):
    login(crm, browser=browse)
    return bench.connect(crm)


def test_a_login_is_saved_privately_and_used_until_logout(bench, issuer, crm, token_dir):
    with pytest.raises(MCPError, match=r"HTTP 401 .*ezai login"):
        connect_all([crm])
    assert not issuer.requests and not token_dir.exists()
    path = Path(login(crm, browser=browse))
    assert path.parent == token_dir and issuer.logins[0]["scope"] == "read"
    if os.name == "posix":
        assert {each.stat().st_mode & 0o777 for each in token_dir.iterdir()} == {0o600}
        assert token_dir.stat().st_mode & 0o777 == 0o700
    connection = bench.connect(Http("fake", crm.url))
    assert "echo" in call(connection, "fake_echo")
    for other in (Http("other", crm.url), Http("fake", crm.url, auth=OAuth(client_id="other"))):
        with pytest.raises(MCPError, match="HTTP 401"):
            connect_all([other])
    assert [logout(crm), logout(crm)] == [True, False]
    with pytest.raises(MCPError, match="ezai login"):
        call(connection, "fake_echo")


@pytest.mark.parametrize("rotates", [True, False])
@pytest.mark.slow
def test_a_refused_token_is_refreshed_once_for_many_calls_and_each_runs_once(
    bench, issuer, logged_in, rotates
):
    issuer.rotates = rotates
    for _ in range(2):
        issuer.access.clear()
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda n: json.loads(call(logged_in, "fake_meet", n=n))["n"], range(4)))
        assert answers == [0, 1, 2, 3]
    assert issuer.kinds()[1:] == ["refresh_token"] * 2 and len(bench.seen("tools/call")) == 8


def test_a_token_near_its_end_is_refreshed_before_it_is_refused(bench, issuer, crm):
    path = Path(login(crm, browser=browse))
    connection = bench.connect(crm)
    path.write_text(json.dumps({**json.loads(path.read_text()), "renew_at": 1}))
    issuer.on["/token"] = Reply(b"", 503)
    assert "echo" in call(connection, "fake_echo")
    issuer.on.clear()
    assert "echo" in call(connection, "fake_echo") and issuer.kinds()[1:] == ["refresh_token"]


@pytest.mark.slow
def test_many_processes_spend_a_refresh_token_once(issuer, crm):
    login(crm, browser=browse)
    issuer.access.clear()
    issuer.on["/token"] = lambda request: Reply([0.3, json.dumps(issuer.token(request))])
    program = (
        f"from ezai_lite.mcp import *; server = Http('fake', {crm.url!r}, auth=OAuth())\n"
        "print(flush=True); input(); print(len(connect_all([server]).tools))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    children = [subprocess.Popen([sys.executable, "-c", program], **pipes) for _ in range(4)]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.write(b"\n")
    assert [child.communicate()[0].strip() for child in children] == [b"10"] * 4
    assert issuer.kinds() == ["authorization_code", "refresh_token"]


@pytest.mark.slow
def test_a_cancel_during_a_refresh_does_not_lose_the_rotated_token(issuer, logged_in):
    release, stop = threading.Event(), Stop()
    issuer.access.clear()
    issuer.on["/token"] = lambda request: Reply([release, json.dumps(issuer.token(request))])
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(call, logged_in, "fake_echo", stop)
        wait_until(lambda: len(issuer.grants) == 2)
        stop.set()
    assert isinstance(waiting.exception(), Cancelled)
    release.set()
    assert "echo" in call(logged_in, "fake_echo") and len(issuer.grants) == 2


def test_an_outage_keeps_the_login_and_a_revocation_asks_for_a_new_one(issuer, crm, logged_in):
    issuer.access.clear()
    issuer.on["/token"] = Reply(b"", 503)
    with pytest.raises(MCPError, match="HTTP 503") as outage:
        call(logged_in, "fake_echo")
    issuer.on.clear()
    assert "echo" in call(logged_in, "fake_echo")
    issuer.access.clear()
    issuer.refresh.clear()
    for _ in range(2):
        with pytest.raises(MCPError, match="ezai login") as revoked:
            call(logged_in, "fake_echo")
        assert "at-" not in str(revoked.value) and "may have run" not in f"{outage.value}{revoked.value}"
    assert len(issuer.grants) == 3
    login(crm, browser=browse)
    assert "echo" in call(logged_in, "fake_echo")


def test_a_scope_that_was_lacking_is_added_to_the_next_login(bench, issuer, crm, logged_in):
    issuer.needs["tools/call"] = "write"
    for _ in range(2):
        with pytest.raises(MCPError, match=r"needs the scope 'write'.*ezai login"):
            call(logged_in, "fake_echo")
    login(crm, browser=browse)
    assert "echo" in call(logged_in, "fake_echo") and len(bench.seen("tools/call")) == 1
    assert set(issuer.logins[1]["scope"].split()) == {"read", "write"}


@pytest.mark.slow
def test_with_a_browser_logins_happen_as_they_are_needed_but_not_for_ever(bench, issuer):
    connection = bench.connect(Http("fake", bench.server.sse_url, auth=OAuth(browser=browse)))
    issuer.needs["tools/call"] = "write"
    assert "echo" in call(connection, "fake_echo")
    issuer.on["/token"] = {"access_token": "useless"}
    issuer.access.clear()
    with pytest.raises(MCPError, match="HTTP 401"):
        call(connection, "fake_echo")
    assert [each["scope"] for each in issuer.logins] == ["read", "read write", "read write"]


@pytest.mark.slow
def test_a_registered_app_uses_its_port_and_its_secret_is_neither_saved_nor_moved(bench, issuer):
    port = free_port()
    auth = OAuth(client_id="app", client_secret="s3cret", callback_port=port, scopes="a b")
    server = Http("fake", bench.server.url, auth=auth)
    assert "s3cret" not in Path(login(server, browser=browse)).read_text() + repr(auth)
    assert (
        issuer.logins[0].items()
        >= {"redirect_uri": f"http://localhost:{port}/callback", "scope": "a b"}.items()
    )
    issuer.access.clear()
    assert bench.connect(server).tools and issuer.grants[1]["basic"] == ["app", "s3cret"]
    with FakeIssuer(bench.server) as another, pytest.raises(MCPError, match="set issuer"):
        login(server, browser=browse)
    assert not another.requests


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_client_credentials_need_no_person_and_no_disk(bench, issuer, token_dir, method):
    issuer.metadata["token_endpoint_auth_methods_supported"] = [method]
    connection = bench.connect(Http("fake", bench.server.url, auth=OAuth(**MACHINE)))
    issuer.access.clear()
    assert "echo" in call(connection, "fake_echo")
    assert issuer.kinds() == ["client_credentials"] * 2 and not token_dir.exists()
    with pytest.raises(MCPError, match="invalid_grant") as caught:
        connect_all([Http("fake", bench.server.url, auth=OAuth(**MACHINE | {"client_secret": "s3cret"}))])
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(("named", "own"), [("", "/"), ("/", "")])
def test_an_issuer_at_a_root_is_the_same_with_and_without_its_slash(bench, issuer, crm, named, own):
    issuer.about["authorization_servers"] = [issuer.url + named]
    issuer.metadata["issuer"] = issuer.redirect["iss"] = issuer.url + own
    login(crm, browser=browse)
    assert bench.connect(crm).tools


def test_a_client_that_must_have_a_secret_registers_to_send_it_in_the_form(issuer, crm):
    issuer.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_basic", "client_secret_post"]
    issuer.on["/registration"] = {"client_id": "registered", "client_secret": "s3cret"}
    login(crm, browser=browse)
    [asked] = [each.json for each in issuer.requests if each.path == "/registration"]
    assert asked["token_endpoint_auth_method"] == "client_secret_post"
    assert issuer.grants[0].items() >= {"client_id": "registered", "client_secret": "s3cret"}.items()


def test_a_token_function_is_asked_for_each_request_and_again_after_a_refusal(bench, issuer):
    issuer.access["fresh"], queued = "", []
    server = Http("fake", bench.server.url, auth=lambda: queued.pop() if queued else "fresh\n")
    connection = bench.connect(server)
    queued += ["stale"]
    assert "echo" in call(connection, "fake_echo")
    for tokens, complaint in (
        (["s3cret"] * 2, r"401.*Bearer \*\*\*$"),
        ([None], "must return"),
        (["a\nb"], "must"),
    ):
        queued += tokens
        with pytest.raises(MCPError, match=complaint):
            call(connection, "fake_echo")
    with pytest.raises(MCPError, match="auth function raised KeyError"):
        connect_all([Http("fake", bench.server.url, auth=lambda: {}["TOKEN"])])
    assert len(bench.seen("tools/call")) == 1 and not issuer.requests


@pytest.mark.parametrize(
    ("part", "change", "complaint"),
    [
        ("about", {"resource": "http://127.0.0.1:1/mcp"}, "about another server"),
        ("about", {"authorization_servers": "one"}, "issuer is missing"),
        ("metadata", {"issuer": "other"}, "another issuer"),
        ("metadata", {"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ("metadata", {"authorization_endpoint": "file:///nowhere"}, "authorization_endpoint is missing or"),
        ("metadata", {"registration_endpoint": None}, "give its client_id"),
        ("metadata", {"authorization_response_iss_parameter_supported": True}, "from the issuer None"),
        ("redirect", {"iss": "other"}, "from the issuer 'other'"),
        ("redirect", {"code": "", "error": "access_denied\x1b]0;"}, r"refused \(access_denied\]"),
        ("on", {"/token": {"access_token": "a\r\nb"}}, "asking for a token"),
        ("on", {"/token": Reply(b"", 307, {"Location": "/token"})}, "HTTP 307"),
    ],
)
@pytest.mark.slow
def test_a_login_that_is_not_sound_saves_nothing(issuer, crm, token_dir, part, change, complaint):
    getattr(issuer, part).update(change)
    with pytest.raises(MCPError, match=f"'fake' cannot be logged in to: .*{complaint}"):
        login(crm, browser=browse)
    assert not issuer.grants and not list(token_dir.glob("*.json"))


@pytest.mark.parametrize(
    "url",
    [
        "http://login.example",
        "https://localhost/a",
        "http://127.0.0.1",
        "https://a.example/\x1b",
        "https://[",
        7,
    ],
)
def test_a_remote_server_may_name_only_public_https_addresses(url):
    """The check alone is called; no request is made."""
    remote = Http("a", "https://mcp.example")
    assert secure(remote, "https://login.example", "issuer") == "https://login.example"
    with pytest.raises(MCPError, match="not a public https address"):
        secure(remote, url, "issuer")


@pytest.mark.slow
def test_stray_visits_to_the_callback_do_not_end_the_login(bench, issuer, crm):
    port = free_port()

    def browser(url):
        bench.cleanup.enter_context(socket.create_connection(("127.0.0.1", port)))
        for path in ("favicon.ico", "callback?code=forged&state=é"):
            assert requests.get(f"http://127.0.0.1:{port}/{path}").status_code == 400
        with pytest.raises(MCPError, match=f"port {port} cannot be opened"):
            login(server, browser=browse)
        browse(url)

    server = Http("fake", crm.url, auth=OAuth(callback_port=port))
    assert login(server, browser=browser) and issuer.kinds() == ["authorization_code"]
    with pytest.raises(MCPError, match=r"not logged in to within timeout_s=0\.1"):
        login(server, browser=lambda url: None, timeout_s=0.1)


@posix_only
def test_a_damaged_file_or_an_unusable_folder_is_explained(issuer, crm, tmp_path):
    path = Path(login(crm, browser=browse))
    for damage in ("", "[]", '{"renew_at": "soon"}'):
        path.write_text(damage)
        with pytest.raises(MCPError, match="ezai login"):
            connect_all([crm])
    with pytest.raises(MCPError, match="set EZAI_TOKEN_DIR"):
        login(Http("fake", crm.url, auth=OAuth(token_dir=path / "inside")), browser=browse)
    assert len(issuer.logins) == 1


def test_a_challenge_is_read_in_each_spelling():
    header = 'Basic scope="no", bearer Error=insufficient_scope,scope = "a, b=c", DPoP scope="no"'
    assert read_challenge(header) == {"error": "insufficient_scope", "scope": "a, b=c"}


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: OAuth(grant="password"), "use authorization_code or"),
        (lambda: OAuth(grant="client_credentials", client_id="a"), "needs client_id and client_secret"),
        (lambda: OAuth(callback_port="n/a"), "port's number"),
        (lambda: Http("a", "http://127.0.0.1", auth="s3cret"), "goes in headers"),
        (lambda: Http("a", "http://127.0.0.1", auth=OAuth(), headers={"authorization": "x"}), "keep one"),
        (lambda: login(Stdio("a", "x")), "with a url"),
        (lambda: login(Http("a", "http://127.0.0.1", auth=str)), "remove that"),
    ],
)
def test_a_mistake_in_the_settings_is_named(make, complaint):
    with pytest.raises(ConfigError, match=complaint):
        make()


@pytest.mark.slow
def test_a_plain_connection_imports_no_code_for_logins_lists_or_the_older_transport(bench):
    program = (
        "import sys; from ezai_lite.mcp import Http, connect_all\n"
        f"connect_all([Http('a', {bench.http().url!r})])\n"
        "print([name for name in sys.modules if name.endswith(('.oauth', 'mcp.sse', 'mcp.lists'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
