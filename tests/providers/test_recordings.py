"""Real traffic of every vendor, served over a socket, must give what the vendors' own SDKs read from it."""

import json
import os
import re
from pathlib import Path

import pytest

from ezai_lite.core.errors import AuthError, ContextOverflow, ProviderError, RateLimitError
from ezai_lite.core.messages import Message
from ezai_lite.providers import XAI, Anthropic, Gemini, Ollama, OpenAI, OpenRouter
from tests.providers.dialects import KEY, answered, ask
from tests.server import Reply, Server

FOLDER = Path(os.environ.get("EZAI_TEST_DATA", "absent")) / "recordings"
NAMES = sorted(str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/*.json")) or ["absent"]
NATIVE = {"anthropic": Anthropic, "gemini": Gemini, "ollama": Ollama}
ERRORS = {"401|bad_key": AuthError, "429|quota": RateLimitError, "overflow": ContextOverflow}
OPAQUE = r'"(?:signature|thoughtSignature|thought_signature|encrypted_content|phase|data)": ?"([^"]+)"'


@pytest.fixture(params=NAMES)
def recording(request, test_data):
    return {"name": request.param, **json.loads((FOLDER / request.param).read_text(encoding="utf-8"))}


def provider_for(recording, server):
    vendor, api = recording["provider"], recording["api"]
    options = {"base_url": server.url, "api_key": KEY, "max_retries": 0}
    if vendor in NATIVE and not api.startswith("openai"):
        return NATIVE[vendor](**options)
    if vendor == "openrouter":
        return OpenRouter(**options)
    return (XAI if vendor == "xai" else OpenAI)(api="responses" if "resp" in api else "chat", **options)


def exchanges(recording):
    for exchange, expect in zip(recording["interactions"], recording["expect"]):
        response, request = exchange["response"], exchange["request"]
        reply = Reply(response["body"], response["status"], response["headers"], response["content_type"])
        in_path = re.search(r"models/([^:]+)", request["path"])
        model = in_path[1] if in_path else (request["body"] or {}).get("model", "m")
        yield (
            reply,
            expect,
            {"model": model, "stream": bool(re.search("stream|nd", response["content_type"]))},
        )


def test_every_exchange_gives_what_is_expected(recording):
    for reply, expect, fields in exchanges(recording):
        with Server(reply) as server:
            provider = provider_for(recording, server)
            if "error_status" in expect:
                with pytest.raises(ProviderError) as raised:
                    provider.embed(["a"]) if recording["api"] == "embeddings" else ask(provider, **fields)
                check_error(raised.value, expect, recording["name"])
            elif "embeddings" in expect:
                check_embeddings(provider.embed(["a"] * expect["embeddings"]["count"]), expect)
            else:
                check_reply(ask(provider, **fields), expect)


def check_error(error, expect, name):
    assert error.status == expect["error_status"]
    assert expect["error_message"].strip() in str(error)
    assert type(error) is next((kind for key, kind in ERRORS.items() if re.search(key, name)), ProviderError)
    assert error.retryable == bool(re.search("429(?!_quota)|groq", name))


def check_embeddings(embeddings, expect):
    assert {len(vector) for vector in embeddings.vectors} == {expect["embeddings"]["dimensions"]}
    assert [vector[:3] for vector in embeddings.vectors] == expect["embeddings"]["first_values"]
    assert embeddings.usage.input == (expect["usage"] or {"input": 0})["input"]


def check_reply(completion, expect):
    # The SDKs glue separate parts of text together.
    assert ("".join(completion.message.content), completion.finish) == (expect["text"], expect["finish"])
    assert completion.usage._asdict() == expect["usage"]
    assert completion.refusal == expect.get("refusal", "")
    assert bool(completion.message.reasoning) == expect.get("has_reasoning_text", False)
    assert len({call.id for call in completion.tool_calls} - {""}) == len(expect["tool_calls"])
    for call, wanted in zip(completion.tool_calls, expect["tool_calls"]):
        assert call == (wanted["id"] or call.id, wanted["name"], wanted["args"], wanted.get("args_raw"))
    if "cost_usd" in expect:
        assert completion.cost == pytest.approx(expect["cost_usd"])


def test_the_next_request_echoes_the_opaque_state_after_a_save(recording):
    for reply, expect, fields in exchanges(recording):
        if not (expect.get("text") or expect.get("tool_calls")):
            continue
        with Server(then=reply) as server:
            completion = ask(provider_for(recording, server), **fields)
            saved = json.dumps([message.to_dict() for message in answered(completion)])
            history = [*map(Message.from_dict, json.loads(saved)), Message.user("Go on")]
            ask(provider_for(recording, server), history, **fields)
        # A Responses stream repeats its items, encrypted anew each time; those that count are marked done.
        lines = reply.body.split("\n")
        body = "\n".join(line for line in lines if "output_item.done" in line) or reply.body
        follow_up = json.dumps(server.requests[1].json)
        for value in re.findall(OPAQUE, body):
            assert json.loads(f'"{value}"') in follow_up
        if expect["tool_calls"] and "reasoning_content" in body:
            assert server.requests[1].json["messages"][1]["reasoning_content"] == completion.message.reasoning
