import subprocess
import sys

import pytest

from ezai_lite import models
from ezai_lite.core.errors import ConfigError
from ezai_lite.models import Model
from ezai_lite.providers import Anthropic, Fallback, OpenAI, resolve
from ezai_lite.testing import ScriptedProvider
from tests.providers.dialects import KEY, ask

VARIABLES = {
    "OPENAI_API_KEY": "openai",
    "ANTHROPIC_API_KEY": "anthropic",
    "GEMINI_API_KEY": "gemini",
    "OPENROUTER_API_KEY": "openrouter",
    "XAI_API_KEY": "xai",
    "OLLAMA_HOST": "ollama",
}


@pytest.fixture
def keys(monkeypatch):
    for variable in VARIABLES:
        monkeypatch.setenv(variable, "127.0.0.1")


def chosen(*args, **options):
    provider, model = resolve(*args, **options)
    return f"{provider.name} {model.id}"


@pytest.mark.parametrize(
    ("model", "wanted"),
    [
        ("xai:gpt-4o", "xai gpt-4o"),
        (" OpenAI: gpt-4o\n", "openai gpt-4o"),
        ("claude-sonnet-4-6", "anthropic claude-sonnet-4-6"),
        ("gemini-3.8-flash", "gemini gemini-3.8-flash"),
        ("grok-4.3", "xai grok-4.3"),
        ("llama3.2:3b", "ollama llama3.2:3b"),
        ("ollama:llama3.2:3b", "ollama llama3.2:3b"),
        ("gpt-oss:20b", "ollama gpt-oss:20b"),
        ("hf.co/a/b:Q4", "ollama hf.co/a/b:Q4"),
        ("openai/gpt-oss-20b:free", "openrouter openai/gpt-oss-20b:free"),
        ("ft:gpt-4o:shop::1", "openai ft:gpt-4o:shop::1"),
        ("unheard-of", "openai unheard-of"),
        (Model("m", "gemini"), "gemini m"),
    ],
)
def test_a_model_names_or_implies_its_provider(keys, model, wanted):
    assert chosen(model) == wanted


def test_the_provider_variable_yields_only_to_what_is_explicit(keys, monkeypatch):
    monkeypatch.setenv("PROVIDER", "Ollama")
    assert chosen("claude-x") == "ollama claude-x"
    assert chosen("claude-x", "xai") == chosen("xai:claude-x") == "xai claude-x"


def test_the_first_variable_that_is_set_decides_and_brings_a_priced_default(keys, monkeypatch):
    for variable, name in VARIABLES.items():
        provider, model = resolve()
        assert (provider.name, model.provider, model.priced) == (name, name, name != "ollama")
        monkeypatch.setenv(variable, " ")
    with pytest.raises(ConfigError, match=", ".join(VARIABLES)):
        resolve()


def test_a_key_is_needed_to_run_but_not_to_build_or_at_another_address(monkeypatch):
    provider, fallback = Anthropic(), Fallback("ollama:m", "claude-x")
    for run in (lambda: resolve("claude-x"), lambda: ask(provider), lambda: resolve(provider=fallback)):
        with pytest.raises(ConfigError, match="set ANTHROPIC_API_KEY"):
            run()
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    assert resolve("m")[0].api == "chat"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["antropic:claude-x"], "no provider 'antropic'"),
        (["m", "acme"], "no provider 'acme'"),
        (["openai:m", "xai"], "contradicts"),
        (["openai:"], "model is"),
        ([4], "model is"),
        (["m", OpenAI], "instance"),
    ],
)
def test_a_mistake_is_named(keys, arguments, words):
    with pytest.raises(ConfigError, match=words):
        resolve(*arguments)


def test_a_custom_provider_gets_prices_its_default_or_a_placeholder():
    class Bare:
        def complete(self, request): ...

    assert resolve("openai:gpt-4o", Bare())[1] == resolve("gpt-4o", Bare())[1] == models.get("openai:gpt-4o")
    assert resolve(None, ScriptedProvider([]))[1].id == "scripted"
    assert not resolve(None, Bare())[1].priced


def test_a_child_keeps_its_parents_provider_unless_it_means_another_vendor(keys):
    def keeps(provider, model):
        parent = resolve("gpt-4o", provider)
        return resolve(model, parent=parent)[0] is provider

    vendor, custom = OpenAI(api_key=KEY), ScriptedProvider([])
    assert all(keeps(vendor, model) for model in (None, "gpt-6-luna", "openai:x", "unheard-of"))
    assert not any(keeps(vendor, model) for model in ("claude-x", "xai:x", "a/b"))
    assert keeps(OpenAI(base_url="http://127.0.0.1:9"), "meta/llama")
    assert keeps(custom, "claude-x") and keeps(custom, "openai:x") and not keeps(custom, "xai:x")
    assert keeps(Fallback("xai:x"), None) and not keeps(Fallback("xai:x"), "xai:y")


@pytest.mark.slow
def test_choosing_a_vendor_imports_no_other_codec():
    code = (
        "import sys; from ezai_lite.providers import OpenAI; OpenAI(base_url='http://127.0.0.1:9');"
        "print(*[name.rpartition('.')[2] for name in sys.modules if name.startswith('ezai_lite.')])"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "chat" in loaded
    assert not loaded & {
        "responses",
        "anthropic",
        "gemini",
        "ollama",
        "fallback",
        "embeddings",
        "failures",
        "sse",
    }


def test_a_provider_spelt_with_a_slash_is_explained_unless_openrouter_is_set_up(monkeypatch):
    with pytest.raises(ConfigError, match="write 'openai:gpt-4o'"):
        resolve("openai/gpt-4o")
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    assert resolve("openai/gpt-4o")[0].name == "openrouter"
