from contextlib import ExitStack

import pytest

from tests.mcp.support import Bench


@pytest.fixture(autouse=True)
def token_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("EZAI_TOKEN_DIR", str(tmp_path / "tokens"))
    return tmp_path / "tokens"


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as cleanup:
        yield Bench(tmp_path, cleanup)


@pytest.fixture(params=["stdio", pytest.param("http", marks=pytest.mark.slow)])
def fake(request, bench):
    """Makes a fake server's config, once for each transport."""
    return getattr(bench, request.param)
