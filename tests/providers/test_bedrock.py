"""Bedrock. Where botocore is installed, it checks each request's parameters and signature."""

import base64
import contextlib
import json
import random
import struct
from binascii import crc32
from urllib.parse import unquote

import pytest

from ezai_lite import (
    Agent,
    AuthError,
    ConfigError,
    ContextOverflow,
    File,
    Limits,
    Message,
    ProviderError,
    RateLimitError,
    Refused,
    Settings,
    ToolCall,
)
from ezai_lite.aws.eventstream import MAX_FRAME_BYTES, Frames
from ezai_lite.providers import Bedrock, Fallback, OpenAI, Request
from ezai_lite.testing import record, replay
from tests.providers.converse import (
    EVENT_STREAM,
    converse,
    event,
    exception,
    frame,
    frames,
    raw_frame,
    refusal,
)
from tests.providers.dialects import KEY, PDF, PNG, TEXT, TOOLS, answered, ask
from tests.server import CUT, Reply, chat

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOVA = "us.amazon.nova-2-lite-v1:0"
LLAMA = "us.meta.llama3-3-70b-instruct-v1:0"
ARN = "arn:aws:bedrock:us-east-1:000000000000:application-inference-profile/abc"
KEYS = ("AKIDEXAMPLE0123456789", "dummy/secret+0123456789", "dummy-session-token")
THOUGHT = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}
REDACTED = {"reasoningContent": {"redactedContent": "c2VjcmV0"}}
CACHE = {"cachePoint": {"type": "default"}}
CALL = ToolCall("functions.weather:0", "weather", {"city": "Åre"})
HISTORY = [
    Message.user("Hi"),
    Message.assistant("", [CALL]),
    Message.tool(CALL, "", is_error=True),
    Message.user("So?"),
]


@pytest.fixture
def bedrock(server, monkeypatch):
    for name in (
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
    ):
        monkeypatch.delenv(name, raising=False)
    server.steps.clear()
    server.requests.clear()
    server.then = converse("ok")
    return Bedrock(region="us-east-1", credentials=lambda: KEYS, base_url=server.url)


@pytest.fixture(scope="module")
def validate():
    """Raises unless botocore would send this request."""
    session = pytest.importorskip("botocore.session")
    from botocore.validate import validate_parameters

    service = session.get_session().get_service_model("bedrock-runtime")
    names = {"converse": "Converse", "converse-stream": "ConverseStream", "count-tokens": "CountTokens"}

    def check(request):
        _, _, model, operation = request.path.split("/")
        shape = service.operation_model(names[operation]).input_shape
        validate_parameters({"modelId": unquote(model), **request.json}, shape)

    return check


def sent(bedrock, server, messages="Hi", model=CLAUDE, **fields):
    ask(bedrock, messages, model=model, **fields)
    return server.requests[-1].json


def test_an_agent_calls_a_tool_and_is_priced_by_the_variables_alone(bedrock, server, monkeypatch, stream):
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.url)
    for name, value in zip(("REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"), ("eu-west-1", *KEYS)):
        monkeypatch.setenv(f"AWS_{name}", value)
    server.steps[:] = [
        converse(
            "Adding.", [("add", {"a": 1, "b": 2})], before=[THOUGHT, REDACTED], cacheWriteInputTokens=1000
        ),
        converse(TEXT, cacheReadInputTokens=1000),
    ]

    def add(a: int, b: int):
        return a + b

    with Agent(model=CLAUDE, tools=[add]) as agent:
        result = list(agent.stream("1 + 2?"))[-1].result if stream else agent.run("1 + 2?")
    assert (result.text, result.calls[0].output, result.usage) == (TEXT, "3", (2020, 10, 1000, 1000, 0))
    assert result.cost == pytest.approx(1.1 * (20 * 3 + 10 * 15 + 1000 * 0.3 + 1000 * 3.75) / 1e6)
    assert server.requests[1].json["messages"][1]["content"][:3] == [THOUGHT, REDACTED, {"text": "Adding."}]
    assert "/eu-west-1/bedrock/aws4_request" in server.requests[1].headers["Authorization"]


@pytest.mark.parametrize("model", [CLAUDE, ARN])
def test_the_signature_of_what_arrives_is_botocores(bedrock, server, model):
    auth = pytest.importorskip("botocore.auth")
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    ask(bedrock, model=model)
    (arrived,) = server.requests
    headers = {name: arrived.headers[name] for name in ("Content-Type", "X-Amz-Date", "X-Amz-Security-Token")}
    request = AWSRequest("POST", server.url + arrived.path, headers, arrived.body)
    request.context["timestamp"] = headers["X-Amz-Date"]
    signer = auth.SigV4Auth(Credentials(*KEYS), "bedrock", "us-east-1")
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert arrived.headers["Authorization"].endswith(f"Signature={signature}")
    assert unquote(arrived.path.split("/")[2]) == model


@pytest.mark.parametrize("model", [CLAUDE, NOVA, LLAMA, ARN, "openai.gpt-oss-120b-1:0"])
def test_botocore_takes_every_request(bedrock, server, validate, model, stream):
    files = [File(data=PNG), File(data=PDF, name="q1.final  v2.pdf")]
    history = [Message.system("Be brief."), *HISTORY[:2], Message.tool(CALL, files), Message.user(files)]
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    for settings in (
        Settings(0.5, 0.9, 2000, "low", "weather"),
        Settings(tool_choice="required"),
        Settings(tool_choice="none"),
    ):
        ask(
            bedrock, history, model=model, stream=stream, tools=TOOLS, settings=settings, output_schema=schema
        )
        validate(server.requests[-1])


def test_settings_go_where_each_maker_wants_them(bedrock, server):
    low = Settings(reasoning="low", tool_choice="weather")
    claude = sent(bedrock, server, settings=low, tools=TOOLS)
    assert claude["additionalModelRequestFields"] == {"thinking": {"type": "enabled", "budget_tokens": 2048}}
    assert claude["inferenceConfig"]["maxTokens"] > 2048 and "toolChoice" not in claude["toolConfig"]
    nova = sent(bedrock, server, model=NOVA, settings=low, tools=TOOLS)
    assert nova["additionalModelRequestFields"]["reasoningConfig"]["maxReasoningEffort"] == "low"
    assert nova["toolConfig"]["toolChoice"] == {"tool": {"name": "weather"}}
    assert sent(bedrock, server, model=LLAMA, settings=low, tools=TOOLS).keys() == {"toolConfig", "messages"}
    assert "toolChoice" not in server.requests[-1].json["toolConfig"]


@pytest.mark.parametrize("effort", ["high", "max"])
def test_novas_highest_effort_goes_with_no_other_setting_and_yields_to_a_cap(bedrock, server, caplog, effort):
    def asked(**settings):
        body = sent(bedrock, server, model=NOVA, settings=Settings(reasoning=effort, **settings))
        level = body["additionalModelRequestFields"]["reasoningConfig"]["maxReasoningEffort"]
        return level, body.get("inferenceConfig")

    assert asked(temperature=0, top_p=0.5) == ("high", None)
    assert asked(temperature=0, max_tokens=900) == ("medium", {"maxTokens": 900, "temperature": 0})
    assert "temperature=0" in caplog.text and "'medium' is sent instead" in caplog.text


def test_cache_points_go_only_to_models_that_cache(bedrock, server):
    messages = [Message.system("Be brief."), Message.user("Hi")]
    body = sent(bedrock, server, messages)
    assert body["system"][-1] == body["messages"][-1]["content"][-1] == CACHE
    assert "cache" not in str(sent(bedrock, server, messages, model=LLAMA))
    assert "cache" not in str(
        sent(bedrock, server, messages, settings=Settings(extra={"cache_control": None}))
    )
    assert "cache" not in str(sent(bedrock, server, HISTORY[:3], model=NOVA, tools=TOOLS))
    assert "cache" not in str(sent(bedrock, server, [Message.user(["Read:", File(data=PDF)])]))


def test_history_is_put_in_a_form_that_the_model_takes(bedrock, server):
    turns = sent(bedrock, server, [Message.assistant("Hello!"), *HISTORY], LLAMA, tools=TOOLS)["messages"]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * 3 + ["user"]
    (result,) = turns[4]["content"]
    assert result == {
        "toolResult": {
            "toolUseId": turns[3]["content"][0]["toolUse"]["toolUseId"],
            "content": [{"text": "(no output)"}],
        }
    }
    assert (
        sent(bedrock, server, HISTORY, tools=TOOLS)["messages"][2]["content"][0]["toolResult"]["status"]
        == "error"
    )


def test_calls_become_words_when_no_tool_is_offered(bedrock, server):
    body = sent(bedrock, server, HISTORY, LLAMA)
    assert "toolUse" not in str(body) and "weather" in body["messages"][1]["content"][0]["text"]


def test_documents_get_names_of_their_own_and_words_beside_them(bedrock, server):
    report = File(data=PDF, name="räport.v2.pdf")
    *documents, words = sent(bedrock, server, [Message.user([report, report])], LLAMA)["messages"][0][
        "content"
    ]
    assert [each["document"]["name"] for each in documents] == ["r port v2 pdf", "r port v2 pdf [2]"]
    assert base64.b64decode(documents[0]["document"]["source"]["bytes"]) == PDF and words["text"]


def test_a_conversation_outlives_the_limit_on_documents_and_keeps_the_newest(bedrock, server):
    def names(request):
        blocks = [block for message in request.json["messages"] for block in message["content"]]
        return "".join(block["document"]["name"][0] for block in blocks if "document" in block)

    def strict(request):
        words = "You can't include more than 5 documents in a request."
        return refusal(400, "ValidationException", words) if len(names(request)) > 5 else converse("ok")

    server.then, history = strict, []
    files = [File(data=PDF + name.encode(), name=f"{name}.pdf") for name in "abcdefg"]
    for file in files:
        history = Agent(model=LLAMA, provider=bedrock).run(["Read", file], history=history).messages
    assert [*map(names, server.requests[-3:])] == ["abcdef", "bcdef", "cdefg"]
    assert b"[a.pdf is no longer shown]" in server.requests[-1].body
    assert ask(bedrock, [Message.user(files[:1])], model=LLAMA).text == "ok"
    with pytest.raises(ProviderError, match="more than 5"):  # what was just attached is never left out
        ask(bedrock, [Message.user(files)], model=LLAMA)


def test_a_tools_document_that_is_too_large_does_not_end_the_run(bedrock, server):
    server.steps[:] = [refusal(400, "ValidationException", "The maximum document size is 4.5 MB.")]
    history = [*HISTORY[:2], Message.tool(CALL, [File(data=PDF, name="a.pdf")])]
    assert "[a.pdf cannot be shown]" in str(sent(bedrock, server, history, LLAMA, tools=TOOLS))


def test_reasoning_goes_back_only_to_its_maker(bedrock, server):
    server.steps[:] = [converse("", [("clock", {})], before=[THOUGHT])]
    history = answered(ask(bedrock, model=CLAUDE, tools=TOOLS))
    assert "c2ln" in str(sent(bedrock, server, history, CLAUDE.replace("us.", "global."), tools=TOOLS))
    assert "c2ln" not in str(sent(bedrock, server, history, NOVA, tools=TOOLS))


def test_novas_own_tools_are_not_run_here_and_go_back(bedrock, server, stream):
    use = {
        "toolUse": {
            "toolUseId": "t",
            "name": "nova_grounding",
            "type": "server_tool_use",
            "input": {"query": "q"},
        }
    }
    result = {"toolResult": {"toolUseId": "t", "status": "success", "content": [{"text": "found"}]}}
    source = {"location": {"web": {"url": "https://a.test/", "domain": "a.test"}}}
    cited = {"citationsContent": {"content": [{"text": "Yes"}], "citations": [source]}}
    server.steps[:] = [converse(".", before=[use, result, cited])]
    settings = Settings(extra={"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}})
    message = ask(bedrock, model=NOVA, stream=stream, settings=settings).message
    assert (message.text, message.tool_calls, message.citations) == (
        "Yes.",
        (),
        (("https://a.test/", "a.test", ""),),
    )
    assert message.hosted_calls == (("web_search", {"query": "q"}, "found", None),)
    body = sent(bedrock, server, [Message.user("Hi"), message, Message.user("More")], NOVA, settings=settings)
    assert (
        body["messages"][1]["content"][:2] == [use, result]
        and body["toolConfig"] == settings.extra["toolConfig"]
    )


def test_a_typed_answer_is_native_on_claude_and_a_call_elsewhere(bedrock, server):
    server.steps[:] = [
        converse('{"value": 3}'),
        converse("<thinking>Hm.</thinking>", [("final_answer", {"value": 4})]),
    ]
    assert [
        Agent(model=model, provider=bedrock, output_type=int).run("?").output for model in (CLAUDE, NOVA)
    ] == [3, 4]
    schema = server.requests[0].json["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"]
    assert json.loads(schema)["type"] == "object"


@pytest.mark.parametrize("stop", ["guardrail_intervened", "content_filtered"])
def test_a_guardrail_is_a_refusal(bedrock, server, stop):
    server.then = converse("Blocked.", stop=stop)
    with pytest.raises(Refused, match="Blocked"):
        Agent(model=NOVA, provider=bedrock).run("Hi")


@pytest.mark.parametrize(
    ("status", "code", "words", "kind", "attempts"),
    [
        (429, "ThrottlingException", "Too many tokens, please wait before trying again.", RateLimitError, 3),
        (503, "ServiceUnavailableException", "Busy.", ProviderError, 3),
        (400, "ValidationException", "Input is too long for requested model.", ContextOverflow, 1),
        (403, "AccessDeniedException", f"Not for {KEYS[0]} with {KEYS[2]}", AuthError, 1),
        (424, "ModelErrorException", "It broke.", ProviderError, 1),
    ],
)
def test_errors_have_their_kind_and_code_and_no_credential(
    bedrock, server, status, code, words, kind, attempts
):
    server.then = refusal(status, code, words)
    with pytest.raises(ProviderError) as raised:
        ask(bedrock, model=NOVA)
    assert (type(raised.value), raised.value.code, len(server.requests)) == (kind, code, attempts)
    assert not any(key in str(raised.value) for key in KEYS)


@pytest.mark.parametrize(
    ("failure", "kind", "retryable"),
    [
        (exception("throttlingException"), RateLimitError, True),
        (exception("modelStreamErrorException"), ProviderError, True),
        (exception("serviceUnavailableException"), ProviderError, True),
        (exception("validationException", "prompt is too long"), ContextOverflow, False),
        (
            frame({":message-type": "error", ":error-code": "InternalFailure", ":error-message": "x"}, ""),
            ProviderError,
            True,
        ),
        (event("messageStop", stopReason="malformed_tool_use"), ProviderError, True),
        (event("messageStop")[:-1] + b"?", ProviderError, True),
        (CUT, ProviderError, True),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_failure_inside_a_stream_is_billed_and_not_repeated(bedrock, server, failure, kind, retryable):
    said = event("contentBlockDelta", contentBlockIndex=0, delta={"text": "So"})
    server.then = Reply([said, failure], content_type=EVENT_STREAM)
    with pytest.raises(ProviderError) as raised:
        ask(bedrock, model=NOVA, stream=True)
    error = raised.value
    assert (type(error), error.retryable, error.billed, len(server.requests)) == (kind, retryable, True, 1)


def test_throttling_at_the_start_of_a_stream_falls_back(bedrock, server):
    server.steps[:] = [
        *[Reply([exception("throttlingException")], content_type=EVENT_STREAM)] * 3,
        chat("Here."),
    ]
    provider = Fallback((bedrock, NOVA), (OpenAI(base_url=server.url), "m"))
    assert ask(provider, stream=True).text == "Here."


@pytest.mark.parametrize(
    ("words", "fields", "is_cured"),
    [
        (
            "This model doesn't support tool use in streaming mode.",
            {"stream": True},
            lambda sent: sent.path.endswith("/converse"),
        ),
        (
            "This model doesn't support system messages.",
            {},
            lambda sent: "system" not in sent.json and b"brief" in sent.body,
        ),
        (
            "The maximum tokens you requested exceeds the model limit of 512.",
            {"settings": Settings(max_tokens=900)},
            lambda sent: b":512" in sent.body,
        ),
        (
            "This model doesn't support the temperature field.",
            {"settings": Settings(temperature=0)},
            lambda sent: b"temp" not in sent.body,
        ),
        ("extraneous key [cachePoint] is not permitted", {}, lambda sent: b"cachePoint" not in sent.body),
    ],
)
def test_what_a_model_says_that_it_lacks_is_left_out(bedrock, server, words, fields, is_cured):
    server.steps[:] = [refusal(400, "ValidationException", words)]
    assert ask(bedrock, [Message.system("Be brief."), Message.user("Hi")], model=NOVA, **fields).text == "ok"
    assert [is_cured(request) for request in server.requests] == [False, True]


def test_expired_credentials_are_fetched_again_once(bedrock, server):
    tokens = iter(["stale-token", "fresh-token", "later-token"])
    provider = Bedrock(region="us-east-1", credentials=lambda: (*KEYS[:2], next(tokens)), base_url=server.url)
    server.then = refusal(403, "ExpiredTokenException", "The security token is expired")
    with pytest.raises(AuthError):
        ask(provider, model=NOVA)
    assert [each.headers["X-Amz-Security-Token"] for each in server.requests] == [
        "stale-token",
        "fresh-token",
    ]


def test_a_containers_credentials_sign_the_request(bedrock, server, monkeypatch):
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{server.url}/credentials")
    server.steps[:] = [dict(zip(("AccessKeyId", "SecretAccessKey", "Token"), KEYS))]
    ask(Bedrock(region="us-east-1", base_url=server.url), model=NOVA)
    assert KEYS[0] in server.requests[1].headers["Authorization"]


def test_a_bedrock_key_is_a_bearer_unless_credentials_are_given(bedrock, server, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    ask(Bedrock(base_url=server.url), model=NOVA)
    ask(Bedrock(base_url=server.url, region="us-east-1", credentials=lambda: KEYS), model=NOVA)
    assert [each.headers["Authorization"].split()[0] for each in server.requests] == [
        "Bearer",
        "AWS4-HMAC-SHA256",
    ]


def test_what_is_missing_is_named_before_anything_is_sent(bedrock, server):
    with pytest.raises(ConfigError, match="AWS_REGION"):
        Bedrock(credentials=lambda: KEYS).check_api_key()
    with pytest.raises(ConfigError, match="credentials="):
        ask(Bedrock(region="us-east-1", base_url=server.url), model=NOVA)
    with pytest.raises(ConfigError, match="price"):
        Agent(model=ARN, provider=bedrock, limits=Limits(max_usd=1)).run("Hi")
    assert server.requests == []
    assert repr(Bedrock(region="eu-west-1")) == "Bedrock('bedrock-runtime.eu-west-1.amazonaws.com')"


def test_claudes_tokens_are_counted_without_the_geography(bedrock, server, validate):
    request = Request(CLAUDE, [Message.system("Be brief."), *HISTORY], TOOLS)
    server.steps[:] = [{"inputTokens": 321}, refusal(400, "ValidationException", "No counter.")]
    assert [bedrock.count_tokens(request) for _ in range(3)] == [321, None, None]
    assert [each.path for each in server.requests] == [
        "/model/anthropic.claude-sonnet-4-5-20250929-v1%3A0/count-tokens"
    ] * 2
    validate(server.requests[0])


def test_a_stream_is_recorded_and_replayed_without_credentials(bedrock, server, tmp_path):
    path, server.then = tmp_path / "traffic.json", converse(TEXT)
    options = {"region": "us-east-1", "base_url": server.url}
    ask(Bedrock(credentials=lambda: KEYS, session=record(path), **options), model=NOVA, stream=True)
    assert ask(Bedrock(session=replay(path), **options), model=NOVA, stream=True).text == TEXT
    assert not any(key in path.read_text() for key in KEYS)


STREAM = b"".join(frames([THOUGHT, {"text": TEXT}], "end_turn", {"inputTokens": 1}))


def test_frames_are_the_same_wherever_the_bytes_are_cut():
    whole = Frames().feed(STREAM)
    assert len(whole) == 9
    for cut in range(len(STREAM)):
        parser = Frames()
        assert parser.feed(STREAM[:cut]) + parser.feed(STREAM[cut:]) == whole


def test_headers_of_every_type_are_passed_over():
    values = [b"", b"", b"1", b"12", b"1234", bytes(8), b"\0\2ab", b"\0\1a", bytes(8), bytes(16)]
    headers = b"".join(b"\1x%c%s" % pair for pair in enumerate(values)) + b"\x0b:event-type\7\0\4ping"
    assert Frames().feed(raw_frame(headers, b"")) == [("message", '{"ping":{}}')]


def test_too_large_a_frame_is_refused_by_its_first_bytes():
    sizes = struct.pack(">II", MAX_FRAME_BYTES + 1, 0)
    with pytest.raises(ValueError, match="not a frame"):
        Frames().feed(sizes + struct.pack(">I", crc32(sizes)))


def test_damaged_bytes_give_an_error_and_never_a_changed_event():
    whole, dice = Frames().feed(STREAM), random.Random(1)
    for _ in range(1000):
        at = dice.randrange(len(STREAM))
        damaged = STREAM[:at] + dice.randbytes(dice.randrange(3)) + STREAM[at + dice.randrange(3) :]
        junk = raw_frame(
            bytes(dice.choices([0, 1, 2, 6, 7, 9, 200], k=dice.randrange(12))), dice.randbytes(4)
        )
        with contextlib.suppress(ValueError):
            events = Frames().feed(damaged)
            assert events == whole[: len(events)]
        with contextlib.suppress(ValueError):
            assert len(Frames().feed(junk)) == 1


@pytest.mark.slow
def test_a_reply_of_any_shape_gives_a_completion_or_a_provider_error(bedrock, server):
    dice = random.Random(2)
    words = "text toolUse toolResult reasoningContent citation input name type toolUseId signature"

    def junk(depth):
        if not depth or dice.random() < 0.2:
            return dice.choice([None, 1, -1.5, "", "a", "server_tool_use", [], [{}], True])
        return {key: junk(depth - 1) for key in dice.sample(words.split(), dice.randint(1, 3))}

    provider, answers = Bedrock(api_key=KEY, base_url=server.url, max_retries=0), 0
    for _ in range(300):
        kinds = dice.choices(["contentBlockStart", "contentBlockDelta"], k=2)
        events = [event(kind, contentBlockIndex=0, start=junk(2), delta=junk(2)) for kind in kinds]
        server.then = Reply(
            [b"".join([*events, event("messageStop"), event("metadata", usage=junk(1))])],
            content_type=EVENT_STREAM,
        )
        with contextlib.suppress(ProviderError):
            *_, completion = provider.stream(Request(NOVA, [Message.user("Hi")]))
            assert (
                Message.from_dict(json.loads(json.dumps(completion.message.to_dict()))) == completion.message
            )
            answers += 1
    assert answers
