"""Small helpers that any test may use. The HTTP server is in `server.py`."""

import socket
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, process=None):
    """Poll until `condition()` gives something true, and return that. `process` must not exit meanwhile."""
    deadline = time.monotonic() + 100
    while not (value := condition()):
        assert process is None or process.poll() is None, "the process has exited"
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value
