"""What `build` puts into the zip and the template. The zip is run in test_built_function.py."""

import hashlib
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from ezai_lite import ConfigError
from ezai_lite.cli.build_template import cron_expressions
from ezai_lite.schedules import Schedule
from ezai_lite.skills import remote
from tests.channels.lambda_rig import repack
from tests.examples.programs import results
from tests.loader.support import SKILL
from tests.server import chat

OTHER_PYTHON = "3.13" if sys.version_info[:2] == (3, 12) else "3.12"
slow = pytest.mark.slow


@pytest.fixture
def build(ezai, tmp_path, monkeypatch):
    """Write files into `shop` and build it: for a Python that is not to be found, which spares compiling."""
    monkeypatch.setenv("PATH", "")

    def run(files, *flags):
        for name, text in {"instructions.md": "Help.", "agent.yaml": "model: openai:gpt-4o", **files}.items():
            path = tmp_path / "shop" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        done = ezai("build", "shop", "--python", OTHER_PYTHON, "-o", "out", *flags)
        if done.code == 0:
            with zipfile.ZipFile(tmp_path / "out/function.zip") as archive:
                done.files = {name: archive.read(name) for name in archive.namelist()}
            done.own = {name.removeprefix("agent/shop/") for name in done.files if name.startswith("agent/")}
            done.text = (tmp_path / "out/template.yaml").read_text()
            done.template = yaml.safe_load(done.text)
            done.function = done.template["Resources"]["Function"]["Properties"]
        return done

    return run


def variables(done):
    """Whether each of the function's secrets must be given."""
    secrets = [each for each in done.template["Parameters"].values() if each.get("NoEcho")]
    found = {each["Description"].partition(";")[0]: "Default" not in each for each in secrets}
    assert found.keys() == done.function["Environment"]["Variables"].keys() - {"EZAI_STORE"}
    return found


def statements(done):
    role = done.template["Resources"]["Role"]["Properties"]
    listed = role["Policies"][0]["PolicyDocument"]["Statement"]
    return {each["Action"][0].partition(":")[0]: each for each in listed if "Action" in each}


@slow
def test_secrets_history_and_databases_stay_out_under_any_name(build, tmp_path):
    hidden = [".env", ".env.local", "prod.env", "tools/.env", ".git/config", "keys.txt", "runs", "runs-wal"]
    files = dict.fromkeys([*hidden, "old.db", "venv/pyvenv.cfg", ".ezai/history"], "KEY=hunter2")
    files["agent.yaml"] = "model: openai:gpt-4o\nstore: runs\nskills: [.claude/skills]"
    files[".claude/skills/a.md"] = "---\nname: a\ndescription: A.\n---\nDo."
    files["channels/slack.yaml"] = "bot_token: hunter2"
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/notes.txt").symlink_to(".env")
    (tmp_path / "shop/loop").symlink_to(".")
    for name in "catalog", "other":
        with closing(sqlite3.connect(tmp_path / "shop" / name)) as database:
            database.execute("CREATE TABLE t (x)")
    done = build(files, "--env-file", "shop/keys.txt", "--include", "catalog")
    assert done.own == {"agent.yaml", "instructions.md", ".claude/skills/a.md", "catalog"}, done.err
    assert "--include other" in done.err and "slack.yaml: only the HTTP channel" in done.err
    assert not any(b"hunter2" in data for data in [*done.files.values(), done.text.encode()])
    assert {"requests/LICENSE", "yaml/__init__.py", "ezai_lite/agent.py", "handler.py"} <= done.files.keys()
    assert not [name for name in done.files if name.endswith((".so", ".pyd"))]


@slow
def test_the_template_asks_for_every_variable_holds_no_value_and_passes_cfn_lint(
    build, monkeypatch, tmp_path
):
    monkeypatch.setenv("HOOK", "https://hooks.test/hunter2")
    done = build(
        {
            "agent.yaml": """
                model: [bedrock:us.amazon.nova-pro-v1:0, anthropic:claude-sonnet-4-5]
                store: dynamodb://runs
                mcp: [{name: crm, url: "https://crm.test", headers: {Key: "${CRM_KEY}"}}]
            """,
            "subagents/writer/agent.yaml": "description: Writes.\nmodel: bedrock:amazon.nova-lite-v1:0",
            "schedules/a.yaml": "{cron: 0 9 1 * mon, timezone: Europe/Paris, input: Go., deliver: $HOOK}",
            "channels/http.yaml": "host: 0.0.0.0",
            ".env": "TABLE=hunter2\nAWS_REGION=us-east-1\nAWS_SECRET_ACCESS_KEY=hunter2",
        },
        "--variable=STRIPE_KEY",
    )
    assert "hunter2" not in done.text
    required = dict.fromkeys(["ANTHROPIC_API_KEY", "CRM_KEY", "EZAI_TOKEN", "HOOK", "STRIPE_KEY"], True)
    assert variables(done) == {**required, "TABLE": False}
    assert done.template["Parameters"]["ExistingTable"]["Default"] == "runs"
    assert [arn["Fn::Sub"].split(":bedrock:")[1] for arn in statements(done)["bedrock"]["Resource"]] == [
        "${AWS::Region}:${AWS::AccountId}:inference-profile/us.amazon.nova-pro-v1:0",
        "*::foundation-model/amazon.nova-pro-v1:0",
        "${AWS::Region}::foundation-model/amazon.nova-lite-v1:0",
    ]
    timers = [each["Properties"] for each in done.function["Events"].values()]
    assert [(each["ScheduleExpression"], each.get("ScheduleExpressionTimezone")) for each in timers] == [
        ("rate(1 minute)", None),
        ("cron(0 9 1 * ? *)", "Europe/Paris"),
        ("cron(0 9 ? * MON *)", "Europe/Paris"),
    ]
    assert json.loads(timers[0]["Input"]) == {"recover": True}
    pytest.importorskip("cfnlint")
    lint = [shutil.which("cfn-lint", path=os.path.dirname(sys.executable)), "-r", "us-east-1", "-t"]
    linted = subprocess.run([*lint, tmp_path / "out/template.yaml"], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")


@slow
def test_the_url_is_behind_iam_or_else_the_function_does_not_start_without_a_token(build, tmp_path):
    guarded = build({".env": "EZAI_TOKEN=local"})
    assert (guarded.function["FunctionUrlConfig"], variables(guarded)) == (
        {"AuthType": "AWS_IAM"},
        {"OPENAI_API_KEY": True},
    )
    assert statements(guarded).keys() == {"logs", "dynamodb"}
    assert build({}).files == guarded.files
    done = build({}, "--auth", "token")
    assert (done.function["FunctionUrlConfig"], variables(done)["EZAI_TOKEN"]) == ({"AuthType": "NONE"}, True)
    shutil.unpack_archive(tmp_path / "out/function.zip", tmp_path / "task")
    program = "from handler import handler; print(handler({'rawPath': '/v1/models'}, None)['statusCode'])"
    for token, said in ("", "needs a token"), ("k", "401"):
        command = [sys.executable, "-S", "-B", "-c", program]
        ran = subprocess.run(command, cwd="task", env={"EZAI_TOKEN": token}, capture_output=True, text=True)
        assert said in ran.stdout + ran.stderr


@slow
def test_remote_skills_are_in_the_zip_and_those_of_other_agents_are_not(build, tmp_path, monkeypatch):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("SKILL.md", "---\nname: pack\ndescription: A.\n---\nDo.")
        archive.writestr("notes.txt", "Notes.")
    served = {"a.md": b"---\nname: a\ndescription: A.\n---\nDo.", "pack.zip": packed.getvalue()}
    monkeypatch.setattr(remote, "download", lambda url, *_: served[url.rpartition("/")[2]])
    remote.fetch_skill("https://other.test/a.md", allowed_hosts=["other.test"], cache_dir="cache")
    skills = [
        {"source": f"https://skills.test/{name}", "sha256": hashlib.sha256(data).hexdigest()}
        for name, data in served.items()
    ]
    skills[1]["folder"] = True
    config = json.dumps({"model": "openai:gpt-4o", "skills": skills})
    done = build({"agent.yaml": config}, "--allow-host", "skills.test", "--cache-dir", "cache")
    cached = [name for name in done.files if name.startswith("skills/")]
    assert sorted(Path(name).suffix for name in cached) == [".md", ".skill", ".skill", ".txt"]
    shutil.unpack_archive(tmp_path / "out/function.zip", tmp_path / "task")
    program = "from ezai_lite.skills import remote; remote.download = None; import handler"
    subprocess.run([sys.executable, "-S", "-B", "-c", program], cwd="task", env={}, check=True)


@slow
def test_a_package_that_tools_import_must_be_in_requirements_and_then_is_in_the_zip(
    build, tmp_path, monkeypatch
):
    files = {
        "tools/a.py": "import boto3, json\ntry:\n import absent\nexcept ImportError:\n pass\nimport iniconfig"
    }
    pytest.importorskip("boto3")
    refused = build(files)
    assert "tools/a.py:6: iniconfig is not in the zip; name its package in requirements.txt" in refused.err
    assert refused.err.count("not in the zip") == 1
    repack("iniconfig", tmp_path)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert "iniconfig/__init__.py" in build({"requirements.txt": "iniconfig\r\n"}).files


@slow
def test_doubtful_files_are_named_and_can_be_left_out_and_an_earlier_build_never_goes_in(
    build, ezai, tmp_path
):
    secrets = {"key.pem": "", "env.prod": "", "credentials.json": "", "id": "-----BEGIN RSA PRIVATE KEY-----"}
    files = {**secrets, ".gitignore": "*.csv\n!rates.csv", "../.gitignore": "shop\nwork/", "../.git/HEAD": ""}
    done = build({**files, **dict.fromkeys(["a.csv", "rates.csv", "work/a.txt", "work/b.log", "ca.pem"], "")})
    assert (
        "look like secrets: credentials.json, env.prod, id, key.pem; leave them out with --exclude"
        in done.err
    )
    assert "git ignores: a.csv, work/a.txt, work/b.log;" in done.err
    shutil.copytree(tmp_path / "out", tmp_path / "shop/dist")
    excluded = [f"--exclude={each}" for each in ("*.pem", "env.*", "*.json", "id", "*.csv", "*.log")]
    done = build({}, *excluded, "--include=ca.pem", "--include=work")
    assert done.own == {"agent.yaml", "instructions.md", "ca.pem", "work/a.txt"}
    assert "the zip has files" not in done.err


@slow
def test_the_template_asks_for_the_variables_that_the_code_reads(build, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    code = "import os\nA = os.environ['SHOP_KEY'], os.getenv('MODE'), os.environ.get('TZ')\n"
    done = build({"tools/a.py": code + "def later():\n return os.environ['BANK']", ".env": "SHOP_KEY=x"})
    assert variables(done) == {"OPENAI_API_KEY": True, "SHOP_KEY": True, "MODE": False, "BANK": False}
    assert "asks for BANK, MODE, OPENAI_API_KEY, SHOP_KEY" in done.err and "--variable NAME" in done.err


@slow
@pytest.mark.skipif(os.name != "posix", reason="commands need POSIX")
def test_servers_and_scripts_import_the_packages_in_the_zip(build, tmp_path, monkeypatch, model):
    repack("iniconfig", tmp_path)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    config = """
        model: openai:gpt-4o
        workspace: {path: /tmp, scripts: true, allow_commands: ["*"]}
        mcp: [{name: a, command: python3 server.py, optional: true}]
    """
    files = {
        "agent.yaml": config,
        "requirements.txt": "iniconfig",
        "server.py": "import iniconfig\nopen('found', 'w').write(iniconfig.__file__)",
        "skills/scan/SKILL.md": SKILL.format("scan"),
        "skills/scan/scan.py": "import iniconfig\nprint(iniconfig.__file__)",
    }
    assert build(files).code == 0
    task = tmp_path / "task"
    shutil.unpack_archive(tmp_path / "out/function.zip", task)
    model.steps += [chat(calls=[("run_skill_script", {"name": "scan", "script": "scan.py"})]), chat("Done.")]
    program = "from handler import handler; handler({'input': 'Go'}, None)"
    env = {"PATH": os.path.dirname(sys.executable), "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "dummy"}
    subprocess.run([sys.executable, "-S", "-B", "-c", program], cwd=task, env=env, check=True)
    for found in (task / "agent/shop/found").read_text(), results(model.requests[1])[0]:
        assert found.startswith(str(task / "iniconfig"))


def reading(name):
    return f"import pathlib\n(pathlib.Path(__file__).parents[1] / {name!r}).read_text()"


@pytest.mark.parametrize(
    ("files", "flags", "words"),
    [
        ({"agent.yaml": "workspace: ."}, [], "agent.yaml:1: this workspace cannot be written on Lambda"),
        (
            {"agent.yaml": "instructions: ../a.md", "../a.md": "A"},
            [],
            "'../a.md' would not be found on Lambda",
        ),
        ({"agent.yaml": "workspace: {path: ., shell: true}"}, [], "Lambda; use the path /tmp\n"),
        ({"agent.yaml": "workspace: {path: ., shell: true, read_only: true}"}, [], "which Lambda lacks"),
        ({"agent.yaml": "workspace: {path: /tmp, sandbox: true}"}, [], "Lambda has no bubblewrap"),
        (
            {"agent.yaml": "workspace: /tmp/work"},
            [],
            "/tmp starts empty on Lambda, so there is no '/tmp/work'",
        ),
        ({"agent.yaml": "skills: [~/skills]"}, [], "would not be found on Lambda"),
        ({"agent.yaml": "modle: x"}, [], "did you mean 'model'"),
        ({"channels/http.yaml": "token: $T"}, ["--auth", "iam"], "needs a token"),
        ({".env": "A=1"}, ["--include", ".env"], "never goes into the zip"),
        ({}, ["--include", "../x"], "--include takes a file or a folder in the directory"),
        ({}, ["--variable", "KEY=hunter2"], "--variable takes a name alone"),
        ({}, ["-o", "out.zip"], "--output is a folder"),
        ({"../out/template.yaml": "Resources: {}"}, [], "was not written by build"),
        pytest.param({"agent.yaml": "tools: [absent]"}, [], "absent", marks=slow),
        pytest.param({"tools/a.py": reading(".rates"), ".rates": "1"}, [], "with --include", marks=slow),
    ],
)
def test_what_cannot_work_on_lambda_is_refused_with_the_remedy(build, tmp_path, files, flags, words):
    done = build(files, *flags)
    assert done.code != 0 and words in done.err and "hunter2" not in done.err
    assert not (tmp_path / "out/function.zip").exists()


@pytest.mark.parametrize(
    ("cron", "expressions"),
    [
        ("@daily", ["0 0 * * ? *"]),
        ("*/15 8-17 * * 1-5", ["0,15,30,45 8-17 ? * MON,TUE,WED,THU,FRI *"]),
        ("0 0 * * 7", ["0 0 ? * SUN *"]),
        ("5 4 1,2,3,15 jan,jul *", ["5 4 1-3,15 1,7 ? *"]),
        ("0 0 13 * fri", ["0 0 13 * ? *", "0 0 ? * FRI *"]),
        ("0 0 13 * 0-6", ["0 0 * * ? *"]),
        ("0 0 1-31 * fri", ["0 0 * * ? *"]),
    ],
)
def test_a_cron_means_the_same_in_eventbridges_notation(cron, expressions):
    assert cron_expressions(Schedule(name="a", cron=cron, input="x")) == [f"cron({e})" for e in expressions]


def test_a_cron_that_eventbridge_cannot_express_is_refused():
    with pytest.raises(ConfigError, match="both a date and a weekday"):
        cron_expressions(Schedule(name="a", cron="0 0 */2 * fri", input="x"))
