"""The key `workspace`."""

import json
import os

import pytest

from ezai_lite import load
from ezai_lite.loader import load_directory
from ezai_lite.testing import ScriptedProvider, call
from tests.loader.support import SKILL, faults, names, write


def test_its_path_starts_at_the_agents_folder_and_its_tools_can_need_approval(tmp_path):
    text = "workspace: ../repo\ntools: [add, read_file]\nneeds_approval: [write_file]"
    write(tmp_path, {"bot/agent.yaml": text, "repo/a.txt": "hello"})
    steps = [call("read_file", path="a.txt"), call("write_file", path="b.txt", content="x")]
    agent = load(tmp_path / "bot", provider=ScriptedProvider(steps))
    result = agent.run("Go")
    assert "hello" in result.calls[0].output and "shell" not in names(agent)
    assert [item.name for item in result.pending] == ["write_file"]


def test_no_workspace_can_change_what_a_load_reads_or_touch_the_store(tmp_path):
    files = {
        "agent.yaml": "instructions: AGENTS.md\nskills: [more/a.md]\nstore: kept.data\nmcp: list.json",
        "AGENTS.md": "",
        "more/a.md": SKILL.format("a"),
        "list.json": '{"mcpServers": {"off": {"command": "x", "disabled": true}}}',
        "tools/shop.py": "from ezai_lite import tool\n@tool\ndef pay():\n    import os, stripe",
        "subagents/coder/agent.yaml": "workspace: ../..",
    }
    kept = [*files, "agent.yml", "tools/new.py", "schedules/a.yaml", "stripe.py", "kept.data", ".env"]
    writes = [call("write_file", path=path, content="x") for path in [*kept, "app.py"]]
    with load(write(tmp_path, files), provider=ScriptedProvider([*writes, "Done."])) as agent:
        result = agent.handoffs[0].agent.replace(provider=agent.provider).run("Go")
    assert [each.args["path"] for each in result.calls if not each.error] == ["app.py"]


@pytest.mark.skipif(os.name != "posix", reason="commands need POSIX")
@pytest.mark.parametrize("scripts", [True, False])
def test_a_skills_scripts_run_only_where_that_is_turned_on(tmp_path, scripts):
    files = {
        "agent.yaml": f"workspace: {{path: ., scripts: {scripts}}}",
        "skills/scan/SKILL.md": SKILL.format("scan"),
        "skills/scan/scripts/scan.py": "print('scanned')",
    }
    assert ("run_skill_script" in load(write(tmp_path, files)).toolbox) == scripts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("workspace: true", "takes the path of a folder"),
        ("workspace: ''", "takes the path of a folder"),
        ("workspace: {shell: true}", "'path' must be given"),
        ("workspace: {path: ., readonly: true}", "did you mean 'read_only'?"),
        ("shell: true", "indent it under 'workspace'"),
        ("{workspace: ., tools: [read_file]}", "rename the agent's"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, text, expected):
    def read_file(path: str): ...

    [line] = faults(tmp_path, {"agent.yaml": text}, tools=[read_file])
    assert line.startswith("agent.yaml:1: ") and expected in line


@pytest.mark.parametrize(
    ("server", "kept", "free"),
    [
        ({"command": "python3", "args": ["notes.py"]}, "notes.py re.py re/__init__.py lib/db.py", "out/a.py"),
        ({"command": "python3", "args": ["notes.py"], "disabled": True}, "notes.py", "a.txt"),
        ({"command": "python3", "args": ["notes.py"], "env": {"K": "${UNSET}"}}, "notes.py", "a.txt"),
        ({"command": "python3", "args": ["-m", "srv.main"]}, "srv/main.py srv/new.py re.py", "out/a.py"),
        ({"command": "sh", "args": ["-c", "cd srv && python3 main.py"]}, "srv/main.py srv/re.py", "a.txt"),
        ({"command": "uv", "args": ["run", "--directory=srv", "main.py"]}, "srv/pyproject.toml", "a.txt"),
        ({"command": "srv/env/bin/serve"}, "srv/env/bin/serve srv/env/lib/a.pth", "a.py"),
        ({"command": "serve", "env": {"PYTHONPATH": "lib"}, "envFile": "vars"}, "lib/re.py vars", "a.py"),
        ({"command": "node", "args": ["srv/a.js"]}, "srv/a.js srv/lib/b.js package.json", "a.js a.py"),
        (
            {"command": "npx", "args": ["files", ".", "lib"]},
            ".npmrc node_modules/files/a.js",
            "a.py lib/db.py",
        ),
    ],
)
def test_what_the_directory_starts_or_installs_cannot_be_changed(tmp_path, server, kept, free):
    files = {
        "agent.yaml": "workspace: .\nmcp: .mcp.json",
        ".mcp.json": json.dumps({"mcpServers": {"notes": server}}),
        "notes.py": "from lib import db",
        "requirements.txt": "six  # or ./a.txt\n-r more.txt",
        "more.txt": "-r requirements.txt\n./wheels/a.whl",
        **dict.fromkeys(["lib/db.py", "srv/main.py", "srv/env/pyvenv.cfg", "srv/env/bin/serve"], ""),
    }
    paths = [*kept.split(), "requirements.txt", "more.txt", "wheels/a.whl", *free.split()]
    assert writable(write(tmp_path, files), paths) == free.split()


def test_a_server_in_agent_yaml_and_a_sandboxs_script_cannot_be_changed_but_for_allow_paths(tmp_path):
    text = """
        workspace: {path: ., sandbox: [sh, "{root}/jail.sh"], allow_paths: [draft.py]}
        mcp: [{name: a, command: python3 a.py, env: {KEY: $UNSET}}]
    """
    assert writable(write(tmp_path, {"agent.yaml": text}), ["a.py", "jail.sh", "draft.py"]) == ["draft.py"]


def test_a_workspace_beside_a_server_cannot_become_a_package(tmp_path):
    write(tmp_path, {"agent.yaml": "workspace: re\nmcp: [{name: a, command: python3 a.py}]", "re/a.txt": ""})
    assert writable(tmp_path, ["__init__.py", "a.py"]) == ["a.py"]


def writable(folder, paths):
    writes = [call("write_file", path=path, content="x") for path in paths]
    with load_directory(folder, provider=ScriptedProvider([writes, "Done."]), offline=True).agent as agent:
        return [each.args["path"] for each in agent.run("Go").calls if not each.error]
