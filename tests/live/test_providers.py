"""A real model behind four wire formats: Ollama's own, and llama-server's Chat, Responses and Anthropic."""

import math
from dataclasses import dataclass

import pytest

from ezai_lite import Agent, ContextOverflow, Limits, Message, ProviderError, Settings, ToolCall
from ezai_lite.providers import Anthropic, Ollama, OpenAI, Request, ToolSpec

SHORT = Settings(temperature=0, max_tokens=60)
ENDPOINTS = {
    "ollama": ("ollama_url", lambda url: Ollama(base_url=url, context_window=2048)),
    "chat": ("llama_url", lambda url: OpenAI(base_url=f"{url}/v1")),
    "responses": ("llama_url", lambda url: OpenAI(base_url=f"{url}/v1", api="responses")),
    "anthropic": ("llama_url", lambda url: Anthropic(base_url=url)),
}


@pytest.fixture(params=ENDPOINTS)
def provider(request):
    fixture, build = ENDPOINTS[request.param]
    provider = build(request.getfixturevalue(fixture))
    yield provider
    provider.close()


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_a_tool_round_trip(provider, streamed):
    agent = Agent(model="smol", provider=provider, tools=[add], settings=SHORT, limits=Limits(max_turns=3))
    question = "What is 21 + 21? Use the add tool."
    if streamed:
        events = list(agent.stream(question))
        result = events[-1].result
        assert "".join(event.text for event in events if event.kind == "text_delta") == result.text
    else:
        result = agent.run(question)
    assert [(call.name, call.args, call.output) for call in result.calls] == [
        ("add", {"a": 21, "b": 21}, "42")
    ]
    assert "42" in result.text and result.usage.input > result.usage.output > 0


def test_too_long_a_prompt_is_an_overflow_and_is_never_cut(provider):
    with pytest.raises(ContextOverflow):
        Agent(model="smol", provider=provider, settings=SHORT).run("one two three " * 1000)


def test_ollama_holds_the_model_to_a_schema(ollama_url):
    @dataclass
    class Capital:
        city: str

    provider = Ollama(base_url=ollama_url, context_window=2048)
    agent = Agent(model="smol", provider=provider, output_type=Capital, settings=SHORT)
    assert agent.run("What is the capital of France? Answer in JSON.").output == Capital("Paris")


def test_ollama_names_a_model_that_was_not_pulled(ollama_url):
    with pytest.raises(ProviderError, match="absent") as raised:
        Agent(model="absent", provider=Ollama(base_url=ollama_url)).run("Hi")
    assert raised.value.status == 404


@pytest.mark.parametrize("server", ["ollama_url", "llama_embed_url"])
def test_embeddings_put_like_texts_near_each_other(server, request):
    url = request.getfixturevalue(server)
    provider = Ollama(base_url=url) if server == "ollama_url" else OpenAI(base_url=f"{url}/v1")
    embeddings = provider.embed(["The cat sleeps.", "A kitten naps.", "Taxes are due."], model="minilm")
    cat, kitten, taxes = embeddings.vectors
    assert len(cat) == 384 and embeddings.usage.input > 0
    assert math.dist(cat, kitten) < math.dist(cat, taxes)


@pytest.mark.parametrize("endpoint", ["chat", "anthropic"])
def test_the_token_counter_bounds_what_llama_server_then_reads(endpoint, llama_url):
    provider = ENDPOINTS[endpoint][1](llama_url)
    call = ToolCall("a", "add", {"a": 1, "b": 2})
    messages = [
        Message.system("Be brief."),
        Message.user("Größe? 日本語 🌦 " * 10),
        Message.assistant("", [call]),
        Message.tool(call, "3"),
        Message.user("And again?"),
    ]
    tools = [
        ToolSpec("add", "Add two integers.", {"type": "object", "properties": {"a": {"type": "integer"}}})
    ]
    request = Request("smol", messages, tools, Settings(max_tokens=4))
    counted, read = provider.count_tokens(request), provider.complete(request).usage.input
    provider.close()
    print(endpoint, counted, read)
    assert read <= counted <= read * 1.05 + 33
