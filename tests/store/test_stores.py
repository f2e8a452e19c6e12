"""What the SQL stores promise beyond the kit in `test_contract.py`: limits, waits, signals and forks."""

import gc
import os
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite import ConfigError, RunConflict, Store, StoreError
from ezai_lite.store import sql
from tests.stores import forked, is_free, kinds, open_store, stopping, wait_until_free, writer_blocked


@pytest.fixture(params=kinds("sqlite", "postgres"))
def store_url(request):
    return request.getfixturevalue(f"{request.param}_url")


TEXT = st.text(st.sampled_from("aA%_\\'?\0\x7fé\ud800\udfff\uffff😀\U0010ffff"), max_size=3)


def test_any_string_is_a_name_a_key_or_a_record(store):
    @settings(max_examples=60)
    @given(TEXT, st.dictionaries(TEXT, TEXT), TEXT)
    def check(name, values, prefix):
        store.append(name, 0, list(values), [(name, key, value) for key, value in values.items()])
        with store.claim(name):
            assert store.read(name) == list(values)
            assert store.items(name, prefix) == sorted(i for i in values.items() if i[0].startswith(prefix))
            for after in [prefix, *values]:
                assert store.page(name, prefix, after, 2) == Store.page(store, name, prefix, after, 2)
        store.erase(name, [(name, key, None) for key in values])

    check()


def test_names_have_one_limit_and_records_can_be_large(store):
    longest, large = os.urandom(1300).hex(), "é" * 2_000_000
    space, key = longest[:1299], longest[1299:]
    store.append(longest, 0, [large], [(space, key, large)])
    assert (store.read(longest), store.items(space)) == ([large], [(key, large)])
    with pytest.raises(StoreError, match="2600 bytes; a store has room for 2599"):
        store.append("a", 0, ["x"], [("s", longest, "v")])
    with pytest.raises(StoreError, match="not int"):
        store.append(7, 0, ["x"])
    with store.claim(longest * 100):
        assert store.read("a") == store.read(longest * 100) == []


def test_it_reopens_after_close_and_keeps_its_claims(store, store_url):
    with store.claim("a"):
        store.put("s", "k", "v")
        store.close()
        assert not is_free(store_url, "a")
    store.close()
    store.close()
    assert store.items("s") == [("k", "v")]


@pytest.mark.parametrize("timeout_s", [0, -1, None, "5", float("nan"), float("inf")])
def test_a_senseless_timeout_is_refused(store_url, timeout_s):
    with pytest.raises(ConfigError, match="timeout_s"):
        open_store(store_url, timeout_s=timeout_s)


def test_a_later_release_migrates_and_an_earlier_one_then_refuses(store, store_url, monkeypatch):
    store.append("a", 0, ["kept"])
    store.close()
    with monkeypatch.context() as later:
        later.setattr(sql, "MIGRATIONS", [*sql.MIGRATIONS, ("CREATE TABLE ezai_more (x {bytes})",)])
        for _ in range(2):
            with open_store(store_url) as upgraded:
                assert upgraded.read("a") == ["kept"]
    with pytest.raises(StoreError, match="newer release"):
        store.read("a")


def test_a_locked_store_fails_after_its_timeout_and_then_works(store, store_url):
    store.put("s", "k", "old")
    with open_store(store_url, timeout_s=0.3) as impatient:
        with writer_blocked(store_url), pytest.raises(StoreError, match=r"timeout_s=0\.3: .*lock"):
            impatient.append("a", 0, ["x"], [("s", "k", "new")])
        impatient.timeout_s = 30
        impatient.append("a", 0, ["y"])
    assert (store.read("a"), store.items("s")) == (["y"], [("k", "old")])


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_run_waits_for_a_locked_store_only_until_it_must_stop_but_always_tries(store, store_url, cancelled):
    store.put("s", "k", "old")
    store.timeout_s = 3600
    with stopping(3600 if cancelled else 0.1) as stop:
        if cancelled:
            threading.Timer(0.1, stop.set).start()
        with writer_blocked(store_url), pytest.raises(StoreError, match=r"its time is up: .*lock"):
            store.put("s", "k", "lost")
        store.put("s", "k", "new")
    assert store.items("s") == [("k", "new")]


def test_a_waiting_writer_lets_readers_through_and_then_writes(store, store_url):
    store.put("s", "k", "old")
    with ThreadPoolExecutor(1) as pool, writer_blocked(store_url):
        waiting = pool.submit(store.put, "s", "k", "new")
        for _ in range(3):
            time.sleep(0.05)
            assert store.items("s") == [("k", "old")]
    waiting.result()
    assert store.items("s") == [("k", "new")]


def at_each_statement(action, work):
    """Do `work` over and over, with `action` striking after its first SQL statement, then its second..."""
    for target in range(100):
        seen = []

        def watch(frame, event, _, seen=seen, target=target):
            if event == "return" and frame.f_code.co_name == "_execute":
                seen.append(frame)
                if len(seen) == target + 1:
                    action()

        sys.setprofile(watch)
        try:
            with suppress(KeyboardInterrupt):
                work()
        finally:
            sys.setprofile(None)
        if len(seen) <= target:
            assert target > 2
            return
        yield


def test_ctrl_c_after_any_statement_leaves_whole_commits_and_no_lock(store, store_url):
    def work():
        store.close()
        with store.claim("a"):
            size = store.size("a")
            store.append("a", size, ["x", "y"], [("s", "size", str(size + 2))])

    work()
    for _ in at_each_statement(lambda: signal.default_int_handler(signal.SIGINT, None), work):
        with open_store(store_url) as other:
            other.append("a", other.size("a"), [])
        assert store.items("s") == [("size", str(store.size("a")))]
        wait_until_free(store_url, "a")


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info < (3, 10), reason="in 3.9 a signal can skip a `with` block's exit")
def test_ctrl_c_at_random_instants_leaves_whole_commits_and_no_claim(store, store_url):
    def child(pipe):
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        delays = random.Random(1)
        for _ in range(200):
            store.size("a")  # connecting could take longer than every delay
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delays.uniform(0.0001, 0.005))
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    with store.claim("a"):
                        size = store.size("a")
                        store.append("a", size, ["x", "y"], [("s", "size", str(size + 2))])
            gc.collect(1)  # Python itself can be cut off on its way out of a `with`
        pipe.send(store.size("a"))
        pipe.recv()

    store.put("s", "size", "0")
    with forked(child) as pipe:
        pipe.recv()
        wait_until_free(store_url, "a")
        assert store.items("s") == [("size", str(store.size("a")))]


def test_a_finalizer_may_release_a_claim_in_the_middle_of_a_commit(store, store_url):
    held, refusals = ExitStack(), []

    def finalizer():
        held.close()
        with pytest.raises(StoreError, match="finalizer") as refusal:
            store.put("s", "k", "v")
        refusals.append(refusal)

    held.enter_context(store.claim("a"))
    for _ in at_each_statement(finalizer, lambda: store.append("a", len(refusals), ["x"])):
        assert is_free(store_url, "a")
        held.enter_context(store.claim("a"))
    held.close()
    assert store.size("a") == len(refusals) + 1


def test_eight_threads_and_two_processes_write_first_at_once(store, store_url):
    def write(name):
        for position in range(10):
            store.append(name, position, [name], [("s", "shared", name), ("s", name, "")])

    def child(pipe):
        pipe.recv()
        write(str(os.getpid()))
        pipe.send(str(os.getpid()))

    together = threading.Barrier(9)
    with forked(child) as one, forked(child) as two, ThreadPoolExecutor(8) as pool:
        threads = [pool.submit(lambda name: (together.wait(), write(name)), name) for name in "abcdefgh"]
        one.send("go")
        two.send("go")
        together.wait()
        names = [*"abcdefgh", one.recv(), two.recv()]
    assert [thread.exception() for thread in threads] == [None] * 8
    assert [store.read(name) for name in names] == [[name] * 10 for name in names]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts handles through /proc")
def test_threads_and_dropped_stores_leave_no_handles(store_url):
    def use(name):
        with store.claim(name):
            store.put("s", name, "v")

    gc.collect()
    before = set(os.listdir("/proc/self/fd"))
    store = open_store(store_url)
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(use, map(str, range(40))))
    assert len(set(os.listdir("/proc/self/fd")) - before) <= 3  # the database, its log and the log's index
    store = None
    assert set(os.listdir("/proc/self/fd")) <= before


def test_a_killed_holder_frees_its_claim_although_its_forked_child_lives(store, store_url):
    def holder(pipe):
        with store.claim("a"):
            me = os.getpid()
            if os.fork() == 0:
                pipe.send(me)
                pipe.send(pipe.recv())
                os._exit(0)
            time.sleep(100)

    with forked(holder) as pipe:
        pid = pipe.recv()
        try:
            assert not is_free(store_url, "a")
            os.kill(pid, signal.SIGKILL)
            wait_until_free(store_url, "a")
        finally:
            pipe.send("alive")
        assert pipe.recv() == "alive"


def test_a_forked_child_neither_has_nor_frees_its_parents_claim(store, store_url, caplog):
    def child(pipe):
        held.close()
        store.append("log", 1, ["child"])
        with pytest.raises(RunConflict), store.claim("a"):
            pass
        store.close()
        pipe.send("done")

    with ExitStack() as held:
        held.enter_context(store.claim("a"))
        store.append("log", 0, ["parent"])
        with forked(child) as pipe:
            assert pipe.recv() == "done"
        assert not is_free(store_url, "a")
        store.append("log", 2, ["parent"])
    assert store.read("log") == ["parent", "child", "parent"]
    assert not caplog.records  # no reconnection


def test_forking_while_threads_write_loses_nothing(store):
    stop = threading.Event()

    def write(name):
        count = 0
        while not stop.wait(0.001):
            store.append(name, count, ["x"])
            count += 1
        return count

    with ThreadPoolExecutor(2) as pool:
        threads = {name: pool.submit(write, name) for name in "ab"}
        try:
            for position in range(8):
                with forked(lambda pipe, at=position: pipe.send(store.append("forks", at, ["x"]))) as pipe:
                    pipe.recv()
        finally:
            stop.set()
    assert [store.size(name) for name in ("a", "b", "forks")] == [
        threads["a"].result(),
        threads["b"].result(),
        8,
    ]


def test_a_back_end_that_lacks_a_primitive_cannot_be_made():
    lacking = type("Lacking", (Store,), dict.fromkeys(["claim", "append", "read", "size", "items"], print))
    with pytest.raises(TypeError, match=r"erase.*put"):
        lacking()
