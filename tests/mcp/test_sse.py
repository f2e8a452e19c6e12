"""The older HTTP+SSE transport."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ezai_lite.core.errors import MCPError
from ezai_lite.mcp import Http, client, connect_all
from tests.mcp.support import call
from tests.server import CUT
from tests.support import wait_until


@pytest.fixture
def older(bench):
    bench.http(fake={"version": "2024-11-05"})
    return lambda **options: Http("fake", bench.server.sse_url, **options)


@pytest.mark.parametrize(("transport", "wasted"), [(None, 2), ("sse", 0)])
def test_it_is_detected_or_named_and_calls_never_cross(bench, older, transport, wasted):
    with connect_all([older(transport=transport, headers={"X-Key": "k"})]) as connection:
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda n: json.loads(call(connection, "fake_meet", n=n))["n"], range(4)))
        assert json.loads(call(connection, "fake_pester"))["ping"] == {}
    assert answers == [0, 1, 2, 3] and connection.protocols == {"fake": "2024-11-05"}
    assert [message.get("method") for message in bench.seen()].index("GET") == wasted
    assert all(message["headers"]["X-Key"] == "k" for message in bench.seen())
    assert bench.server.requests[wasted].left.wait(30)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("mcp-")]


def test_a_transport_that_is_named_is_the_only_one_tried(bench, older):
    with pytest.raises(MCPError, match="HTTP 405"):
        connect_all([older(transport="http")])
    assert not bench.seen("GET")
    bench.server.on["GET"] = lambda handler, _: handler.begin(200, "text/html", b"<html>")
    with pytest.raises(MCPError, match="no stream of events"):
        connect_all([older(transport="sse")])


def test_messages_are_never_sent_to_another_origin(bench, older):
    server, ours = older(), bench.server
    bench.http()
    ours.endpoint = bench.server.origin + ours.endpoint
    with pytest.raises(MCPError, match="another origin"):
        connect_all([server])
    assert not bench.server.requests


@pytest.mark.parametrize("ending", [CUT, "data: {oops\n\n"], ids=["cut", "nonsense"])
def test_a_broken_stream_fails_the_call_without_repeating_it_and_the_next_works(bench, older, ending):
    connection = bench.connect(older())
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(call, connection, "fake_hang")
        wait_until(lambda: bench.seen("tools/call"))
        next(iter(bench.server.streams.values())).put(ending)
    assert "may have run" in str(waiting.exception())
    assert "echo" in call(connection, "fake_echo")
    assert [message["params"]["name"] for message in bench.seen("tools/call")] == ["hang", "echo"]


def test_a_session_that_the_server_forgot_is_opened_again(bench, older):
    connection = bench.connect(older())
    bench.server.streams.clear()
    assert "echo" in call(connection, "fake_echo") and len(bench.seen("GET")) == 2


@pytest.mark.slow
def test_a_stream_that_has_gone_silent_is_replaced(bench, older, monkeypatch):
    monkeypatch.setattr(client, "PROBE_S", 0.05)
    connection, gate = bench.connect(older(timeout_s=0.2, connect_timeout_s=60)), threading.Event()
    bench.cleanup.callback(gate.set)
    next(iter(bench.server.streams.values())).put(gate)
    with pytest.raises(MCPError, match="may have run"):
        call(connection, "fake_echo")
    assert bench.seen("notifications/cancelled")
    bench.server.on["tools/call"] = lambda handler, _: handler.begin(429)
    with pytest.raises(MCPError, match="429"):
        call(connection, "fake_echo")
    assert len({message["path"] for message in bench.seen("tools/call")}) == 2
