"""MCP servers, remote skills and channels; and that a directory without them touches nothing."""

import hashlib
import json
import os
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from ezai_lite import ConfigError, MCPError, load
from ezai_lite.loader import load_directory
from ezai_lite.testing import ScriptedProvider, call
from tests.loader.support import REFUND, SKILL, faults, names, tree, write
from tests.mcp.fake_http import FakeHttp
from tests.server import Reply, Server

ROOT = Path(__file__).parents[2]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes")


def stdio(name, **more):
    """A server whose journal, being relative, shows which folder it runs in."""
    command = [sys.executable, "-S", str(ROOT / "tests/mcp/fake.py"), '{"journal": "$JOURNAL"}']
    return json.dumps({"name": name, "transport": "stdio", "command": command, "tools": ["echo"], **more})


def alive(folder):
    pid = json.loads((folder / "journal").read_text().splitlines()[0])["pid"]
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("JOURNAL", "journal")
    monkeypatch.delenv("EZAI_TOKEN", raising=False)


@posix_only
def test_closing_the_agent_closes_its_servers_and_its_subagents(tmp_path):
    files = {"agent.yaml": f"tools: [add]\nmcp: [{stdio('a')}]"}
    files["subagents/b/agent.yaml"] = f"mcp: [{stdio('b', needs_approval=['echo'])}]"
    folders = [write(tmp_path, files), tmp_path / "subagents/b"]
    with load(tmp_path, provider=ScriptedProvider([call("a_echo", word="hi"), "Done."])) as agent:
        assert names(agent) == ["add", "a_echo"]
        assert "hi" in agent.run("Echo").calls[0].output
        assert agent.handoffs[0].agent.toolbox["b_echo"].needs_approval
        assert list(map(alive, folders)) == [True, True]
    assert list(map(alive, folders)) == [False, False]


@posix_only
def test_a_failed_load_leaves_no_server_running(tmp_path):
    write(tmp_path, {"agent.yaml": "modle: x", "subagents/b/agent.yaml": f"mcp: [{stdio('b')}]"})
    assert len(faults(tmp_path, {})) == 1
    assert not (tmp_path / "subagents/b/journal").exists(), "nothing starts while a file has a fault"
    with pytest.raises((ConfigError, MCPError), match="not-a-program"):
        load(write(tmp_path, {"agent.yaml": "mcp: [{name: a, command: not-a-program}]"}))
    assert not alive(tmp_path / "subagents/b")


def test_variables_expand_in_an_http_servers_settings(tmp_path, monkeypatch):
    server = FakeHttp(journal=tmp_path / "journal")
    monkeypatch.setenv("URL", server.url)
    monkeypatch.setenv("KEY", "k-$JOURNAL")
    seen = []
    server.on["tools/call"] = lambda handler, _: (seen.append(handler.headers["X-Key"]), handler.begin(500))
    text = 'mcp:\n  - name: a\n    url: $URL\n    headers: {X-Key: "${KEY} $$KEY ${NONE:-x} $5"}'
    try:
        with load(
            write(tmp_path, {"agent.yaml": text}), provider=ScriptedProvider([call("a_echo"), "."])
        ) as agent:
            agent.run("Echo")
    finally:
        server.stop()
    assert seen == ["k-$JOURNAL $KEY x $5"]


def test_a_remote_skill_needs_the_callers_leave_and_then_works_from_the_cache(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    skill = SKILL.format("tone")
    with Server(Reply(skill, content_type="text/plain"), tls=context) as host:
        text = (
            f"skills:\n  - source: {host.url}/a.md\n    sha256: {hashlib.sha256(skill.encode()).hexdigest()}"
        )
        [line] = faults(tmp_path, {"agent.yaml": text})
        assert line.startswith("agent.yaml:2: ")
        assert "not an allowed host" in line
        options = {"allowed_hosts": [host.url.removeprefix("https://")], "cache_dir": tmp_path / "cache"}
        assert load_directory(tmp_path, **options, offline=True).agent.skills == ()
        assert not host.requests
        assert load(tmp_path, **options).skills[0].name == "tone"
    assert load(tmp_path, **options).skills[0].name == "tone"


def test_channels_come_from_http_yaml_and_python_files(tmp_path, monkeypatch):
    code = "class Hook:\n  name = 'hook'\n  def serve(self, agent, stop): ...\nhook = alias = Hook()"
    http = "host: 192.0.2.1\nport: $PORT\ntoken: ${SECRET}"
    write(tmp_path, {"agent.yaml": "", "channels/http.yaml": http, "channels/hook.py": code})
    monkeypatch.delenv("SECRET", raising=False)
    assert load(tmp_path).name == tmp_path.name, "running an agent needs none of its channels' secrets"
    monkeypatch.setenv("PORT", "9000")
    monkeypatch.setenv("SECRET", "a-long-enough-token")
    served, hook = load_directory(tmp_path).channels
    assert (served.host, served.port, served.policy.guarded, hook.name) == ("192.0.2.1", 9000, True, "hook")
    [line] = faults(tmp_path, {"channels/http.yaml": "host: 192.0.2.1"})
    assert "set EZAI_TOKEN" in line
    monkeypatch.setenv("EZAI_TOKEN", "a-long-enough-token")
    assert load_directory(tmp_path).channels[0].policy.guarded


WITHOUT_EXTRAS = """
import os, sys

def watch(event, args):  # modes do not stop root, so every attempt is caught here
    writes = event == "open" and not isinstance(args[0], int) and args[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "sqlite3.connect", "socket.connect", "socket.getaddrinfo"):
        if not (str(args[0]).startswith(LIBRARIES) and "__pycache__" in str(args[0])):  # Python's own doing
            print("attempt:", event, args)

LIBRARIES = (sys.argv[1], sys.prefix, sys.base_prefix)
sys.addaudithook(watch)
from ezai_lite import load
from ezai_lite.testing import ScriptedProvider, call

steps = [call("load_skill", name="tone"), call("refund", order="A1"), call("handoff_billing"), "Done."]
with load(".", provider=ScriptedProvider(steps)) as agent:
    result = agent.run("Hi")
print(result.text, [each.error for each in result.calls])
"""


def test_an_agent_loads_and_runs_with_nothing_to_write_to_and_no_network(tmp_path):
    files = {
        "agent.yaml": "model: openai:gpt-4o",
        "tools/shop.py": REFUND,
        "skills/a.md": SKILL.format("tone"),
    }
    files.update(
        {"subagents/billing/instructions.md": "Bill.", "schedules/a.yaml": "{cron: '@daily', input: Go}"}
    )
    before = tree(write(tmp_path, files))
    env = {**os.environ, "HOME": str(tmp_path), "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
    tmp_path.chmod(0o555)
    try:
        command = [sys.executable, "-c", WITHOUT_EXTRAS, str(ROOT / "ezai_lite")]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    finally:
        tmp_path.chmod(0o755)
    assert (done.stdout, done.stderr) == ("Done. [None, None, None]\n", "")
    assert tree(tmp_path) == before


def test_a_dynamodb_store_needs_a_region_but_not_to_be_checked_offline(tmp_path, monkeypatch):
    for name in "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    [line] = faults(tmp_path, {"agent.yaml": "store: dynamodb://runs"})
    assert line == "agent.yaml:1: the variable AWS_REGION is not set; set it"
    assert "AWS_REGION" in load_directory(tmp_path, offline=True).unchecked[0]
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    with load(tmp_path) as agent:
        assert agent.store.table == "runs"
