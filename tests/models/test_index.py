import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ezai_lite import models
from ezai_lite.core.errors import ConfigError
from ezai_lite.models import Model


def test_a_known_model_has_its_limits_prices_and_capabilities():
    model = models.get("openai:gpt-6-luna")
    assert model[:8] == ("gpt-6-luna", "openai", 1_050_000, 128_000, 0.1, 0.5, 0.01, 0.125)
    assert model.has("tools")


@pytest.mark.parametrize(
    ("id", "provider"),
    [
        ("gpt-4o", "openai"),
        ("o3", "openai"),
        ("text-embedding-3-small", "openai"),
        ("claude-sonnet-4-6", "anthropic"),
        ("gemini-3.8-flash", "gemini"),
        ("models/gemini-3.8-flash", "gemini"),
        ("grok-4.7", "xai"),
        ("anthropic/claude-sonnet-4.6", "openrouter"),
    ],
)
def test_a_bare_id_finds_its_vendor(id, provider):
    assert models.get(id).priced
    assert models.get(id) == models.get(f"{provider}:{id}")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openai:gpt-99", Model("gpt-99", "openai")),
        ("llama3.2:3b", Model("llama3.2:3b")),
        ("ollama:llama3.2:3b", Model("llama3.2:3b", "ollama")),
        ("ollama:gpt-4o", Model("gpt-4o", "ollama")),
        ("openrouter:vendor/model:free", Model("vendor/model:free", "openrouter")),
    ],
)
def test_an_unknown_model_has_no_price_and_no_capabilities(name, expected):
    assert models.get(name) == expected


@given(st.sampled_from(["", "openai:", "gemini:models/", "claude-", "os:", "model:"]), st.text())
def test_any_text_names_some_model(start, rest):
    assert (start + rest).strip().endswith(models.get(start + rest).id)


@pytest.mark.parametrize(
    ("provider", "id", "base"),
    [
        ("openai", "gpt-4o-2024-08-06", "gpt-4o"),
        ("anthropic", "claude-haiku-4-5-20251001", "claude-haiku-4-5"),
        ("anthropic", "claude-sonnet-4-20250514", "claude-sonnet-4-0"),
        ("xai", "grok-4.7-latest", "grok-4.7"),
        ("openrouter", "anthropic/claude-4.6-sonnet-20260217", "anthropic/claude-sonnet-4.6"),
    ],
)
def test_a_snapshot_or_alias_keeps_its_id_and_takes_the_rest_from_its_model(provider, id, base):
    assert models.lookup(provider, id) == models.lookup(provider, base)._replace(id=id)


def test_a_snapshot_with_a_price_of_its_own_keeps_it():
    assert models.get("gpt-4o-2024-05-13").input_cost == 5


@pytest.mark.parametrize(
    "name",
    [
        "claude-opus-5-6",
        "claude-opus-5-7",
        "gpt-4o-audio",
        "gpt-4o-12345678",
        "gpt-6",
        "openai/gpt-4o:online",
    ],
)
def test_no_model_is_priced_by_a_prefix(name):
    assert not models.get(name).priced


def test_a_back_end_of_the_users_own_has_no_entries():
    assert models.lookup("scripted", "gpt-4o") is None
    assert models.lookup("model", "gpt-4o") is None


@pytest.mark.parametrize(
    ("name", "has", "lacks"),
    [
        (
            "gpt-4o",
            "tools vision pdf structured_output_with_tools",
            "reasoning rejects_sampling_while_reasoning",
        ),
        ("gpt-5.4", "rejects_sampling_while_reasoning", "reasons_by_default rejects_sampling"),
        ("gpt-6-luna", "reasons_by_default rejects_effort_minimal", "rejects_effort_none"),
        ("gpt-6.3-astra", "rejects_effort_none rejects_sampling", "embedding"),
        ("claude-haiku-4-5", "thinking_budget rejects_both_sampling", "adaptive_thinking rejects_sampling"),
        (
            "claude-sonnet-4-6",
            "adaptive_thinking rejects_both_sampling",
            "reasons_by_default thinking_budget",
        ),
        ("claude-opus-4-8", "rejects_sampling", "reasons_by_default binds_thinking"),
        ("claude-haiku-5-5", "reasons_by_default binds_thinking", "rejects_forced_tool rejects_effort_none"),
        ("claude-sonnet-5-5", "binds_thinking rejects_forced_tool rejects_effort_none", "thinking_budget"),
        ("claude-opus-5-6", "tools binds_thinking rejects_sampling", "thinking_budget"),
        ("gemini-2.5-pro", "thinking_budget rejects_effort_none", "structured_output_with_tools"),
        ("gemini-3.8-flash", "structured_output_with_tools rejects_effort_minimal", "thinking_budget"),
        ("gemini-embedding-2", "embedding", "tools"),
        ("grok-4.3", "reasoning", "rejects_effort_none"),
        ("grok-4.7", "rejects_effort_none", "embedding"),
        ("anthropic/claude-opus-5.5", "rejects_sampling rejects_forced_tool", "embedding"),
    ],
)
def test_capabilities_and_quirks(name, has, lacks):
    flags = set(models.get(name).capabilities)
    assert set(has.split()) <= flags
    assert not set(lacks.split()) & flags


def test_every_flag_in_use_is_documented():
    documented = set(re.findall(r"\w+", sys.modules[Model.__module__].__doc__))
    assert {flag for model in models.catalog() for flag in model.capabilities} <= documented


def test_the_constants_are_the_catalog():
    assert models.get("openrouter:anthropic/claude-sonnet-4.6") == models.OpenRouter.CLAUDE_SONNET_4_6
    for vendor in ("OpenAI", "OpenRouter", "XAI", "Anthropic", "Gemini"):
        registry = getattr(models, vendor)
        named = {getattr(registry, name) for name in dir(registry) if name.isupper()}
        assert named == set(models.catalog(vendor.lower()))
        assert vendor in dir(models)


def test_a_misspelt_provider_is_refused_with_the_choices():
    with pytest.raises(ConfigError, match=r"'opnai'.*openai, openrouter"):
        models.catalog("opnai")


def test_a_lookup_imports_only_its_vendors_table(pytestconfig):
    script = (
        "import sys; from ezai_lite import models; models.get('claude-haiku-5-5');"
        "print(*sorted(name.split('.')[-1] for name in sys.modules if name.startswith('ezai_lite.models.')))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath, text=True)
    assert output.split() == ["anthropic", "index", "model", "shapes"]


def test_a_name_is_read_as_an_agent_reads_it():
    assert models.get(" OpenAI: gpt-4o") == models.get("openai:gpt-4o")
