"""Fixtures that run a test on every back end: SQLite, a store of a user's own, and servers that we start."""

import glob
import multiprocessing
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
import uuid
import warnings
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from ezai_lite import RunConflict, SQLiteStore, Store
from ezai_lite.core.stop import Stop
from ezai_lite.store.backend import run_stop
from tests.dynamo import Dynamo, dynamo, moto_service, open_dynamodb  # noqa: F401 (two are fixtures)
from tests.support import free_port, wait_until

EVERY_KIND = ("sqlite", "plain", "postgres", "dynamodb")


class PlainStore(Store):
    """What a user wrote for the first release: the seven primitives, and no other. A file holds the data."""

    def __init__(self, path, **options):
        self._file = SQLiteStore(path, **options)

    def claim(self, name):
        return self._file.claim(name)

    def append(self, log, position, records, puts=()):
        self._file.append(log, position, records, puts)

    def read(self, log, start=0, stop=None):
        return self._file.read(log, start, stop)

    def size(self, log):
        return self._file.size(log)

    def erase(self, log, puts=()):
        self._file.erase(log, puts)

    def put(self, space, key, value):
        self._file.put(space, key, value)

    def items(self, space, prefix=""):
        return self._file.items(space, prefix)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()


def open_store(url, **options):
    """The store at a `store_url`; for child processes, which have no fixtures."""
    if str(url).startswith("postgresql://"):
        from ezai_lite.store.postgres import PostgresStore

        return PostgresStore(url, **options)
    if str(url).startswith("dynamodb://"):
        return open_dynamodb(url, **options)
    if str(url).endswith(".plain"):
        return PlainStore(url, **options)
    return SQLiteStore(url, **options)


def is_free(url, name):
    """Whether another store object can claim `name`."""
    try:
        with open_store(url) as other, other.claim(name):
            return True
    except RunConflict:
        return False


def wait_until_free(url, name):
    """PostgreSQL hears of a death a moment after it happens."""
    wait_until(lambda: is_free(url, name))


@contextmanager
def writer_blocked(url):
    """Hold the database's write lock from outside the store."""
    if url.startswith("postgresql://"):
        import psycopg

        with psycopg.connect(url) as connection:
            connection.execute("LOCK ezai_values IN EXCLUSIVE MODE")
            yield
    elif url.startswith("dynamodb://"):
        with Dynamo.serving[url].throttling_writes():
            yield
    else:
        with closing(sqlite3.connect(url)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


@contextmanager
def stopping(after_s):
    """Use a store as a run does whose deadline is `after_s` away."""
    token = run_stop.set(Stop(time.monotonic() + after_s))
    try:
        yield run_stop.get()
    finally:
        run_stop.reset(token)


@contextmanager
def forked(function):
    """Run `function(pipe)` in a fork, give the pipe's other end, and kill the child afterwards."""
    if not hasattr(os, "fork"):
        pytest.skip("this system cannot fork")
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=function, args=(theirs,))
    with theirs, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # forking beside threads is the point
        child.start()
    try:
        yield ours
    finally:
        child.kill()
        child.join()
        ours.close()


class PostgresServer:
    """A throwaway cluster on a free loopback port. Each xdist worker has its own."""

    def __init__(self, binaries, folder):
        self.binaries, self.folder = binaries, folder
        self.user = "postgres" if os.name == "posix" and os.geteuid() == 0 else None  # it refuses root
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync")
        self.port = free_port()
        with open(folder / "data" / "postgresql.conf", "a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\n")
            settings.write("unix_socket_directories = ''\nfsync = off\nshared_buffers = 16MB\n")

    def _run(self, program, *arguments):
        command = [str(self.binaries / program), "-D", str(self.folder / "data"), *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "-l", str(self.folder / "log"), "-w", "start")

    def stop(self):
        self._run("pg_ctl", "-m", "fast", "-w", "stop")

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"


def sql(url, statement, *values):
    """Run one statement in PostgreSQL from outside the store, and give its rows."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg", reason="psycopg is not installed")
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("PostgreSQL's initdb is neither on PATH nor under /usr/lib/postgresql")
    with tempfile.TemporaryDirectory(prefix="ezai-pg-") as folder:  # pytest's own is closed to other users
        server = PostgresServer(Path(initdb).resolve().parent, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of a new, empty database."""
    name = "test_" + uuid.uuid4().hex
    sql(postgres_server.url(), f"CREATE DATABASE {name}")
    yield postgres_server.url(name)
    sql(postgres_server.url(), f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def sqlite_url(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def plain_url(tmp_path):
    return str(tmp_path / "store.plain")


@pytest.fixture
def dynamodb_url(request):
    return request.getfixturevalue("dynamo").store_url


def pytest_itemcollected(item):
    """moto takes 10 ms a request, so in CI DynamoDB gets only tests that name it, approvals and crashes."""
    if not hasattr(item, "callspec") or item.callspec.params.get("store_url") != "dynamodb":
        return
    if any(mark.args[0] == "store_url" for mark in item.iter_markers("parametrize")):
        return
    takes_minutes = "at_every_commit" in item.name or "200_random_instants" in item.name
    if takes_minutes or item.path.name not in ("test_approvals.py", "test_crashes.py"):
        item.add_marker("long")


def kinds(*names):
    """Parameters for `store_url`. All but SQLite are slow."""
    return [pytest.param(name, marks=[] if name == "sqlite" else pytest.mark.slow) for name in names]


def only_on(*names):
    """Mark a test, or a module through `pytestmark`, to run on just these kinds of store."""
    return pytest.mark.parametrize("store_url", kinds(*names), indirect=True)


@pytest.fixture(params=kinds(*EVERY_KIND))
def store_url(request):
    """Where an empty store is, as text for `open_store`."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def store(store_url):
    with open_store(store_url) as opened:
        yield opened
