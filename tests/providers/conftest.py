import pytest

from ezai_lite.transport import retry
from tests.providers.dialects import DIALECTS
from tests.server import Server


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY_S", 0.001)


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return DIALECTS[request.param]


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(scope="module")
def server():
    """One server for a module's tests. Each sets its `steps`."""
    with Server() as server:
        yield server
