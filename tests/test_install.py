"""However the package reaches a user's program, it runs an agent there, outside the checkout."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path

import pytest

from ezai_lite.cli import main
from tests.channels.lambda_rig import install_alone
from tests.dynamo import REGION
from tests.providers.converse import converse
from tests.server import Server, chat

ROOT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
PROGRAM = """
import sys
from {package} import Agent, models

def add(a: int, b: int) -> int:
    return a + b

result = Agent(model="openai:gpt-4o", tools=[add]).run("1 + 2?")
print(result.calls[0].output, result.text, result.cost > 0, models.Anthropic.CLAUDE_SONNET_4_6.id)
print(models.__file__)
print(*{{name.partition(".")[0] for name in sys.modules if name.startswith("ezai_lite")}})
"""
ON_AWS = """
import sys
from importlib.util import find_spec
from {package} import Agent, DynamoDBStore, tool

assert not any(map(find_spec, ["boto3", "botocore", "pydantic", "typing_extensions"]))

@tool(needs_approval=True)
def add(a: int, b: int) -> int:
    return a + b

def agent():
    return Agent(model="bedrock:us.amazon.nova-pro-v1:0", tools=[add], store=DynamoDBStore(sys.argv[1]))

paused = agent().run("1 + 2?", session_id="s")
done = agent().resume(paused.run_id, approve=paused.pending)
print(paused.status, done.calls[0].output, done.text, done.cost > 0, agent().store.runs()[0].status)
"""


def run(*command, cwd=None, **env):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env={**clean, **env}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_runs_an_agent(python, folder, package="ezai_lite", **env):
    with Server(chat(calls=[("add", {"a": 1, "b": 2})]), chat("three")) as server:
        program = PROGRAM.format(package=package)
        output = run(python, "-c", program, cwd=folder, OPENAI_BASE_URL=server.url, **env)
    outcome, loaded_from, imported = output.splitlines()
    assert outcome == "3 three True claude-sonnet-4-6"
    assert folder.resolve() in Path(loaded_from).resolve().parents
    assert imported == (package if package == "ezai_lite" else "")


def assert_runs_on_aws(dynamo, *python, folder, package="ezai_lite"):
    with Server(converse("", calls=[("add", {"a": 1, "b": 2})]), converse("three")) as bedrock:
        variables = {
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL_DYNAMODB": dynamo.url,
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": bedrock.url,
        }
        output = run(*python, "-c", ON_AWS.format(package=package), dynamo.table, cwd=folder, **variables)
    assert output == "paused 3 three True done\n"
    assert "/bedrock/aws4_request" in bedrock.requests[0].headers["Authorization"]


def copy_package(target):
    shutil.copytree(ROOT / "ezai_lite", target, ignore=shutil.ignore_patterns("__pycache__"))


@pytest.fixture
def source(tmp_path):
    """What a build reads, copied so that building leaves nothing in the checkout."""
    folder = tmp_path / "source"
    copy_package(folder / "ezai_lite")
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def install(requirement, folder):
    """Install into a new environment that has nothing else, and return its folder of programs."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    run(*PIP, "--python", programs / "python", "install", "--no-compile", requirement)
    return programs


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_wheel_holds_every_file_and_runs_on_its_two_dependencies(source, tmp_path, dynamo):
    files = {path.relative_to(source) for path in (source / "ezai_lite").rglob("*") if path.is_file()}
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    programs = install(next(tmp_path.glob("ezai_lite-*-py3-none-any.whl")), tmp_path / "user")

    assert_runs_an_agent(programs / "python", tmp_path / "user")
    assert_runs_on_aws(dynamo, programs / "python", folder=tmp_path / "user")
    site = next((tmp_path / "user").rglob("site-packages"))
    assert [file for file in files if not (site / file).exists()] == []
    needs = next(Distribution.discover(name="ezai_lite", path=[str(site)])).requires
    assert {need.partition(">")[0] for need in needs if "extra ==" not in need} == {"pyyaml", "requests"}
    assert "usage: ezai" in run(programs / "ezai", "--help")


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.long
def test_an_install_from_a_git_url_runs(source, tmp_path, dynamo):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        run(*git, *step, cwd=source)
    programs = install(f"git+{source.as_uri()}", tmp_path / "user")
    assert_runs_an_agent(programs / "python", tmp_path / "user")
    assert_runs_on_aws(dynamo, programs / "python", folder=tmp_path / "user")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--with", "bedrock,dynamodb"]], ids=["whole", "parts"])
def test_a_renamed_copy_runs_on_aws_beside_its_two_dependencies(tmp_path, dynamo, flags):
    folder = install_alone(tmp_path / "app", "requests", "pyyaml")
    assert main(["vendor", str(folder), "--name", "agents", *flags]) == 0
    assert_runs_on_aws(dynamo, sys.executable, "-S", folder=folder, package="agents")


def test_a_copy_under_another_name_runs_inside_another_package(tmp_path):
    copy_package(tmp_path / "shop" / "agents")
    assert_runs_an_agent(sys.executable, tmp_path, "shop.agents")


def test_a_renamed_copy_runs_from_a_zip(tmp_path):
    copy_package(tmp_path / "staged" / "agents")
    archive = shutil.make_archive(str(tmp_path / "vendor"), "zip", tmp_path / "staged")
    assert_runs_an_agent(sys.executable, tmp_path, "agents", PYTHONPATH=archive)


def test_the_demo_without_a_key_says_that_it_replays_and_runs_its_tools(tmp_path):
    output = run(sys.executable, ROOT / "examples" / "quickstart.py", cwd=tmp_path, PYTHONPATH=str(ROOT))
    assert output.startswith("This is a replay.")
    assert "weekday -> 2027-10-01 is a Friday" in output
    assert "days_between -> 259 days" in output
    assert "2 tool calls" in output


def test_the_demo_with_a_key_asks_the_users_model(tmp_path):
    with Server(chat(calls=[("weekday", {"day": "2027-01-15"})]), chat("From the user's model.")) as server:
        env = {"OPENAI_API_KEY": "sk-test", "OPENAI_BASE_URL": server.url, "MODEL": "gpt-4o"}
        output = run(
            sys.executable, ROOT / "examples" / "quickstart.py", cwd=tmp_path, PYTHONPATH=str(ROOT), **env
        )
    assert "replay" not in output
    assert "weekday -> 2027-01-15 is a Friday\nFrom the user's model." in output
    assert server.requests[0].json["model"] == "gpt-4o"
