"""What the MCP tests share: fake servers, real ones, and ways to watch both."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from ezai_lite import Agent, RunContext, testing
from ezai_lite.mcp import Http, Stdio, connect_all
from tests.mcp.fake_http import FakeHttp
from tests.support import free_port, wait_until

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("EZAI_CACHE") or HERE.parent.parent / ".cache") / "mcp"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes")


class Bench:
    """Makes fake servers and connections, and ends them after the test."""

    def __init__(self, folder, cleanup):
        self.journal, self.cleanup = folder / "journal", cleanup
        self.journal.touch()

    def stdio(self, name="fake", fake=(), launcher=(), **config):
        options = json.dumps({"journal": str(self.journal), **dict(fake)})
        return Stdio(name, [*launcher, sys.executable, "-S", HERE / "fake.py", options], **config)

    def http(self, name="fake", fake=(), **config):
        self.server = FakeHttp(journal=self.journal, **dict(fake))
        self.cleanup.callback(self.server.stop)
        return Http(name, self.server.url, **config)

    def connect(self, *servers):
        return self.cleanup.enter_context(connect_all(servers))

    def seen(self, method=None):
        messages = map(json.loads, self.journal.read_text().split("\n")[:-1])
        return [message for message in messages if method in (None, message.get("method"))]

    def pids(self):
        return [message["pid"] for message in self.seen("(started)")]


def call(connection, tool_name, stop=None, /, **args):
    tool = next(tool for tool in connection.tools if tool.name == tool_name)
    return tool.invoke(tool.bind(args), RunContext(stop=stop))


def state(pid):
    """As `ps` has it: "Z" leads for a zombie, and it is empty for a process that is gone."""
    return subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()


def installed(part):
    if not (CACHE / part / "installed").exists():
        pytest.skip(f"{part} is not installed; run .ci/mcp-servers (with --all for the live tests)")
    return CACHE / part


def reference(name):
    script = installed("reference") / f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
    return [shutil.which("node") or pytest.skip("needs node"), "-r", HERE / "loopback.cjs", script]


def python_sdk(version, script="sdk_server.py"):
    return [installed(f"python-{version}") / "bin/python", HERE / script]


@contextmanager
def listening(command, port):
    """Run a real server that takes its port from PORT, and give its address."""

    def ready():
        assert child.poll() is None, "the server did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL) as child:
        try:
            wait_until(ready)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            child.kill()


def run_agent(connection, *calls):
    """The Result of an agent whose model makes these calls in one reply."""
    return Agent(provider=testing.ScriptedProvider([list(calls), "done"]), tools=connection.tools).run("Go")


def visit_shop(sdk, transport, protocol=None):
    """Have an agent use `sdk_server.py` on that release of the SDK; give the revision that they spoke."""
    with ExitStack() as stack:
        command = [*python_sdk(sdk), transport.replace("http", "streamable-http")]
        if transport == "stdio":
            server = Stdio("shop", command, protocol=protocol)
        else:
            url = stack.enter_context(listening(command, free_port()))
            server = Http(
                "shop", url.replace("/mcp", "/sse") if transport == "sse" else url, protocol=protocol
            )
        connection = stack.enter_context(connect_all([server]))
        orders = [testing.call("shop_price", item=item, count=2) for item in ("thé", "gin")]
        sold, refused = run_agent(connection, *orders).calls
    assert (sold.output, sold.error) == ("500", None)
    assert "price" in refused.error and "may have run" not in refused.error
    return connection.protocols["shop"]
