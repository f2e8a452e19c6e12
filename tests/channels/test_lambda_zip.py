"""The example's zip, built by its own command and run by AWS's own runtime client."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.channels.lambda_rig import Instance, repack
from tests.server import HANG, Server, chat

pytest.importorskip("awslambdaric")
pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`task` is the unpacked zip; `runtime` and `postgres` hold the runtime client and the driver."""
    folder = tmp_path_factory.mktemp("lambda")
    for part in "ezai_lite", "examples/lambda_function":
        shutil.copytree(ROOT / part, folder / "checkout" / part, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "setup.cfg", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder / "checkout")
    packages = {
        "wheels": "requests pyyaml setuptools wheel",
        "runtime": "awslambdaric",
        "postgres": "psycopg psycopg-binary typing-extensions",
    }
    for place, names in packages.items():
        (folder / place).mkdir()
        for name in names.split():
            repack(name, folder / place)
        for wheel in list((folder / place).iterdir()) if place != "wheels" else ():
            shutil.unpack_archive(wheel, folder / place, "zip")
    machine = "arm64" if os.uname().machine == "aarch64" else "x86_64"
    offline = {**os.environ, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder / "wheels")}
    build = [sys.executable, "checkout/examples/lambda_function/build.py", "--platform", machine]
    subprocess.run(build, cwd=folder, env=offline, check=True)
    shutil.unpack_archive(folder / "function.zip", folder / "task")
    return folder


@pytest.mark.parametrize("kept_in", ["json", "postgres"])
def test_a_long_run_finishes_over_three_cold_instances_and_writes_nothing(folder, kept_in, request):
    def turn(asked):
        """A model that has one more turn ready for each invocation, and then keeps it waiting."""
        results = [message["content"] for message in asked.json["messages"] if message["role"] == "tool"]
        if len(results) > len(replies):
            return HANG
        dates = {"start": "2026-01-01", "end": f"2026-01-1{len(results)}"}
        return chat(" and ".join(results)) if len(results) == 2 else chat(calls=[("days_between", dates)])

    def files():
        return {path: path.stat().st_mtime_ns for path in (folder / "task").rglob("*")}

    before, replies, event = files(), [], {"input": "How long?"}
    store = {"DATABASE_URL": request.getfixturevalue("postgres_url")} if kept_in == "postgres" else {}
    places = [folder / "runtime", folder / "postgres"] if store else [folder / "runtime"]
    with Server(then=turn) as model:
        for seconds in 3, 3, 60:
            variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "test", **store}
            with Instance(folder / "task", places, variables) as instance:
                replies.append(instance.invoke(event, seconds))
            event = {key: replies[-1].get(key) for key in (["run_id"] if store else ["saved"])}
    assert [reply["status"] for reply in replies] == ["stopped", "stopped", "done"], json.dumps(replies)
    assert len({reply["run_id"] for reply in replies}) == 1
    assert (replies[-1]["output"], replies[-1]["usage"]["total"]) == ("9 and 10", 45)
    assert files() == before
    assert (folder / "task/ezai_lite/channels/page/page.js").exists()
