"""What is sent to whom, and how a refusal that names its remedy changes that."""
# ruff: noqa: E501

import json

import pytest

from ezai_lite import Agent, File, Limits, Message, Model, ProviderError, Settings, ToolCall
from ezai_lite.providers import OpenAI
from tests.providers.dialects import (
    ANTHROPIC,
    CHAT,
    DIALECTS,
    GEMINI,
    OLLAMA,
    OPAQUE,
    OPENROUTER,
    PNG,
    RESPONSES,
    TOOLS,
    answered,
    ask,
)
from tests.providers.strict import Strict
from tests.server import Reply, Server, chat, error


def sent(server, dialect, **fields):
    server.steps[:] = [dialect.turn]
    ask(dialect.provider(server), **fields)
    return server.requests[-1].json


@pytest.mark.parametrize(
    ("dialect", "model", "asked", "wanted"),
    [
        (ANTHROPIC, "claude-sonnet-4-6", "xhigh", '"effort": "high"'),
        (ANTHROPIC, "claude-opus-4-8", "xhigh", '"effort": "xhigh"'),
        (ANTHROPIC, "claude-sonnet-5-5", "none", '"effort": "low"'),
        (RESPONSES, "gpt-5.4-mini", "max", '"effort": "xhigh"'),
        (RESPONSES, "gpt-5.5", "max", '"effort": "xhigh"'),
        (RESPONSES, "gpt-5.4-pro", "low", '"effort": "medium"'),
        (RESPONSES, "gpt-5-pro", "none", '"effort": "high"'),
        (RESPONSES, "o3", "max", '"effort": "high"'),
        (RESPONSES, "gpt-5", "none", '"effort": "minimal"'),
        (RESPONSES, "gpt-6-luna", "minimal", '"effort": "none"'),
        (RESPONSES, "unheard-of", "max", '"effort": "max"'),
        (DIALECTS["xai"], "grok-4.20", "low", None),
        (DIALECTS["xai"], "grok-4.7", "max", '"effort": "high"'),
        (OLLAMA, "llama3.2", "low", None),
        (GEMINI, "gemini-2.5-flash", "none", '"thinkingBudget": 128'),
        (GEMINI, "gemini-2.5-pro", "none", '"thinkingBudget": 128'),
        (GEMINI, "gemini-2.5-flash-lite", "minimal", '"thinkingBudget": 512'),
        (GEMINI, "gemini-3.8-flash", "none", '"thinkingLevel": "LOW"'),
        (GEMINI, "gemini-4-neon", "max", '"thinkingLevel": "XHIGH"'),
        (OPENROUTER, "google/gemini-3.5-flash", "none", '"effort": "minimal"'),
        (OPENROUTER, "google/gemini-3.6-flash", "none", '"effort": "minimal"'),
        (OPENROUTER, "deepseek/deepseek-v4-pro", "high", '"effort": "high"'),
    ],
)
def test_the_nearest_effort_that_the_model_takes_is_sent(server, dialect, model, asked, wanted):
    body = sent(server, dialect, model=model, settings=Settings(reasoning=asked))
    assert wanted in json.dumps(body) if wanted else not body.keys() & {"reasoning", "think"}


@pytest.mark.parametrize(
    ("dialect", "model", "name"),
    [
        (CHAT, Model("deepseek-flash", "deepseek"), "max_tokens"),
        (CHAT, Model("mistral-large", "mistral"), "max_tokens"),
        (CHAT, Model("any", "acme"), "max_tokens"),
        (CHAT, "gemini-3.8-flash", "max_tokens"),
        (CHAT, Model("gpt-4o", "ollama"), "max_tokens"),
        (CHAT, Model("gpt-6-luna", "azure"), "max_completion_tokens"),
        (OPENROUTER, "a/b", "max_tokens"),
    ],
)
def test_the_cap_goes_by_a_name_that_the_server_honours(server, dialect, model, name):
    body = sent(server, dialect, model=model, settings=Settings(max_tokens=99))
    assert {key: value for key, value in body.items() if key.startswith("max_")} == {name: 99}


CALL = ToolCall("call_" + "0" * 60, "weather", {})
HISTORY = [Message.user("Hi"), Message.assistant("", [CALL]), Message.tool(CALL, ["Here.", File(data=PNG)])]
NEW_NAME = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
EXTRA_FIELD = (
    '{"detail":[{"type":"extra_forbidden","loc":["body","%s"],"msg":"Extra inputs are not permitted"}]}'
)
NO_TOOLS = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses."
EFFORTS = (
    "Unsupported value: 'none' is not supported with this model. Supported values are: 'low' and 'high'."
)

# The format, what is asked, the bytes that the server refuses, its words, and bytes that it must then get.
REFUSALS = [
    (CHAT, {"max_tokens": 99}, '"max_tokens"', NEW_NAME, '"max_completion_tokens":99'),
    (CHAT, {"max_tokens": 99, "model": "gpt-4o"}, "max_compl", EXTRA_FIELD % "max_completion_tokens", '"max_tokens":99'),
    (CHAT, {"max_tokens": 9000}, ":9000", "max_tokens is too large: 9000. This model supports at most 4096 completion tokens", ":4096"),
    (ANTHROPIC, {}, ":16384", "max_tokens: 16384 > 8192, which is the maximum allowed", '"max_tokens":8192'),
    (CHAT, {"stream": True}, "stream_options", EXTRA_FIELD % "stream_options", '"stream":true'),
    (CHAT, {"temperature": 0, "top_p": 1}, "temperature", "Unsupported value: 'temperature' does not support 0", "top_p"),
    (ANTHROPIC, {}, "cache_control", "cache_control: Extra inputs are not permitted", "Hi"),
    (RESPONSES, {}, "include", "Encrypted content is not supported with this model.", '"store":false'),
    (CHAT, {"tool_choice": "required"}, "required", "Thinking mode does not support this tool_choice", "weather"),
    (RESPONSES, {"reasoning": "none"}, '"none"', EFFORTS, '"effort":"low"'),
    (OPENROUTER, {"reasoning": "none"}, '"none"', "Reasoning is mandatory for this endpoint", '"effort":"minimal"'),
    (CHAT, {"reasoning": "low"}, "reasoning_effort", "Unrecognized request argument: reasoning_effort", "Hi"),
    (OLLAMA, {"reasoning": "low"}, '"think"', '"mine" does not support thinking', "Hi"),
    (CHAT, {}, '"id":"call_', "Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9.", "Here."),
    (CHAT, {}, '"id":"call_000', "Invalid 'messages[1].tool_calls[0].id': string too long. Expected a string with maximum length 40, but got 65", "Here."),
    (CHAT, {}, "image_url", "unknown variant `image_url`, expected `text`", "[file cannot be shown]"),
    (ANTHROPIC, {}, '"image"', "At least one of the image dimensions exceed max allowed size", "[file cannot be shown]"),
    (CHAT, {}, '"clock"', "Invalid schema for function 'clock': it is too odd", '"weather"'),
    (ANTHROPIC, {}, '"clock"', "tools.1.custom.input_schema: JSON schema is invalid", '"weather"'),
    (GEMINI, {}, '"clock"', "tools[0].function_declarations[1].parameters: missing field", '"weather"'),
]  # fmt: skip


def refusing(dialect, refused, words):
    def step(request):
        if refused not in request.body.decode():
            return dialect.turn
        return Reply(words, 422) if words.startswith("{") else error(400, words)

    return step


@pytest.mark.parametrize(("dialect", "asked", "refused", "words", "wanted"), REFUSALS)
def test_a_refusal_that_names_its_remedy_earns_one_corrected_request_and_is_remembered(
    server, dialect, asked, refused, words, wanted
):
    asked, heard = dict(asked), []
    fields = {"model": asked.pop("model", "prod"), "stream": asked.pop("stream", False), "tools": TOOLS}
    server.requests.clear()
    server.steps[:] = [refusing(dialect, refused, words)] * 3
    provider = dialect.provider(server, max_retries=0)
    for _ in range(2):
        ask(
            provider,
            HISTORY,
            settings=Settings(**asked),
            on_retry=lambda e, _: heard.append(e.billed),
            **fields,
        )
    _, corrected, again = (request.body.decode() for request in server.requests)
    assert wanted in corrected and again == corrected and heard == [False]


def test_a_correction_that_does_not_help_is_not_repeated_or_remembered():
    with Server(then=error(400, NEW_NAME)) as server:
        provider = CHAT.provider(server)
        for _ in range(2):
            with pytest.raises(ProviderError, match="Unsupported parameter"):
                ask(provider, settings=Settings(max_tokens=99))
    assert ["max_tokens" in request.json for request in server.requests] == [True, False] * 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (Settings(), NEW_NAME),
        (Settings(extra={"temperature": 0}), "Unsupported parameter: 'temperature'"),
        (Settings(temperature=9), "temperature must be between 0 and 2"),
    ],
)
def test_what_we_did_not_choose_or_cannot_know_is_not_corrected(settings, words):
    with Server(then=error(400, words)) as server, pytest.raises(ProviderError):
        ask(CHAT.provider(server), settings=settings)
    assert len(server.requests) == 1


def test_one_refused_image_does_not_keep_out_the_next(server):
    server.steps[:] = [error(400, "Could not process image"), ANTHROPIC.whole, ANTHROPIC.whole]
    provider = ANTHROPIC.provider(server)
    ask(provider, HISTORY)
    ask(provider, [*HISTORY, Message.user(File(data=PNG + b"another"))])
    assert server.requests[-1].body.count(b'"type":"image"') == 1


def test_a_file_that_another_vendor_took_does_not_end_the_conversation(server):
    history = [Message.user(File(data=b"<html>", name="a.png")), *HISTORY[1:], Message.user("So?")]
    server.steps[:] = [strict := Strict("anthropic")] * 3
    assert ask(ANTHROPIC.provider(server), history).text == "ok" and len(strict.refusals) == 2


def test_a_signature_that_has_gone_stale_is_left_out(server):
    server.steps[:] = [refusing(ANTHROPIC, OPAQUE, "Invalid `signature` in `thinking` block")] * 3
    provider = ANTHROPIC.provider(server)
    assert ask(provider, answered(ask(provider))).text and OPAQUE not in str(server.requests[-1].body)


def gateway(responses):
    def step(request):
        if request.path == "/responses":
            return responses
        return error(400, NO_TOOLS) if request.json["model"] == "gpt-6-luna" else chat("ok")

    return Server(then=step)


def test_a_model_that_a_gateway_serves_only_on_responses_moves_there_and_the_others_stay(stream):
    with gateway(RESPONSES.turn) as server:
        provider = OpenAI(base_url=server.url)
        first = ask(provider, model="gpt-6-luna", tools=TOOLS, stream=stream)
        ask(provider, answered(first), model="gpt-6-luna", tools=TOOLS)
        ask(provider, model="other", tools=TOOLS)
    assert [request.path[:5] for request in server.requests] == ["/chat", "/resp", "/resp", "/chat"]
    assert OPAQUE.encode() in server.requests[2].body


@pytest.mark.parametrize(("api", "requests"), [(None, 2), ("chat", 1)])
def test_where_responses_is_absent_or_unwanted_the_first_refusal_stands(api, requests):
    with gateway(error(404)) as server, pytest.raises(ProviderError, match="Please use /v1/responses"):
        ask(OpenAI(base_url=server.url, api=api), model="gpt-6-luna", tools=TOOLS)
    assert len(server.requests) == requests


def test_a_budget_works_on_a_deployment_that_refuses_max_tokens(server):
    server.steps[:] = [error(400, NEW_NAME), chat("ok")]
    model = Model("prod", input_cost=3, output_cost=15)
    agent = Agent(model=model, provider=CHAT.provider(server), limits=Limits(max_usd=0.05))
    assert agent.run("Hi").text == "ok" and server.requests[-1].json["max_completion_tokens"] > 0
