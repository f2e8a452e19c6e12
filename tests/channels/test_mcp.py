import asyncio
import json
import subprocess
import sys

import pytest

from ezai_lite import Agent, SQLiteStore
from ezai_lite.mcp import Stdio, connect_all
from ezai_lite.testing import ScriptedProvider, call
from tests.server import Server, chat
from tests.support import wait_until

MODERN, LEGACY = "2026-07-28", "2025-11-25"
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}

# The model calls the tool that the input names, and otherwise repeats what the user has said so far.
PROGRAM = """
import os, subprocess, sys, time
from ezai_lite import Agent, Citation, Message, ProviderError, RunContext, SQLiteStore, Wait, tool
from ezai_lite.channels import mcp
from ezai_lite.testing import ScriptedProvider, call
from ezai_lite.tools.builtin import ask_user

def export():
    raise Wait("It takes an hour.")

def noisy():
    print("from print")
    os.write(1, b"from C\\n")
    subprocess.run([sys.executable, "-S", "-c", "import sys; print('from a child', sys.stdin.read())"])
    return "made noise"

def wait(ctx: RunContext):
    while not ctx.cancelled:
        time.sleep(0.01)

@tool(needs_approval=True)
def refund():
    return "refunded"

def model(request):
    last = request.messages[-1]
    if last.role == "tool":
        return last.text
    if last.text in ("noisy", "wait", "refund", "export"):
        return call(last.text)
    if last.text == "cite":
        return Message("assistant", "It rains.", citations=[Citation("https://a.test/")])
    if last.text == "ask":
        return call("ask_user", question="Which month?")
    if last.text == "outage":
        return ProviderError("the model is down")
    return " + ".join(message.text for message in request.messages if message.role == "user")

print("loading")
mcp.MAX_RUNS = 2
store = SQLiteStore(sys.argv[1]) if sys.argv[1:] else None
tools = [noisy, wait, refund, export, ask_user]
agent = Agent(name="desk", description="Help.", provider=ScriptedProvider(model), tools=tools, store=store)
mcp.serve_stdio(agent, user_id="ada")
"""
COMMAND = [sys.executable, "-E", "-c", PROGRAM]


class Wire:
    """A server process, spoken to line by line."""

    def __init__(self, *args):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([*COMMAND, *args], stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def send(self, message):
        line = message if isinstance(message, str) else json.dumps({"jsonrpc": "2.0", **message})
        print(line, file=self.process.stdin, flush=True)

    def ask(self, message):
        self.send(message)
        return json.loads(self.process.stdout.readline())

    def run(self, text, **more):
        return self.ask(task(text, **more))["result"]

    def end(self):
        out, log = self.process.communicate()
        assert (self.process.returncode, out) == (0, "")
        return log


def request(method, request_id=1, meta=META, **params):
    return {"id": request_id, "method": method, "params": {**params, "_meta": meta}}


def task(text, request_id=1, meta=META, **more):
    return request("tools/call", request_id, meta, name="desk", arguments={"input": text, **more})


def words(result):
    return result["content"][0]["text"]


@pytest.fixture(scope="module")
def wire():
    wire = Wire()
    yield wire
    wire.end()


@pytest.fixture
def stored(tmp_path):
    wire, store = Wire(tmp_path / "runs.db"), SQLiteStore(tmp_path / "runs.db")
    with wire.process:
        yield wire, store
        wire.process.kill()
    store.close()


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("{oops", -32700),
        ("[" * 100_000, -32700),
        ("42", -32600),
        ({"id": [1], "method": "ping"}, -32600),
        ("[]", -32600),
        (str([1] * 1001), -32600),
        ({"id": 1}, -32600),
        ({"jsonrpc": "1.0", "id": 1, "method": "ping"}, -32600),
        (request("tools/list", meta={**META, "io.modelcontextprotocol/protocolVersion": 7}), -32602),
        ({"id": 1, "method": "ping", "params": [1]}, -32602),
        (request("resources/list"), -32601),
        (request("tools/list", meta={}), -32602),
        (request("tools/list", cursor="2"), -32602),
        (request("tools/call", name="other"), -32602),
        (request("tools/list", meta={**META, "io.modelcontextprotocol/protocolVersion": "2099"}), -32022),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_gets_its_error_and_the_server_goes_on(wire, message, code):
    assert wire.ask(message)["error"]["code"] == code
    wire.send({"method": "notifications/cancelled", "params": {"requestId": [7]}})
    assert words(wire.run("Å\u2028🙂")) == "Å\u2028🙂"


@pytest.mark.parametrize("more", [{"user_id": "eve"}, {"session_id": "needs a store"}, {"input": 7}])
def test_the_caller_sets_nothing_but_the_listed_arguments(wire, more):
    result = wire.run("hi", **more)
    assert result["isError"] and next(iter(more)) in words(result)


def test_a_failed_run_is_a_tool_error_with_its_id(wire):
    result = wire.run("outage")
    assert result["isError"]
    assert words(result) == f"ProviderError: the model is down (run {result['_meta']['ezai/run_id']})"


def test_a_batch_is_answered_with_one_array_that_leaves_out_notices_and_cancelled_runs(wire):
    def batch(*messages):
        return json.dumps([{"jsonrpc": "2.0", **m} if isinstance(m, dict) else m for m in messages])

    cancel = {"method": "notifications/cancelled", "params": {"requestId": "3"}}
    wire.send(batch(cancel))
    replies = wire.ask(batch(task("hi"), {"id": 2, "method": "ping"}, task("wait", 3), cancel, 42))
    by_id = {reply["id"]: reply for reply in replies}
    assert len(replies) == 3 and {reply["jsonrpc"] for reply in replies} == {"2.0"}
    assert (words(by_id[1]["result"]), by_id[2]["result"], by_id[None]["error"]["code"]) == ("hi", {}, -32600)


@pytest.mark.slow
def test_prints_and_child_processes_touch_neither_stdout_nor_stdin():
    wire = Wire()
    assert words(wire.run("noisy")) == "made noise"
    assert wire.end().split("\n") == ["loading", "from print", "from C", "from a child ", ""]


@pytest.mark.slow
def test_a_session_continues_and_a_paused_run_names_itself(stored):
    wire, store = stored
    wire.run("one", session_id="s")
    assert words(wire.run("two", request_id=2, session_id="s")) == "one + two"
    said = words(wire.run("refund", request_id=3))
    (paused,) = store.runs(status="paused")
    assert f"run {paused.run_id} is paused" in said and "refund (approval)" in said
    assert paused.user_id == "ada"


@pytest.mark.slow
def test_cited_pages_follow_the_answer(stored):
    wire, _ = stored
    assert [part["text"] for part in wire.run("cite")["content"]] == [
        "It rains.",
        "Sources:\nhttps://a.test/",
    ]


@pytest.mark.slow
def test_a_question_is_answered_in_its_session_and_a_wait_is_told(stored):
    wire, store = stored
    assert "Which month?\nCall again with the whole task" in words(wire.run("ask"))
    assert "Which month?\nCall again with the same session_id" in words(wire.run("ask", session_id="s"))
    assert words(wire.run("March", session_id="s")) == "March"
    assert [result.input for result in store.runs(session_id="s")] == ["ask"]
    assert "export is under way. It takes an hour." in words(wire.run("export", session_id="s"))
    wire.run("refund", session_id="t")
    assert words(wire.run("paid", session_id="t")) == "refund + paid"  # a message, and no tool's result


@pytest.mark.slow
def test_a_cancel_or_the_end_of_input_stops_runs_in_silence(stored):
    wire, store = stored
    for request_id in (1, 2):
        meta = {**META, "progressToken": "t"}
        assert wire.ask(task("wait", request_id, meta))["params"]["message"] == "thinking"
        assert json.loads(wire.process.stdout.readline())["params"]["message"] == "calling wait"
    assert "limit" in words(wire.run("a third", request_id=3))
    wire.send({"method": "notifications/cancelled", "params": {"requestId": 1}})
    assert len(wait_until(lambda: list(store.runs(status="stopped")))) == 1
    wire.end()
    assert len(list(store.runs(status="stopped"))) == 2


@pytest.mark.parametrize("version", [MODERN, LEGACY])
@pytest.mark.slow
def test_results_fit_the_official_schema(test_data, version):
    import jsonschema

    schema, wire = json.loads((test_data / "mcp" / f"schema-{version}.json").read_text("utf-8")), Wire()
    meta = META if version == MODERN else {}
    opening = (
        ("Discover", request("server/discover")) if meta else ("Initialize", request("initialize", meta={}))
    )
    for kind, message in [
        opening,
        ("ListTools", request("tools/list", meta=meta)),
        ("CallTool", task("a", 2, meta)),
    ]:
        validator = jsonschema.Draft202012Validator({**schema, "$ref": f"#/$defs/{kind}Result"})
        validator.validate(wire.ask(message)["result"])
    wire.end()


@pytest.mark.parametrize("version", [MODERN, "2024-11-05"])
@pytest.mark.slow
def test_one_agent_calls_another_over_mcp(version):
    with connect_all([Stdio("help", COMMAND, protocol=version)]) as connection:
        provider = ScriptedProvider([call("help_desk", input="noisy"), "done"])
        assert Agent(provider=provider, tools=connection.tools).run("Go").calls[0].output == "made noise"


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "version"), [("auto", MODERN), ("legacy", LEGACY)])
def test_the_official_client_lists_and_calls_the_agent(mode, version):
    mcp = pytest.importorskip("mcp", reason="needs the official mcp package")

    async def visit():
        server = mcp.StdioServerParameters(command=COMMAND[0], args=COMMAND[1:])
        async with mcp.Client(mcp.stdio_client(server, sys.__stderr__), mode=mode) as client:
            return (
                client.protocol_version,
                await client.list_tools(),
                await client.call_tool("desk", {"input": "noisy"}),
            )

    agreed, listed, result = asyncio.run(visit())
    assert agreed == version
    assert [(tool.name, tool.description) for tool in listed.tools] == [("desk", "Help.")]
    assert (result.content[0].text, result.is_error) == ("made noise", False)


@pytest.mark.slow
def test_the_official_client_calls_an_agent_folder_through_the_command_line(tmp_path):
    mcp = pytest.importorskip("mcp", reason="needs the official mcp package")
    (tmp_path / "agent.yaml").write_text("name: desk\nmodel: openai:stand-in\n")
    (tmp_path / "instructions.md").write_text("Help.")

    async def visit(url):
        args = ["-m", "ezai_lite", "mcp", str(tmp_path)]
        env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused"}
        server = mcp.StdioServerParameters(command=sys.executable, args=args, env=env)
        async with mcp.Client(mcp.stdio_client(server, sys.__stderr__)) as client:
            return await client.call_tool("desk", {"input": "Hi"})

    with Server(chat("Hello.")) as model:
        assert asyncio.run(visit(model.url)).content[0].text == "Hello."
