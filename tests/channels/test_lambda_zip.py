"""The example's zip, built as the manual says and run by AWS's own runtime client."""

import compileall
import json
import shutil
from pathlib import Path
from py_compile import PycInvalidationMode

import pytest

from ezai_lite.cli import main
from tests.channels.lambda_rig import Instance, install_alone
from tests.server import HANG, Server, chat

pytest.importorskip("awslambdaric")
pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`task` is the unpacked zip; `runtime` and `postgres` hold the runtime client and the driver."""
    folder = tmp_path_factory.mktemp("lambda")
    function = install_alone(folder / "function", "requests")
    assert main(["vendor", str(function), "--with", "openai,postgres,lambda"]) == 0
    shutil.copy(ROOT / "examples/lambda_function/handler.py", function)
    assert compileall.compile_dir(function, quiet=1, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    shutil.unpack_archive(shutil.make_archive(str(function), "zip", function), folder / "task")
    install_alone(folder / "runtime", "awslambdaric")
    install_alone(folder / "postgres", "psycopg", "psycopg-binary", "typing-extensions")
    return folder


@pytest.mark.parametrize("kept_in", ["json", "postgres"])
@pytest.mark.long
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
