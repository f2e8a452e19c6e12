"""`agent.map`."""

import contextvars
import itertools
import os
import re
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections import Counter

import pytest

from ezai_lite import (
    Agent,
    AuthError,
    Budget,
    Cancelled,
    ConfigError,
    File,
    GuardrailTripped,
    Lazy,
    LimitExceeded,
    Limits,
    Message,
    Model,
    ProviderError,
    RateLimitError,
    SQLiteStore,
    tool,
)
from ezai_lite.providers import OpenAI
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import texts
from tests.server import HANG, Server, chat, error
from tests.support import ROOT, wait_until

MODEL = Model("m", input_cost=3, output_cost=15)


def agent_that(answer=str.upper, **keywords):
    provider = ScriptedProvider(lambda request: answer(request.messages[-1].text))
    return Agent(model=MODEL, provider=provider, **keywords)


def asked(agent):
    return [request.messages[-1].text for request in agent.provider.requests]


def numbers(count=None):
    return map(str, itertools.islice(itertools.count(), count))


def batch_threads():
    return [thread for thread in threading.enumerate() if thread.name == "ezai-batch"]


@pytest.fixture
def sqlite(tmp_path):
    store = SQLiteStore(tmp_path / "runs.db")
    yield store
    store.close()


def test_results_come_in_order_and_just_so_many_run_at_once():
    together, running, most = threading.Barrier(4), [], []

    def answer(text):
        running.append(text)
        most.append(len(running))
        together.wait(30)
        time.sleep(0.001 * (4 - int(text) % 4))
        running.remove(text)
        return text

    assert texts(agent_that(answer).map(numbers(20), concurrency=4)) == list(numbers(20))
    assert max(most) == 4 and not batch_threads()
    assert list(agent_that().map([])) == []


def test_a_failed_input_is_a_result_and_the_rest_go_on(sqlite):
    def no_secrets(text):
        if text == "secret":
            raise GuardrailTripped("no secrets")

    failures = {"down": ProviderError("it is down", status=500), "bug": KeyError("sk-1")}
    agent = agent_that(lambda text: failures.get(text, text), guardrails=[no_secrets], store=sqlite)
    inputs = ["a", "down", "bug", "", None, {"id": 1}, File("missing.txt"), "secret", "b"]
    for batch_id in (None, "march"):
        results = list(agent.map(inputs, batch_id=batch_id))
        assert [result.status for result in results] == ["done", *["failed"] * 7, "done"]
        causes = ["it is down", "KeyError", "empty", "NoneType", "dict", "missing.txt", "no secrets"]
        assert all(cause in result.error for cause, result in zip(causes, results[1:]))
        assert "sk-1" not in results[2].error
        assert all(":" in result.to_dict()["run_id"] for result in results)


def test_every_run_gets_the_arguments_and_the_callers_context():
    tenant, seen, events = contextvars.ContextVar("tenant"), [], []
    tenant.set("acme")

    def instructions(ctx):
        seen.append((ctx.user_id, ctx.trigger, ctx.deps, tenant.get()))
        return "Be brief."

    budget = Budget("b", max_usd=1)
    results = agent_that(instructions=instructions).map(
        ["a", "b", "c"],
        user_id=7,
        trigger="import",
        deps="db",
        history=iter([Message.user("hi"), Message.assistant("hello")]),
        budgets=iter([budget]),
        hooks=iter([events.append]),
    )
    assert [texts(result.messages) for result in results] == [["hi", "hello", x, x.upper()] for x in "abc"]
    assert seen == [("7", "import", "db", "acme")] * 3 and budget.spent().tokens == 45
    assert [event.kind for event in events].count("run_done") == 3


@pytest.mark.parametrize(
    ("inputs", "keywords", "words"),
    [
        ("one text", {}, "a list of inputs"),
        (7, {}, "a list of inputs"),
        (["a"], {"concurrency": 0}, "1 or more"),
        (["a"], {"concurrency": 2.5}, "whole number"),
        (["a"], {"batch_id": "march"}, "needs a store"),
        (["a"], {"progress": print}, "progress is"),
        (["a"], {"limits": 5}, "limits takes"),
        (["a"], {"user_id": ""}, "user_id"),
    ],
)
def test_a_wrong_argument_is_refused_at_the_call(inputs, keywords, words):
    with pytest.raises(ConfigError, match=words):
        agent_that().map(inputs, **keywords)


def test_a_missing_key_is_raised_once_and_not_for_each_input():
    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        Agent(model="openai:gpt-4o").map(["a"])


def test_inputs_are_read_on_the_callers_thread_and_not_far_ahead_of_a_slow_reader():
    readers = []

    def inputs():
        for text in numbers():
            readers.append(threading.current_thread())
            yield text

    results = agent_that().map(inputs(), concurrency=1)
    assert not readers
    for _ in range(10):
        next(results)
        time.sleep(0.002)
    results.close()
    assert len(readers) <= 11 and set(readers) == {threading.current_thread()} and not batch_threads()


def test_one_slow_input_holds_up_the_others_only_once_many_are_waiting_behind_it():
    def answer(text):
        if text == "0":
            wait_until(lambda: len(agent.provider.requests) >= 128)
            time.sleep(0.05)
            return str(len(agent.provider.requests))
        return text

    agent = agent_that(answer)
    assert texts(agent.map(numbers(140), concurrency=2))[0] == "128"


def test_a_result_that_was_handed_out_is_not_kept():
    results = agent_that().map(numbers(), concurrency=2)
    handed_out = [weakref.ref(next(results)) for _ in range(200)]
    assert sum(each() is not None for each in handed_out) <= 3  # each thread has its latest
    results.close()


def test_an_error_in_the_inputs_comes_after_the_results_that_were_paid_for():
    def inputs():
        yield from "abc"
        raise OSError("the file has gone")

    got = []
    with pytest.raises(OSError, match="has gone"):
        got.extend(agent_that().map(inputs()))
    assert texts(got) == ["A", "B", "C"]


def test_a_spent_budget_ends_the_batch_after_what_is_under_way():
    agent, budget, got = agent_that(), Budget("march", max_usd=0.003), []
    with pytest.raises(LimitExceeded, match="'march'"):
        got.extend(agent.map(numbers(), concurrency=4, budgets=[budget]))
    statuses = Counter(result.status for result in got)
    assert statuses["done"] == len(asked(agent)) > 20 and 1 <= statuses["stopped"] <= 4
    assert sum(result.cost for result in got) == pytest.approx(budget.spent().usd)


def test_a_delegates_spent_budget_ends_the_batch_too():
    helper = agent_that(name="helper", budgets=[Budget("helpers", max_usd=0)])
    agent = agent_that(lambda text: call("helper", task=text), tools=[helper.as_tool()])
    with pytest.raises(LimitExceeded, match="'helpers'"):
        list(agent.map(numbers(1000)))


@pytest.mark.parametrize(
    "cap", [{"limits": Limits(max_usd=0.01)}, {"budgets": [Budget("each", max_usd=0.01, per="session")]}]
)
def test_a_cap_on_each_run_fails_only_the_input_that_passes_it(cap):
    results = agent_that().map(["long " * 2000, "a", "b"], concurrency=1, **cap)
    assert [result.status for result in results] == ["stopped", "done", "done"]


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [
        (error(401, "Incorrect API key"), AuthError),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), RateLimitError),
    ],
)
def test_a_refused_key_or_an_empty_account_ends_the_batch(refusal, kind):
    got = []
    with Server(*[chat("ok")] * 5, then=refusal) as server, pytest.raises(kind):
        got.extend(Agent(model=MODEL, provider=OpenAI(base_url=server.url)).map(numbers(), concurrency=3))
    assert len(got) == len(server.requests) <= 8 and texts(got).count("ok") == 5


@pytest.mark.parametrize("count", [3, None])
def test_a_cancel_stops_the_requests_under_way_and_raises(count):
    cancel, got = threading.Event(), []
    with Server(then=HANG) as server, pytest.raises(Cancelled):
        threading.Thread(target=lambda: (server.wait_for(3), cancel.set())).start()
        agent = Agent(model=MODEL, provider=OpenAI(base_url=server.url))
        got.extend(agent.map(numbers(count), concurrency=3 if count is None else 8, cancel=cancel))
    assert [result.stop_reason for result in got] == ["cancelled"] * 3


def test_leaving_the_loop_stops_the_runs_under_way(sqlite):
    def answer(request):
        if request.json["messages"][-1]["content"] != "0":
            return HANG
        server.wait_for(3)
        return chat("ok")

    with Server(then=answer) as server:
        agent = Agent(model=MODEL, provider=OpenAI(base_url=server.url), store=sqlite)
        for _ in agent.map(numbers(3)):
            break
        assert Counter(result.status for result in sqlite.runs()) == {"done": 1, "stopped": 2}


def test_a_batch_that_is_run_again_pays_only_for_what_is_new_or_failed(sqlite):
    first = agent_that(lambda text: ProviderError("down") if text == "b" else text.upper(), store=sqlite)
    before = list(first.map(["a", "b", "c", "a"], batch_id="march"))
    assert sorted(asked(first)) == ["a", "a", "b", "c"]
    second = agent_that(store=sqlite)
    after = list(second.map(["d", "c", "a", "a", "b", "a"], batch_id="march"))
    assert texts(after) == list("DCAABA") and sorted(asked(second)) == ["a", "b", "d"]
    assert {each.run_id for each in before} < {each.run_id for each in after}
    assert len(sqlite.runs()) == 6


def test_another_batch_agent_or_user_has_runs_of_its_own(sqlite):
    agent = agent_that(store=sqlite)
    batches = [
        agent.map(["a"], batch_id="x" * 255 + "1"),
        agent.map(["a"], batch_id="x" * 255 + "2"),
        agent.map(["a"], batch_id="x" * 255 + "2", user_id="ada"),
        agent.replace(name="other").map(["a"], batch_id="x" * 255 + "2"),
    ]
    assert texts(itertools.chain(*batches)) == ["A"] * 4 and len(asked(agent)) == 4


def test_files_are_told_apart_and_lazy_parts_need_a_name(sqlite):
    agent = agent_that(store=sqlite)
    files = [File(data=b"one"), File(data=b"two")]
    assert texts(agent.map(files, batch_id="f")) == texts(agent.map(files[::-1], batch_id="f"))[::-1]
    assert len(asked(agent)) == 2
    results = list(agent.map([Lazy(lambda: "a"), Lazy(lambda: "b"), ["c", Lazy(str)]], batch_id="l"))
    assert [result.status for result in results] == ["done", "failed", "done"] and "Lazy" in results[1].error


def test_a_paused_run_stays_paused_until_it_is_decided(sqlite):
    paid = []
    pay = tool(lambda: paid.append(1), name="pay", needs_approval=True)
    agent = agent_that(lambda text: call("pay") if text == "pay" else "ok", tools=[pay], store=sqlite)
    for _ in range(2):
        (paused,) = agent.map(["pay"], batch_id="b")
        assert paused.status == "paused" and not paid
    agent.resume(paused, approve=paused.pending)
    assert texts(agent.map(["pay"], batch_id="b")) == ["ok"] and paid == [1] and len(asked(agent)) == 2


def test_progress_stays_out_of_a_log_unless_it_is_asked_for(capsys):
    list(agent_that().map(["a"]))
    assert capsys.readouterr() == ("", "")
    list(agent_that().map(["a", "b", ""], progress=True))
    assert capsys.readouterr() == ("", "2 done, 1 failed, $0.0002\n")


PROGRAM = """
import sys
from ezai_lite import Agent, Model, SQLiteStore
from ezai_lite.providers import OpenAI

model = Model("m", input_cost=3, output_cost=15)
agent = Agent(model=model, provider=OpenAI(base_url=sys.argv[1]), store=SQLiteStore(sys.argv[2]))
for result in agent.map(sys.argv[3:], concurrency=4, batch_id="march"):
    print(result.text, flush=True)
"""


def start(server, tmp_path, inputs, **keywords):
    arguments = [sys.executable, "-c", PROGRAM, server.url, str(tmp_path / "runs.db"), *inputs]
    return subprocess.Popen(arguments, cwd=ROOT, text=True, **{"stdout": subprocess.PIPE, **keywords})


def echo(request):
    return chat(request.json["messages"][-1]["content"])


@pytest.mark.slow
@pytest.mark.parametrize(("how", "left_as"), [("SIGKILL", "running"), ("SIGINT", "stopped")])
def test_after_a_kill_or_ctrl_c_only_the_unanswered_are_asked_again(tmp_path, sqlite, how, left_as):
    if os.name == "nt":
        pytest.skip("needs signals")
    with Server(*[echo] * 10, then=HANG) as server:
        with start(server, tmp_path, numbers(30), stderr=subprocess.DEVNULL) as process:
            server.wait_for(14)
            process.send_signal(getattr(signal, how))
        assert Counter(result.status for result in sqlite.runs()) == {"done": 10, left_as: 4}
        server.then = echo
        again = list(numbers(35))[::-1]
        assert start(server, tmp_path, again).communicate()[0].split() == again
    answered = server.requests[:10] + server.requests[14:]
    assert sorted(request.json["messages"][-1]["content"] for request in answered) == sorted(again)


@pytest.mark.slow
def test_a_terminal_shows_one_line_that_makes_way_for_what_is_printed(tmp_path):
    screen, terminal = pytest.importorskip("pty").openpty()
    with Server(then=lambda request: time.sleep(0.15) or echo) as server:
        start(server, tmp_path, numbers(9), stdout=terminal, stderr=terminal).wait()
    os.close(terminal)
    written = ""
    while not written.endswith("9 done, 0 failed, $0.0009\r\n"):
        written += os.read(screen, 65536).decode()
    os.close(screen)
    assert re.search(r"\r4 done, 0 failed, \$0.0004, 5 to go, about 0m \d\ds left", written)
    shown = []
    for line in written.split("\r\n")[:-1]:
        row = ""
        for piece in line.split("\r"):
            row = piece + row[len(piece) :]
        shown.append(row.rstrip())
    assert shown == [*numbers(9), "9 done, 0 failed, $0.0009"]
