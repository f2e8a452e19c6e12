"""Nothing piles up over many runs. The model is another process, so all that is counted here is ours."""

import contextlib
import gc
import itertools
import os
import subprocess
import sys
import threading
import time
import weakref
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ezai_lite import Agent, Cancelled, LimitExceeded, Limits, ProviderError, RunContext, SQLiteStore
from ezai_lite.providers import OpenAI
from tests.benchmarks import report
from tests.benchmarks.model import serve

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="handles are counted in /dev/fd")

RUNS = 20
STRETCHES = 30  # of RUNS each; bounded caches, such as sqlite3's list of cursors, grow in the first ones
WAIT_S = 30


def lookup(number: int, why: str) -> str:
    """Fetch one entry."""
    return f"<{number}>"


@pytest.fixture(scope="module")
def url():
    with serve() as url:
        yield url


@pytest.fixture(params=["no store", pytest.param("store", marks=pytest.mark.slow)])
def make(request, url, tmp_path, monkeypatch):
    """Makes agents for the model's scripts."""
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(SQLiteStore(tmp_path / "agent.db")) if request.param == "store" else None

        def make(script, tool=lookup):
            return Agent(model=f"openai:{script}", tools=[tool], store=store)

        yield make


def handles():
    """Open files and sockets alike."""
    return len(os.listdir("/dev/fd"))


def objects():
    """Live objects by type; and in all, with the strings and numbers that the collector does not track."""
    gc.collect()
    # The interpreter's cache of attribute look-ups holds on to some thousands of names.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return Counter(map(type, gc.get_objects())), sys.getallocatedblocks()


def assert_nothing_leaks(run, *, kept_sockets=0):
    """Threads and handles must go without the collector's help. A leak shows in every stretch of runs."""
    earlier = set(threading.enumerate())

    def repeat(times):
        for _ in range(times):
            run()
        for thread in set(threading.enumerate()) - earlier:
            thread.join(WAIT_S)
        assert set(threading.enumerate()) <= earlier

    repeat(3)
    gc.disable()
    gc.freeze()  # so that counting skips all that the test runner holds
    try:
        for _ in range(STRETCHES):
            (kinds, blocks), opened = objects(), handles()
            repeat(RUNS)
            assert handles() <= opened + kept_sockets
            kinds_after, blocks_after = objects()
            grown = {kind: more for kind, more in (kinds_after - kinds).items() if more >= RUNS // 2}
            added = blocks_after - blocks
            if not grown and added < RUNS // 2:
                return
            del kinds, kinds_after
    finally:
        gc.enable()
    pytest.fail(f"{RUNS} runs left {added} blocks of memory behind, with these objects: {grown}")


@pytest.mark.parametrize("kind", ["thread", "handle", "object", "text"])
def test_the_check_finds_a_leak(kind, monkeypatch):
    monkeypatch.setitem(globals(), "WAIT_S", 0)
    kept, over = [], threading.Event()
    with contextlib.ExitStack() as stack:
        stack.callback(over.set)
        leaks = {
            "thread": lambda: threading.Thread(target=over.wait).start(),
            "handle": lambda: stack.callback(os.close, os.open(os.devnull, os.O_RDONLY)),
            "object": lambda: kept.append([]),
            # Several, since what earlier tests left behind may be freed meanwhile.
            "text": lambda: kept.extend(os.urandom(8).hex() for _ in range(5)),
        }
        with pytest.raises((AssertionError, pytest.fail.Exception)):
            assert_nothing_leaks(leaks[kind])


@pytest.mark.parametrize(
    "limits", [None, Limits(timeout_s=600, max_total_tokens=10**6)], ids=["free", "limited"]
)
def test_whole_runs_leak_nothing(make, limits):
    def run():
        assert agent.run("Go", limits=limits).text == "found 1"

    with make("script-1-1-1") as agent:
        assert_nothing_leaks(run)


def test_streamed_runs_leak_nothing(make):
    def run():
        assert [e.text for e in agent.stream("Go") if e.kind == "text_delta"] == ["t1 ", "t2 ", "found 1"]

    with make("script-1-1-3") as agent:
        assert_nothing_leaks(run, kept_sockets=1)


@pytest.mark.parametrize("watched", [False, True], ids=["plain", "watched"])
def test_streams_left_early_leak_nothing(make, watched):
    def run():
        events = agent.stream("Go", cancel=threading.Event() if watched else None)
        assert next(event.text for event in events if event.kind == "text_delta") == "found 0"

    with make("script-0-1-1-stall") as agent:
        assert_nothing_leaks(run)


def test_runs_cancelled_while_the_model_is_silent_leak_nothing(make):
    def run():
        cancel = threading.Event()
        with pytest.raises(Cancelled):
            for event in agent.stream("Go", cancel=cancel):
                if event.kind == "text_delta":
                    cancel.set()

    with make("script-0-1-1-stall") as agent:
        assert_nothing_leaks(run)


def test_runs_cancelled_among_parallel_tools_leak_nothing(make):
    def lookup(number: int, why: str, ctx: RunContext) -> str:
        ctx.deps.set()
        while not ctx.cancelled:
            time.sleep(0.001)
        raise Cancelled("told to stop")

    def run():
        cancel = threading.Event()
        with pytest.raises(Cancelled):
            agent.run("Go", cancel=cancel, deps=cancel)

    with make("script-1-3-1", lookup) as agent:
        assert_nothing_leaks(run)


def test_parallel_tools_leak_nothing(make):
    together = threading.Barrier(4)

    def lookup(number: int, why: str) -> str:
        together.wait(WAIT_S)
        return f"<{number}>"

    def run():
        assert agent.run("Go").text == "found 4"

    with make("script-1-4-1", lookup) as agent:
        assert_nothing_leaks(run)


@pytest.mark.parametrize(("script", "error"), [("unknown", ProviderError), ("script-9-1-1", LimitExceeded)])
def test_failed_runs_leak_nothing(make, script, error):
    def run():
        with pytest.raises(error):
            agent.run("Go", limits=Limits(max_turns=1))

    with make(script) as agent:
        assert_nothing_leaks(run)


def test_agents_built_and_closed_leak_nothing(make):
    def run():
        def lookup(number: int, why: str) -> str:
            return f"<{number}>"

        with make("script-1-1-1", lookup) as agent:
            assert agent.run("Go").text == "found 1"

    assert_nothing_leaks(run)


@pytest.mark.slow
def test_stores_opened_and_closed_leak_nothing(url, tmp_path):
    users = itertools.count()

    def run():
        with SQLiteStore(tmp_path / "agent.db") as store:
            agent = Agent(model="script-0-1-1", provider=provider, store=store)
            assert agent.run("Go", session_id="chat", user_id=f"user-{next(users)}").text == "found 0"

    with contextlib.closing(OpenAI(base_url=url)) as provider:
        assert_nothing_leaks(run)


def test_an_agent_keeps_nothing_of_its_last_run(make):
    deps = set()
    with make("script-1-2-1") as agent:
        result = agent.run("Go", deps=deps)
        gone = [weakref.ref(deps), weakref.ref(result)]
        del deps, result
        for thread in threading.enumerate():
            if thread.name == "ezai-tool":
                thread.join(WAIT_S)
        gc.collect()
        assert [reference() for reference in gone] == [None, None]


def test_a_finished_run_is_freed_at_once_and_not_left_to_the_collector(make):
    deps = set()
    gone = weakref.ref(deps)
    with make("script-1-1-1") as agent:
        gc.disable()
        try:
            agent.run("Go", deps=deps)
            del deps
            assert gone() is None
        finally:
            gc.enable()


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.long
def test_the_benchmark_measures_every_row_and_draws_its_chart(tmp_path):
    chart = tmp_path / "chart.svg"
    command = [sys.executable, "-m", "tests.benchmarks", "--no-peers", "--rounds", "1", "--chart", chart]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    rows = [line.split(" | ") for line in done.stdout.splitlines() if "×" in line]
    assert len(rows) == 7
    for _, ours, by_hand, ratio, _ in rows:
        figures = [float(cell.split()[0].replace(",", "")) for cell in (ours, by_hand)]
        assert float(ratio.rstrip("×")) == pytest.approx(figures[0] / figures[1], rel=0.02, abs=0.01)
    assert len(ElementTree.parse(chart).findall(".//{*}rect")) == 8
    assert "| On SQLite | ezai_lite |" in done.stdout


def test_pasting_replaces_the_rows_that_were_measured_and_keeps_the_rest(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(report, "_printed", [])
    page = tmp_path / "page.md"
    head, other = "Text.\n\n| Job | ms |\n| --- | --- |\n", "\n| Job | MiB |\n| --- | --- |\n| a | 1 |\n"
    page.write_text(f"{head}| a | 1 |\n| b | 2 |\n{other}")
    report.print_table(["Job", "ms"], [["c", "30"], ["a", "10"]])
    report.print_table(["Job", "µs"], [["a", "5"]])
    report.paste(page)
    assert page.read_text() == f"{head}| a | 10 |\n| b | 2 |\n| c | 30 |\n{other}"
    assert "no table with the header | Job | µs |" in capsys.readouterr().err
