"""The first release, taken from git's history, sharing a store with this code as in a rolling deploy."""

import io
import subprocess
import sys
import tarfile

import pytest

from ezai_lite import Budget, Limits, SQLiteStore, Wait, tool
from ezai_lite.testing import call
from tests.agents import add, ids, scripted
from tests.support import ROOT

pytestmark = pytest.mark.slow

PRELUDE = """
from ezai_lite import *
from ezai_lite.testing import ScriptedProvider, call
import ezai_lite
assert not hasattr(ezai_lite, "Wait")
store = SQLiteStore("store.db")

@tool(needs_approval=True)
def refund(amount: int):
    print("paid", amount)

def agent(*steps):
    return Agent(provider=ScriptedProvider(steps), tools=[refund], store=store)
"""


@pytest.fixture
def store(tmp_path):
    with SQLiteStore(tmp_path / "store.db") as opened:
        yield opened


@pytest.fixture
def first_release(tmp_path):
    """Runs code there, and gives what it printed and the last line of its traceback."""
    archive = subprocess.run(["git", "archive", "bab1d0f", "ezai_lite"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the first release's commit")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))

    def run(code):
        done = subprocess.run(
            [sys.executable, "-c", PRELUDE + code], cwd=tmp_path, capture_output=True, text=True
        )
        return done.stdout + "".join(done.stderr.splitlines()[-1:])

    return run


def refunder(store, *steps, tools=()):
    refund = tool(lambda amount: f"paid {amount}", name="refund", needs_approval=True)
    return scripted(*steps, tools=[refund, add, *tools], store=store)


def test_it_reads_and_goes_on_with_plain_runs_of_ours_and_we_with_its(store, first_release):
    agent = refunder(store, call("add", a=1, b=1), "2", call("refund", amount=5), "Bye.")
    agent.run("1 + 1?", session_id="s", user_id="ada", run_id="sum", limits=Limits(max_total_tokens=10**6))
    [id] = ids(agent.run("Refund.", session_id="s", user_id="ada", run_id="refund"))
    printed = first_release(
        "print(store.result('sum').text, len(store.runs()))\n"
        f"print(agent('Refunded.').resume('refund', approve=[{id!r}]).text)\n"
        "print(len(agent('Hello.').run('Hi.', session_id='s', user_id='ada').messages))"
    )
    assert printed == "2 2\npaid 5\nRefunded.\n10\n"
    assert len(agent.run("Bye.", session_id="s", user_id="ada").messages) == 12


def test_it_does_not_revive_a_run_that_we_cancelled(store, first_release):
    agent = refunder(store, call("refund", amount=5))
    [id] = ids(agent.run("x", run_id="r"))
    agent.cancel("r")
    assert "RunConflict" in first_release(f"agent().resume('r', approve=[{id!r}])")


@pytest.mark.parametrize("feature", ["changed arguments", "wait", "budget"])
def test_it_asks_for_an_upgrade_where_it_would_do_harm(store, first_release, feature):
    def wait():
        raise Wait

    def die(event):
        if event.kind == "tool_start":  # decided, and not yet started
            raise KeyboardInterrupt

    agent = refunder(store, call("wait") if feature == "wait" else call("refund", amount=250), tools=[wait])
    paused = agent.run("x", run_id="r", budgets=[Budget("b", max_total_tokens=10**6)] * (feature == "budget"))
    if feature == "changed arguments":
        with pytest.raises(KeyboardInterrupt):
            agent.resume("r", approve={ids(paused)[0]: {"amount": 100}}, hooks=[die])
    printed = first_release("agent('ok').resume('r')")
    assert "upgrade" in printed and "paid" not in printed


def test_recover_counts_its_runs_as_having_had_deps(store, first_release):
    first_release("import os; agent(lambda request: os._exit(1)).run('x', run_id='r')")
    agent = refunder(store, "ok")
    assert agent.recover() == []
    assert [result.text for result in agent.recover(deps_for=lambda result: None)] == ["ok"]
