"""What is particular to one wire format, including all that no recording shows."""

import json

import pytest
import requests

from ezai_lite import models
from ezai_lite.core.completion import Settings, ToolSpec
from ezai_lite.core.errors import ConfigError, ProviderError
from ezai_lite.core.messages import Message, ToolCall
from ezai_lite.core.usage import Usage
from ezai_lite.models import Model
from ezai_lite.providers import XAI, Ollama, OpenAI, OpenRouter, resolve
from tests.providers.dialects import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    KEY,
    OLLAMA,
    OPAQUE,
    OPENROUTER,
    RESPONSES,
    TEXT,
    THOUGHT,
    TOOLS,
    answered,
    ask,
)
from tests.server import CUT, Reply, Server, chat, chunk, sse

NODE = {"type": "object", "properties": {"next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}}}
LINKED = {
    "type": "object",
    "properties": {"head": {"$ref": "#/$defs/Node", "title": "x"}},
    "required": ["head"],
    "$defs": {"Node": NODE},
}
SCORED = {
    "type": "object",
    "properties": {"default": {"type": "integer", "minimum": 1, "description": "Stars."}},
    "required": ["default"],
}


def reply_to(dialect, step, **fields):
    with Server(step) as server:
        return ask(dialect.provider(server, max_retries=0), **fields)


def follow_up(dialect, first, change=lambda history: history, before=None, **fields):
    """The body of the request after the reply `first`."""
    with Server(first, dialect.turn) as server:
        provider = dialect.provider(server)
        history = answered(ask(provider, **{**fields, **(before or {})}))
        ask(provider, change(history), **fields)
    return server.requests[1].json


def fragment(name=None, arguments=None, **call):
    return chunk(tool_calls=[{**call, "function": {"name": name, "arguments": arguments}}])


class Redirected(requests.Session):
    """Sends to a loopback server what is addressed to a vendor."""

    def __init__(self, server):
        super().__init__()
        self.server, self.trust_env, self.urls = server, False, []

    def send(self, request, **options):
        self.urls.append(request.url)
        request.url = self.server.url + request.path_url
        return super().send(request, **options)


def test_each_vendor_is_asked_at_its_own_address_with_its_own_key(dialect, monkeypatch):
    monkeypatch.setenv(f"{dialect.kind.name.upper()}_API_KEY", KEY)
    url, header = {
        "openai": ("https://api.openai.com/v1/responses", "Authorization"),
        "xai": ("https://api.x.ai/v1/responses", "Authorization"),
        "openrouter": ("https://openrouter.ai/api/v1/chat/completions", "Authorization"),
        "anthropic": ("https://api.anthropic.com/v1/messages", "x-api-key"),
        "gemini": (
            "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
            "x-goog-api-key",
        ),
        "ollama": ("http://127.0.0.1:11434/api/chat", "Authorization"),
    }[dialect.kind.name]
    with Server((RESPONSES if dialect is CHAT else dialect).turn) as server:
        session = Redirected(server)
        ask(dialect.kind(session=session))
    assert session.urls == [url] and server.requests[0].headers[header].endswith(KEY)


@pytest.mark.parametrize("function", [{"arguments": ""}, {"arguments": None}, {"arguments": "null"}, {}])
def test_a_call_without_arguments_has_an_empty_object(function, stream):
    call = {"id": "a", "function": {"name": "clock", **function}}
    whole = {"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}
    step = sse(chunk(tool_calls=[call], finish="tool_calls")) if stream else whole
    assert reply_to(CHAT, step, stream=stream).tool_calls == [ToolCall("a", "clock", {})]
    assert follow_up(CHAT, step)["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("ids", [["", ""], ["call_0", "call_0"], [None, "call_1_1"]])
def test_every_call_of_a_reply_gets_its_own_id(ids, stream):
    calls = reply_to(
        CHAT, chat(calls=[("f", {"n": n}, id) for n, id in enumerate(ids)]), stream=stream
    ).tool_calls
    assert len({call.id for call in calls} - {""}) == 2
    assert set(filter(None, ids)) <= {call.id for call in calls}


@pytest.mark.parametrize("raw", ['{"text": "hel', ""])
def test_cut_arguments_are_neither_repaired_nor_emptied(raw, stream):
    completion = reply_to(CHAT, chat(calls=[("write", raw, "a")], finish="length"), stream=stream)
    assert completion.finish == "length" and completion.tool_calls[0].args is None


@pytest.mark.parametrize("index", [{"index": 0}, {}])
@pytest.mark.parametrize("ids", ["ab", "aa", ["", ""]])
@pytest.mark.parametrize("second", ["f", "g"])
def test_streamed_calls_that_share_an_index_stay_apart(index, ids, second):
    events = [
        fragment("f", '{"n":', id=ids[0], **index),
        fragment(None, "1}", **index),
        fragment(second, '{"n":', id=ids[1], **index),
        fragment(None, "2}", **index),
    ]
    calls = reply_to(CHAT, sse(*events, "[DONE]"), stream=True).tool_calls
    assert [(call.name, call.args) for call in calls] == [("f", {"n": 1}), (second, {"n": 2})]


@pytest.mark.parametrize("pieces", [['{"n":', '{"m":', "1}}"], ['{"n":{"m":1}}'] * 2])
def test_a_repeated_name_or_call_is_still_one_call(pieces):
    events = [fragment("f", piece, id="a", index=0) for piece in pieces]
    assert reply_to(CHAT, sse(*events, "[DONE]"), stream=True).tool_calls == [
        ToolCall("a", "f", {"n": {"m": 1}})
    ]


@pytest.mark.parametrize("ending", [["[DONE]"], [chunk(finish="stop")], [chunk(finish="stop"), CUT]])
def test_either_sign_of_ending_is_enough_and_missing_usage_has_no_cost(ending):
    completion = reply_to(CHAT, sse(chunk("a"), chunk("b"), *ending), stream=True, model="gpt-4o")
    assert (completion.text, completion.finish, completion.cost) == ("ab", "stop", None)


def test_events_that_run_together_are_an_error_and_not_a_shorter_answer():
    with pytest.raises(ProviderError, match="more than one"):
        reply_to(CHAT, sse(f"data: {json.dumps(chunk('a'))}\n", chunk("b"), "[DONE]"), stream=True)


def test_cached_tokens_are_counted_once_and_priced_lower():
    model = Model("m", input_cost=10, output_cost=0, cache_read_cost=1)
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}}
    openai = reply_to(CHAT, {**CHAT.whole, "usage": usage}, model=model)
    usage = {"input_tokens": 100, "cache_read_input_tokens": 900}
    anthropic = reply_to(ANTHROPIC, {**ANTHROPIC.whole, "usage": usage}, model=model)
    assert openai.usage == anthropic.usage == Usage(1000, 0, 900)
    assert openai.cost == anthropic.cost == pytest.approx((100 * 10 + 900 * 1) / 1e6)


@pytest.mark.parametrize(
    ("billed", "usd"), [({"cost": 0.5}, 0.5), ({"cost": 0}, 0), ({"cost_in_usd_ticks": 10**9}, 0.1)]
)
def test_a_billed_cost_wins(billed, usd):
    assert reply_to(CHAT, {**CHAT.whole, "usage": {"prompt_tokens": 9, **billed}}, model="gpt-4o").cost == usd


def test_the_model_in_the_reply_sets_the_price_unless_the_caller_brought_one():
    own = Model("grok-3-mini", "xai", input_cost=1, output_cost=1)
    with Server(then={**CHAT.whole, "model": "grok-4.3"}) as server:
        assert ask(XAI(base_url=server.url), model="grok-3-mini").model == models.get("xai:grok-4.3")
        assert ask(XAI(base_url=server.url), model=own).model == own
    assert reply_to(CHAT, {**CHAT.whole, "model": "gpt-4o-2024-08-06"}, model="gpt-4o").model.id == "gpt-4o"


def test_chat_names_the_output_cap_as_the_server_knows_it():
    assert CHAT.sent(model="gpt-4o", settings=Settings(max_tokens=9))["max_completion_tokens"] == 9
    assert CHAT.sent(model="llama3.2", settings=Settings(max_tokens=9))["max_tokens"] == 9


def test_chat_sends_back_reasoning_content_and_google_signatures():
    signed = {"google": {"thought_signature": OPAQUE}}
    call = {"id": "a", "function": {"name": "f"}, "extra_content": signed}
    first = {"choices": [{"message": {"reasoning_content": THOUGHT, "tool_calls": [call]}}]}
    sent = follow_up(CHAT, first)["messages"][1]
    assert (sent["reasoning_content"], sent["tool_calls"][0]["extra_content"]) == (THOUGHT, signed)


def test_chat_reads_content_that_is_a_list_and_a_refusal():
    parts = [{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "1"}]
    completion = reply_to(CHAT, sse(chunk(parts), chunk("2", refusal="No."), "[DONE]"), stream=True)
    assert (completion.text, completion.message.reasoning) == ("12", "hm")
    assert (completion.finish, completion.refusal) == ("refusal", "No.")


def test_openrouter_credits_the_app_and_keeps_state_to_one_vendor():
    with Server(then=OPENROUTER.turn) as server:
        provider = OpenRouter(base_url=server.url, app=("Café\nBot", "https://example.com"))
        history = answered(ask(provider, model="anthropic/claude-x"))
        ask(provider, history, model="google/gemini-x")
    first, second = server.requests
    assert first.headers["X-OpenRouter-Title"] == "Caf%C3%A9%0ABot"
    assert first.headers["HTTP-Referer"] == "https://example.com"
    assert "cache_control" in first.json and OPAQUE.encode() not in second.body


@pytest.mark.parametrize("dialect", [ANTHROPIC, RESPONSES, CHAT], ids=["anthropic", "responses", "chat"])
def test_an_id_that_a_vendor_would_refuse_is_replaced_on_call_and_result(dialect):
    history = [Message.user("Hi"), Message.assistant("", [ToolCall("functions.f:" + "0" * 60, "f", {})])]
    with Server(dialect.turn) as server:
        options = {"api": "chat"} if dialect is CHAT else {}
        ask(dialect.kind(session=Redirected(server), **options), history)
    assert b"functions.f" not in server.requests[0].body and server.requests[0].body.count(b':"call_') == 2


def test_responses_keeps_order_ids_and_phase_and_stores_nothing():
    sent = follow_up(RESPONSES, RESPONSES.whole, tools=TOOLS)
    assert [item.get("id") for item in sent["input"][1:5]] == ["rs_1", "msg_1", "fc_a", "fc_b"]
    assert sent["input"][2]["phase"] == "commentary"
    assert (sent["store"], sent["tools"][0]["strict"]) == (False, False)
    assert sent["include"] == ["reasoning.encrypted_content"] and "include" not in RESPONSES.sent(
        model="gpt-4o"
    )


def test_responses_sends_no_reasoning_that_would_be_refused():
    thought, said = RESPONSES.whole["output"][:2]
    empty = follow_up(RESPONSES, {"output": [{**thought, "encrypted_content": None}, said]})
    assert empty["input"][1:] == [
        {"type": "message", "role": "assistant", "phase": "commentary", "content": TEXT}
    ]
    assert OPAQUE not in str(follow_up(RESPONSES, {"output": [said, thought]}))
    assert OPAQUE not in str(follow_up(RESPONSES, {"output": [thought], "status": "incomplete"}))


@pytest.mark.parametrize(
    ("dialect", "changes", "finish"),
    [
        (RESPONSES, {"incomplete_details": {"reason": "max_output_tokens"}}, "length"),
        (RESPONSES, {"incomplete_details": {"reason": "content_filter"}}, "content_filter"),
        (ANTHROPIC, {"stop_reason": "refusal", "stop_details": {"explanation": "No."}}, "refusal"),
        (ANTHROPIC, {"stop_reason": "model_context_window_exceeded"}, "length"),
        (ANTHROPIC, {"stop_reason": "something_new"}, "tool_calls"),
        (GEMINI, {"candidates": [{"finishReason": "MAX_TOKENS"}]}, "length"),
        (GEMINI, {"candidates": [{"finishReason": "IMAGE_SAFETY"}]}, "content_filter"),
        (GEMINI, {"candidates": None, "promptFeedback": {"blockReason": "OTHER"}}, "content_filter"),
        (GEMINI, {"candidates": None}, "stop"),
        (OLLAMA, {"done_reason": "length"}, "length"),
    ],
)
def test_finish_reasons(dialect, changes, finish):
    completion = reply_to(dialect, {**dialect.whole, **changes})
    assert (completion.finish, completion.refusal) == (finish, "No." if finish == "refusal" else "")


@pytest.mark.parametrize(
    ("dialect", "step", "words"),
    [
        (ANTHROPIC, sse({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}), "Busy"),
        (ANTHROPIC, {**ANTHROPIC.whole, "stop_reason": "schema_enforcement_failed"}, "schema_enf"),
        (GEMINI, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "MALFORMED"),
        (GEMINI, sse({"error": {"code": 503, "message": "Busy"}}), "Busy"),
        (RESPONSES, {"status": "failed", "error": {"code": "server_error", "message": "Busy"}}, "Busy"),
        (
            CHAT,
            sse({"choices": [{"finish_reason": "error", "error": {"code": 502, "message": "Busy"}}]}),
            ": Busy",
        ),
        (OLLAMA, Reply({"error": "llama runner process has terminated"}, 500), "runner"),
    ],
)
def test_passing_failures_are_retryable(dialect, step, words):
    with pytest.raises(ProviderError, match=words) as raised:
        reply_to(dialect, step)
    assert raised.value.retryable


def test_anthropic_has_one_system_one_turn_of_results_and_the_cache_on():
    sent = follow_up(
        ANTHROPIC, ANTHROPIC.whole, lambda h: [Message.system("Be brief."), *h, Message.user("So?")]
    )
    assert (sent["system"], sent["cache_control"]) == ("Be brief.", {"type": "ephemeral"})
    assert [block["type"] for block in sent["messages"][2]["content"]] == [
        "tool_result",
        "tool_result",
        "text",
    ]


@pytest.mark.parametrize("model", ["claude-sonnet-5-5", "claude-unheard-of", "claude-sonnet-4-6"])
@pytest.mark.parametrize(
    "changed",
    [
        {"change": lambda history: [Message.system("New instructions."), *history]},
        {"change": lambda history: [Message.user("A summary."), *history[1:]]},
        {"before": {"tools": TOOLS}},
    ],
    ids=["instructions", "compaction", "tools"],
)
def test_bound_thinking_is_dropped_after_its_prefix_changes(model, changed):
    assert OPAQUE in str(follow_up(ANTHROPIC, ANTHROPIC.whole, model=model))
    sent = str(follow_up(ANTHROPIC, ANTHROPIC.whole, model=model, **changed))
    assert (OPAQUE in sent) == (model == "claude-sonnet-4-6") and "weather" in sent


def test_thinking_made_after_a_change_stays_valid():
    with Server(then=ANTHROPIC.whole) as server:
        provider = ANTHROPIC.provider(server)
        history = [Message.system("New."), *answered(ask(provider))]
        ask(provider, history + answered(ask(provider, history))[1:])
    assert [turn["content"][0]["type"] for turn in server.requests[2].json["messages"][1::2]] == [
        "text",
        "thinking",
    ]


def test_a_paused_turn_goes_on_and_counts_as_one_reply(stream):
    hosted = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}
    paused = {**ANTHROPIC.whole, "content": [hosted], "stop_reason": "pause_turn"}
    with Server(paused, then=ANTHROPIC.turn) as server:
        provider = ANTHROPIC.provider(server)
        completion = ask(provider, stream=stream)
        ask(provider, answered(completion))
    assert (completion.text, completion.finish, completion.usage) == (TEXT, "tool_calls", Usage(80, 24))
    assert server.requests[1].json["messages"][-1] == {"role": "assistant", "content": [hosted]}
    assert server.requests[2].json["messages"][1]["content"] == [hosted, *ANTHROPIC.whole["content"]]
    with Server(then=paused) as server, pytest.raises(ProviderError, match="still paused"):
        ask(ANTHROPIC.provider(server))


@pytest.mark.parametrize(
    ("dialect", "model", "settings", "wanted"),
    [
        (ANTHROPIC, "claude-sonnet-5-5", Settings(reasoning="high"), '"output_config": {"effort": "high"}'),
        (ANTHROPIC, "claude-haiku-4-5", Settings(reasoning="high", max_tokens=4000), '"budget_tokens": 2000'),
        (ANTHROPIC, "claude-haiku-5-5", Settings(reasoning="none"), '"thinking": {"type": "disabled"}'),
        (GEMINI, "gemini-2.5-flash-lite", Settings(reasoning="none"), '"thinkingBudget": 0'),
        (GEMINI, "gemini-3.8-flash", Settings(reasoning="max"), '"thinkingLevel": "HIGH"'),
        (RESPONSES, "gpt-6-luna", Settings(0.5, reasoning="none"), '"temperature": 0.5'),
        (OPENROUTER, "a/b", Settings(reasoning="low"), '"reasoning": {"effort": "low"}'),
        (OLLAMA, "gpt-oss:20b", Settings(reasoning="low"), '"think": "low"'),
        (OLLAMA, "qwen3", Settings(reasoning="low"), '"think": true'),
        (OLLAMA, "qwen3", Settings(reasoning="none"), '"think": false'),
    ],
)
def test_reasoning_effort_in_each_vendors_words(dialect, model, settings, wanted):
    assert wanted in json.dumps(dialect.sent(model=model, settings=settings))


@pytest.mark.parametrize(
    ("dialect", "model", "settings", "absent"),
    [
        (ANTHROPIC, "claude-opus-5-5", Settings(temperature=0), "temperature"),
        (ANTHROPIC, "claude-opus-5-5", Settings(tool_choice="required"), "tool_choice"),
        (ANTHROPIC, "claude-haiku-4-5", Settings(temperature=0, top_p=0.5), "top_p"),
        (ANTHROPIC, "claude-haiku-4-5", Settings(reasoning="low", tool_choice="clock"), "tool_choice"),
        (ANTHROPIC, "claude-haiku-4-5", Settings(reasoning="low", max_tokens=500), "thinking"),
        (RESPONSES, "gpt-6-luna", Settings(temperature=0), "temperature"),
        (RESPONSES, "gpt-4o", Settings(reasoning="low"), "reasoning"),
        (OLLAMA, "llama3.2", Settings(tool_choice="required"), "tool_choice"),
    ],
)
def test_what_a_model_rejects_is_left_out_with_one_warning(dialect, model, settings, absent, caplog):
    with Server(then=dialect.turn) as server:
        provider = dialect.provider(server)
        for _ in range(2):
            ask(provider, model=model, settings=settings, tools=TOOLS)
    assert absent not in server.requests[1].json
    assert [model in record.message for record in caplog.records] == [True]


def test_an_output_schema_is_made_strict_where_it_can_be():
    format = RESPONSES.sent(output_schema=SCORED)["text"]["format"]
    assert format["strict"] and format["schema"] == {
        "type": "object",
        "properties": {"default": {"type": "integer", "description": 'Stars. {"minimum":1}'}},
        "required": ["default"],
        "additionalProperties": False,
    }
    assert ANTHROPIC.sent(output_schema=SCORED)["output_config"]["format"]["schema"] == format["schema"]
    linked = CHAT.sent(output_schema=LINKED)["response_format"]["json_schema"]
    assert linked["strict"] and linked["schema"]["properties"]["head"] == {"$ref": "#/$defs/Node"}


@pytest.mark.parametrize("inner", [{"type": "object"}, {}, {"type": "array"}, {"oneOf": [{"type": "null"}]}])
def test_an_open_schema_is_sent_as_it_is(inner):
    schema = {"type": "object", "properties": {"data": inner}}
    format = CHAT.sent(output_schema=schema)["response_format"]["json_schema"]
    assert (format["strict"], format["schema"]) == (False, schema)


def test_anthropic_is_told_in_words_of_a_schema_that_it_cannot_enforce():
    sent = ANTHROPIC.sent(output_schema=LINKED)
    assert "output_config" not in sent and '"$defs"' in sent["system"]


def test_a_gemini_signature_goes_back_on_its_own_part():
    parts = follow_up(GEMINI, GEMINI.reply())["contents"][1]["parts"]
    assert [part.get("thoughtSignature") for part in parts] == [None, OPAQUE, None]
    assert (parts[0]["text"], parts[1]["functionCall"]["name"]) == (TEXT, "weather")
    signed = [{"text": "Hi"}, {"text": "", "thoughtSignature": OPAQUE}]
    first = {"candidates": [{"content": {"parts": signed}, "finishReason": "STOP"}]}
    assert follow_up(GEMINI, first)["contents"][1]["parts"] == signed


def test_gemini_gets_a_stand_in_signature_and_a_turn_of_only_results():
    calls = [ToolCall("a", "f", {}), ToolCall("b", "g", {})]
    history = [
        Message.user("Hi"),
        Message.assistant("", calls),
        Message.tool(calls[0], "1"),
        Message.user("So?"),
    ]
    _, asked, results, _ = GEMINI.sent(history)["contents"]
    assert [part.get("thoughtSignature") for part in asked["parts"]] == [
        "skip_thought_signature_validator",
        None,
    ]
    assert [list(part["functionResponse"]["response"]) for part in results["parts"]] == [
        ["output"],
        ["error"],
    ]


def test_ollama_is_given_a_window_and_may_not_drop_history(monkeypatch):
    sent = OLLAMA.sent()
    assert (sent["options"]["num_ctx"], sent["truncate"], sent["shift"]) == (16_384, False, False)
    assert OLLAMA.sent(model=Model("m", context_window=2048))["options"]["num_ctx"] == 2048
    assert resolve("m", Ollama(context_window=4096))[1].context_window == 4096
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "8k")
    with pytest.raises(ConfigError, match="OLLAMA_CONTEXT_LENGTH"):
        Ollama()


def test_ollama_gets_schemas_without_references():
    head = OLLAMA.sent(tools=[ToolSpec("f", "", LINKED)])["tools"][0]["function"]["parameters"]["properties"][
        "head"
    ]
    assert head["properties"]["next"]["anyOf"] == [{"type": "object"}, {"type": "null"}]
    assert "tools" not in OLLAMA.sent(tools=TOOLS, settings=Settings(tool_choice="none"))


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("box", "http://box:11434"),
        (' "box:9/" ', "http://box:9"),
        (":9", "http://127.0.0.1:9"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::]:9", "http://[::1]:9"),
        ("box/prefix", "http://box:11434/prefix"),
        ("http://box", "http://box"),
        ("https://box:8443/", "https://box:8443"),
        ("ollama.com", "https://ollama.com"),
    ],
)
def test_every_spelling_of_ollama_host(host, url, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    with Server(OLLAMA.turn) as server:
        session = Redirected(server)
        ask(Ollama(session=session))
    assert session.urls == [f"{url}/api/chat"]


def test_who_takes_an_output_schema_natively():
    assert OpenAI().native_output(models.get("gpt-4o"), True) and not OpenAI().native_output(
        Model("m"), False
    )
    assert Ollama().native_output(Model("m"), False) and not Ollama().native_output(Model("m"), True)
