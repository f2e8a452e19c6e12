"""Real model servers on loopback. Each starts when a test first asks for it and stops with the suite.

Each fixture is a base URL with no path: add `/v1` for the OpenAI dialects.
"""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

HERE = Path(__file__).parent
TIMEOUT_S = 900  # one turn of a model on two busy cores can take a minute

local = SimpleNamespace(**runpy.run_path(str(HERE.parents[1] / ".ci" / "local_model.py")))


def pytest_collection_modifyitems(items):
    for item in items:
        if HERE in item.path.parents:
            item.add_marker(pytest.mark.timeout(TIMEOUT_S))


def require(program):
    if not (local.executable(program) and all(local.manifest(model).exists() for model in local.MODELS)):
        pytest.fail(f"{program} or its models are not installed; `make live` installs them", pytrace=False)


@pytest.fixture(scope="session")
def ollama_url():
    """Ollama, with the chat model `smol` and the embedding model `minilm`."""
    require("ollama")
    with local.ollama() as url:
        yield url


@pytest.fixture(scope="session")
def llama_url():
    """llama-server with `smol`, and a window of 2,048 tokens."""
    require("llama")
    with local.llama_chat() as url:
        yield url


@pytest.fixture(scope="session")
def llama_embed_url():
    """llama-server with `minilm`."""
    require("llama")
    with local.llama_server("minilm", "--embeddings") as url:
        yield url
