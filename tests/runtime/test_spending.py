"""A cap holds however an attempt ends, and can still be spent. Each test runs under each kind of cap."""

import threading
from contextlib import suppress

import pytest

from ezai_lite import (
    Agent,
    Budget,
    Cancelled,
    File,
    LimitExceeded,
    Limits,
    ProviderError,
    Settings,
    SQLiteStore,
    Tool,
    tool,
)
from ezai_lite.providers import OpenRouter
from ezai_lite.testing import ScriptedProvider
from ezai_lite.tools import ToolSearch
from tests.agents import ids
from tests.providers.dialects import NOW, PDF, PNG
from tests.runtime.vendor import MODEL, Vendor, cap_of, price, tokens_of
from tests.server import CUT, HANG, RESET, Reply, Server, chat, chunk, error, sse
from tests.stores import forked
from tests.support import wait_until

CAPS = {
    "max_usd": lambda usd: {"limits": Limits(max_usd=usd)},
    "Budget": lambda usd: {"budgets": [Budget("cap", max_usd=usd)]},
}


@pytest.fixture(params=CAPS)
def cap(request):
    """From dollars to an agent's keywords."""
    return CAPS[request.param]


@pytest.fixture
def vendor():
    with Vendor() as server:
        yield server


@pytest.fixture
def memory():
    with SQLiteStore(":memory:") as store:
        yield store


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("ezai_lite.transport.retry.FIRST_DELAY_S", 0.001)


def note(text: str = ""):
    return "noted"


def busy(vendor, wants):
    """A model that never stops calling `note`."""
    return lambda request: vendor.bill(request, wants, [("note", {})])


@pytest.mark.parametrize("fee", [0, 0.05])
def test_what_the_users_own_key_pays_behind_openrouter_counts(vendor, cap, fee):
    def with_own_key(request):
        reply = busy(vendor, 500)(request)(request)
        usd = price(*reply["usage"].values())
        reply["usage"].update(cost=fee * usd, is_byok=True, cost_details={"upstream_inference_cost": usd})
        return reply

    vendor.plan = with_own_key
    provider = OpenRouter(base_url=vendor.url, api_key="key")
    with pytest.raises(LimitExceeded) as stopped:
        Agent(model=MODEL, provider=provider, tools=[note], **cap(0.05)).run("Go")
    assert 0.04 < vendor.usd <= 0.05
    assert stopped.value.result.cost == pytest.approx(vendor.usd * (1 + fee))


@pytest.mark.parametrize(
    "model", [MODEL._replace(id="deepseek-flash", provider="deepseek"), MODEL._replace(id="mistral-large")]
)
def test_the_output_cap_goes_by_the_name_that_other_servers_honour(vendor, cap, model):
    vendor.plan = lambda request: vendor.bill(request, 8_000)
    with pytest.raises(LimitExceeded):
        vendor.agent(model, **cap(0.01)).run("Go")
    assert 0 < vendor.usd <= 0.01
    assert not any("max_completion_tokens" in request.json for request in vendor.requests)


def test_a_server_that_ignores_the_cap_is_logged_and_not_asked_again(cap, caplog):
    with Server(then=chat(calls=[("note", {})], usage=(10, 8_000))) as server, pytest.raises(LimitExceeded):
        Vendor.agent(server, tools=[note], **cap(0.01)).run("Go")
    assert len(server.requests) == 1 and "over its cap" in caplog.text


LOSSES = {
    "504": error(504),
    "524": error(524),
    "a 502 inside a 200": error(200, code=502),
    "reset": RESET,
    "half a body": Reply(["{", CUT]),
    "cut stream": sse(chunk(reasoning="Hm"), CUT),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_failure_that_was_billed_stays_spent_through_retries_and_resumes(vendor, cap, loss):
    vendor.plan = lambda request: vendor.bill(request, 100_000) and LOSSES[loss]
    agent = vendor.agent(**cap(0.3))
    with pytest.raises((ProviderError, LimitExceeded)) as stopped:
        agent.run("Go")
    for _ in range(2):
        result = stopped.value.result
        with pytest.raises((ProviderError, LimitExceeded)) as stopped:
            agent.resume(result)
    result = stopped.value.result
    assert result.cost == 0 and 0.2 < vendor.usd <= result.unconfirmed_cost <= 0.3


def test_a_retry_under_both_kinds_of_cap_does_not_wait_for_its_own_lost_attempt(vendor, memory):
    vendor.plan = lambda request: error(504)
    budget = Budget("cap", max_usd=0.02)
    agent = vendor.agent(store=memory, budgets=[budget], settings=Settings(max_tokens=1_000))
    with pytest.raises(LimitExceeded, match=r"is left \(1 call\(s\) never reported"):
        agent.run("Go", limits=Limits(max_usd=1, timeout_s=5))


def test_a_run_that_is_stopped_while_it_waits_out_a_rate_limit_has_lost_nothing(vendor, cap):
    vendor.plan = lambda request: error(429, headers={"retry-after": "60"})
    agent = vendor.agent(**cap(0.05))
    with pytest.raises(LimitExceeded, match="timeout_s") as stopped:
        agent.run("Go", limits=Limits(timeout_s=0.25))
    vendor.plan = vendor.bill
    assert agent.resume(stopped.value.result).unconfirmed_cost == 0
    assert vendor.caps[0] == vendor.caps[-1]


def test_a_run_that_is_stopped_in_the_attempt_after_a_rate_limit_has_lost_that(vendor, cap):
    cancel = threading.Event()
    steps = [lambda: error(429, headers=NOW), lambda: cancel.set() or HANG]
    vendor.plan = lambda request: steps.pop(0)()
    with pytest.raises(Cancelled) as stopped:
        vendor.agent(**cap(0.05)).run("Go", cancel=cancel)
    assert stopped.value.result.unconfirmed_cost > price(0, vendor.caps[1])


@pytest.mark.parametrize("instructions", ["Be brief.", lambda ctx: f"This is run {ctx.run_id}."])
def test_a_chat_goes_by_the_vendors_count_of_its_earlier_messages(vendor, memory, instructions):
    agent = vendor.agent(store=memory, instructions=instructions, limits=Limits(max_usd=0.05))
    for _ in range(8):
        assert agent.run("word " * 1_000, session_id="chat").text == "ok"
    assert price(len(vendor.requests[-1].body), 0) > 0.1  # twice the cap, at a token a byte


@pytest.mark.parametrize("stored", [False, True])
def test_a_run_that_paused_goes_by_the_vendors_count(vendor, cap, memory, stored):
    vendor.plan = busy(vendor, 20)
    agent = vendor.agent(
        tools=[tool(note, needs_approval=True)], store=memory if stored else None, **cap(0.05)
    )
    paused = agent.run("word " * 3_000)
    vendor.plan = vendor.bill
    assert agent.resume(paused, approve=ids(paused)).text == "ok"


def test_a_count_is_not_trusted_once_the_history_has_been_edited(vendor, cap):
    agent = vendor.agent(**cap(0.05))
    question, answer = agent.run("Hi").messages
    with pytest.raises(LimitExceeded):
        agent.run("And?", history=[question.replace(content="word " * 20_000), answer])
    assert vendor.usd < 0.001


@pytest.mark.parametrize(
    "long_reply",
    [{"calls": [("note", {"text": "long"})], "text": ""}, {"text": ""}, {"text": "long"}],
    ids=["a call", "reasoning", "text"],
)
def test_after_a_cut_all_that_is_affordable_is_offered(vendor, cap, long_reply):
    def plan(request):
        is_over = request.json["messages"][-1]["content"] == "noted"
        if is_over or (cap_of(request) >= 5_000 and "calls" not in long_reply):
            return vendor.bill(request)
        return vendor.bill(request, 5_000, **long_reply)

    vendor.plan = plan
    assert vendor.agent(tools=[note], **cap(0.2)).run("Go").text.endswith("ok")
    assert vendor.caps[0] < 5_000 < 7_500 < vendor.caps[1] and vendor.usd <= 0.2


def test_a_cut_call_is_not_asked_for_again_with_less_than_it_had(vendor, cap):
    vendor.plan = busy(vendor, 5_000)
    with pytest.raises(LimitExceeded, match=r"is left, and the next call needs \$0\.0"):
        vendor.agent(tools=[note], settings=Settings(max_tokens=8_000), **cap(0.07)).run("Go")
    assert len(vendor.caps) == 1


@pytest.mark.parametrize(("size", "usd"), [(20_000, 0.05), (100_000, 0.25)])
@pytest.mark.parametrize("session_id", [None, "chat"])
def test_a_long_prompt_runs_where_the_vendor_can_count_it(vendor, cap, memory, size, usd, session_id):
    vendor.counts = True
    vendor.plan = lambda request: vendor.bill(request, 100_000)
    with pytest.raises(LimitExceeded):
        vendor.agent(store=memory, **cap(usd)).run("x" * size, session_id=session_id)
    assert usd / 2 < vendor.usd <= usd


@pytest.mark.parametrize("answer", [error(404), error(500), Reply("<html>"), {"count": 0}])
def test_without_a_count_the_bound_stays_and_the_refusal_has_the_figures(cap, answer):
    figures = r"\$0\.050000 .*is left, and the next call needs \$0\.06\d+, for up to 20,\d+ tokens.*to go on"
    with Server(then=answer) as server, pytest.raises(LimitExceeded, match=figures):
        Vendor.agent(server, **cap(0.05)).run("x" * 20_000)
    assert server.requests and "/chat/completions" not in [request.path for request in server.requests]


def test_the_counter_is_left_alone_while_the_bound_fits(vendor, cap):
    vendor.agent(**cap(1)).run("x" * 20_000)
    assert len(vendor.requests) == 1


def counting(tokens):
    provider = ScriptedProvider(["ok"])
    provider.count_tokens = lambda request: tokens
    return provider


def test_a_large_file_of_few_tokens_is_counted_before_it_is_refused(cap):
    scan = File(data=PDF + bytes(1_000_000))
    assert Agent(model=MODEL, provider=counting(3_000), **cap(0.05)).run(["Read", scan]).text == "ok"


def test_a_count_above_the_estimate_for_a_file_is_believed(cap):
    with pytest.raises(LimitExceeded, match="25,000 tokens of input"):
        Agent(model=MODEL, provider=counting(25_000), **cap(0.05)).run(["Look", File(data=PNG)])


def test_tools_that_a_search_found_are_reserved_for(vendor, cap):
    bulky = Tool(name="archive", description="The archive. " * 6_000, function=note)
    vendor.plan = lambda request: vendor.bill(request, calls=[("find_tools", {"query": "archive"})])
    with pytest.raises(LimitExceeded, match=r"for up to 7\d,\d+ tokens of input"):
        vendor.agent(tools=[ToolSearch([bulky])], **cap(0.05)).run("Go")
    assert len(vendor.caps) == 1


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("sizes", [[10], [3_000], [6_000], [5_000, 5_000, 5_000, 400]])
def test_the_output_cap_fits_the_window(vendor, cap, counts, sizes):
    def like_vllm(request):
        return (
            error(400, "too long") if tokens_of(request) + cap_of(request) > 4_096 else vendor.bill(request)
        )

    vendor.plan, vendor.counts = like_vllm, counts
    agent, history = vendor.agent(MODEL._replace(context_window=4_096), **cap(5)), []
    for size in sizes:
        history = agent.run("x" * size, history=history).messages
    assert history[-1].text == "ok"


def kill_in_mid_request(vendor, build, lost_before=0):
    steps = [error(504)] * lost_before + [HANG]
    vendor.plan = lambda request: vendor.bill(request, 100_000) and steps.pop(0)
    with forked(lambda pipe: build().run("Go", run_id="job")):
        wait_until(lambda: not steps)
    vendor.plan = vendor.bill


def test_a_small_run_that_is_killed_in_mid_request_can_finish(vendor, cap, sqlite_url, monkeypatch):
    monkeypatch.setattr("ezai_lite.store.accounts.HOLD_S", 0)
    usd = 45 * price(12, 20)

    def build():
        return vendor.agent(store=SQLiteStore(sqlite_url), **cap(usd))

    kill_in_mid_request(vendor, build)
    lost = vendor.usd
    result = build().resume("job")
    assert result.text == "ok" and vendor.usd <= usd
    assert lost <= result.unconfirmed_cost <= usd


@pytest.mark.parametrize("lost_before", [0, 1])
@pytest.mark.parametrize("cap", [*CAPS.values(), lambda usd: {}], ids=[*CAPS, "no cap"])
def test_unconfirmed_cost_has_what_a_killed_process_lost(vendor, cap, sqlite_url, lost_before):
    def build():
        return vendor.agent(store=SQLiteStore(sqlite_url), settings=Settings(max_tokens=1_000), **cap(5))

    kill_in_mid_request(vendor, build, lost_before)
    lost = vendor.usd
    assert lost <= build().resume("job").unconfirmed_cost < 1.05 * lost


def test_a_killed_request_counts_at_what_a_budget_can_have_offered_it(vendor, sqlite_url):
    def build():
        return vendor.agent(store=SQLiteStore(sqlite_url), budgets=[Budget("cap", max_usd=1)])

    kill_in_mid_request(vendor, build)
    offered = price(0, vendor.caps[0])
    assert offered <= build().resume("job").unconfirmed_cost < 1.05 * offered


def test_a_run_that_was_only_stopped_has_no_unconfirmed_cost(vendor, memory):
    vendor.plan = busy(vendor, 20)
    agent = vendor.agent(store=memory, tools=[note])
    with suppress(LimitExceeded):
        agent.run("Go", run_id="job", limits=Limits(max_turns=1))
    vendor.plan = vendor.bill
    assert agent.resume("job", limits=Limits(max_turns=2)).unconfirmed_cost == 0
