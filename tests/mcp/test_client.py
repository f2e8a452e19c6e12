"""What holds on both transports."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ezai_lite.core.errors import Cancelled, ConfigError, MCPError, ToolError
from ezai_lite.core.stop import Stop
from ezai_lite.mcp import connect_all
from ezai_lite.tools import safe_name
from tests.mcp.fake import LEGACY, MODERN, TOOLS
from tests.mcp.support import call
from tests.support import wait_until


@pytest.mark.parametrize("version", [MODERN, LEGACY, "2024-11-05"])
def test_the_revision_is_detected_and_every_page_of_tools_can_be_called(bench, fake, version):
    connection = bench.connect(fake(fake={"version": version}))
    assert connection.protocols == {"fake": version}
    assert [tool.name for tool in connection.tools] == [f"fake_{name}" for name in TOOLS]
    args = {"text": "Å\u2028🙂", "ctx": 1, "self": 2, "not a name": None}
    assert json.loads(call(connection, "fake_echo", **args)) == {"tool": "echo", **args}


def test_a_pinned_legacy_revision_sends_no_probe(bench, fake):
    bench.connect(fake(fake={"version": "2025-06-18"}, protocol="2025-06-18"))
    assert bench.seen("initialize")[0]["params"]["protocolVersion"] == "2025-06-18"
    assert not bench.seen("server/discover")


@pytest.mark.parametrize(
    ("theirs", "ours", "complaint"),
    [
        (LEGACY, MODERN, "may not speak 2026-07-28"),
        (LEGACY, "2025-06-18", "protocol= asks for 2025-06-18"),
        (MODERN, LEGACY, "error -32022"),
        ("1999-01-01", None, "'1999-01-01'.*this client speaks"),
    ],
)
def test_a_revision_that_cannot_be_agreed_is_an_error(bench, theirs, ours, complaint):
    with pytest.raises(MCPError, match=complaint):
        connect_all([bench.http(fake={"version": theirs}, protocol=ours)])


@pytest.mark.parametrize(
    "reply",
    [
        {"result": {}},
        {"result": {"supportedVersions": [LEGACY]}},
        {"error": {"code": -32602, "message": "?"}},
        {"error": {"code": -32022, "message": "?", "data": {"supported": [LEGACY]}}},
    ],
)
def test_these_answers_to_the_probe_lead_to_a_handshake(bench, reply):
    server = bench.http()
    bench.server.on["server/discover"] = lambda handler, probe: handler.whole(
        200, {"id": probe["id"], **reply}
    )
    assert bench.connect(server).protocols == {"fake": LEGACY}


def test_calls_run_in_parallel_and_never_cross(bench, fake):
    connection = bench.connect(fake())
    with ThreadPoolExecutor(4) as pool:  # the server answers only when four calls are waiting
        answers = list(pool.map(lambda n: call(connection, "fake_meet", n=n), range(20)))
    assert [json.loads(answer)["n"] for answer in answers] == list(range(20))


def test_the_servers_own_requests_are_answered_even_under_our_id(bench, fake):
    answer = call(bench.connect(fake()), "fake_pester")
    assert json.loads(answer) == {"tool": "pester", "ping": {}, "roots": -32601}


def test_a_timeout_cancels_the_request_and_says_that_it_may_have_run(bench, fake):
    connection = bench.connect(fake(timeout_s=0.3, connect_timeout_s=60))
    with pytest.raises(MCPError, match=r"'fake' did not answer within timeout_s=0.3. The call may have run"):
        call(connection, "fake_hang")
    assert wait_until(lambda: bench.seen("notifications/cancelled"))


def test_a_cancel_reaches_the_server_and_the_connection_stays_usable(bench, fake):
    connection, stop = bench.connect(fake()), Stop()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(call, connection, "fake_hang", stop)
        (request,) = wait_until(lambda: bench.seen("tools/call"))
        stop.set()
    assert isinstance(waiting.exception(), Cancelled)
    (notice,) = wait_until(lambda: bench.seen("notifications/cancelled"))
    assert notice["params"]["requestId"] == request["id"]
    assert "echo" in call(connection, "fake_echo")


def test_close_fails_waiting_and_later_calls_and_leaves_no_thread(bench, fake):
    connection = bench.connect(fake(timeout_s=1000))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(call, connection, "fake_hang")
        wait_until(lambda: bench.seen("tools/call"))
        connection.close()
    assert "was closed. The call may have run" in str(waiting.exception())
    with pytest.raises(MCPError, match=r"'fake' was closed$"):
        call(connection, "fake_echo")
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("mcp-")]


def test_a_call_is_continued_with_the_servers_state_up_to_a_limit(bench, fake, monkeypatch):
    pauses = []
    monkeypatch.setattr(Stop, "sleep", lambda _, seconds: pauses.append(seconds))
    connection = bench.connect(fake(fake={"version": MODERN}))
    assert "rounds" in call(connection, "fake_rounds", n=2)
    assert [m["params"].get("requestState") for m in bench.seen("tools/call")] == [None, "é", "éé"]
    with pytest.raises(MCPError, match="limit of 20 rounds"):
        call(connection, "fake_rounds", n=99)
    assert pauses[:7] == [0.05, 0.1, 0.05, 0.1, 0.2, 0.25, 0.25]


def test_a_reply_whose_id_was_turned_into_text_is_ours(bench, fake):
    connection = bench.connect(fake(timeout_s=10))
    assert "quote" in call(connection, "fake_quote")


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (
            {"error": {"code": -32602, "message": "bad"}},
            "error -32602: bad",
        ),  # the SDKs also say so afterwards
        ({"error": {"code": -32020, "message": "mine"}}, "error -32020: mine"),  # a legacy server's own code
        ({"error": {"message": "oops"}}, "oops"),
        ({"result": 7}, "neither a result nor an error"),
        ({"result": {"resultType": "novel"}}, "unknown type 'novel'"),
        ({"result": {"resultType": "input_required"}}, "without saying what"),
        ({"result": {"resultType": "input_required", "requestState": None}}, "without saying what"),
        ({"result": {"resultType": "input_required", "inputRequests": {"a": {}}}}, "sampling or roots"),
    ],
)
def test_a_failed_call_is_sent_once_and_may_have_run(bench, reply, complaint):
    with pytest.raises(ToolError, match=f"'fake' .*{complaint}.*may have run"):
        call(bench.connect(bench.http()), "fake_reply", **reply)
    assert len(bench.seen("tools/call")) == 1


def test_a_list_of_tools_that_is_no_list_is_an_error(bench):
    with pytest.raises(MCPError, match="not a list"):
        connect_all([bench.http(fake={"replies": {"tools/list": {"result": {"tools": "many"}}}})])


def test_tools_that_cannot_be_called_are_left_out(bench, caplog):
    tools = [
        {"name": "bare"},
        {"name": "task", "inputSchema": {}, "execution": {"taskSupport": "required"}},
        {"name": "odd", "inputSchema": {"type": "string"}},
    ]
    (tool,) = bench.connect(bench.http(fake={"tools": tools})).tools
    assert (tool.name, tool.parameters["type"]) == ("fake_bare", "object")
    assert "'odd' that is left out" in caplog.text


def test_names_are_valid_distinct_and_stable_and_the_server_hears_its_own(bench):
    names = ["files.read", "files/read", "files_read", "x" * 80, "x" * 79 + "y"]
    mappings = []
    for order in (names, names[::-1]):
        connection = bench.connect(bench.http("fs", fake={"tools": order}))
        mappings.append({t.name: json.loads(call(connection, t.name))["tool"] for t in connection.tools})
    assert mappings[0] == mappings[1] and sorted(mappings[0].values()) == sorted(names)
    assert all(safe_name(name) == name and len(name) <= 64 for name in mappings[0])
    assert mappings[0]["fs_files_read"] == "files_read"


def test_names_that_clash_across_servers_stay_apart(bench):
    connection = bench.connect(bench.http("a_b", {"tools": ["c"]}), bench.http("a", {"tools": ["b_c"]}))
    assert [json.loads(call(connection, tool.name))["tool"] for tool in connection.tools] == ["c", "b_c"]


@pytest.mark.parametrize("target", ["#", "#/$defs/loop", "#/properties/parts", "#/nowhere"])
def test_a_schema_that_refers_to_itself_is_kept_and_can_be_called(bench, target):
    schema = {
        "type": "object",
        "properties": {"parts": {"$ref": target}},
        "$defs": {"loop": {"$ref": "#/$defs/loop"}},
    }
    connection = bench.connect(bench.http(fake={"tools": [{"name": "tree", "inputSchema": schema}]}))
    assert connection.tools[0].parameters == schema
    assert json.loads(call(connection, "fake_tree", parts={"parts": {}}))["parts"] == {"parts": {}}


def test_an_allowlist_narrows_the_tools(bench):
    assert [tool.name for tool in bench.connect(bench.http(tools=["echo"])).tools] == ["fake_echo"]
    assert bench.connect(bench.http(tools=[])).tools == []


@pytest.mark.parametrize("option", ["tools", "needs_approval"])
def test_a_name_that_the_server_lacks_is_an_error_and_closes_it(bench, option):
    with pytest.raises(ConfigError, match=f"{option} names 'ecco', .* did you mean 'echo'"):
        connect_all([bench.http(**{option: ["ecco"]})])
    assert bench.seen("DELETE")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (False, [False, False, False, False]),
        (True, [True, True, True, True]),
        (["pay"], [True, True, False, False]),
        ({"pay": lambda usd: usd > 10, "look": True}, [False, True, True, True]),
        (lambda args: args["usd"] > 10, [False, True, False, True]),
    ],
)
def test_approval_is_set_for_a_server_or_for_each_tool(bench, rule, expected):
    tools = [{"name": name, "inputSchema": {"properties": {"usd": {}}}} for name in ("pay", "look")]
    connection = bench.connect(bench.http(fake={"tools": tools}, needs_approval=rule))
    assert [t.requires_approval({"usd": usd}) for t in connection.tools for usd in (5, 50)] == expected


@pytest.mark.parametrize("version", [LEGACY, MODERN])
@pytest.mark.slow
def test_all_that_we_send_fits_the_official_schema(bench, test_data, version):
    import jsonschema

    connection, stop = bench.connect(bench.stdio(fake={"version": version})), Stop()
    call(connection, "fake_rounds" if version == MODERN else "fake_pester", n=1)
    with ThreadPoolExecutor() as pool:
        pool.submit(call, connection, "fake_hang", stop)
        wait_until(lambda: bench.seen("tools/call")[-1]["params"]["name"] == "hang")
        stop.set()
    connection.close()
    schema = json.loads((test_data / "mcp" / f"schema-{version}.json").read_text("utf-8"))
    sent = bench.seen()[1 if version == MODERN else 2 :]  # the probe is always modern
    assert len(sent) >= 7
    for message in sent:
        kind = "ClientRequest" if "id" in message else "ClientNotification"
        kind = kind if "method" in message else "JSONRPCResponse"
        jsonschema.Draft202012Validator({**schema, "$ref": f"#/$defs/{kind}"}).validate(message)
