"""A skill's scripts run in a workspace, under its approval and its sandbox, once that is turned on."""

import shutil

import pytest

from ezai_lite import ConfigError, SQLiteStore
from ezai_lite.skills import load_skills
from ezai_lite.testing import call
from ezai_lite.tools import Workspace
from tests.tools.calling import fill, needs_bubblewrap, scripted, use

SCAN = """\
import os, sys
with open(sys.argv[2], "w") as report:
    report.write(" ".join(sorted(os.listdir())))
print("scanned", sys.argv[3:], os.path.basename(os.environ["SKILL_ROOT"]))
"""
FILES = {"SKILL.md": "---\ndescription: Scans.\n---\nRun it.", "scripts/scan.py": SCAN, "notes.md": ""}


@pytest.fixture
def skill(tmp_path):
    return fill(tmp_path / "scan", {**FILES, "scripts/.hidden.py": ""})


@pytest.fixture
def repo(tmp_path):
    return fill(tmp_path / "repo", {"app.py": ""})


def scan(*more, name="scan", script="scripts/scan.py"):
    return call("run_skill_script", name=name, script=script, arguments=["--output", "out.txt", *more])


def test_scripts_are_off_until_they_are_given_a_workspace(skill, repo):
    agent = scripted(Workspace(repo, shell=True).tools, scan(), skills=[skill])
    assert "no tool 'run_skill_script'" in agent.run("go").calls[0].output
    with pytest.raises(ConfigError, match="takes the Workspace"):
        load_skills(skill, scripts=True)


def test_a_script_waits_for_approval_and_no_shell_reads_its_arguments(skill, repo):
    skills = load_skills(skill, scripts=Workspace(repo))
    steps = call("load_skill", name="scan"), scan("; touch x", "$HOME")
    agent = scripted([], *steps, skills=skills, store=SQLiteStore(":memory:"))
    paused = agent.run("go")
    assert "with `run_skill_script`" in paused.calls[0].output
    assert paused.status == "paused" and not (repo / "out.txt").exists()
    done = agent.resume(paused.run_id, approve=[paused.pending[0].id])
    assert done.calls[-1].output == "scanned ['; touch x', '$HOME'] scan\n[exit code 0]"
    assert (repo / "out.txt").read_text() == "app.py out.txt"


def test_only_the_listed_script_runs_without_approval(skill, repo):
    skills = load_skills(
        skill, scripts=Workspace(repo, allow_commands=["run_skill_script scan scripts/scan.py *"])
    )
    assert scripted([], scan("a b"), skills=skills).run("go").status == "done"
    assert scripted([], scan(script="scripts/scan.py x"), skills=skills).run("go").status == "paused"


@pytest.mark.parametrize(
    "script", ["../repo/app.py", "scripts/link.py", "scripts/.hidden.py", "notes.md", "x.py"]
)
def test_only_the_skills_own_scripts_run(skill, repo, script):
    (skill / "scripts/link.py").symlink_to(repo / "app.py")
    skills = load_skills(skill, scripts=Workspace(repo, allow_commands=["*"]))
    heard = scripted([], scan(script=script), skills=skills).run("go").calls[0].output
    assert heard.endswith(f"has no script {script!r}; it has scripts/scan.py")


def test_the_model_cannot_rewrite_a_script_that_lies_in_the_workspace(skill, tmp_path):
    workspace = Workspace(tmp_path)
    load_skills(skill, scripts=workspace)
    assert "is protected" in use(workspace, "write_file", path="scan/scripts/scan.py", content="")


@needs_bubblewrap
def test_a_script_runs_in_the_sandbox(skill, repo, tmp_path):
    fill(skill, {"scripts/out.sh": 'touch made ../made "$SKILL_ROOT/made"'})
    skills = load_skills(skill, scripts=Workspace(repo, sandbox=True, allow_commands=["*"]))
    scripted([], scan(script="scripts/out.sh"), skills=skills).run("go")
    assert list(tmp_path.rglob("made")) == [repo / "made"]


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=needs_bubblewrap)])
def test_a_public_skill_runs_its_script(test_data, tmp_path, repo, sandbox):
    name = "acquire-codebase-knowledge"
    shutil.copy(test_data / "skills" / name / "SKILL.md", fill(tmp_path / name, {"scripts/scan.py": SCAN}))
    skills = load_skills(tmp_path / name, scripts=Workspace(repo, sandbox=sandbox, allow_commands=["*"]))
    result = scripted([], call("load_skill", name=name), scan(name=name), skills=skills).run("Map this code.")
    assert result.calls[1].output == f"scanned [] {name}\n[exit code 0]"
    assert (repo / "out.txt").read_text() == "app.py out.txt"
