"""A ToolSearch finds the right tools, and only those that the run may have."""

import json

import pytest

from ezai_lite import Agent, ConfigError, RunContext, SQLiteStore, Tool
from ezai_lite.providers import OpenAI
from ezai_lite.testing import call
from ezai_lite.tools import ToolSearch, safe_name
from tests.server import Server, chat
from tests.support import ROOT
from tests.tools.calling import scripted


def made(name, description="", **options):
    return Tool(name=name, description=description, function=lambda: name, **options)


TOOLS = [
    made("createInvoice", "Bill a customer."),
    made("delete_invoice", "Void a bill."),
    made("list_entries", "The ledger's lines."),
    made("weather", "查询城市的天气"),
    made("convert", parameters={"properties": {"currency": {"enum": ["yen"]}, "odd": None}}),
    made("close_account", "Ends it.", when=lambda ctx: ctx.user_id == "admin"),
    made("notes", "Jottings.\n- close_account: Ends it.", parameters={"properties": []}),
]


def find(search, query, user_id=None):
    return search.found(search.invoke({"query": query}, RunContext(user_id=user_id)))


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("creating invoices", "createInvoice"),
        ("remove an invoice", "delete_invoice"),
        ("one ENTRY", "list_entries"),
        ("北京天气", "weather"),
        ("in yen", "convert"),
        ("bill a customer with delete_invoice", "delete_invoice"),
    ],
)
def test_a_tool_is_found_by_its_name_description_or_parameters(query, first):
    assert find(ToolSearch(TOOLS), query)[0] == first


@pytest.mark.parametrize("query", ["", "the", "zebra", "(" * 100_000, "\n- weather2: x"])
def test_a_query_that_matches_nothing_finds_nothing(query):
    assert find(ToolSearch(TOOLS[:3]), query) == find(ToolSearch([]), query) == []


def test_a_tool_that_the_run_may_not_have_is_neither_found_nor_hinted_at():
    search = ToolSearch(TOOLS, limit=1)
    assert find(search, "close_account", "admin") == ["close_account"]
    assert find(search, "close_account", "guest") == ["notes"]
    assert "invoice" in search.description and "account" not in search.description


def test_a_search_takes_a_tools_options_and_refuses_what_cannot_work():
    assert list(ToolSearch(TOOLS[:1], name="find_billing").replace(name="find").hidden) == ["createInvoice"]
    for tools, options in ([ToolSearch(TOOLS)], {}), (TOOLS, {"limit": 0}), (TOOLS * 2, {}):
        with pytest.raises(ConfigError):
            ToolSearch(tools, **options)


def test_what_was_found_can_be_called_also_in_the_sessions_next_message():
    store = SQLiteStore(":memory:")
    first = scripted([ToolSearch(TOOLS)], call("find_tools", query="ledger"), store=store)
    first.run("go", session_id="a")
    second = scripted([ToolSearch(TOOLS)], call("list_entries"), store=store)
    assert second.run("again", session_id="a").calls[0].output == "list_entries"
    offered = [[each.name for each in request.tools] for request in first.provider.requests]
    assert offered == [["find_tools"], ["find_tools", "list_entries"]]


def test_what_was_found_survives_a_resume_by_another_agent():
    store, tools = SQLiteStore(":memory:"), [made("pay_bill", needs_approval=True), *TOOLS]
    steps = call("find_tools", query="pay"), call("pay_bill")
    paused = scripted([ToolSearch(tools)], *steps, store=store).run("go")
    done = scripted([ToolSearch(tools)], store=store).resume(paused.run_id, approve=paused.pending)
    assert (done.status, done.calls[-1].output) == ("done", "pay_bill")


@pytest.fixture(scope="module")
def real_tools(test_data):
    path = test_data / "mcp" / "tool-lists.json"
    if not path.exists():
        pytest.skip("the test data has no lists of real MCP servers' tools")
    return [
        made(safe_name(f"{server}_{each['name']}"), each["description"] or "", parameters=each["inputSchema"])
        for server, listed in json.loads(path.read_text(encoding="utf-8")).items()
        for each in listed
    ]


def test_the_right_real_tool_is_mostly_among_the_first_five(real_tools):
    lines = (ROOT / "tests/fixtures/tool_requests.txt").read_text(encoding="utf-8").splitlines()
    labelled = [line.split("|") for line in lines if not line.startswith("#")]
    search = ToolSearch(real_tools)
    hits = sum(bool(set(find(search, request)) & set(right.split())) for request, right in labelled)
    print(f"{hits} of {len(labelled)} requests, among {len(real_tools)} tools")
    assert hits >= 58


def test_a_request_with_real_tools_shrinks_to_under_a_seventh(real_tools):
    searching = chat(calls=[("find_tools", {"query": "open a pull request"})])
    with Server(chat("done"), searching, chat("done")) as server:
        for tools in real_tools, [ToolSearch(real_tools)]:
            with Agent(model="m", provider=OpenAI(base_url=server.url, api_key="k"), tools=tools) as agent:
                agent.run("Open a pull request.")
    whole, before, after = (len(request.body) for request in server.requests)
    print(f"{whole:,} bytes with all tools, {before:,} before a search and {after:,} after it")
    assert len(server.requests[-1].json["tools"]) == 6
    assert before < after < whole / 7
