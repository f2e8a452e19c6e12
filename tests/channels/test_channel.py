import hmac
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ezai_lite import ConfigError, EzaiError, SQLiteStore
from ezai_lite.channels import HttpChannel, serve
from tests.channels.served import Client, is_listening, scripted
from tests.support import free_port, wait_until

ROOT = Path(__file__).parents[2]


class Patient:
    name = "patient"
    finished = False

    def serve(self, agent, stop):
        print(agent.run("serving").text, flush=True)
        stop.wait()
        print("finished", flush=True)
        self.finished = True


class Broken:
    name = "broken"

    def serve(self, agent, stop):
        raise KeyError("queue")


def test_a_channel_that_fails_stops_the_others_and_is_named():
    patient = Patient()
    with pytest.raises(EzaiError, match="channel 'broken' failed: KeyError: 'queue'"):
        serve(scripted(), [patient, Broken()])
    assert patient.finished


def test_a_port_in_use_is_an_error():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ConfigError, match="another host or port"),
    ):
        serve(scripted(), [HttpChannel(port=taken.getsockname()[1])])


@pytest.mark.parametrize("channels", [[], [Patient], ["http"], Patient()])
def test_what_is_no_list_of_channels_is_refused(channels):
    with pytest.raises(ConfigError, match="channel"):
        serve(scripted(), channels)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_channels_finish(number):
    code = (
        "from tests.channels.test_channel import *; signal.signal(2, signal.default_int_handler); "
        "serve(scripted(), [HttpChannel(port=0), Patient()])"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "serving\n"
            child.send_signal(number)
            assert (child.communicate(timeout=60)[0], child.returncode) == ("finished\n", 0)
        finally:
            child.kill()


def test_the_example_webhook_runs_a_signed_delivery_once(monkeypatch):
    webhook = runpy.run_path(str(ROOT / "examples/webhook_channel/channels/webhook.py"))["webhook"]
    monkeypatch.setenv("WEBHOOK_SECRET", "s3cret")
    monkeypatch.setenv("WEBHOOK_PORT", str(port := free_port()))
    agent, stop, now = scripted(store=SQLiteStore(":memory:")), threading.Event(), int(time.time())

    def deliver(secret=b"s3cret", at=now):
        signature = hmac.new(secret, b"%d.disk full" % at, "sha256").hexdigest()
        return client.post("/", data="disk full", headers={"X-Timestamp": str(at), "X-Signature": signature})

    with ThreadPoolExecutor() as pool, Client(f"http://127.0.0.1:{port}") as client:
        serving = pool.submit(serve, agent, [webhook], stop)
        try:
            wait_until(lambda: is_listening(client.url))
            assert deliver().json() == deliver().json() == {"output": "disk full", "status": "done"}
            assert deliver(secret=b"wrong").status_code == deliver(at=now - 1000).status_code == 401
        finally:
            stop.set()
        serving.result()
    assert len(agent.provider.requests) == 1
