"""A scaffolded agent, a model for it on loopback, and the command line in this process."""

import io
import sys
from types import SimpleNamespace

import pytest

from ezai_lite.cli import main
from tests.server import Server


@pytest.fixture
def ezai(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in "EZAI_LOG", "EZAI_TRACE", "EZAI_TOKEN", "EVE_LOG", "EVE_TRACE", "NO_COLOR", "PORT":
        monkeypatch.delenv(name, raising=False)

    def run(*argv, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["ezai"])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        code = main([str(word) for word in argv])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture
def model(monkeypatch):
    """Add to its `steps`."""
    with Server() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
def shop(ezai, model, tmp_path):
    assert ezai("init", "shop", "--model", "openai:gpt-4o").code == 0
    return tmp_path / "shop"
