"""MCP tools inside the real loop."""

import threading

import pytest

from ezai_lite import Agent, Cancelled, LimitExceeded, Limits
from ezai_lite.testing import ScriptedProvider, call
from tests.support import wait_until


def agent_for(connection, *steps):
    return Agent(provider=ScriptedProvider([*steps, "done"]), tools=connection.tools)


def test_the_calls_of_one_reply_run_at_once_and_appear_in_spans(bench):
    result = agent_for(bench.connect(bench.stdio()), [call("fake_meet", n=n) for n in range(4)]).run("Go")
    assert [each.output for each in result.calls] == [f'{{"tool": "meet", "n": {n}}}' for n in range(4)]
    assert [span.attributes.get("tool") for span in result.spans].count("fake_meet") == 4


def test_the_model_hears_that_a_call_may_have_run_and_the_run_goes_on(bench):
    result = agent_for(bench.connect(bench.stdio()), call("fake_die"), call("fake_echo")).run("Go")
    assert "exited with status 3. The call may have run" in result.calls[0].error
    assert (result.calls[1].error, result.text) == (None, "done")


def test_a_call_that_needs_approval_reaches_the_server_only_once_approved(bench):
    agent = agent_for(bench.connect(bench.http(needs_approval=["echo"])), call("fake_echo"))
    paused = agent.run("Go")
    assert paused.status == "paused" and not bench.seen("tools/call")
    assert agent.resume(paused, approve=[paused.pending[0].id]).text == "done"
    assert len(bench.seen("tools/call")) == 1


def test_a_runs_cancel_reaches_the_server(bench):
    cancel = threading.Event()
    agent = agent_for(bench.connect(bench.stdio()), call("fake_hang"))
    threading.Thread(target=lambda: wait_until(lambda: bench.seen("tools/call")) and cancel.set()).start()
    with pytest.raises(Cancelled):
        agent.run("Go", cancel=cancel)
    assert wait_until(lambda: bench.seen("notifications/cancelled"))


def test_a_runs_time_limit_ends_a_call_that_hangs(bench):
    agent = agent_for(bench.connect(bench.http(timeout_s=1000)), call("fake_hang"))
    with pytest.raises(LimitExceeded):
        agent.run("Go", limits=Limits(timeout_s=0.2))
