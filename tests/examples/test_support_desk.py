"""The support desk, as its README walks through it."""

import shutil
import sys

import pytest
import requests

from tests.examples.programs import EXAMPLES, environment, on, results, run, serving
from tests.server import Server, chat
from tests.support import free_port, wait_until


@pytest.mark.slow
def test_the_export_returns_by_webhook_after_the_server_was_killed(tmp_path):
    desk = shutil.copytree(EXAMPLES / "support_desk", tmp_path / "desk", ignore=lambda *_: [".ezai", ".env"])
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with Server(chat(calls=[("export_orders", {"month": "2026-03"})]), chat("Here is your link.")) as model:
        options = {"cwd": desk, "env": environment(**on(model), PORT=str(port))}
        command = [sys.executable, "-m", "ezai_lite", "serve"]
        with serving(command, port, **options):
            paused = requests.post(f"{url}/chat", json={"input": "Export March"}).json()
        assert (paused["status"], paused["pending"][0]["reason"]) == ("paused", "waiting")
        assert "stays queued" in run("exporter.py", cwd=desk).stdout

        with serving(command, port, **options) as server:
            assert "answered 202" in run("exporter.py", cwd=desk).stdout
            answer = wait_until(
                lambda: requests.get(f"{url}/runs/{paused['run_id']}").json()["output"], server
            )
    assert answer == "Here is your link."
    assert [len(results(each)) for each in model.requests] == [0, 1]
    assert "orders-2026-03.csv" in results(model.requests[1])[0]
    assert list(desk.glob(".ezai/exports/*")) == []
