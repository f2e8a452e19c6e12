import os
import random
import shutil
import signal
import sqlite3
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from ezai_lite.core.errors import ConfigError, RunConflict, StoreError
from ezai_lite.store.sqlite import SQLiteStore
from tests.stores import forked, is_free, writer_blocked


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.db"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if not file.name.endswith("-shm")}


def test_nothing_is_written_until_first_use_and_the_path_is_fixed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with SQLiteStore("new/50% é #1/a.db") as store:
        store.close()
        assert list(tmp_path.iterdir()) == []
        monkeypatch.chdir(tmp_path.parent)
        store.put("s", "k", "v")
        with SQLiteStore(tmp_path / "new/50% é #1/a.db") as other:
            assert other.items("s") == [("k", "v")]


@pytest.mark.parametrize("name", ["", None, 3, "a\0b", "postgresql://me:hunter2@db/app", "sqlite:///a.db"])
def test_what_is_no_path_is_refused(name):
    with pytest.raises(ConfigError, match=r"agent\.db") as refusal:
        SQLiteStore(name)
    assert "hunter2" not in str(refusal.value)


def test_a_folder_or_a_path_through_a_file_is_our_error(tmp_path, path):
    path.write_text("text")
    for wrong in (tmp_path, path / "a.db"):
        with pytest.raises(StoreError, match=wrong.name):
            SQLiteStore(wrong).size("a")


def test_memory_keeps_data_and_claims_to_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = SQLiteStore(":memory:")
    with store, store.claim("a"):
        store.put("s", "k", "v")
        with pytest.raises(RunConflict), store.claim("a"):
            pass
        assert is_free(":memory:", "a")
    with store.claim("a"), forked(lambda pipe: pipe.send(store.items("s"))) as pipe:
        assert store.items("s") == pipe.recv() == [("k", "v")]
    assert SQLiteStore(":memory:").items("s") == list(tmp_path.iterdir()) == []


def newer(path):
    with SQLiteStore(path) as store:
        store.put("s", "k", "v")
    run_sql(path, "PRAGMA user_version = 99")


def crashed_in_wal_mode(path):
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/a")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE orders (id)")
        shutil.copy(f"{folder}/a", path)
        shutil.copy(f"{folder}/a-wal", f"{path}-wal")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: run_sql(path, "CREATE TABLE orders (id)"), "another program's"),
        (lambda path: run_sql(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (id)"), "another program's"),
        (lambda path: run_sql(path, "PRAGMA application_id = 7"), "another program's"),
        (crashed_in_wal_mode, "another program's"),
        (lambda path: path.write_text("name: assistant\n"), "not a database"),
        (newer, "newer release"),
    ],
)
def test_a_foreign_or_newer_file_is_refused_untouched(path, make, message):
    make(path)
    before = contents(path.parent)
    with SQLiteStore(path) as store:
        with pytest.raises(StoreError, match=message):
            store.append("a", 0, ["x"])
        with pytest.raises(StoreError, match=message), store.claim("a"):
            pass
    assert contents(path.parent) == before


def test_an_append_is_one_full_commit_and_no_statement_scans(path):
    with SQLiteStore(path) as store:
        store.size("a")
        statements = []
        store._db.set_trace_callback(statements.append)
        store.append("a", 0, ["x", "y"], [("s", "k", "v"), ("s", "j", None)])
        assert statements.count("COMMIT") == 1
        store.read("a", 1, 2), store.items("s", "k"), store.page("s", "", "j", 5), store.erase("a")
        store._db.set_trace_callback(None)
        plans = [row[3] for sql in statements for row in store._db.execute(f"EXPLAIN QUERY PLAN {sql}")]
        assert len(plans) == 6
        assert all(plan.startswith("SEARCH") for plan in plans), plans
        settings = "SELECT * FROM pragma_journal_mode, pragma_synchronous"
        assert store._db.execute(settings).fetchall() == [("wal", 2)]


def test_erased_text_leaves_the_file(path):
    with SQLiteStore(path) as store:
        store.append("a", 0, ["private " * 2000])
        store.erase("a")
    assert b"private" not in b"".join(contents(path.parent).values())


def test_scrubbing_leaves_no_copy_of_erased_text_while_another_process_is_attached(path):
    def attached(pipe):
        for _ in range(2):
            pipe.send(len(store.items("s")))
            pipe.recv()

    chance = random.Random(1)  # rows of many sizes in no order, so that they move between pages
    puts = [("s", f"{chance.random()}", f"user{n % 10}." * chance.randrange(1, 60)) for n in range(3000)]
    with SQLiteStore(path) as store:
        for start in range(0, len(puts), 100):
            store.erase("none", puts[start : start + 100])
        with forked(attached) as pipe:
            assert pipe.recv() == 3000
            store.erase("none", [("s", key, None) for _, key, text in puts if "user0" not in text])
            store.scrub()
            files = b"".join(contents(path.parent).values())
            assert [n for n in range(10) if b"user%d" % n in files] == [0]
            pipe.send("again")
            assert pipe.recv() == 300


def test_scrubbing_says_so_when_a_reader_keeps_erased_text_alive(path):
    with SQLiteStore(path, timeout_s=0.2) as store, closing(sqlite3.connect(path)) as reader:
        store.append("a", 0, ["private"])
        reader.executescript("BEGIN; SELECT * FROM ezai_records")
        store.erase("a")
        with pytest.raises(StoreError, match="may hold erased text"):
            store.scrub()
        reader.rollback()
        store.scrub()
        assert b"private" not in b"".join(contents(path.parent).values())


@pytest.mark.skipif(os.name != "posix", reason="file modes")
@pytest.mark.parametrize(("existing", "mode"), [(False, 0o600), (True, 0o640)])
def test_new_files_are_private_unless_the_database_was_shared(path, existing, mode):
    if existing:
        path.touch()
        path.chmod(mode)
    with SQLiteStore(path) as store, store.claim("a"):
        store.put("s", "k", "v")
        modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {"agent.db" + suffix: mode for suffix in ("", "-wal", "-shm", "-claims")}


def test_a_corrupt_file_is_our_error_until_it_is_restored(path):
    with SQLiteStore(path) as store:
        store.append("a", 0, ["x"])
        store.close()
        backup = path.read_bytes()
        path.write_bytes(backup[:4096] + b"\xff" * (len(backup) - 4096))
        with pytest.raises(StoreError, match="malformed"):
            store.read("a")
        path.write_bytes(backup)
        assert store.read("a") == ["x"]
        run_sql(path, "UPDATE ezai_records SET record = x'ff'")
        with pytest.raises(StoreError, match="did not write"):
            store.read("a")


@contextmanager
def disk_of(size):
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


def test_a_full_disk_loses_nothing_and_the_store_goes_on(path):
    def child(pipe):
        with disk_of(200_000), pytest.raises(StoreError, match="disk"):
            store.append("a", 1, ["small", "x" * 1_000_000])
        store.append("a", 1, ["after"])
        pipe.send("done")

    with SQLiteStore(path) as store:
        store.append("a", 0, ["before"])
        with forked(child) as pipe:
            assert pipe.recv() == "done"
        assert store.read("a") == ["before", "after"]


def test_a_read_only_file_can_be_read_and_written_once_it_is_allowed():
    def child(pipe):
        if os.geteuid() == 0:  # root may write anything
            os.setuid(65534)
        with tempfile.TemporaryDirectory() as folder, SQLiteStore(f"{folder}/a.db") as store:
            store.append("a", 0, ["x"])
            store.close()
            os.chmod(store.path, 0o444)
            assert store.read("a") == ["x"]
            with pytest.raises(StoreError, match="readonly"):
                store.append("a", 1, ["y"])
            for file in Path(folder).iterdir():
                file.chmod(0o644)
            store.append("a", 1, ["y"])
            records = store.read("a")
        pipe.send(records)

    with forked(child) as pipe:
        assert pipe.recv() == ["x", "y"]


def test_ctrl_c_ends_a_wait_for_the_lock(path):
    def child(pipe):
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with SQLiteStore(path, timeout_s=3600) as store:
            store.size("a")
            with writer_blocked(str(path)), pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.2)
                store.append("a", 0, ["x"])
            store.append("a", 0, ["y"])
            pipe.send(store.read("a"))

    with forked(child) as pipe:
        assert pipe.recv() == ["y"]


def test_a_childs_writes_survive_its_parent_closing_the_file(path):
    def child(pipe):
        for position in (1, 2):
            pipe.send(store.append("a", position, ["child"]))
            pipe.recv()

    store = SQLiteStore(path)
    store.append("a", 0, ["parent"])
    with forked(child) as pipe:
        pipe.recv()
        store.size("a")
        store.close()  # it would delete the log under a child that only believed it held a lock
        pipe.send("go on")
        pipe.recv()
    with store:
        assert store.read("a") == ["parent", "child", "child"]


@pytest.mark.parametrize("platform", sorted({sys.platform, "darwin"}))
def test_claims_hold_through_a_symlink_and_leave_one_empty_file(path, platform, monkeypatch):
    def holder(pipe):
        with SQLiteStore(path).claim("a"):
            pipe.send([is_free(link, "a"), is_free(link, "b")])
            time.sleep(100)

    monkeypatch.setattr(sys, "platform", platform)  # classic POSIX locks work everywhere that can fork
    link = path.with_name("link.db")
    with forked(lambda pipe: (link.symlink_to(path), holder(pipe))) as pipe:
        assert pipe.recv() == [False, True]
        assert [is_free(link, "a"), is_free(link, "b")] == [False, True]
    assert is_free(link, "a")
    assert sorted(os.listdir(path.parent)) == ["agent.db", "agent.db-claims", "link.db"]
    assert path.with_name("agent.db-claims").stat().st_size == 0


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, closing any handle drops a process's locks")
def test_a_claim_survives_a_tool_reading_the_lock_file(path):
    with SQLiteStore(path) as store, store.claim("a"):
        path.with_name("agent.db-claims").read_bytes()
        with forked(lambda pipe: pipe.send(is_free(path, "a"))) as pipe:
            assert pipe.recv() is False


def test_a_lock_file_that_cannot_be_opened_is_our_error(path):
    blocker = path.with_name("agent.db-claims")
    blocker.mkdir()
    with pytest.raises(StoreError, match="cannot lock"):
        is_free(path, "a")
    blocker.rmdir()
    assert is_free(path, "a")
