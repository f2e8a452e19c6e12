"""Tools that the vendor runs: what is sent, what is read, what it costs, and what goes back."""

import json
import logging

import pytest

from ezai_lite import (
    Agent,
    Budget,
    Citation,
    ConfigError,
    LimitExceeded,
    Limits,
    Message,
    Result,
    Settings,
    SQLiteStore,
    load,
    models,
)
from ezai_lite.providers import (
    XAI,
    Anthropic,
    Azure,
    Bedrock,
    Compatible,
    Fallback,
    Gemini,
    Ollama,
    OpenAI,
    Request,
    Vertex,
)
from ezai_lite.tools import CodeExecution, WebSearch
from ezai_lite.tracing import LogTracer
from tests.providers.dialects import KEY, TOOLS, ask
from tests.server import error, sse

URL = "https://example.test/åre"
ANSWER = "Åre är kallt."


def anthropic(blocks=None, stop="end_turn"):
    cited = [
        {
            "type": "web_search_result_location",
            "url": url,
            "title": "Åre",
            "cited_text": "kallt",
            "encrypted_index": "i",
        }
        for url in (URL, "javascript:alert(1)")
    ]
    blocks = blocks or [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "åre"}},
        {
            "type": "web_search_tool_result",
            "tool_use_id": "s",
            "content": [{"url": URL, "encrypted_content": "OPAQUE"}],
        },
        {"type": "server_tool_use", "id": "c", "name": "bash_code_execution", "input": {"code": "1+1"}},
        {
            "type": "bash_code_execution_tool_result",
            "tool_use_id": "c",
            "content": {"stdout": "2", "return_code": 0},
        },
        {"type": "text", "text": ANSWER, "citations": cited},
    ]
    ending = {"stop_reason": stop, "container": {"id": "box"}}
    usage = {"input_tokens": 100, "output_tokens": 10, "server_tool_use": {"web_search_requests": 1}}
    events = [{"type": "message_start", "message": {"usage": {"input_tokens": 1}}}]
    for index, block in enumerate(blocks):
        start, deltas = block, []
        if "input" in block:
            start, deltas = (
                {**block, "input": {}},
                [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}],
            )
        elif "text" in block:
            start = {"type": "text", "text": ""}
            deltas = [{"type": "citations_delta", "citation": each} for each in block.get("citations", ())]
            deltas.append({"type": "text_delta", "text": block["text"]})
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return step({"content": blocks, **ending, "usage": usage}, events)


def openai():
    cited = [
        {"type": "url_citation", "url": URL, "title": "Åre", "start_index": 7, "end_index": 12},
        {"type": "file_citation"},
    ]
    items = [
        {
            "type": "web_search_call",
            "id": "OPAQUE",
            "status": "completed",
            "action": {"type": "search", "query": "åre"},
        },
        {
            "type": "code_interpreter_call",
            "id": "ci",
            "code": "1+1",
            "container_id": "box",
            "outputs": [{"logs": "2"}],
        },
        {
            "type": "message",
            "id": "m",
            "content": [{"type": "output_text", "text": ANSWER, "annotations": cited}],
        },
    ]
    whole = {"status": "completed", "output": items, "usage": {"input_tokens": 100, "output_tokens": 10}}
    events = [{"type": "response.output_item.done", "item": item} for item in items]
    events.insert(2, {"type": "response.output_text.delta", "delta": ANSWER})
    return step(whole, [*events, {"type": "response.completed", "response": whole}])


def gemini():
    parts = [
        {
            "toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["åre"]}},
            "thoughtSignature": "OPAQUE",
        },
        {"executableCode": {"code": "1+1"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "2"}},
        {"text": ANSWER},
    ]
    grounding = {
        "webSearchQueries": ["åre", "åre"],
        "groundingChunks": [{"web": {"uri": "https://uncited.test"}}, {"web": {"uri": URL, "title": "Åre"}}],
        "groundingSupports": [
            {"segment": {"startIndex": 9, "endIndex": 14}, "groundingChunkIndices": [1, 5]}
        ],
    }
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10}

    def event(parts, **more):
        return {"candidates": [{"content": {"parts": parts}, **more}], "usageMetadata": usage}

    end = {"finishReason": "STOP", "groundingMetadata": grounding}
    return step(event(parts, **end), [*(event([part]) for part in parts), event([], **end)])


def step(whole, events):
    return lambda request: sse(*events) if request.json.get("stream") or "alt=sse" in request.path else whole


# The class, the model, the reply, its fees, and the tools as they are sent.
VENDORS = {
    "openai": (
        OpenAI,
        "gpt-5",
        openai(),
        0.04,
        [{"type": "web_search"}, {"type": "code_interpreter", "container": {"type": "auto"}}],
    ),
    "anthropic": (
        Anthropic,
        "claude-haiku-4-5",
        anthropic(),
        0.01,
        [
            {"type": "web_search_20250305", "name": "web_search", "max_uses": 3},
            {"type": "code_execution_20260120", "name": "code_execution"},
        ],
    ),
    "gemini": (Gemini, "gemini-3.5-flash", gemini(), 0.014, [{"googleSearch": {}}, {"codeExecution": {}}]),
}
BOTH = [WebSearch(max_uses=3), CodeExecution()]


@pytest.fixture(autouse=True)
def fresh(server):
    server.steps.clear()
    server.requests.clear()


@pytest.fixture(params=VENDORS)
def vendor(request):
    return request.param


def agent_on(vendor, server, **options):
    kind, model, server.then, *_ = VENDORS[vendor]
    return Agent(**{"model": model, "provider": kind(base_url=server.url), "tools": BOTH, **options})


def test_the_work_shows_in_events_spans_citations_and_cost(vendor, server, stream):
    events = []
    agent = agent_on(vendor, server, hooks=[events.append])
    result = list(agent.stream("Weather?"))[-1].result if stream else agent.run("Weather?")
    _, model, _, fees, tools = VENDORS[vendor]
    assert server.requests[0].json["tools"] == tools
    assert (result.text, result.calls, result.citations) == (ANSWER, [], [Citation(URL, "Åre", "kallt")])
    assert result.cost == pytest.approx(models.get(model).cost(result.usage) + fees)
    kinds = [
        "run_start",
        "llm_start",
        "hosted_tool",
        "hosted_tool",
        *["text_delta"] * stream,
        "llm_done",
        "run_done",
    ]
    assert [event.kind for event in events] == kinds
    search, code = events[2:4]
    assert (search.name, search.args["query"], search.error) == ("web_search", "åre", None)
    assert (code.name, code.args, code.output) == ("code_execution", {"code": "1+1"}, "2")
    assert list(events[-2].citations) == result.citations
    spans = [(span.depth, span.attributes) for span in result.spans if span.name == "tool.hosted"]
    assert spans == [(3, {"tool": "web_search"}), (3, {"tool": "code_execution"})]


def test_state_and_citations_are_stored_and_state_goes_only_to_its_maker(vendor, server):
    with SQLiteStore(":memory:") as store:
        first = agent_on(vendor, server, store=store).run("Weather?", session_id="s")
        assert store.runs()[0].citations == Result.from_dict(first.to_dict()).citations == first.citations
        assert [spec.hosted for spec in store.request(first.run_id, turn=1).tools] == [{"max_uses": 3}, {}]
        second = agent_on(vendor, server, store=store).run("And?", session_id="s")
        assert b"OPAQUE" in server.requests[-1].body and len(second.citations) == 1
    for other in VENDORS.keys() - {vendor}:
        agent_on(other, server).run("And?", history=first.messages)
        assert b"OPAQUE" not in server.requests[-1].body and b"box" not in server.requests[-1].body


def test_a_container_is_used_again_and_paid_for_once(server):
    history = agent_on("anthropic", server).run("a").messages
    agent_on("anthropic", server).run("b", history=history)
    assert server.requests[1].json["container"] == "box"
    assert server.requests[1].json["messages"][1]["content"][-1]["citations"][0]["encrypted_index"] == "i"
    first = agent_on("openai", server).run("a")
    assert agent_on("openai", server).run("b", history=first.messages).cost == pytest.approx(
        first.cost - 0.03
    )


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_a_conversation_outlives_its_container(vendor, server):
    history = agent_on(vendor, server).run("a").messages
    server.steps[:] = [error(400, "Container is expired.")]
    assert agent_on(vendor, server).run("b", history=history).text == ANSWER
    assert [b"box" in each.body for each in server.requests[1:]] == [True, False]


@pytest.mark.parametrize(
    ("half", "words"),
    [
        (
            {"type": "server_tool_use", "id": "HALF", "name": "web_search", "input": {"query": "q"}},
            "`web_search` tool use with id `HALF` was found without a corresponding "
            "`web_search_tool_result` block",
        ),
        (
            {"type": "web_search_tool_result", "tool_use_id": "HALF", "content": []},
            "unexpected `tool_use_id` found in `web_search_tool_result` blocks: HALF. Each "
            "`web_search_tool_result` block must have a corresponding `server_tool_use` block before it.",
        ),
    ],
)
def test_a_conversation_outlives_half_of_a_hosted_call(server, half, words):
    agent = agent_on("anthropic", server)
    history = agent.run("a").messages
    server.steps[:] = [anthropic([{"type": "text", "text": "Looking."}, half], "max_tokens")]
    cut = ask(agent.provider, model="claude-haiku-4-5", tools=BOTH).message
    server.steps[:] = [error(400, words)]
    assert agent.run("c", history=[*history, Message.user("b"), cut]).text == ANSWER
    corrected = server.requests[-1].body
    assert b"HALF" not in corrected and b"Looking." in corrected and b"OPAQUE" in corrected


def test_a_paused_turn_is_one_reply_with_all_its_searches(server, stream):
    begun = [{"type": "server_tool_use", "id": "s0", "name": "web_search", "input": {"query": "first"}}]
    failed = {"type": "web_search_tool_result", "tool_use_id": "s0", "content": {"error_code": "unavailable"}}
    server.steps[:] = [
        anthropic(begun, "pause_turn"),
        anthropic([failed, {"type": "text", "text": "No luck."}]),
    ]
    completion = ask(Anthropic(base_url=server.url), model="claude-haiku-4-5", tools=BOTH, stream=stream)
    assert [(call.name, call.error) for call in completion.message.hosted_calls] == [
        ("web_search", "unavailable")
    ]
    assert completion.cost == pytest.approx(2 * (150e-6 + 0.01))
    assert (server.requests[1].json["messages"][1]["content"], server.requests[1].json["container"]) == (
        begun,
        "box",
    )


def test_a_budget_sets_the_fees_aside_and_counts_them(vendor, server):
    with pytest.raises(LimitExceeded, match="hosted tools"):
        agent_on(vendor, server, limits=Limits(max_usd=0.029)).run("Weather?")
    assert server.requests == []
    budget, costs = Budget("b", max_usd=0.25), []
    with SQLiteStore(":memory:") as store:
        agent = agent_on(vendor, server, store=store, budgets=[budget])
        with pytest.raises(LimitExceeded):
            while len(costs) < 30:
                costs.append(agent.run("Weather?").cost)
        assert budget.spent(store).usd == pytest.approx(sum(costs)) and 0.1 < sum(costs) <= 0.25


def test_older_geminis_pay_by_the_prompt_azure_pays_more_and_an_unknown_price_stays_unknown(server):
    server.steps[:] = [gemini(), openai(), gemini()]
    old = ask(Gemini(base_url=server.url), model="gemini-2.5-flash", tools=BOTH)
    azure = ask(Azure(base_url=server.url), model="gpt-5", tools=BOTH)
    assert [each.cost - each.model.cost(each.usage) for each in (old, azure)] == pytest.approx([0.035, 0.044])
    assert ask(Gemini(base_url=server.url), model="gemini-next", tools=BOTH).cost is None


def test_a_vendor_that_cannot_run_a_tool_says_so_before_anything_is_sent(server):
    options = {"base_url": server.url, "api_key": KEY}
    narrow = [WebSearch(allowed_domains=["python.org"])]
    lacking = [
        Ollama(**options),
        XAI(api="responses", **options),
        Bedrock(**options),
        Compatible("groq", **options),
        OpenAI(api="chat", **options),
    ]
    for provider, model, tools in [
        *[(provider, "gpt-5", BOTH) for provider in lacking],
        (OpenAI(**options), "llama", BOTH),
        (Vertex(project="p", **options), "claude-opus-5", [CodeExecution()]),
        (Gemini(**options), "gemini-3.5-flash", narrow),
        (Gemini(**options), "gemini-2.5-flash", [*BOTH, *TOOLS]),
        (Fallback((Anthropic(**options), "claude-opus-5"), Ollama(**options)), "", BOTH),
    ]:
        with pytest.raises(ConfigError, match="cannot run the hosted tool"):
            ask(provider, model=model, tools=tools)
    assert server.requests == []


def test_options_and_choices_reach_each_vendor(server):
    def sent(vendor, tools, choice=None, kind=None):
        default, model, server.then, *_ = VENDORS[vendor]
        ask(
            kind or default(base_url=server.url),
            model=model,
            tools=tools,
            settings=Settings(tool_choice=choice),
        )
        return server.requests[-1].json

    narrow = [WebSearch(max_uses=2, allowed_domains=["https://python.org/"])]
    body = sent("openai", narrow, "required")
    assert (body["max_tool_calls"], body["tool_choice"]) == (2, "required")
    assert body["tools"][0]["filters"] == {"allowed_domains": ["python.org"]}
    body = sent("anthropic", narrow, "web_search")
    assert (body["tools"][0]["allowed_domains"], body["tool_choice"]["name"]) == (
        ["python.org"],
        "web_search",
    )
    assert sent("gemini", [*TOOLS, *BOTH])["toolConfig"] == {"includeServerSideToolInvocations": True}
    assert "toolConfig" not in sent("gemini", [*TOOLS, *BOTH], kind=Vertex(project="p", base_url=server.url))
    assert not any("tools" in sent(vendor, BOTH, "none") for vendor in VENDORS)


@pytest.mark.parametrize(
    "make",
    [
        lambda: WebSearch(max_uses=0),
        lambda: WebSearch(allowed_domains=[]),
        lambda: WebSearch(allowed_domains="python.org"),
        lambda: WebSearch().replace(needs_approval=True),
        lambda: CodeExecution().replace(name="python"),
    ],
)
def test_what_no_vendor_could_honour_is_refused(make):
    with pytest.raises(ConfigError):
        make()


def test_when_decides_whether_a_run_has_the_tool(server):
    agent = agent_on("anthropic", server, tools=[WebSearch(when=lambda ctx: ctx.deps)])
    for is_allowed in (True, False):
        agent.run("Hi", deps=is_allowed)
    assert ["tools" in each.json for each in server.requests] == [True, False]


def test_a_reader_who_named_no_hosted_tool_gets_only_text_but_pays_the_fee(server):
    server.then = anthropic()
    request = Request(
        "claude-haiku-4-5", [Message.user("Hi")], settings=Settings(extra={"tools": [{"name": "web_search"}]})
    )
    *deltas, completion = Anthropic(base_url=server.url).stream(request)
    assert deltas == [(ANSWER, "text")] and completion.cost > 0.01


def test_a_guardrail_that_rewrites_the_answer_takes_its_citations_too(server):
    assert agent_on("gemini", server, output_guardrails=[lambda text: "Hidden."]).run("Hi").citations == []


def test_the_log_names_the_tool_and_not_the_query(server, caplog):
    with caplog.at_level(logging.INFO):
        agent_on("openai", server, hooks=[LogTracer()]).run("Hi")
    assert 'name="web_search"' in caplog.text and "query" not in caplog.text


def test_agent_yaml_names_them_and_refuses_to_have_them_approved(tmp_path):
    (tmp_path / "agent.yaml").write_text("tools: [web_search, code_execution]\n")
    with load(tmp_path) as agent:
        assert repr(agent.tools) == "(WebSearch(max_uses=5), CodeExecution())"
    (tmp_path / "agent.yaml").write_text("tools: [web_search]\nneeds_approval: [web_search]\n")
    with pytest.raises(ConfigError, match=r"agent\.yaml:2.*cannot wait for approval"):
        load(tmp_path)
