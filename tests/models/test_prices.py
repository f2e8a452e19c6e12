"""Our arithmetic and tables against genai-prices, in the release that the tables were made from."""

import json
import re
import time
from datetime import datetime, timezone
from importlib.metadata import version

import pytest

from ezai_lite import models
from ezai_lite.core.usage import Usage
from ezai_lite.models import openai

SOURCE_NAMES = {"gemini": "google", "xai": "x-ai", "bedrock": "aws"}
GENERATED = re.search(r"\d{4}-\d\d-\d\d", openai.__doc__)[0]
# genai-prices has no entry for these on OpenRouter; they carry their maker's price.
FROM_THE_MAKER = {
    "anthropic/claude-fable-5.2",
    "google/gemini-4-hydrogen",
    "openai/gpt-6.2-astra",
    "openai/gpt-6.2-sol",
}


def set_date(monkeypatch, day):
    monkeypatch.setattr(time, "gmtime", lambda *_: time.strptime(day, "%Y-%m-%d"))


@pytest.fixture
def their_cost(monkeypatch):
    prices = pytest.importorskip("genai_prices")
    if f"genai-prices {version('genai-prices')} " not in openai.__doc__:
        pytest.skip("the tables come from another release of genai-prices; run `make catalog`")

    def cost(model, usage, day=GENERATED):
        set_date(monkeypatch, day)
        counts = prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        price = prices.calc_price(
            counts,
            model.id,
            provider_id=SOURCE_NAMES.get(model.provider, model.provider),
            genai_request_timestamp=datetime.fromisoformat(day).replace(tzinfo=timezone.utc),
        )
        return pytest.approx(float(price.total_price), rel=1e-9)

    set_date(monkeypatch, GENERATED)
    return cost


@pytest.mark.parametrize("provider", ["openai", "openrouter", "xai", "anthropic", "gemini"])
def test_every_price_agrees_on_both_sides_of_every_tier_edge(provider, their_cost):
    priced = [model for model in models.catalog(provider) if model.priced and model.id not in FROM_THE_MAKER]
    assert priced
    for model in priced:
        for tokens in [1000, 900_000, *(tier[0] + step for tier in model.tiers for step in (0, 1))]:
            usage = Usage(tokens) if model.has("embedding") else Usage(tokens, 321, 400, 200)
            assert their_cost(model, usage) == model.cost(usage), (model.id, tokens)


@pytest.mark.parametrize(
    "name",
    [
        "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "bedrock:global.anthropic.claude-haiku-5-5",
        "bedrock:us.amazon.nova-lite-v1:0",
        "azure:gpt-5-mini-2025-08-07",
        "groq:llama-3.3-70b-versatile",
        "mistral:mistral-small-latest",
        "fireworks:accounts/fireworks/models/kimi-k3",
        "cerebras:gpt-oss-120b",
    ],
)
def test_a_hosts_main_models_cost_what_the_source_says(name, their_cost):
    model, usage = models.get(name), Usage(5000, 300, 1000)
    assert their_cost(model, usage) == model.cost(usage)


def test_where_the_two_sources_disagree_the_higher_price_is_taken(their_cost):
    model, usage = models.get("together:meta-llama/Llama-3.3-70B-Instruct-Turbo"), Usage(5000, 300)
    assert model.cost(usage) > their_cost(model, usage).expected


def test_one_model_has_each_hosts_own_price_or_none():
    hosts = ["cerebras:", "together:openai/", "vllm:openai/", "huggingface:openai/"]
    assert [models.get(f"{host}gpt-oss-120b").input_cost for host in hosts] == [0.35, 0.15, None, None]
    assert models.get("huggingface:openai/gpt-oss-120b:groq").priced
    arn = "arn:aws:bedrock:us-east-1:000000000000:"
    assert models.get(f"{arn}inference-profile/us.amazon.nova-lite-v1:0").input_cost == 0.06
    assert not models.get(f"{arn}application-inference-profile/abc").priced


def test_announced_changes_of_price_agree_on_the_day(their_cost):
    usage = Usage(5000, 300, 1000)
    for model in models.catalog():
        for day, *_ in model.price_changes if model.provider != "openrouter" else ():
            assert their_cost(model, usage, day) == model.cost(usage), model.id


@pytest.mark.parametrize("name", ["gemini:gemini-3.8-flash", "openrouter:google/gemini-3.8-flash"])
def test_gemini_flash_is_twice_as_dear_from_2027(name, monkeypatch):
    set_date(monkeypatch, "2027-01-01")
    assert models.get(name)[4:6] == (1.5, 7.5)


def recorded_usage(folder):
    """The provider, the model that answered and its usage, for each reply that the vendor did not price."""
    for path in sorted(folder.glob("*/*.json")):
        recording = json.loads(path.read_bytes())
        for exchange, expected in zip(recording["interactions"], recording["expect"]):
            answered = re.search(r'"model(?:Version)?": ?"([^"]+)"', exchange["response"]["body"])
            if answered and expected.get("usage") and "cost_usd" not in expected:
                yield recording["provider"], answered[1], Usage(**expected["usage"])


def test_costs_agree_on_recorded_usage(test_data, their_cost):
    hosted = {"openai", "openrouter", "xai", "anthropic", "gemini"}
    replies = [reply for reply in recorded_usage(test_data / "recordings") if reply[0] in hosted]
    assert len(replies) > 60
    for provider, id, usage in replies:
        model = models.lookup(provider, id)
        assert their_cost(model, usage) == model.cost(usage), id
