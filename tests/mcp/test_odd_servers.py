"""Servers that bend the protocol, or fail, still give the tools that there are."""

import pytest

from ezai_lite.core.errors import ConfigError, MCPError
from ezai_lite.mcp import Stdio, connect_all
from tests.mcp.fake import LEGACY, MODERN
from tests.mcp.support import call
from tests.server import HANG

REFUSED = {"error": {"code": -32602, "message": "bad cursor"}}


def page(names, cursor=None):
    return {"result": {"tools": [{"name": name} for name in names], "nextCursor": cursor}}


def paged(bench, turn):
    """A server whose page is a function of the cursor."""
    server = bench.http()
    bench.server.on["tools/list"] = lambda handler, asked: handler.whole(
        200, {"id": asked["id"], **turn(asked["params"].get("cursor"))}
    )
    return server


def names(connection):
    return "".join(tool.name.removeprefix("fake_") for tool in connection.tools)


@pytest.mark.parametrize(
    ("turn", "tools", "requests"),
    [
        (lambda _: page("ab", ""), "ab", 2),
        (lambda _: page("ab", "again"), "ab", 2),
        (lambda _: page("ab", {}), "ab", 2),
        (lambda at: page("ab", "") if at is None else REFUSED, "ab", 2),
        ({None: page("a", "x"), "x": page("b", ""), "": page("a", "x")}.get, "ab", 3),
        ({None: page("", 1), 1: page("", 2), 2: page("a")}.get, "a", 3),
        (lambda at: page("" if at else "ab", (at or 0) + 2), "ab", 11),
        (lambda at: page("ab", f"{at}x"), "ab", 11),
    ],
    ids=["empty", "same", "not text", "empty refused", "circle", "late", "past the end", "ignored"],
)
def test_paging_ends_with_the_tools_that_there_are(bench, turn, tools, requests):
    assert names(bench.connect(paged(bench, turn))) == tools
    assert len(bench.seen("tools/list")) == requests


def test_a_page_that_fails_is_not_taken_for_the_end(bench):
    with pytest.raises(MCPError, match="bad cursor"):
        connect_all([paged(bench, lambda at: REFUSED if at else page("a", "next"))])


@pytest.mark.slow
def test_new_tools_without_end_are_refused(bench):
    def turn(at):
        return page([f"{at}-{n}" for n in range(4000)], f"{at}x")

    with pytest.raises(MCPError, match="10,000 tools"):
        connect_all([paged(bench, turn)])


@pytest.mark.parametrize(
    ("capabilities", "reply", "tools"),
    [
        ({"tools": {}}, {"error": {"code": -32601, "message": "no such method"}}, ""),
        ({"tools": {}}, {"result": {"tools": None}}, ""),
        ({"prompts": {}}, {"error": {"code": -32603, "message": "tools are not supported"}}, ""),
        pytest.param({"prompts": {}}, None, "", marks=pytest.mark.slow),
        (None, page("a"), "a"),
    ],
)
def test_a_server_without_tools_connects_with_a_warning(bench, caplog, capabilities, reply, tools):
    hello = {"result": {"protocolVersion": LEGACY, "capabilities": capabilities}}
    fake = {"sse": False, "replies": {"initialize": hello, "tools/list": reply}}
    assert names(bench.connect(bench.http(fake=fake, timeout_s=60 if reply else 3))) == tools
    assert ("'fake' has no tools" in caplog.text) == (not tools)


@pytest.mark.parametrize(
    "misbehave",
    [
        lambda handler, _: handler.begin(500, "application/json", b'{"stackTrace": []}'),
        lambda handler, _: handler.begin(501),
        lambda handler, _: handler.begin(202),
        lambda handler, _: handler.begin(200, "text/html", b"<html>"),
        lambda handler, _: None,
        pytest.param(lambda handler, _: handler.begin(body=[HANG]), marks=pytest.mark.slow),
    ],
    ids=["500", "501", "accepted", "page", "hang-up", "silence"],
)
def test_a_probe_that_breaks_the_server_is_followed_by_a_handshake(bench, misbehave):
    server = bench.http(connect_timeout_s=4)
    bench.server.on["server/discover"] = misbehave
    connection = bench.connect(server)
    assert connection.protocols == {"fake": LEGACY} and "echo" in call(connection, "fake_echo")


def test_a_modern_server_that_failed_once_is_still_found_to_be_modern(bench):
    server = bench.http(fake={"version": MODERN})
    bench.server.on["server/discover"] = lambda handler, _: (bench.server.on.clear(), handler.begin(503))
    assert bench.connect(server).protocols == {"fake": MODERN}


@pytest.mark.parametrize(
    "odd",
    [
        None,
        {"description": "no name"},
        {"name": 7},
        {"name": "odd", "inputSchema": "{}"},
        {"name": "odd", "inputSchema": {"type": "array"}},
    ],
)
def test_one_odd_tool_is_left_out_with_a_warning_and_the_others_work(bench, caplog, odd):
    connection = bench.connect(bench.http(fake={"tools": ["a", odd, "b"]}))
    assert names(connection) == "ab" and "left out" in caplog.text and call(connection, "fake_b")


@pytest.mark.parametrize(
    "junk", [None, 7, "x", [[]], {"a": None}, {"a": {"$ref": 1, "pattern": "(", "type": {}}}]
)
@pytest.mark.slow
def test_junk_anywhere_in_a_listing_costs_at_most_that_tool(bench, junk):
    keys = ("properties", "required", "$defs", "$ref", "anyOf", "additionalProperties", "enum")
    odd = [{"name": key, "inputSchema": {key: junk}, "description": junk, "execution": junk} for key in keys]
    assert call(bench.connect(bench.http(fake={"tools": [*odd, "b"]})), "fake_b")


def test_settings_may_name_a_tool_that_was_left_out(bench):
    fake = {"tools": ["a", {"name": "odd", "inputSchema": {"type": "array"}}]}
    assert names(bench.connect(bench.http(fake=fake, tools=["a", "odd"], needs_approval=["odd"]))) == "a"


def test_an_optional_server_that_fails_is_left_out_whole(bench, caplog):
    missing = Stdio("missing", "no-such-program", optional=True)
    changed = bench.http("changed", needs_approval=["pay"], optional=True)
    connection = bench.connect(missing, changed, bench.http(tools=["echo"], optional=True))
    assert names(connection) == "echo" and call(connection, "fake_echo") and bench.seen("DELETE")
    assert list(connection.failures) == ["missing", "changed"]
    assert "no program 'no-such-program'" in caplog.text and "names 'pay'" in caplog.text


def test_a_required_server_still_stops_the_optional_ones(bench):
    with pytest.raises(ConfigError, match="names 'pay'"):
        connect_all([bench.http("spare", optional=True), bench.http(tools=["pay"])])
