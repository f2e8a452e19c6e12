import gc
import itertools
import json
import os
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from urllib3 import HTTPConnectionPool

from ezai_lite.core.errors import Cancelled, MCPError
from ezai_lite.core.stop import Stop
from ezai_lite.mcp import Http, connect_all
from tests.mcp.fake import LEGACY, MODERN
from tests.mcp.fake_http import event
from tests.mcp.support import call
from tests.server import HANG, Reply
from tests.support import wait_until

DONE = {"result": {"content": [{"type": "text", "text": "done"}]}}


def marked(header, kind="string"):
    return {"type": kind, "x-mcp-header": header}


def modern_tool(**properties):
    return {"version": MODERN, "tools": [{"name": "é", "inputSchema": {"properties": properties}}]}


@pytest.mark.parametrize("sse", [True, False])
def test_a_legacy_session_carries_its_id_version_and_our_headers_and_is_deleted(bench, sse):
    with connect_all([bench.http(fake={"sse": sse}, headers={"Authorization": "Bearer t"})]) as connection:
        assert "Å" in call(connection, "fake_echo", text="Å")
    _, initialize, *rest = bench.seen()
    assert not {"Mcp-Session-Id", "MCP-Protocol-Version"} & initialize["headers"].keys()
    assert [rest[0]["method"], rest[-1]["method"]] == ["notifications/initialized", "DELETE"]
    (session,) = bench.server.sessions
    expected = {"Mcp-Session-Id": session, "MCP-Protocol-Version": LEGACY, "Authorization": "Bearer t"}
    assert all(message["headers"].items() >= expected.items() for message in rest)


@pytest.mark.parametrize("status", [404, 400])
def test_an_expired_session_is_renewed_once_for_many_calls(bench, status):
    connection = bench.connect(bench.http(fake={"expired": status}))
    bench.server.sessions.clear()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: json.loads(call(connection, "fake_meet", n=n))["n"], range(4)))
    assert answers == [0, 1, 2, 3] and len(bench.seen("initialize")) == 2


def test_a_call_that_was_about_to_leave_joins_the_renewal(bench, monkeypatch):
    def overtaken(pool, *args, **options):
        monkeypatch.undo()
        call(connection, "fake_echo")
        return pool.urlopen(*args, **options)

    connection = bench.connect(bench.http())
    bench.server.sessions.clear()
    monkeypatch.setattr(HTTPConnectionPool, "urlopen", overtaken)
    assert "late" in call(connection, "fake_echo", who="late")


def test_a_session_that_expires_every_time_is_not_renewed_for_ever(bench):
    connection = bench.connect(bench.http())
    bench.server.on["tools/call"] = lambda handler, _: handler.begin(404)
    with pytest.raises(MCPError, match="ended the session"):
        call(connection, "fake_echo")
    assert len(bench.seen("tools/call")) == 2


@pytest.mark.parametrize(
    ("status", "complaint"),
    [(401, "401.*ezai login.*Bearer "), (403, "403"), (429, "429"), (503, "503")],
)
def test_a_refusal_is_reported_as_what_it_is_without_the_token(bench, status, complaint):
    server = bench.http(headers={"Authorization": "Bearer s3cret"})
    bench.server.guard = lambda request: Reply("not s3cret", status)
    with pytest.raises(MCPError, match=f"'fake' answered HTTP {complaint}") as caught:
        connect_all([server])
    assert "not ***" in str(caught.value) and len(bench.server.requests) == (2 if status == 503 else 1)


def test_a_wrong_path_gets_a_hint(bench):
    server = bench.http()
    bench.server.on["initialize"] = lambda handler, _: handler.begin(405)
    with pytest.raises(MCPError, match=r"HTTP 405.*streamable HTTP"):
        connect_all([server])


def test_an_unreachable_server_is_named_without_its_path_and_the_call_did_not_run(bench):
    connection = bench.connect(Http("fake", bench.http().url + "/s3cret"))
    bench.server.stop()
    with pytest.raises(MCPError, match=r"'fake' cannot be reached at http://127\.0\.0\.1") as caught:
        call(connection, "fake_echo")
    assert "s3cret" not in str(caught.value) and "may have run" not in str(caught.value)


def test_a_redirect_is_followed_within_the_origin_only(bench):
    bench.http()
    elsewhere = bench.server
    connection = bench.connect(bench.http(headers={"X-Key": "s3cret"}))

    def add_slash(handler, message):
        if handler.path == "/mcp":
            return handler.begin(307, Location="/mcp/")
        return handler.whole(200, {"id": message["id"], **DONE})

    bench.server.on["tools/call"] = add_slash
    assert call(connection, "fake_echo") == "done"
    bench.server.on["tools/call"] = lambda handler, _: handler.begin(307, Location=elsewhere.url)
    with pytest.raises(MCPError, match="redirect"):
        call(connection, "fake_echo")
    assert len(bench.seen("tools/call")) == 3


@pytest.mark.parametrize("version", [LEGACY, pytest.param(MODERN, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "misbehave",
    [
        lambda handler, _: None,
        lambda handler, _: handler.begin(body=b": about to crash\n\n"),
        lambda handler, _: handler.begin(body=b"data: {oops\n\n"),
        lambda handler, _: handler.begin(kind="text/html", body=b"<html>"),
        lambda handler, _: handler.begin(kind="application/json", body=b"{", Content_Length="99"),
        lambda handler, _: handler.whole(200, {"id": "another", **DONE}),
        lambda handler, _: handler.begin(502),
    ],
    ids=["hang-up", "cut stream", "bad event", "page", "cut body", "wrong id", "gateway"],
)
def test_a_broken_answer_may_have_run_and_is_not_replayed(bench, version, misbehave):
    connection = bench.connect(bench.http(fake={"version": version}))
    bench.server.on["tools/call"] = misbehave
    with pytest.raises(MCPError, match=r"'fake' .*The call may have run"):
        call(connection, "fake_echo")
    assert len(bench.seen("tools/call")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_an_endless_answer_is_refused(bench, kind):
    flood = itertools.chain([b"data: "], itertools.repeat(b"x" * 1_000_000))
    connection = bench.connect(bench.http())
    bench.server.on["tools/call"] = lambda handler, _: handler.begin(kind=kind, body=flood)
    with pytest.raises(MCPError, match="limit"):
        call(connection, "fake_echo")


def test_a_cut_legacy_stream_is_resumed_from_its_last_event(bench):
    connection = bench.connect(bench.http())
    bench.server.on["tools/call"] = lambda handler, _: handler.begin(body=b"id: e1\nretry: 10\ndata:\n\n")

    def resume(handler, _):
        if handler.headers["Last-Event-ID"] == "e1":
            return handler.begin(body=b"id: e2\ndata:\n\n", Content_Length="999")
        return handler.begin(body=[event({"id": bench.seen("tools/call")[0]["id"], **DONE})])

    bench.server.on["GET"] = resume
    assert call(connection, "fake_echo") == "done"
    assert [message["headers"]["Last-Event-ID"] for message in bench.seen("GET")] == ["e1", "e2"]


def test_a_session_that_ends_during_a_call_does_not_replay_it(bench):
    connection = bench.connect(bench.http())
    bench.server.on["tools/call"] = lambda handler, _: handler.begin(body=b"id: e1\nretry: 1\ndata:\n\n")
    bench.server.on["GET"] = lambda handler, _: handler.begin(404)
    with pytest.raises(MCPError, match="may have run"):
        call(connection, "fake_echo")
    assert len(bench.seen("tools/call")) == 1


@pytest.mark.parametrize("sse", [True, False])
def test_a_modern_call_is_cancelled_by_hanging_up(bench, sse):
    connection, stop = bench.connect(bench.http(fake={"version": MODERN, "sse": sse})), Stop()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(call, connection, "fake_hang", stop)
        wait_until(lambda: bench.seen("tools/call"))
        stop.set()
    assert isinstance(waiting.exception(), Cancelled) and bench.server.requests[-1].left.wait(30)
    assert not bench.seen("notifications/cancelled")


def test_marked_arguments_are_mirrored_into_headers_that_they_cannot_break(bench):
    inner = {"properties": {"on": marked("On", "boolean")}}
    fake = modern_tool(a=marked("A"), b=marked("B"), c=marked("C", ["integer", "null"]), inner=inner)
    connection = bench.connect(bench.http(fake=fake))
    call(connection, connection.tools[0].name, a="eu", b="x\r\nY: z", c=None, inner={"on": False})
    sent = bench.seen("tools/call")[0]["headers"]
    assert {name: value for name, value in sent.items() if name.lower().startswith("mcp-")} == {
        "MCP-Protocol-Version": MODERN,
        "Mcp-Method": "tools/call",
        "Mcp-Name": "=?base64?w6k=?=",
        "Mcp-Param-A": "eu",
        "Mcp-Param-B": "=?base64?eA0KWTogeg==?=",
        "Mcp-Param-On": "false",
    }


@pytest.mark.parametrize(
    "properties",
    [
        {"a": marked("")},
        {"a": marked("Two words")},
        {"a": marked("Same"), "b": marked("same")},
        {"a": marked("A", "number")},
        {"a": {"items": marked("A")}},
    ],
)
def test_a_tool_with_a_bad_header_mark_is_left_out_with_a_warning(bench, caplog, properties):
    assert bench.connect(bench.http(fake=modern_tool(**properties))).tools == []
    assert "x-mcp-header" in caplog.text


def test_a_header_mismatch_lists_the_tools_again_and_retries(bench):
    def insist(handler, message):
        if "Mcp-Param-A" in handler.headers:
            return handler.whole(200, {"id": message["id"], **DONE})
        return handler.whole(400, {"id": message["id"], "error": {"code": -32020, "message": "no A"}})

    connection = bench.connect(bench.http(fake=modern_tool()))
    bench.server.fake.tools = modern_tool(a=marked("A"))["tools"]
    bench.server.on["tools/call"] = insist
    assert call(connection, connection.tools[0].name, a="eu") == "done"


@pytest.mark.parametrize(("status", "code"), [(400, -32020), (429, -32000)])
def test_a_later_round_that_is_turned_down_does_not_start_the_call_again(bench, status, code):
    def refuse_the_second(handler, message):
        if "requestState" in message["params"]:
            return handler.whole(status, {"id": message["id"], "error": {"code": code, "message": "no"}})
        more = {"resultType": "input_required", "requestState": "paid"}
        return handler.whole(200, {"id": message["id"], "result": more})

    connection = bench.connect(bench.http(fake={"version": MODERN}))
    bench.server.on["tools/call"] = refuse_the_second
    with pytest.raises(MCPError, match="may have run"):
        call(connection, "fake_echo")
    assert [m["params"].get("requestState") for m in bench.seen("tools/call")] == [None, "paid"]


def test_an_error_about_some_other_session_does_not_replay_the_call(bench):
    connection, error = bench.connect(bench.http()), {"code": -32000, "message": "checkout session closed"}
    bench.server.on["tools/call"] = lambda handler, m: handler.whole(400, {"id": m["id"], "error": error})
    with pytest.raises(MCPError, match=r"checkout session closed.*may have run"):
        call(connection, "fake_echo")
    assert len(bench.seen("tools/call")) == 1


def test_a_server_that_came_back_in_another_era_is_detected_again(bench):
    connection = bench.connect(bench.http())
    bench.server.fake.version = MODERN
    bench.server.on["tools/call"] = lambda handler, _: handler.begin(404)
    with pytest.raises(MCPError, match="-32022"):
        call(connection, "fake_echo")
    bench.server.on.clear()
    assert "echo" in call(connection, "fake_echo") and connection.protocols == {"fake": MODERN}


def test_a_page_that_quotes_a_secret_path_is_masked(bench):
    server = Http("fake", bench.http().url + "/Zm9vYmFyczNjcmV0")
    bench.server.on["initialize"] = lambda h, _: h.begin(404, "text/html", f"Cannot POST {h.path}".encode())
    with pytest.raises(MCPError, match=r"Cannot POST /mcp/\*\*\*$"):
        connect_all([server])


@pytest.mark.parametrize("status", [200, 500])
def test_close_hangs_up_a_kept_connection_without_waiting_for_the_collector(bench, status):
    def keep_alive(handler, message):
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], **DONE}).encode()
        handler.begin(
            status, "application/json", [body, HANG], Content_Length=len(body), Connection="keep-alive"
        )

    connection = bench.connect(bench.http(fake={"version": MODERN}))
    bench.server.on["tools/call"] = keep_alive
    gc.disable()
    bench.cleanup.callback(gc.enable)
    with suppress(MCPError):
        call(connection, "fake_echo")
    connection.close()
    assert bench.server.requests[-1].left.wait(10)


def test_a_proxy_that_hangs_up_after_the_request_may_have_passed_it_on(bench, monkeypatch):
    connection = bench.connect(bench.http())
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", bench.server.url.removesuffix("/mcp"))
    bench.server.on["tools/call"] = lambda handler, _: None
    with pytest.raises(MCPError, match="may have run"):
        call(connection, "fake_echo")
    assert [message["path"] for message in bench.seen("tools/call")] == [bench.server.url]


@pytest.mark.slow
def test_https_is_verified_and_a_private_ca_can_be_named(bench, tmp_path, monkeypatch):
    authority, tls = pytest.importorskip("trustme").CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    server = bench.http(fake={"tls": tls})
    with pytest.raises(MCPError, match=r"cannot be reached.*CERTIFICATE_VERIFY_FAILED"):
        connect_all([server])
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    connection = bench.connect(server)
    assert "echo" in call(connection, "fake_echo")
    bench.server.on["tools/call"] = lambda handler, _: os.write(
        bench.server.socket_of(handler).fileno(), b"not TLS at all"
    )
    with pytest.raises(MCPError, match="may have run"):
        call(connection, "fake_echo")
