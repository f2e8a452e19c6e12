"""Editors' lists of servers. They are only read: nothing here starts or contacts a server."""

import json
import os
import random

import pytest

from ezai_lite.core.errors import ConfigError
from ezai_lite.mcp import read_servers

URL = "http://127.0.0.1/mcp"
CLEAN = """{
  "inputs": [{"id": "org-name", "default": "acme"}, {"id": "api-key", "password": true}],
  "servers": {
    "files": {"command": "npx", "args": ["-y", "files", "${input:org-name}", "a,]//b"], "env": {"N": "1"}},
    "crm": {"type": "sse", "url": "http://127.0.0.1/sse", "headers": {"X-Key": "${input:api-key}"}},
    "chat": {"url": "${CHAT:-http://127.0.0.1/mcp}", "oauth": {"clientId": "app", "callbackPort": 3118}}
  }
}"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="mcp.json", **variables):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_servers(name, variables, folder=tmp_path)

    return read


def one(variables=(), **entry):
    (server,), warnings = read_servers({"mcpServers": {"a": entry}}, dict(variables))
    return server, warnings


def test_the_real_lists_read_as_another_parser_reads_them(test_data):
    folder = test_data / "mcp-configs"
    expected = json.loads((folder / "expected.json").read_text())
    as_written = {name: f"${{{name}}}" for name in ("workspaceFolder", "CLAUDE_PLUGIN_ROOT")}
    warned = []
    for name, wanted in expected.items():
        servers, warnings = read_servers(folder / name, as_written)
        places = [{"command": s.command} if s.transport == "stdio" else {"url": s.url} for s in servers]
        assert [{"name": s.name, "transport": s.transport, **p} for s, p in zip(servers, places)] == wanted
        warned += warnings
        for server in servers:
            values = dict.fromkeys(server.unset, "value") | {"SALESFORCE_MCP_URL": URL}
            filled = next(s for s in read_servers(folder / name, values).servers if s.name == server.name)
            assert filled.disabled or filled.server().name == server.name
    assert len(expected) == 25
    assert ["has an empty url" in warning for warning in warned] == [True, True]


def test_entries_become_servers(read, tmp_path):
    servers, warnings = read(CLEAN, API_KEY="s3cret")
    files, crm, chat = (each.server(optional=True) for each in servers)
    assert (files.command, files.env) == (("npx", "-y", "files", "acme", "a,]//b"), {"N": "1"})
    assert (files.cwd, files.optional, warnings) == (str(tmp_path), True, [])
    assert (crm.transport, crm.headers) == ("sse", {"X-Key": "s3cret"})
    assert (chat.url, chat.auth.client_id, chat.auth.callback_port) == (URL, "app", 3118)
    assert "s3cret" not in repr(servers)


def test_a_server_is_named_although_its_variables_are_unset(read):
    servers, _ = read(CLEAN)
    assert {each.name: each.unset for each in servers} == {"files": [], "crm": ["API_KEY"], "chat": []}
    with pytest.raises(ConfigError, match="'crm': the variable API_KEY is not set"):
        servers[1].server()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ' // it\'s "odd" /*\n'),
        CLEAN.replace("\n", "/* a\n// b */"),
        CLEAN.replace("}}\n", "}}, // last\n").replace('b"]', 'b",]'),
        CLEAN.replace("  ", "\xa0\xa0"),
        CLEAN.replace('"servers": {', '"$schema": "x", "mcpServers": {"//": "mine", "//": "too",'),
        CLEAN.replace('"N": "1"', '"N": 1, "GONE": null').replace('"sse",', '"SSE", "disabled": false,'),
        CLEAN.replace('"npx"', '" npx "').replace("3118", "3118.0"),
        f'{{"editor.tabSize": 2, "mcp": {CLEAN}}}',
    ],
)
def test_a_list_as_people_save_it_reads_like_a_clean_one(read, text):
    assert read(text) == read(CLEAN)


def test_a_parsed_map_reads_like_its_file_with_or_without_the_top_key(read, tmp_path):
    parsed = json.loads(CLEAN)
    for source in (parsed, {"inputs": parsed["inputs"], **parsed["servers"]}):
        assert read_servers(source, {}, folder=tmp_path) == read(CLEAN)
    assert read_servers({"servers": {"url": URL}}, {}).servers[0].name == "servers"


@pytest.mark.parametrize(
    ("written", "filled"),
    [
        ("${A}/${env:A}/${input:A}/${input:a}", "x/x/x/x"),
        ("${EMPTY}|${EMPTY:-d}|${NO:-}|${env:-e}|${A:-d}", "|d||e|x"),
        ("$A $$ ${ ${LOOP}", "$A $$ ${ ${A}"),
        ("${userHome}${/}", os.path.expanduser("~") + os.sep),
    ],
)
def test_variables_are_filled_in_once(written, filled):
    server, _ = one({"A": "x", "EMPTY": "", "LOOP": "${A}"}, command="run", args=[written])
    assert (server.command[1], server.unset) == (filled, [])


@pytest.mark.parametrize(
    ("name", "workspace"),
    [("app/.vscode/mcp.json", "app"), ("app/.mcp.json", "app"), ("app/claude_desktop_config.json", "")],
)
def test_paths_start_at_the_project_that_the_list_belongs_to(read, tmp_path, name, workspace):
    entry = {"command": "${workspaceFolder}", "cwd": "src", "envFile": ".env"}
    (server,), _ = read(json.dumps({"a": entry}), name)
    root = tmp_path / workspace
    assert [*server.command, server.cwd, server.env_file] == [str(root / end) for end in ("", "src", ".env")]


def test_other_editors_spellings_are_understood():
    assert one(command="npx -y files")[0].server().command == ("npx", "-y", "files")
    assert one(command="/my tools/serve")[0].server().command == ("/my tools/serve",)
    assert one(serverUrl=URL, type="streamable-http", headers={"Key": "${K:-}"})[0].server().headers == {}
    auth = (
        one(url=URL, auth={"CLIENT_ID": "app", "CLIENT_SECRET": "pw", "scopes": ["a", "b"]})[0].server().auth
    )
    assert (auth.client_id, auth.client_secret, auth.scopes) == ("app", "pw", ("a", "b"))
    for off in ({"disabled": True}, {"enabled": "false"}):
        server, warnings = one(url="", **off)
        assert (server.disabled, warnings) == (True, [])


@pytest.mark.parametrize(
    ("entry", "disabled", "warning"),
    [
        ({"type": "http", "url": ""}, True, "has an empty url"),
        ({"type": "ws", "url": "ws://127.0.0.1"}, True, "has the type 'ws'"),
        ({"args": ["x"]}, True, "has no command"),
        ({"command": "x", "arg": ["s3cret"]}, False, "did you mean 'args'?"),
        ({"command": "x", "sandboxEnabled": True}, False, "'sandboxEnabled', which is ignored"),
        ({"url": URL, "headersHelper": "echo s3cret"}, False, "'headersHelper', which is ignored"),
        ({"url": URL, "command": "x"}, False, "both a command and a url"),
    ],
)
def test_what_is_doubtful_is_a_warning(entry, disabled, warning):
    server, (said,) = one(**entry)
    assert server.disabled == disabled
    assert warning in said and "'a'" in said and "s3cret" not in said


def test_no_server_goes_missing_in_silence(read):
    assert "given twice" in read('{"a": {"command": "x"}, "a": {"command": "y"}}').warnings[0]
    assert "'b' is outside" in read('{"servers": {"a": {"command": "x"}}, "b": {"command": "y"}}').warnings[0]
    assert read("") == ([], ["mcp.json: lists no servers"])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('/* a\nb */ {\n"a": {"command": "s3cret"}\n"b": {}}', "mcp.json:4: not JSON at column 1"),
        (r'{"a": {"command": "C:\Users\s3cret"}}', "each backslash twice"),
        (r'{"a": {"command": "C:\tools\bin"}}', "each backslash twice"),
        ('{"a": {"command": "x", "args": "s3cret"}}', "'a': args must be a list"),
        ('{"a": {"command": "x", "env": ["K=s3cret"]}}', "'a': env must be an object"),
        ('{"a": {"command": "x", "disabled": "maybe"}}', "disabled must be true or false"),
        ("```json\n{}\n```", "remove the ``` lines"),
        ('{"servers": ["s3cret"]}', "must map each server's name"),
        ('{"mcpservers": {"a": {"command": "x"}}}', "has no 'mcpServers'"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        pytest.param("[" * 100_000, "JSON", id="deep"),
        pytest.param('"\\' * 400_000, "not JSON", id="open strings"),
        pytest.param(" " * 1_000_001, "over the limit", id="long"),
    ],
)
def test_a_malformed_list_is_refused_with_the_cause(read, text, complaint):
    with pytest.raises(ConfigError, match=complaint) as caught:
        read(text)
    assert "s3cret" not in str(caught.value)


@pytest.mark.slow
def test_a_damaged_list_gives_servers_or_a_config_error(read):
    chance = random.Random(20)
    odd = [
        None,
        True,
        -1,
        1e99,
        "",
        "${",
        "${X}",
        "\0",
        "~\0",
        "²",
        [],
        [[]],
        [None],
        {},
        {"url": {}},
        {"id": []},
    ]
    keys = [
        "command",
        "args",
        "env",
        "cwd",
        "envFile",
        "url",
        "type",
        "auth",
        "oauth",
        "scopes",
        "mcp",
        "inputs",
    ]

    def damage(value):
        if chance.random() < 0.04:
            return chance.choice(odd)
        if isinstance(value, dict):
            extra = {chance.choice(keys): chance.choice(odd)} if chance.random() < 0.15 else {}
            return {key: damage(item) for key, item in value.items()} | extra
        return list(map(damage, value)) if isinstance(value, list) else value

    outcomes = []
    for _ in range(500):
        text = json.dumps(damage(json.loads(CLEAN)))
        if chance.random() < 0.3:
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(['"', "/*", "//", "\\", ",", "}", ""]) + text[at + 1 :]
        try:
            outcomes.append(len([s.server() for s in read(text, API_KEY="k").servers if not s.disabled]))
        except ConfigError:
            outcomes.append("refused")
    assert outcomes.count(3) > 50 and outcomes.count("refused") > 50


def test_an_entry_may_set_our_own_options():
    entry, warnings = one(command="x", optional="true", needs_approval=["pay"], timeout_s="5", tools=["*"])
    server = entry.server()
    assert (server.optional, server.needs_approval, server.timeout_s) == (True, {"pay": True}, 5)
    assert (server.tools, warnings) == (None, [])
