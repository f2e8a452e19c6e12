"""Text, reasoning and counts, in the shapes that compatible servers and hosted tools give them."""

import pytest

from ezai_lite import Model, ProviderError, Settings, Usage
from ezai_lite.core.messages import Message
from ezai_lite.providers import Fallback, Request
from tests.providers.dialects import ANTHROPIC, CHAT, GEMINI, OLLAMA, RESPONSES, ask
from tests.providers.strict import written
from tests.server import chat, chunk, sse


def read(server, dialect, step, **fields):
    server.steps[:] = [step]
    return ask(dialect.provider(server, max_retries=0), **fields)


@pytest.mark.parametrize(
    ("said", "reasoning", "text"),
    [
        ('<think>a < b</think>\n\n{"score": 4}', "a < b", '{"score": 4}'),
        ("\n<thinking>hm</thinking>Yes </thinking>", "hm", "Yes </thinking>"),
        ("[THINK]hm[/THINK] Yes", "hm", "Yes"),
        ("<think></think>Yes", "", "Yes"),
        ("Write <think>x</think>", "", "Write <think>x</think>"),
        (" <thin>x", "", " <thin>x"),
        ("[1, 2]", "", "[1, 2]"),
        ("<", "", "<"),
        ("<think> opens a thought", " opens a thought", "<think> opens a thought"),
    ],
)
def test_reasoning_in_tags_is_split_off_however_the_text_is_cut(server, said, reasoning, text):
    replies = [
        read(server, CHAT, chat(said)),
        read(server, CHAT, sse(*map(chunk, said), "[DONE]"), stream=True),
        read(server, OLLAMA, written("ollama", said, [], 9), stream=True),
    ]
    assert {(reply.message.reasoning, reply.text) for reply in replies} == {(reasoning, text)}


def test_reasoning_that_is_cut_off_is_no_answer(server):
    reply = read(server, CHAT, chat("<think>Let me </th", finish="length"), stream=True)
    assert (reply.text, reply.message.reasoning, reply.finish) == ("", "Let me </th", "length")


def test_responses_keeps_commentary_apart_from_the_answer(server, stream):
    items = [
        {"type": "message", "phase": phase, "content": [{"text": text}]}
        for phase, text in (("commentary", "Looking."), ("final_answer", "{}"))
    ]
    deltas = [
        {"type": "response.output_text.delta", "output_index": at, "delta": piece}
        for at, piece in ((0, "Look"), (0, "ing."), (1, "{"), (1, "}"))
    ]
    step = sse(*deltas, {"type": "response.completed", "response": {"output": items}})
    reply = read(server, RESPONSES, step if stream else {"output": items}, stream=stream)
    assert reply.message.content == ("Looking.", "{}")
    saved = Message.from_dict(reply.message.to_dict())
    read(server, RESPONSES, RESPONSES.whole, messages=[Message.user("Hi"), saved, Message.user("So?")])
    sent = server.requests[-1].json["input"][1:3]
    assert [(item["phase"], item["content"]) for item in sent] == [
        ("commentary", "Looking."),
        ("final_answer", "{}"),
    ]


def test_text_around_a_hosted_tool_is_apart_and_a_cited_sentence_is_whole(server, stream):
    hosted = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    first, second, third = ({"type": "text", "text": text} for text in ("Searching.", "It is ", "4."))
    step = {"content": [first, hosted, second, third], "stop_reason": "end_turn"}
    assert read(server, ANTHROPIC, step, stream=stream).message.content == ("Searching.", "It is 4.")
    parts = [{"text": "Running."}, {"executableCode": {"code": "2+2"}}, {"text": "It is "}, {"text": "4."}]
    step = {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}
    assert read(server, GEMINI, step, stream=stream).message.content == ("Running.", "It is 4.")


def test_text_after_a_pause_is_a_part_of_its_own(server, stream):
    server.steps[:] = [
        {"content": [{"type": "text", "text": text}], "stop_reason": reason}
        for text, reason in (("Searching.", "pause_turn"), ("{}", "end_turn"))
    ]
    assert ask(ANTHROPIC.provider(server), stream=stream).message.content == ("Searching.", "{}")


def hop(text, **ending):
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 3}
    return {"candidates": [{"content": {"parts": [{"text": text}]}, **ending}], "usageMetadata": usage}


def test_gemini_goes_on_from_a_continuation_token_and_each_request_is_announced(server, stream):
    server.requests.clear()
    server.steps[:] = [
        hop("One, ", finishReason="CONTINUATION", continuationToken="dDE="),
        hop("two, ", finishReason="CONTINUATION", continuationToken="dDI="),
        hop("three.", finishReason="STOP"),
    ]
    heard = []
    reply = ask(GEMINI.provider(server), stream=stream, on_retry=lambda error, _: heard.append(error.billed))
    assert (reply.message.content, reply.finish, reply.usage) == (("One, two, three.",), "stop", Usage(30, 9))
    first, second, third = (request.json for request in server.requests)
    assert (second, third) == ({**first, "continuationToken": "dDE="}, {**first, "continuationToken": "dDI="})
    assert heard == [True, True] and "continuation" not in reply.message.state
    assert read(server, GEMINI, hop("One", finishReason="CONTINUATION")).finish == "length"


SLIPS = [
    {"error": {"code": "tool_use_failed", "status_code": 400, "message": "No such tool"}},
    {"error": {"code": "output_parse_failed", "status_code": 400, "message": "Parsing failed"}},
    chunk(finish="function_call_filter: MALFORMED_FUNCTION_CALL"),
]


@pytest.mark.parametrize("fall_back", [False, True])
@pytest.mark.parametrize("slip", SLIPS)
def test_a_garbled_call_after_streamed_reasoning_is_asked_again(server, slip, fall_back):
    server.steps[:] = [sse(chunk(reasoning="Hm."), slip), chat("ok")]
    provider = CHAT.provider(server)
    if fall_back:
        provider = Fallback((CHAT.provider(server, max_retries=0), "m"), (provider, "m"))
    *_, completion = provider.stream(Request("m", [Message.user("Hi")]))
    assert completion.text == "ok"
    with pytest.raises(ProviderError):  # text cannot be taken back
        server.steps[:] = [sse(chunk("Half"), slip), chat("ok")]
        list(provider.stream(Request("m", [Message.user("Hi")])))


@pytest.mark.parametrize("name", ["num_cached_tokens", "cached_tokens", "prompt_cache_hit_tokens"])
def test_cached_tokens_are_read_under_each_vendors_name(server, name):
    step = {**CHAT.whole, "usage": {"prompt_tokens": 77, "completion_tokens": 2, name: 76}}
    assert read(server, CHAT, step).usage == Usage(77, 2, 76)


def test_groq_reports_usage_and_an_early_stop_in_a_field_of_its_own(server):
    last = {**chunk(finish="stop"), "x_groq": {"usage": {"prompt_tokens": 7, "completion_tokens": 2}}}
    assert read(server, CHAT, sse(chunk("a"), last, "[DONE]"), stream=True).usage == Usage(7, 2)
    with pytest.raises(ProviderError, match="over_capacity"):
        read(server, CHAT, sse(chunk("a"), {"x_groq": {"error": "over_capacity"}}, "[DONE]"), stream=True)


@pytest.mark.parametrize(
    ("reported", "usd"),
    [
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.6}}, 0.6),
        ({"cost": 0.03, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.6}}, 0.63),
        ({"cost": 0.6, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.6}}, 0.6),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": None}}, 0.003),
    ],
)
def test_what_the_users_own_key_is_charged_behind_openrouter_counts(server, reported, usd):
    step = {**CHAT.whole, "usage": {"prompt_tokens": 1000, **reported}}
    assert read(server, CHAT, step, model=Model("m", input_cost=3, output_cost=15)).cost == pytest.approx(usd)


@pytest.mark.parametrize(("tokens", "warned"), [(100, False), (101, True)])
def test_a_reply_over_its_cap_is_logged(server, tokens, warned, caplog):
    read(server, CHAT, chat("a", usage=(9, tokens)), settings=Settings(max_tokens=100))
    assert ("over its cap of 100" in caplog.text) == warned
