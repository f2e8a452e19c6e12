"""A ToolSearch finds the right tools, and only those that the run may have."""

import pytest

from ezai_lite import ConfigError, RunContext, SQLiteStore, Tool
from ezai_lite.testing import call
from ezai_lite.tools import ToolSearch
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


def test_a_term_that_many_names_share_is_found_by_its_initials():
    names = ["list_people", "list_purchase_orders", "get_purchase_order", "sign_purchase_order"]
    search = ToolSearch(map(made, [*names, "void_purchase_order"]))
    assert find(search, "list the POs")[0] == "list_purchase_orders"
    assert find(search, "LP") == find(search, "po") == []


def test_the_name_with_no_word_beyond_the_query_comes_first():
    tools = [made("get_order_history", "Get an order's past."), made("get_order", "An order, by its id.")]
    assert find(ToolSearch(tools), "get my order") == ["get_order", "get_order_history"]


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
