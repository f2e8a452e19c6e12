import base64
import struct

import pytest

from ezai_lite.core.errors import ConfigError, ProviderError
from ezai_lite.providers import XAI, Anthropic, Gemini, Ollama, OpenAI, OpenRouter
from tests.providers.dialects import NOW
from tests.server import Server, error


def embedder(request):
    """Each text's vector is its length."""
    if "requests" in request.json:
        texts = [each["content"]["parts"][0]["text"] for each in request.json["requests"]]
        return {"embeddings": [{"values": [len(text)]} for text in texts]}
    vectors = [[len(text)] for text in request.json["input"]]
    if request.path == "/api/embed":
        return {"embeddings": vectors, "prompt_eval_count": len(vectors)}
    packed = [base64.b64encode(struct.pack("<f", *vector)).decode() for vector in vectors]
    data = [{"index": index, "embedding": each} for index, each in enumerate(packed)]
    return {"data": data[::-1], "usage": {"prompt_tokens": len(vectors)}}


@pytest.mark.parametrize(("kind", "requests"), [(OpenAI, 2), (OpenRouter, 2), (Gemini, 6), (Ollama, 2)])
def test_many_texts_are_batched_and_keep_their_order(kind, requests):
    with Server(error(503, headers=NOW), then=embedder) as server:
        embeddings = kind(base_url=server.url).embed(["x" * n for n in range(1, 601)], dimensions=1)
    assert embeddings.vectors == [[n] for n in range(1, 601)]
    assert len(server.requests) == 1 + requests and b"imension" in server.requests[0].body
    assert embeddings.usage.input == (0 if kind is Gemini else 600)
    if kind is not OpenRouter:
        assert embeddings.cost == (pytest.approx(600 * 0.02 / 1e6) if kind is OpenAI else None)


def test_long_texts_make_smaller_batches_and_none_make_no_request():
    with Server(then=embedder) as server:
        provider = OpenAI(base_url=server.url)
        assert provider.embed([]).vectors == []
        provider.embed(["å" * 10_000] * 20)
        assert provider.embed("abc").vectors == [[3]]
    assert [len(request.json["input"]) for request in server.requests] == [15, 5, 1]


def test_a_bad_text_is_found_before_anything_is_paid_for():
    with Server(then=embedder) as server, pytest.raises(ConfigError, match="number 600"):
        OpenAI(base_url=server.url).embed(["a"] * 600 + [""])
    assert not server.requests


@pytest.mark.parametrize("body", [{"data": []}, {"data": [{"embedding": [None]}]}, {"error": "no"}, {}])
def test_a_reply_without_the_vectors_is_an_error(body):
    with Server(body) as server, pytest.raises(ProviderError):
        OpenAI(base_url=server.url, max_retries=0).embed(["a"])


def test_a_vendor_without_embeddings_says_who_has_them():
    with pytest.raises(ConfigError, match="offers no embeddings; use one of openai"):
        Anthropic().embed(["a"])


def test_xai_embeds_once_a_model_is_named(server):
    server.steps[:] = [{"data": [{"index": 0, "embedding": [0.5]}]}]
    provider = XAI(base_url=server.url)
    with pytest.raises(ConfigError, match="pass model="):
        provider.embed(["a"])
    assert provider.embed(["a"], model="v1").vectors == [[0.5]]
    assert (server.requests[-1].path, server.requests[-1].json) == (
        "/embeddings",
        {"model": "v1", "input": ["a"]},
    )
