"""Every generation of real MCP server, and the official conformance suite. Needs no model."""

import re
import shlex
import subprocess
import sys

import pytest

from ezai_lite.mcp import Stdio, connect_all
from ezai_lite.testing import call
from tests.mcp.support import HERE, installed, reference, run_agent, visit_shop

MODERN, LEGACY = "2026-07-28", "2025-11-25"
OLDER = ["2025-06-18", "2025-03-26", "2024-11-05"]

SCENARIOS = {
    "initialize": ["2025-06-18", LEGACY],
    "tools_call": ["2025-06-18", LEGACY, MODERN],
    "sse-retry": [LEGACY],
    "json-schema-2020-12-preservation": [LEGACY, MODERN],
    "json-schema-ref-no-deref": [MODERN],
    "request-metadata": [MODERN],
    "http-standard-headers": [MODERN],
    "http-custom-headers": [MODERN],
    "http-invalid-tool-headers": [MODERN],
    "sep-2322-client-request-state": [MODERN],
}


@pytest.mark.parametrize(
    ("sdk", "transport", "version"),
    [
        ("2.4.1", "stdio", MODERN),
        ("2.4.1", "http", MODERN),
        ("1.30.0", "stdio", LEGACY),
        ("1.30.0", "http", LEGACY),
        ("1.9.4", "stdio", "2025-03-26"),
        ("1.2.0", "stdio", "2024-11-05"),
    ],
)
def test_each_release_of_the_python_sdk_is_detected_and_called(sdk, transport, version):
    assert visit_shop(sdk, transport) == version


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_modern_server_can_be_pinned_to_a_handshake(transport):
    assert visit_shop("2.4.1", transport, protocol=LEGACY) == LEGACY


def test_server_everything_at_every_older_revision_at_once():
    servers = [Stdio(f"v{n}", reference("everything"), protocol=version) for n, version in enumerate(OLDER)]
    with connect_all(servers) as connection:
        result = run_agent(connection, *(call(f"{server.name}_get-sum", a=21, b=21) for server in servers))
    assert list(connection.protocols.values()) == OLDER
    assert ["42" in each.output for each in result.calls] == [True] * 3


@pytest.mark.parametrize(("scenario", "version"), [(s, v) for s in SCENARIOS for v in SCENARIOS[s]])
def test_conformance(scenario, version, tmp_path):
    runner = installed("conformance") / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
    client = shlex.join([sys.executable, str(HERE / "conformance_client.py")])
    command = [installed("node") / "bin/node", "-r", HERE / "loopback.cjs", runner, "client"]
    options = ["--command", client, "--scenario", scenario, "--spec-version", version, "-o", tmp_path]
    done = subprocess.run([*command, *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    assert re.search(r"Passed: ([1-9]\d*)/\1, 0 failed, 0 warnings", done.stdout), done.stdout
