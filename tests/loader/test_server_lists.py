"""`mcp:` with an editor's list of servers, and servers that an agent can do without."""

import json
import shutil
import sys

import pytest

from ezai_lite import load
from ezai_lite.loader import load_directory
from tests.loader.support import faults, names, write
from tests.support import ROOT


def fake(**more):
    arguments = ["-S", str(ROOT / "tests/mcp/fake.py"), '{"journal": "${JOURNAL:-journal}"}']
    return {"command": sys.executable, "args": arguments, "tools": ["echo"], **more}


LIST = json.dumps({"mcpServers": {"a": fake(needs_approval=True), "off": fake(disabled=True)}})


@pytest.mark.slow
@pytest.mark.parametrize(
    "value",
    [".mcp.json", "[.mcp.json]", LIST, json.dumps(json.loads(LIST)["mcpServers"])],
    ids=["path", "paths", "pasted", "bare"],
)
def test_a_list_is_started_from_its_path_or_pasted_in(tmp_path, value):
    with load(write(tmp_path, {"agent.yaml": f"mcp: {value}", ".mcp.json": LIST})) as agent:
        assert [(tool.name, tool.needs_approval) for tool in agent.tools] == [("a_echo", True)]


@pytest.mark.slow
def test_searched_servers_share_one_find_tools(tmp_path):
    written = {"name": "b", "command": [sys.executable, *fake()["args"]], "tools": ["echo"], "search": True}
    entries = [{"file": "list.json", "search": True}, written, {"c": fake(search=True), "d": fake()}]
    with load(write(tmp_path, {"agent.yaml": f"mcp: {json.dumps(entries)}", "list.json": LIST})) as agent:
        assert names(agent) == ["d_echo", "find_tools"]
        assert list(agent.toolbox["find_tools"].hidden) == ["a_echo", "b_echo", "c_echo"]


def test_a_list_that_is_merely_present_is_not_started(tmp_path, caplog):
    assert names(load(write(tmp_path, {"agent.yaml": "", ".mcp.json": LIST}))) == []
    assert "write 'mcp: .mcp.json'" in caplog.text and not (tmp_path / "journal").exists()


def test_an_optional_server_that_fails_or_lacks_a_variable_is_left_out(tmp_path, caplog):
    text = """
        mcp:
          - {name: gone, command: not-a-program, optional: true}
          - {name: keyless, url: "${NO_URL}", optional: true}
          - listed: {url: "${NO_URL}", optional: true}
            empty: {url: ""}
          - list.json
    """
    with load(write(tmp_path, {"agent.yaml": text, "list.json": LIST})) as agent:
        assert names(agent) == ["a_echo"]
    for words in "not-a-program", "agent.yaml:3: the variable NO_URL", "'listed'", "'empty'":
        assert words in caplog.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mcp: mcp.json", "agent.yaml:1: there is no file 'mcp.json'"),
        ("mcp: broken.json", "broken.json:2: "),
        ("mcp: {a: {url: '${NO_URL}'}}", "agent.yaml:1: MCP server 'a': the variable NO_URL is not set"),
        ("mcp: [{name: a, command: x}, list.json]", "list.json: two MCP servers are named 'a'"),
        ("mcpServers: {a: {command: x}}", "indent it under 'mcp'"),
        ("mcp: [{name: a, command: x, oauth: {client_id: c}}]", "'oauth' is not for transport stdio"),
        ("mcp: [{name: a, url: 'http://127.0.0.1:1', token: hunter2}]", "a fixed token goes in 'headers'"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, text, expected):
    [line] = faults(tmp_path, {"agent.yaml": text, "broken.json": '{\n"a" 1}', "list.json": LIST})
    assert expected in line and "hunter2" not in line


def test_every_server_of_a_real_list_is_named_offline(tmp_path, test_data):
    folder = test_data / "mcp-configs"
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    write(tmp_path, {"agent.yaml": "mcp: list.json"})
    for file, servers in expected.items():
        shutil.copy(folder / file, tmp_path / "list.json")
        unchecked = "\n".join(load_directory(tmp_path, offline=True, strict=True).unchecked)
        assert [each for each in servers if f"MCP server {each['name']!r}" not in unchecked] == [], file
    assert len(expected) == 25
