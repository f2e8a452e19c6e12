"""Running an example as its user would: as a program, with the provider chosen by the environment."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support import wait_until

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if name != "MODEL"}
    return {**inherited, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1", **variables}


def on(server):
    """The variables that make a scripted server the configured provider."""
    return {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "test-key"}


def run(program, *arguments, cwd, status=0, **variables):
    done = subprocess.run(
        [sys.executable, str(program), *arguments],
        cwd=cwd,
        env=environment(**variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def results(request):
    """The tool results that a request to the model carries."""
    return [message["content"] for message in request.json["messages"] if message["role"] == "tool"]


@contextmanager
def serving(command, port, **options):
    """A process that listens on `port`, killed when the block ends."""

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, **options) as process:
        try:
            wait_until(listens, process)
            yield process
        finally:
            process.kill()
