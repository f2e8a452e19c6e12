"""Shapes that the SDKs describe, or compatible servers send, and that no recording shows."""

import socket

import pytest

from ezai_lite import Agent, LimitExceeded, Limits
from ezai_lite.core.completion import Settings
from ezai_lite.core.content import File
from ezai_lite.core.errors import ProviderError
from ezai_lite.core.messages import Message, ToolCall
from ezai_lite.providers import Ollama
from tests.providers.dialects import ANTHROPIC, CHAT, GEMINI, OLLAMA, OPAQUE, OPENROUTER, RESPONSES, TEXT, ask
from tests.providers.test_vendors import follow_up, fragment, reply_to
from tests.server import Reply, Server, chat, chunk, sse


@pytest.mark.parametrize(
    ("reason", "finish"),
    [
        ("max_tokens", "length"),
        ("MAX_TOKENS", "length"),
        ("model_context_window_exceeded", "length"),
        ("content_filter: PROHIBITED_CONTENT", "content_filter"),
        ("sensitive", "content_filter"),
        ("refusal", "refusal"),
        ("eos", "stop"),
    ],
)
def test_chat_reads_other_servers_words_for_an_ending(reason, finish, stream):
    assert reply_to(CHAT, chat("Half", finish=reason), stream=stream).finish == finish


@pytest.mark.parametrize(
    "reason",
    [
        "insufficient_system_resource",
        "abort",
        "network_error",
        "function_call_filter: MALFORMED_FUNCTION_CALL",
    ],
)
def test_a_reply_that_the_server_gave_up_on_is_no_short_answer(reason, stream):
    with pytest.raises(ProviderError, match=reason) as raised:
        reply_to(CHAT, chat("Half", finish=reason), stream=stream)
    assert raised.value.retryable and raised.value.billed


@pytest.mark.parametrize("message", [{}, {"message": None}])
def test_a_chat_choice_without_a_message_still_tells_why(message):
    blocked = {"choices": [{"finish_reason": "content_filter", **message}]}
    assert reply_to(CHAT, blocked).finish == "content_filter"
    with pytest.raises(ProviderError, match="answering: Busy"):
        reply_to(CHAT, {"choices": [{"error": {"code": 502, "message": "Busy"}, **message}]})
    with pytest.raises(ProviderError, match="cannot be read"):
        reply_to(CHAT, {"choices": [{"finish_reason": "stop", "text": "Another API's", **message}]})


def test_chat_reads_a_thinking_part_that_is_plain_text():
    reply = reply_to(CHAT, sse(chunk([{"type": "thinking", "thinking": "hm"}, {"text": "1"}]), "[DONE]"))
    assert (reply.text, reply.message.reasoning) == ("1", "hm")


def test_a_blank_fragment_is_no_call():
    events = [fragment("f", "{}", id="a", index=0), fragment("", "", id="", index=1), "[DONE]"]
    assert reply_to(CHAT, sse(*events)).tool_calls == [ToolCall("a", "f", {})]


def test_the_reasoning_details_of_a_whole_reply_go_back_unjoined():
    details = [{"type": "reasoning.summary", "index": 0, "summary": text} for text in ("One.", "Two.")]
    first = {"choices": [{"message": {"content": "Hi", "reasoning_details": details}}]}
    assert follow_up(OPENROUTER, first)["messages"][1]["reasoning_details"] == details


def test_responses_keeps_encrypted_items_beside_reasoning_that_has_none():
    thought, said = RESPONSES.whole["output"][:2]
    bare = {"type": "reasoning", "id": "rs_0", "summary": []}
    sent = follow_up(RESPONSES, {"output": [bare, thought, said]})
    assert [item["id"] for item in sent["input"][1:]] == ["rs_1", "msg_1"]


def test_a_call_goes_back_with_what_tells_whose_it_is():
    call = {**RESPONSES.whole["output"][2], "namespace": "crm"}
    assert follow_up(RESPONSES, {"output": [call]})["input"][1]["namespace"] == "crm"
    call = {**ANTHROPIC.whole["content"][2], "caller": {"type": "code_execution_20250825", "tool_id": "s"}}
    assert follow_up(ANTHROPIC, {"content": [call]})["messages"][1]["content"] == [call]


def test_a_fine_tune_is_asked_for_reasoning_only_if_its_base_has_any():
    assert "include" not in RESPONSES.sent(model="ft:gpt-4o-mini-2024-07-18:acme::a1")
    assert "include" in RESPONSES.sent(model="ft:o4-mini-2025-04-16:acme::a1")


def test_anthropic_streams_a_compaction_block_that_goes_back_whole():
    summary = {"content": "So far.", "encrypted_content": OPAQUE}
    first = sse(
        {"type": "content_block_start", "index": 9, "content_block": {"type": "compaction", "content": None}},
        {"type": "content_block_delta", "index": 9, "delta": {"type": "compaction_delta", **summary}},
        *ANTHROPIC.events,
    )
    assert follow_up(ANTHROPIC, first)["messages"][1]["content"][0] == {"type": "compaction", **summary}


def test_anthropic_content_may_be_null():
    assert reply_to(ANTHROPIC, {**ANTHROPIC.whole, "content": None, "stop_reason": "end_turn"}).text == ""


@pytest.mark.parametrize("dialect", [ANTHROPIC, RESPONSES], ids=["anthropic", "responses"])
def test_an_image_of_a_kind_that_is_refused_does_not_end_the_conversation(dialect):
    call, scan = ToolCall("a", "scan", {}), File(data=b"II*\0", media_type="image/tiff", name="a.tif")
    sent = dialect.sent([Message.user("Hi"), Message.assistant("", [call]), Message.tool(call, scan)])
    assert "[a.tif cannot be shown]" in str(sent)


@pytest.mark.parametrize(("tokens", "requests"), [(1500, 1), (100_000, 2)])
def test_a_paused_turn_goes_on_only_if_the_budget_allows(tokens, requests):
    said = {"content": [{"type": "text", "text": "Hm."}], "usage": {"input_tokens": 9, "output_tokens": 990}}
    with Server({**said, "stop_reason": "pause_turn"}, {**said, "stop_reason": "end_turn"}) as server:
        agent = Agent(model="m", provider=ANTHROPIC.provider(server), settings=Settings(max_tokens=1000))
        try:
            result = agent.run("Hi", limits=Limits(max_total_tokens=tokens))
        except LimitExceeded as error:
            result = error.result
    assert (len(server.requests), result.status) == (requests, "done" if requests == 2 else "stopped")


def test_gemini_says_when_the_account_is_blocked_and_an_unspecified_reason_is_no_ending():
    blocked = {"candidates": [{"finishReason": "PUP_LIMITED_DISABLED"}]}
    assert reply_to(GEMINI, blocked).finish == "content_filter"
    half = {"content": {"parts": [{"text": TEXT}]}, "finishReason": "FINISH_REASON_UNSPECIFIED"}
    with pytest.raises(ProviderError, match="ended before"):
        reply_to(GEMINI, sse({"candidates": [half]}))


def test_a_gemini_call_is_read_beside_empty_text():
    part = {"text": "", "functionCall": {"id": "a", "name": "f"}}
    assert reply_to(GEMINI, {"candidates": [{"content": {"parts": [part]}}]}).tool_calls == [
        ToolCall("a", "f", {})
    ]


@pytest.mark.parametrize(
    "said", ["model 'a/b:3b' not found", 'model "a/b:3b" not found, try pulling it first']
)
def test_ollama_says_how_to_get_a_missing_model(said):
    with Server(Reply({"error": said}, 404), Reply({"error": said}, 404), Reply("no page", 404)) as server:
        provider = OLLAMA.provider(server)
        for call in (lambda: ask(provider, model="a/b:3b"), lambda: provider.embed(["a"], "a/b:3b")):
            with pytest.raises(ProviderError, match="`ollama pull a/b:3b`"):
                call()
        with pytest.raises(ProviderError) as raised:
            ask(provider)
    assert "pull" not in str(raised.value)


def test_ollama_says_how_to_start_the_server():
    with (
        socket.socket() as closed,
        pytest.raises(ProviderError, match=r"`ollama serve`.*OLLAMA_HOST") as raised,
    ):
        closed.bind(("127.0.0.1", 0))
        ask(Ollama(base_url=f"127.0.0.1:{closed.getsockname()[1]}"))
    assert str(raised.value).count("ollama serve") == 1
