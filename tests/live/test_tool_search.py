"""How well a ToolSearch does on the tools of real MCP servers, which `.ci/mcp-tool-lists` lists."""

import json
import os
from pathlib import Path

import pytest

from ezai_lite import Agent, RunContext, Tool
from ezai_lite.providers import OpenAI
from ezai_lite.tools import ToolSearch
from tests.server import Server, chat
from tests.support import ROOT


@pytest.fixture(scope="module")
def real_tools():
    path = Path(os.environ.get("EZAI_CACHE") or ROOT / ".cache") / "mcp" / "tool-lists.json"
    if not path.exists():
        pytest.fail("the servers' tools are not listed; `make live` lists them", pytrace=False)
    lists = json.loads(path.read_text(encoding="utf-8"))
    return [Tool(function=lambda: "unused", **each) for listed in lists.values() for each in listed]


@pytest.mark.parametrize(("file", "least"), [("tool_requests.txt", 62), ("tool_requests_held_out.txt", 48)])
def test_the_right_tool_is_mostly_among_the_first_five(real_tools, file, least):
    lines = (ROOT / "tests/fixtures" / file).read_text(encoding="utf-8").splitlines()
    labelled = [line.split("|") for line in lines if not line.startswith("#")]
    search, hits = ToolSearch(real_tools), 0
    for request, labels in labelled:
        right = set(labels.split())
        assert right <= set(search.hidden)
        hits += bool(right.intersection(search.found(search.invoke({"query": request}, RunContext()))))
    print(f"{file}: {hits} of {len(labelled)} requests, among {len(real_tools)} tools")
    assert hits >= least


def test_a_request_shrinks_to_under_a_seventh(real_tools):
    searching = chat(calls=[("find_tools", {"query": "open a pull request"})])
    with Server(chat("done"), searching, chat("done")) as server:
        for tools in real_tools, [ToolSearch(real_tools)]:
            with Agent(model="m", provider=OpenAI(base_url=server.url, api_key="k"), tools=tools) as agent:
                agent.run("Open a pull request.")
    whole, before, after = (len(request.body) for request in server.requests)
    print(f"{whole:,} bytes with all tools, {before:,} before a search and {after:,} after it")
    assert len(server.requests[-1].json["tools"]) == 6
    assert before < after < whole / 7
