"""Fixtures for the whole suite."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.stores"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

VENDORS = (
    "OPENAI_",
    "ANTHROPIC_",
    "GEMINI_",
    "GOOGLE_API_",
    "GOOGLE_GEMINI_",
    "OPENROUTER_",
    "XAI_",
    "OLLAMA_",
    *(
        "BEDROCK_",
        "AWS_BEARER_",
        "AWS_ENDPOINT_URL",
        "AWS_CONTAINER_",
        "AZURE_",
        "VERTEX_",
        "GOOGLE_CLOUD_",
        "GOOGLE_VERTEX_",
        "CLOUD_ML_",
    ),
    *(
        "GROQ_",
        "DEEPSEEK_",
        "MISTRAL_",
        "TOGETHER_",
        "FIREWORKS_",
        "CEREBRAS_",
        "HF_TOKEN",
        "VLLM_",
        "LM_STUDIO_",
    ),
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests and the SDKs that they import live for good, and each full collection would walk them all."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_itemcollected(item):
    if item.get_closest_marker("long_beyond_sqlite") and item.callspec.params["store_url"] != "sqlite":
        item.add_marker("long")


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    """A developer's keys must never let a test reach a real service."""
    for name in list(os.environ):
        if name.startswith(VENDORS) or name == "PROVIDER":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def test_data():
    """The folder of third-party data: vendors' recordings, real skills, MCP schemas."""
    folder = os.environ.get("EZAI_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("EZAI_TEST_DATA does not name the folder of third-party test data")
    return Path(folder)
