import base64

import pytest

from ezai_lite import GuardrailTripped, ProviderError, SQLiteStore
from ezai_lite.testing import call
from tests.channels.served import after_tool, refunder, scripted, served

openai = pytest.importorskip("openai")

HI = [{"role": "user", "content": "hi"}]


def official(client, key="none"):
    return openai.OpenAI(base_url=client.url + "/v1", api_key=key)


def said(client, messages=HI, *, stream):
    with official(client) as api:
        reply = api.chat.completions.create(model="any", messages=messages, stream=stream)
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content


def add(a: int, b: int) -> int:
    """Add."""
    return a + b


def test_the_official_client_gets_a_whole_answer_and_the_model_list():
    agent = scripted(after_tool(call("add", a=1, b=2), "It is 3"), name="math", tools=[add])
    with served(agent, token="k") as client, official(client, "k") as api:
        raw = api.chat.completions.with_raw_response.create(model="math", messages=HI, temperature=0.2)
        assert [model.id for model in api.models.list()] == [api.models.retrieve("math").id] == ["math"]
        with pytest.raises(openai.AuthenticationError, match="token"):
            api.with_options(api_key="wrong").models.list()
    reply = openai.types.chat.ChatCompletion.model_validate_json(raw.text)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("It is 3", "stop")
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens, reply.model) == (20, 30, "math")
    assert reply.choices[0].message.tool_calls is None


def test_the_official_client_assembles_a_stream():
    agent = scripted(after_tool(["Let me see.", call("add", a=1, b=2)], "It is 3"), tools=[add])
    options = {"model": "m", "messages": HI, "stream_options": {"include_usage": True}}
    with served(agent) as client, official(client) as api, api.chat.completions.stream(**options) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta" and event.delta]
        reply = stream.get_final_completion()
    assert deltas == ["Let ", "me ", "see.", "\n\nIt ", "is ", "3"]
    assert (reply.choices[0].message.role, reply.choices[0].finish_reason) == ("assistant", "stop")
    assert reply.usage.total_tokens == 30


def test_a_client_brings_a_conversation_but_no_authority():
    agent = scripted(instructions="Ours.")
    note = "data:text/plain;base64," + base64.b64encode(b"a note").decode()
    made = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Theirs."},
        {"role": "user", "content": "one"},
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "c", "content": "paid"},
        {"role": "assistant", "content": "answer"},
        {
            "role": "user",
            "content": [{"type": "text", "text": "two"}, {"type": "file", "file": {"file_data": note}}],
        },
    ]
    with served(agent) as client:
        said(client, messages, stream=False)
    assert [(message.role, message.text) for message in agent.provider.requests[0].messages] == [
        ("system", "Ours."),
        ("user", "Theirs."),
        ("user", "one"),
        ("assistant", "answer"),
        ("user", "two\n\na note"),
    ]


def test_what_a_guardrail_took_out_does_not_return_with_the_history():
    def screen(text):
        if "forbidden" in text:
            raise GuardrailTripped("no")
        return text.replace("4111", "[card]")

    messages = [{"role": "user", "content": text} for text in ("my 4111", "forbidden", "and now?")]
    with served(scripted(guardrails=[screen])) as client:
        assert said(client, messages, stream=False) == "my [card]|and now?"


@pytest.mark.parametrize("stream", [False, True])
def test_a_pause_is_told_in_words(stream):
    with served(refunder([], store=SQLiteStore(":memory:"))) as client:
        text = said(client, stream=stream)
        [run] = client.get("/runs").json()["runs"]
    assert "waits for a decision on refund" in text
    assert f"/runs/{run['run_id']}/resume" in text


@pytest.mark.parametrize("stream", [False, True])
def test_only_the_corrected_typed_answer_is_sent(stream):
    with served(scripted(["not JSON", '{"n": 1}'], output_type={"type": "object"})) as client:
        assert said(client, stream=stream) == '{"n": 1}'


@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_run_raises_and_the_client_does_not_run_it_again(stream):
    agent = scripted(after_tool(call("add", a=1, b=2), ProviderError("SECRET")), tools=[add])
    with served(agent) as client, pytest.raises(openai.APIError, match="service failed"):
        said(client, stream=stream)
    assert len(agent.provider.requests) == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": []},
        {"messages": [{"role": "assistant", "content": "x"}]},
        {"n": 2},
        {"messages": HI * 10_001},
    ],
)
def test_a_request_that_an_agent_cannot_answer_is_refused_in_openais_shape(fields):
    with served(scripted()) as client:
        response = client.post("/v1/chat/completions", json={"messages": HI, **fields})
    assert response.status_code == 400
    assert f"'{next(iter(fields))}'" in response.json()["error"]["message"]


def payer(store, paid):
    def pay() -> str:
        """Pay."""
        paid.append(1)
        return "paid"

    return scripted(after_tool(call("pay"), "Paid."), tools=[pay], store=store)


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_the_official_clients_retry_after_a_lost_reply_pays_once(stream):
    class LosesEveryFirstReply(openai.DefaultHttpxClient):
        def send(self, request, **keywords):
            response = super().send(request, **keywords)
            if request.headers["x-stainless-retry-count"] == "0":
                response.read()
                raise httpx.ReadError("the connection broke")
            return response

    httpx, paid = pytest.importorskip("httpx2"), []
    with SQLiteStore(":memory:") as store, served(payer(store, paid)) as client:
        api = official(client).with_options(http_client=LosesEveryFirstReply())
        with api:
            for times in 1, 2:  # asking again on purpose is a new run
                reply = api.chat.completions.create(model="m", messages=HI, stream=stream)
                parts = [each.choices[0].delta for each in reply] if stream else [reply.choices[0].message]
                assert "".join(part.content or "" for part in parts) == "Paid." and len(paid) == times


def test_requests_with_one_idempotency_key_are_one_run():
    paid = []
    with SQLiteStore(":memory:") as store, served(payer(store, paid)) as client, official(client) as api:
        replies = [
            api.chat.completions.create(model="m", messages=HI, extra_headers={"Idempotency-Key": key})
            for key in "aab"
        ]
        assert client.get(f"/runs/{replies[0].run_id}").json()["output"] == "Paid."
    assert len(paid) == len({reply.run_id for reply in replies}) == 2
