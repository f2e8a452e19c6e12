"""Real traffic of the clouds, compatible vendors and hosted tools gives what their SDKs read from it."""

import base64
import json
import os
import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import pytest

from ezai_lite import AuthError, ContextOverflow, Message, ProviderError, RateLimitError
from ezai_lite.models.index import COMPATIBLE
from ezai_lite.providers import Anthropic, Azure, Bedrock, Compatible, Gemini, OpenAI, Vertex
from ezai_lite.tools import CodeExecution, WebSearch
from tests.providers.dialects import KEY, TOOLS, answered, ask
from tests.server import Reply

FOLDER = Path(os.environ.get("EZAI_TEST_DATA", "absent")) / "cloud-recordings"
NAMES = sorted(str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/*.json")) or ["absent"]
ERRORS = {"auth": AuthError, "rate_limit": RateLimitError, "context_overflow": ContextOverflow}
OPAQUE = r'"(?:signature|thoughtSignature|encrypted_content|encrypted_index|redactedContent)": ?"([^"]+)"'


@pytest.fixture(params=NAMES)
def recording(request, test_data):
    return json.loads((FOLDER / request.param).read_text(encoding="utf-8"))


def providers_for(recording, server):
    vendor, options = recording["provider"], {"base_url": server.url, "api_key": KEY, "max_retries": 0}
    api = "responses" if recording["api"] == "openai_responses" else "chat"
    if vendor in COMPATIBLE:
        return [Compatible(vendor, **options), OpenAI(**options)]
    if vendor == "vertex":
        return [Vertex(project="p", **options)]
    if kind := {"bedrock": Bedrock, "anthropic": Anthropic, "gemini": Gemini}.get(vendor):
        return [kind(**options)]
    return [(Azure if vendor == "azure" else OpenAI)(api=api, **options)]


def exchanges(recording):
    """Each exchange's body and response, what is expected of it, and the arguments for `ask`."""
    for exchange, expect in zip(recording["interactions"], recording["expect"]):
        response, request = exchange["response"], exchange["request"]
        body = response["body"].encode()
        if response.get("body_encoding"):
            body = base64.b64decode(body)
        in_path = re.search(r"/model/([^/]+)|models/([^:/]+):", request["path"])
        model = unquote(in_path[1] or in_path[2]) if in_path else request["body"].get("model", "m")
        yield body, response, expect, {"model": model, "stream": "stream" in response["content_type"]}


def served(body, response):
    return Reply(body, response["status"], response["headers"], response["content_type"])


def check(provider, expect, fields):
    if "error_status" in expect:
        with pytest.raises(ProviderError) as raised:
            ask(provider, **fields)
        assert type(raised.value) is ERRORS.get(expect["error_kind"], ProviderError)
        assert raised.value.status == expect["error_status"]
        assert expect["error_message"].strip() in str(raised.value)
        assert not isinstance(provider, Bedrock) or raised.value.code == expect.get("error_code")
        return
    completion = ask(provider, **fields)
    message = completion.message
    text = expect.get("text_after_think", expect["text"])
    assert ("".join(message.content).strip(), completion.finish) == (text.strip(), expect["finish"])
    assert completion.usage._asdict() == expect["usage"]
    assert bool(message.reasoning) == bool(expect.get("has_reasoning_text") or "<think" in expect["text"])
    assert len({call.id for call in completion.tool_calls} - {""}) == len(expect["tool_calls"])
    for call, wanted in zip(completion.tool_calls, expect["tool_calls"]):
        assert call == (wanted["id"] or call.id, wanted["name"], wanted["args"], wanted.get("args_raw"))
    assert list(dict.fromkeys(each.url for each in message.citations)) == expect.get("citation_urls", [])
    ran = Counter(call.name for call in message.hosted_calls)
    assert fields["model"] == "compound-beta" or sum(ran.values()) == (
        sum(expect.get("hosted_calls", {}).values()) or expect.get("web_searches", 0)
    )
    assert ran["web_search"] == expect.get("web_searches", ran["web_search"])


def test_all_104_exchanges_are_here(test_data):
    assert sum(len(json.loads((FOLDER / name).read_bytes())["expect"]) for name in NAMES) == 104


def test_every_exchange_gives_what_is_expected(recording, server):
    for body, response, expect, fields in exchanges(recording):
        server.then = served(body, response)
        for provider in providers_for(recording, server):
            check(provider, expect, fields)


@pytest.mark.slow
def test_every_exchange_gives_the_same_when_cut_at_every_byte(recording, server):
    for body, response, expect, fields in exchanges(recording):
        # One chunk of HTTP for each byte, all in one write: the client reads chunk by chunk.
        chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
        server.then = served([chunks], response)
        server.then.chunked = False
        server.then.headers["Transfer-Encoding"] = "chunked"
        for provider in providers_for(recording, server):
            check(provider, expect, fields)


def test_signed_and_hosted_state_goes_back_after_a_save(recording, server):
    for body, response, expect, fields in exchanges(recording):
        # A Responses stream repeats its items, encrypted anew each time; those that count are marked done.
        text = body.decode("utf-8", "replace")
        text = "\n".join(line for line in text.split("\n") if "output_item.done" in line) or text
        opaque = re.findall(OPAQUE, text) + re.findall(r'"id": ?"((?:srvtoolu|ws|ci)_\w+)"', text)
        if not opaque or not (expect.get("text") or expect.get("tool_calls")):
            continue
        server.then = served(body, response)
        is_hosted = recording["api"] != "bedrock_converse" and "citation_urls" in expect
        fields["tools"] = [WebSearch(), CodeExecution()] if is_hosted else TOOLS
        completion = ask(providers_for(recording, server)[0], **fields)
        saved = json.dumps([message.to_dict() for message in answered(completion)])
        history = [*map(Message.from_dict, json.loads(saved)), Message.user("Go on")]
        assert history[1] == completion.message
        ask(providers_for(recording, server)[0], history, **fields)
        follow_up = json.dumps(server.requests[-1].json)
        assert [value for value in opaque if json.loads(f'"{value}"') not in follow_up] == []
