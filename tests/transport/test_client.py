"""Connections: reuse, threads, forks, limits, the environment, and stopping."""

import gzip
import os
import pickle
import signal
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
import trustme

from ezai_lite.core.completion import Request
from ezai_lite.core.errors import Cancelled, ConfigError, LimitExceeded, ProviderError
from ezai_lite.core.messages import Message
from ezai_lite.providers import OpenAI
from ezai_lite.transport import client
from tests.providers.dialects import CHAT, KEY, ask
from tests.server import HANG, Reply, Server, chat, chunk, error, sse

HELLO = Request("m", [Message.user("Hi")])
STALLS = {
    "before the headers": HANG,
    "in the body": sse(chunk("a"), HANG),
    "dripping": sse(*[": alive\n\n", 0.005] * 20_000),
    "in a retry wait": error(429, headers={"retry-after": "100"}),
}


@pytest.fixture(params=[False, True], ids=["plain", "watched"])
def cancel(request):
    return threading.Event() if request.param else None


@pytest.fixture
def patient(monkeypatch):
    """On a loaded machine the server may take long to end a stream's body."""
    monkeypatch.setattr(client, "LINGER_S", 30)


def test_one_connection_serves_whole_replies_streams_and_errors(cancel, patient):
    with Server(error(500, headers={"retry-after": "0"}), then=chat("ok")) as server:
        provider = CHAT.provider(server)
        for stream in (False, True, True, False):
            assert ask(provider, stream=stream, cancel=cancel).text == "ok"
    assert len({request.port for request in server.requests}) == 1


def test_a_used_provider_can_be_sent_to_another_process():
    with Server(then=chat("ok")) as server:
        provider = CHAT.provider(server)
        ask(provider)
        assert ask(pickle.loads(pickle.dumps(provider))).text == "ok"


def test_a_stream_ends_at_its_marker_though_the_server_stays(cancel):
    with Server(sse(chunk("ok"), "[DONE]", HANG)) as server:
        assert ask(CHAT.provider(server), stream=True, cancel=cancel).text == "ok"
        assert server.requests[0].left.wait(30)


@pytest.mark.parametrize("session", [None, requests.Session], ids=["ours", "theirs"])
def test_closing_a_stream_early_closes_its_connection(cancel, session):
    with Server(sse(chunk("a"), HANG)) as server:
        pieces = CHAT.provider(server, session=session and session()).stream(HELLO._replace(cancel=cancel))
        next(pieces)
        pieces.close()
        assert server.requests[0].left.wait(30)


def test_a_hundred_calls_at_once_keep_their_connections():
    together = threading.Barrier(100, timeout=60)

    def echo(request):
        together.wait()
        return chat(request.json["messages"][0]["content"])

    with Server(then=echo) as server, ThreadPoolExecutor(100) as pool:
        provider, texts = CHAT.provider(server), [str(n) for n in range(100)]
        for _ in range(2):
            assert list(pool.map(lambda text: ask(provider, text).text, texts)) == texts
    assert len({request.port for request in server.requests}) == 100


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("session", [None, requests.Session], ids=["ours", "theirs"])
def test_a_forked_child_opens_its_own_connection(session):
    with Server(then=chat("ok")) as server:
        provider = CHAT.provider(server, session=session and session())
        ask(provider)
        if (pid := os.fork()) == 0:
            try:
                ask(provider)
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        ask(provider)
    first, child, last = (request.port for request in server.requests)
    assert first == last != child


@pytest.mark.parametrize("stall", STALLS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_cancel_interrupts_any_wait_and_closes_the_connection(stall, stream):
    cancel = threading.Event()
    with Server(STALLS[stall]) as server, ThreadPoolExecutor(1) as pool:
        call = pool.submit(ask, CHAT.provider(server), stream=stream, cancel=cancel)
        request = server.wait_for()
        time.sleep(0.02)
        cancel.set()
        assert isinstance(call.exception(30), Cancelled)
        assert "retry" in stall or request.left.wait(30)


@pytest.mark.parametrize("stall", STALLS)
def test_a_deadline_interrupts_any_wait(stall):
    with Server(STALLS[stall]) as server, pytest.raises(LimitExceeded) as raised:
        ask(CHAT.provider(server), stream=True, deadline=time.monotonic() + 0.05)
    assert raised.value.limit == "timeout_s"


def test_a_request_cancelled_while_connecting_is_never_sent(monkeypatch):
    cancel, release, resolve = threading.Event(), threading.Event(), socket.getaddrinfo

    def slow_lookup(*args):
        cancel.set()
        release.wait(30)
        return resolve(*args)

    with Server(chat("ok")) as server:
        monkeypatch.setattr(socket, "getaddrinfo", slow_lookup)
        with pytest.raises(Cancelled):
            ask(CHAT.provider(server), cancel=cancel)
        readers = [thread for thread in threading.enumerate() if thread.name == "ezai-reader"]
        release.set()
        for reader in readers:
            reader.join(30)
        assert readers and not server.requests


def test_a_thread_is_used_only_to_watch_and_only_if_there_is_one(cancel, monkeypatch):
    caller, start, attempts = threading.current_thread(), threading.Thread.start, []

    def refuse(thread):
        if threading.current_thread() is not caller:
            return start(thread)
        attempts.append(thread)
        raise RuntimeError("can't start new thread")

    with Server(chat("ok")) as server:
        monkeypatch.setattr(threading.Thread, "start", refuse)
        assert ask(CHAT.provider(server), cancel=cancel).text == "ok"
    assert len(attempts) == (cancel is not None)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("stall", ["before the headers", "in the body", "in a retry wait"])
def test_ctrl_c_reaches_the_caller_in_any_wait(stall, cancel):
    def interrupt():
        server.wait_for()
        time.sleep(0.03)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with Server(STALLS[stall]) as server:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            ask(CHAT.provider(server), cancel=cancel)
        assert "retry" in stall or server.requests[0].left.wait(30)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(iter(lambda: " " * 9000, None)),
        Reply(gzip.compress(b" " * 900_000), headers={"Content-Encoding": "gzip"}),
    ],
    ids=["endless", "compressed"],
)
def test_an_oversized_reply_is_refused(reply, monkeypatch):
    monkeypatch.setattr(client, "MAX_BODY_BYTES", 100_000)
    with Server(reply) as server, pytest.raises(ProviderError, match="limit of 100,000 bytes"):
        ask(CHAT.provider(server))


def test_a_redirect_is_reported_and_not_followed():
    with Server() as other, Server(Reply(b"", 307, {"Location": other.url})) as server:
        with pytest.raises(ProviderError, match=f"redirect to {other.url}"):
            ask(CHAT.provider(server))
        assert not other.requests


def test_netrc_does_not_replace_the_key(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with Server(chat("ok")) as server:
        ask(CHAT.provider(server))
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_a_base_url_keeps_its_path_query_and_login():
    with Server(chat("ok")) as server:
        provider = OpenAI(base_url=server.url.replace("//", "//me:hunter22@") + "/v1/?api-version=1")
        ask(provider)
    assert server.requests[0].path == "/v1/chat/completions?api-version=1"
    assert server.requests[0].headers["Authorization"] == "Basic bWU6aHVudGVyMjI="
    assert "hunter22" not in repr(provider)


def test_a_callers_session_keeps_its_headers_auth_and_hooks():
    def sign(request):
        request.headers["X-Signed"] = str(len(request.body))
        return request

    session, seen = requests.Session(), []
    session.headers["X-Team"], session.auth = "blue", sign
    session.hooks["response"].append(lambda response, **_: seen.append(response.content))
    with Server(then=chat("ok")) as server:
        provider = CHAT.provider(server, session=session)
        assert ask(provider).text == ask(provider, "Hello", stream=True).text == "ok"
    assert len(seen) == 2
    for request in server.requests:
        assert (request.headers["X-Team"], request.headers["X-Signed"]) == ("blue", str(len(request.body)))


def test_the_proxy_in_the_environment_is_used(monkeypatch, cancel):
    with Server() as origin, Server(chat("ok")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")
        assert ask(CHAT.provider(origin), cancel=cancel).text == "ok"
    assert proxy.requests[0].path == f"{origin.url}/chat/completions"


def test_a_proxy_without_a_host_is_named_without_its_password(monkeypatch):
    for name, value in ("no_proxy", ""), ("NO_PROXY", ""), ("http_proxy", "http://me:hunter2@"):
        monkeypatch.setenv(name, value)
    with Server() as origin, pytest.raises(ConfigError, match="proxy's address names no host") as raised:
        ask(CHAT.provider(origin))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_tls_is_verified_against_the_ca_in_the_environment(variable, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    with Server(chat("ok"), HANG, tls=context) as server:
        with pytest.raises(ProviderError, match=r"not trusted.*REQUESTS_CA_BUNDLE") as raised:
            ask(CHAT.provider(server))
        assert not raised.value.retryable
        monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
        with pytest.raises(ConfigError, match=r"ca\.pem"):
            ask(CHAT.provider(server))
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        with pytest.raises(ProviderError, match="not trusted"):
            ask(OpenAI(base_url=server.url.replace("127.0.0.1", "localhost")))
        assert ask(CHAT.provider(server), stream=True).text == "ok"
        cancel = threading.Event()
        threading.Thread(target=lambda: (server.wait_for(2), cancel.set())).start()
        with pytest.raises(Cancelled):
            ask(CHAT.provider(server), cancel=cancel)
        assert server.requests[1].left.wait(30)


def test_providers_share_a_loaded_bundle_until_its_file_changes(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    bundle, loads, load = tmp_path / "ca.pem", [], ssl.SSLContext.load_verify_locations
    authority.cert_pem.write_to_path(bundle)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(bundle))
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *a, **k: loads.append(load(*a, **k)))
    with Server(then=chat("ok"), tls=context) as server:
        for _ in range(2):
            ask(CHAT.provider(server))
        assert len(loads) == 1
        trustme.CA().cert_pem.write_to_path(bundle)
        os.utime(bundle, (1, 1))  # a file system's clock may be too coarse to show the change
        with pytest.raises(ProviderError, match="not trusted"):
            ask(CHAT.provider(server))
