import contextvars
import datetime
import json
import os
import signal
import subprocess
import sys
import threading
import time
from decimal import Decimal

import pytest

from ezai_lite import Agent, Cancelled, File, LimitExceeded, Limits, RunContext, SQLiteStore, ToolError, tool
from ezai_lite.providers import OpenAI
from ezai_lite.testing import call
from tests.agents import add, assert_valid, scripted, sent
from tests.server import Server, chat, error


def where() -> int:
    return threading.get_ident()


def threads(result):
    return [int(each.output) for each in result.calls]


@pytest.mark.parametrize("arguments", ["", "null"])
def test_a_call_without_arguments_runs_and_is_replayed_as_an_empty_object(arguments):
    with Server(chat(calls=[("where", arguments)]), chat("ok")) as server:
        result = Agent(model="m", provider=OpenAI(base_url=server.url), tools=[where]).run("x")
    assert result.calls[0].error is None
    assert server.requests[1].json["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_arguments_that_are_no_json_go_back_to_the_model():
    with Server(chat(calls=[("add", "{'a': 1}")]), chat("ok")) as server:
        result = Agent(model="m", provider=OpenAI(base_url=server.url), tools=[add]).run("x")
    assert "not a valid JSON object: {'a': 1}" in result.calls[0].error


def test_an_unknown_tool_is_answered_with_the_real_names():
    result = scripted(call("ad", a=1), "Sorry.", tools=[add, where]).run("x")
    assert (
        result.calls[0].error == "There is no tool 'ad'. The tools are: add, where."
        and result.text == "Sorry."
    )


def test_bad_arguments_and_exceptions_reach_the_model_and_the_log(caplog):
    def fail(own_words: bool):
        raise ToolError("Out of stock.") if own_words else KeyError("sku")

    calls = [call("add", a="x", b=1), call("fail", own_words=False), call("fail", own_words=True)]
    agent = scripted(calls, "ok", tools=[add, fail])
    errors = [each.error for each in agent.run("x").calls]
    assert errors[0].startswith("Invalid arguments: a") and errors[1:] == ["KeyError: 'sku'", "Out of stock."]
    assert all(message.is_error for message in sent(agent)[2:])
    assert sum(bool(record.exc_info) for record in caplog.records) == 2


def test_results_become_json_and_are_saved(store):
    def invoice():
        return {"due": datetime.date(2026, 1, 2), "sum": Decimal("9.50")}

    scripted(call("invoice"), "ok", tools=[invoice], store=store).run("x", session_id="s")
    assert json.loads(store.session("s").messages[2].text) == {"due": "2026-01-02", "sum": "9.50"}


def test_an_oversized_result_is_cut_at_the_size_that_was_set():
    def big():
        return "x" * 5_000

    agent = scripted(
        [call("big"), call("small")], "ok", tools=[big, tool(big, name="small", max_result_chars=200)]
    )
    sizes = [each.output.count("x") for each in agent.replace(max_result_chars=1_000).run("x").calls]
    assert 500 < sizes[0] <= 1_005 and sizes[1] <= 205


def test_a_tool_may_return_an_image():
    def chart():
        return ["Here:", File(data=b"\x89PNG....")]

    agent = scripted(call("chart"), "ok", tools=[chart])
    agent.run("x")
    assert sent(agent)[-1].files[0].media_type == "image/png"


def test_calls_run_at_once_and_results_keep_the_models_order():
    together, last_done = threading.Barrier(32), threading.Event()

    def meet(n: int):
        together.wait(30)
        last_done.set() if n == 31 else last_done.wait(30)
        return n

    result = scripted([call("meet", n=n) for n in range(32)], "ok", tools=[meet]).run("x")
    assert [each.output for each in result.calls] == [str(n) for n in range(32)]


def test_calls_beyond_the_thread_cap_wait_their_turn():
    result = scripted([call("add", a=n, b=0) for n in range(200)], "ok", tools=[add]).run("x")
    assert [each.output for each in result.calls] == [str(n) for n in range(200)]


def test_which_calls_stay_on_the_callers_thread():
    me, pinned = threading.get_ident(), tool(where, name="pinned", parallel=False)

    def run(calls, **keywords):
        agent = scripted(calls, "ok", tools=[where, pinned], parallel_tools=keywords.pop("parallel", True))
        return [thread == me for thread in threads(agent.run("x", **keywords))]

    assert run([call("where")]) == [True]
    assert run([call("where")], cancel=threading.Event()) == [False]
    assert run([call("where"), call("pinned"), call("pinned")], limits=Limits(timeout_s=60)) == [
        False,
        True,
        True,
    ]
    assert run([call("where")] * 3, parallel=False, cancel=threading.Event()) == [True] * 3


def test_calls_run_in_turn_where_no_thread_can_be_started(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    result = scripted([call("where")] * 70, "ok", tools=[where]).run("x")
    assert threads(result) == [threading.get_ident()] * 70


def test_each_call_has_its_own_copy_of_the_callers_context():
    tenant, together = contextvars.ContextVar("tenant"), threading.Barrier(2)

    def read(n: int):
        seen = tenant.get()
        tenant.set(n)
        together.wait(30)
        return f"{seen} {tenant.get()}"

    tenant.set("acme")
    result = scripted([call("read", n=1), call("read", n=2)], "ok", tools=[read]).run("x")
    assert [each.output for each in result.calls] == ["acme 1", "acme 2"] and tenant.get() == "acme"


def test_the_run_context_is_hidden_from_the_model_and_brings_the_run():
    seen = []

    def look(ctx: RunContext):
        seen.append(ctx)

    agent = scripted([call("look")] * 2, "ok", tools=[look])
    agent.run("x", deps={"db": 1}, user_id=7, run_id="r", trigger="webhook", limits=Limits(timeout_s=600))
    first, second = seen
    assert agent.provider.requests[0].tools[0].parameters["properties"] == {}
    assert (first.deps, first.user_id, first.run_id, first.trigger) == ({"db": 1}, "7", "r", "webhook")
    assert first.idempotency_key != second.idempotency_key and 0 < first.remaining_s <= 600


def test_around_tool_runs_on_the_tools_thread_and_may_answer_or_refuse():
    def around(call, ctx, proceed):
        if call.name == "where":
            return proceed() == threading.get_ident()
        if call.args["a"] < 0:
            raise PermissionError("not for you")
        return "cached"

    calls = [call("where"), call("add", a=1, b=1), call("add", a=-1, b=1)]
    result = scripted(calls, "ok", tools=[where, add], around_tool=around).run("x")
    assert [each.output for each in result.calls] == ["true", "cached", "PermissionError: not for you"]


def test_a_tool_that_overruns_is_abandoned_and_told():
    told = threading.Event()

    @tool(timeout_s=0.05)
    def slow(ctx: RunContext):
        released.wait(30)
        if ctx.cancelled:
            told.set()
        return "late"

    released = threading.Event()
    result = scripted(call("slow"), "ok", tools=[slow]).run("x")
    released.set()
    assert "Timed out after 0.05 s" in result.calls[0].error and result.text == "ok" and told.wait(30)


@pytest.mark.parametrize("siblings", [0, 1])
def test_a_tool_ends_the_run_by_raising_cancelled(siblings):
    def stop():
        raise Cancelled("the user hung up")

    heard = []
    with pytest.raises(Cancelled, match="hung up") as caught:
        scripted([call("stop"), *[call("where")] * siblings], tools=[stop, where]).run(
            "x", hooks=[heard.append]
        )
    assert "stop" in [event.name for event in heard if event.kind == "tool_done"]
    assert caught.value.result.status == "stopped" and "hung up" in caught.value.result.calls[0].error


def test_a_deadline_abandons_a_stuck_tool_and_keeps_its_siblings_result():
    released = threading.Event()

    def stuck():
        released.wait(60)

    agent = scripted([call("stuck"), call("add", a=1, b=1)], tools=[stuck, add])
    with pytest.raises(LimitExceeded, match="timeout_s") as caught:
        agent.run("x", limits=Limits(timeout_s=0.5))
    released.set()
    result = caught.value.result
    assert [c.name for c in result.calls] == ["add"]
    assert [(p.name, p.reason) for p in result.pending] == [("stuck", "in_doubt")]


def test_hooks_of_one_run_are_never_called_concurrently():
    inside, overlaps = threading.Lock(), []

    def hook(event):
        if inside.acquire(blocking=False):
            time.sleep(0.001)
            inside.release()
        else:
            overlaps.append(event)

    helpers = [scripted(call("where"), "ok", tools=[where], name=f"h{n}").as_tool() for n in range(6)]
    result = scripted([call(h.name, task="x") for h in helpers], "ok", tools=helpers, hooks=[hook]).run("x")
    assert [each.output for each in result.calls] == ["ok"] * 6 and not overlaps


INTERRUPTED = """
import sys, time
from ezai_lite import Agent, SQLiteStore
from ezai_lite.providers import OpenAI

def nap():
    print("waiting", flush=True)
    time.sleep(600)

def on_retry(event):
    if event.kind == "retry":
        print("waiting", flush=True)

agent = Agent(model="m", provider=OpenAI(base_url=sys.argv[1]), tools=[nap], store=SQLiteStore(sys.argv[2]))
try:
    agent.run("Hi", session_id="s", hooks=[on_retry])
except KeyboardInterrupt:
    sys.exit(42)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize("step", [chat(calls=[("nap", {})] * 2), error(429, headers={"retry-after": "100"})])
def test_ctrl_c_ends_the_process_and_the_saved_chat_goes_on(tmp_path, step):
    path = tmp_path / "chat.db"
    source = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + INTERRUPTED
    with Server(step) as server:
        child = subprocess.Popen([sys.executable, "-c", source, server.url, path], stdout=subprocess.PIPE)
        try:
            assert child.stdout.readline().startswith(b"waiting")
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == 42
        finally:
            child.kill()
            child.communicate()
    with SQLiteStore(path) as store:
        assert store.runs()[0].status == "stopped"
        agent = scripted("Still here.", store=store)
        assert agent.run("Hello?", session_id="s").text == "Still here." and sent(agent)[0].text == "Hi"
    assert_valid(sent(agent))
