"""`login`, and the keys of an MCP server that wants a token."""

import json

import pytest

from tests.loader.support import write
from tests.mcp.fake_http import FakeHttp
from tests.mcp.fake_issuer import FakeIssuer, browse


@pytest.fixture
def crm(tmp_path, monkeypatch):
    monkeypatch.setenv("EZAI_TOKEN_DIR", str(tmp_path / "tokens"))
    monkeypatch.setattr("webbrowser.open", browse)
    server = FakeHttp(journal=tmp_path / "journal")
    with FakeIssuer(server) as server.issuer:
        yield server
    server.stop()


@pytest.mark.slow
def test_a_subagents_listed_server_works_from_login_until_it_is_forgotten(ezai, crm, tmp_path):
    files = {
        "agent.yaml": "",
        ".env": f"CRM={crm.url}",
        "subagents/sales/agent.yaml": "mcp: .mcp.json",
        "subagents/sales/.mcp.json": json.dumps({"mcpServers": {"crm": {"url": "${CRM}"}}}),
    }
    write(tmp_path / "bot", files)
    assert "ezai login" in ezai("validate", "bot").err
    signed = ezai("login", "bot", "crm")
    assert (signed.code, signed.out, crm.issuer.url in signed.err) == (0, "Signed in to crm.\n", True)
    assert "crm_echo" in ezai("validate", "bot").out
    assert ezai("login", "bot", "crm", "--forget").out == "Signed out of crm.\n"
    assert ezai("validate", "bot").code == 1


@pytest.mark.slow
def test_client_credentials_and_a_token_function_need_no_login(ezai, crm, tmp_path):
    oauth = "{grant: client_credentials, client_id: bot, client_secret: '${SECRET}'}"
    files = {
        "agent.yaml": f"mcp: [{{name: a, url: '{crm.url}', oauth: {oauth}}}]",
        ".env": "SECRET=p:ss w+rd",
    }
    assert "a_echo" in ezai("validate", write(tmp_path / "one", files)).out
    files = {
        "agent.yaml": f"mcp: [{{name: b, url: '{crm.url}', token: auth.token}}]",
        "tools/auth.py": f"def token(): return {next(iter(crm.issuer.access))!r}",
    }
    checked = ezai("validate", write(tmp_path / "two", files))
    assert ("b_echo" in checked.out, checked.err) == (True, "")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("crn", "did you mean 'crm'?"), ("crm", "NO_URL is not set"), ("local", "is a local program")],
)
def test_a_server_that_cannot_be_signed_in_to_says_why_and_no_code_runs(ezai, tmp_path, name, expected):
    files = {
        "agent.yaml": "mcp: [{name: crm, url: $NO_URL}, {name: local, command: x}]",
        "tools/a.py": "1 / 0",
    }
    write(tmp_path, files)
    failed = ezai("login", name)
    assert failed.code == 1 and expected in failed.err and "ZeroDivision" not in failed.err
