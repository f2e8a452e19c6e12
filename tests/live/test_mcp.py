"""Every generation of real MCP server, and the official conformance suite. Needs no model."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from ezai_lite.mcp import Http, Stdio, connect_all, login
from ezai_lite.testing import call
from tests.mcp.fake_issuer import browse
from tests.mcp.support import HERE, installed, listening, python_sdk, reference, run_agent, visit_shop
from tests.support import free_port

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
OAUTH_IN_BOTH_ERAS = """metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd pre-registration
scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined scope-step-up
scope-retry-limit token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none"""
OAUTH_MODERN = """resource-mismatch metadata-issuer-mismatch authorization-server-migration
iss-supported iss-not-advertised iss-supported-missing iss-wrong-issuer iss-unexpected iss-normalized
offline-access-scope offline-access-not-supported"""
OAUTH_SCENARIOS = [
    *((name, version) for name in OAUTH_IN_BOTH_ERAS.split() for version in (LEGACY, MODERN)),
    *((name, MODERN) for name in OAUTH_MODERN.split()),
    ("client-credentials-basic", None),
    ("2025-03-26-oauth-metadata-backcompat", "2025-03-26"),
]


@pytest.mark.parametrize(
    ("sdk", "transport", "version"),
    [
        ("2.4.1", "stdio", MODERN),
        ("2.4.1", "http", MODERN),
        ("2.4.1", "sse", LEGACY),
        ("1.30.0", "stdio", LEGACY),
        ("1.30.0", "http", LEGACY),
        ("1.9.4", "stdio", "2025-03-26"),
        ("1.9.4", "sse", "2025-03-26"),
        ("1.2.0", "stdio", "2024-11-05"),
        ("1.2.0", "sse", "2024-11-05"),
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


def test_server_everything_over_the_older_transport():
    with (
        listening([*reference("everything"), "sse"], free_port()) as url,
        connect_all([Http("all", url.replace("/mcp", "/sse"))]) as connection,
    ):
        result = run_agent(connection, call("all_get-sum", a=21, b=21))
    assert "42" in result.calls[0].output


@pytest.mark.parametrize("protocol", [MODERN, LEGACY])
def test_refresh_tokens_that_the_python_sdk_rotates_are_each_spent_once(protocol, tmp_path, monkeypatch):
    monkeypatch.setenv("EZAI_TOKEN_DIR", str(tmp_path))
    with listening(python_sdk("2.4.1", "sdk_oauth_server.py"), free_port()) as url:
        login(Http("vault", url), browser=browse)
        servers = [Http("vault", url, protocol=protocol) for _ in range(2)]
        with connect_all(servers[:1]) as one, connect_all(servers[1:]) as other:
            results = [run_agent(each, call("vault_expire")) for each in (one, other, other, one)]
    assert [result.calls[0].output for result in results] == ["0", "1", "2", "3"]


def conform(program, scenario, version, folder, sandbox=()):
    runner = installed("conformance") / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
    client = shlex.join([sys.executable, str(HERE / program)])
    command = [*sandbox, installed("node") / "bin/node", "-r", HERE / "loopback.cjs", runner, "client"]
    command += ["--command", client, "--scenario", scenario, "-o", folder]
    command += ["--spec-version", version] if version else []
    env = {**os.environ, "EZAI_TOKEN_DIR": str(folder / "tokens")}
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    assert re.search(r"Passed: ([1-9]\d*)/\1, 0 failed, 0 warnings", done.stdout), done.stdout


@pytest.mark.parametrize(("scenario", "version"), [(s, v) for s in SCENARIOS for v in SCENARIOS[s]])
def test_conformance(scenario, version, tmp_path):
    conform("conformance_client.py", scenario, version, tmp_path)


@pytest.mark.parametrize(("scenario", "version"), OAUTH_SCENARIOS)
def test_oauth_conformance(scenario, version, tmp_path):
    """With no network but a loopback of its own, since the runner would fetch the client's metadata URL."""
    bwrap = shutil.which("bwrap") or pytest.skip("needs bubblewrap")
    sandbox = [bwrap, "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    conform("conformance_oauth_client.py", f"auth/{scenario}", version, tmp_path, sandbox)
