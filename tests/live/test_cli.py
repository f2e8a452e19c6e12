"""A new user's first commands, from a wheel installed by itself, against a real model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_init_validate_run_and_schedules_work_from_an_installed_wheel(ollama_url, tmp_path):
    env = {**os.environ, "OLLAMA_HOST": ollama_url, "PYTHONPATH": ""}

    def run(*argv):
        done = subprocess.run(
            argv, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    shutil.copytree(ROOT / "ezai_lite", tmp_path / "source/ezai_lite")
    for name in "setup.cfg", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, tmp_path / "source")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", "source")
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--quiet", *tmp_path.glob("dist/*.whl"))

    run("venv/bin/ezai", "init", "shop", "--model", "ollama:smol")
    with open(tmp_path / "shop/agent.yaml", "a") as file:
        file.write("temperature: 0\nmax_tokens: 120\n")
    assert run("venv/bin/eve", "validate", "shop").stdout.endswith("OK\n")
    answered = run("venv/bin/ezai", "run", "shop", "What is the status of order A100?")
    assert "<- order_status: Order A100" in answered.stderr
    assert "friday" in answered.stdout.lower()
    assert "morning" in run("venv/bin/ezai", "schedules", "shop", "--list").stdout
    assert "friday" in run("venv/bin/ezai", "schedules", "shop", "--run", "morning").stdout.lower()
    stored = json.loads(run("venv/bin/python", "-m", "ezai_lite", "runs", "shop", "--json").stdout)
    assert [(each["trigger"], each["status"]) for each in stored] == [("schedule", "done"), ("user", "done")]
