import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from ezai_lite.core.errors import ConfigError, RunConflict, StoreError
from ezai_lite.store.postgres import PostgresStore
from tests.stores import is_free, sql, stopping
from tests.support import free_port, wait_until

pytestmark = pytest.mark.slow

CONNECTIONS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'ezai'"


@pytest.fixture
def store(postgres_url):
    with PostgresStore(postgres_url) as opened:
        yield opened


def cut_connections(url):
    while sql(url, f"SELECT pg_terminate_backend(pid) {CONNECTIONS}"):
        time.sleep(0.02)


def test_without_psycopg_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ConfigError, match="pip install"):
        PostgresStore("postgresql://127.0.0.1/app")


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://nobody:hunter2@{at}/app",
        "postgresql://nobody@{at}/app?password=hunter2",
        "postgresql://nobody:hunter2%zz@{at}/app",
        "postgresql://nobody:hunter2%ff@{at}/app",
        "postgresql://nobody:x@hunter2@{at}/app",
        "postgresql://127.0.0.1:x/hunter2@{at}/app",
        "postgresql+psycopg://nobody:hunter2@{at}/app",
        "host=127.0.0.1 port={port} user=nobody password=hunter2",
        "host=127.0.0.1 port={port} password=x hunter2",
    ],
)
def test_the_password_is_never_shown(postgres_server, form):
    shown = []
    with pytest.raises((ConfigError, StoreError)) as failure:
        store = PostgresStore(form.format(at=f"127.0.0.1:{postgres_server.port}", port=postgres_server.port))
        shown.append(repr(store))
        store.size("a")
    shown += traceback.format_exception(failure.type, failure.value, failure.tb)
    assert "hunter2" not in "".join(shown)
    assert failure.value.__context__ is None


def test_it_lives_beside_the_hosts_tables_and_outside_its_transaction(store, postgres_url):
    import psycopg

    sql(postgres_url, "CREATE TABLE records (id INT)")
    with psycopg.connect(postgres_url) as host:
        host.execute("INSERT INTO records VALUES (1)")
        store.append("a", 0, ["x"])
        host.rollback()
    assert store.read("a") == ["x"]
    tables = sql(postgres_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")
    assert tables == [("ezai_records",), ("ezai_schema",), ("ezai_values",), ("records",)]


def test_a_foreign_table_of_our_name_is_refused_untouched(store, postgres_url):
    sql(postgres_url, "CREATE TABLE ezai_values (id INT)")
    with pytest.raises(StoreError, match="already exists"):
        store.size("a")
    assert sql(postgres_url, "SELECT tablename FROM pg_tables WHERE tablename ~ 'ezai'") == [("ezai_values",)]


def test_stores_in_two_schemas_share_nothing(store, postgres_url):
    sql(postgres_url, "CREATE SCHEMA tenant")
    with store.claim("a"), PostgresStore(postgres_url + "?options=-csearch_path%3Dtenant") as tenant:
        store.append("a", 0, ["x"])
        with tenant.claim("a"):
            assert tenant.read("a") == []


def test_the_databases_lax_defaults_do_not_apply(store, postgres_url):
    name = postgres_url.rpartition("/")[2]
    sql(postgres_url, f"ALTER DATABASE {name} SET synchronous_commit = off")
    sql(postgres_url, f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    store.size("a")
    asked = "SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')"
    assert store._db.execute(asked).fetchall() == [("on", "read committed")]


def test_a_read_only_database_is_read_but_not_written(store, postgres_url):
    store.append("a", 0, ["x"])
    with PostgresStore(postgres_url + "?options=-cdefault_transaction_read_only%3Don") as reader:
        with pytest.raises(StoreError, match="read-only"):
            reader.append("a", 1, ["y"])
        assert reader.read("a") == ["x"]


def test_reads_of_a_large_store_use_indexes(store, postgres_url):
    store.size("a")
    rows = "FROM generate_series(0, 49999) AS n"
    sql(postgres_url, f"INSERT INTO ezai_records SELECT (n / 1000)::text::bytea, mod(n, 1000), 'x' {rows}")
    sql(postgres_url, f"INSERT INTO ezai_values SELECT 's', n::text::bytea, 'x' {rows}")
    sql(postgres_url, "ANALYZE")
    store._db.execute(
        "LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET client_min_messages = log"
    )
    plans = []
    store._db.add_notice_handler(lambda notice: plans.append(notice.message_primary))
    for _ in range(15):  # long enough for the server to consider a generic plan
        assert (store.size("7"), len(store.read("7", 10, 20)), len(store.items("s", "4321"))) == (
            1000,
            10,
            11,
        )
    assert len(plans) == 45
    assert all("Index" in plan and "Seq Scan" not in plan for plan in plans)


def test_a_hundred_claims_share_one_connection(store, postgres_url):
    locks = f"SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid IN (SELECT pid {CONNECTIONS})"
    with ExitStack() as held:
        for name in map(str, range(100)):
            held.enter_context(store.claim(name))
            store.append(name, 0, ["x"])
        assert sql(postgres_url, f"SELECT count(*), ({locks}) {CONNECTIONS}") == [(1, 100)]
    assert sql(postgres_url, locks) == [(0,)]


def test_a_claim_that_was_taken_over_fails_only_the_writes_to_its_own_log(store, postgres_url):
    with store.claim("a"), store.claim("b"):
        store.confirm("a")
        cut_connections(postgres_url)
        with PostgresStore(postgres_url).claim("a"), pytest.raises(RunConflict, match="took over 'a'"):
            store.confirm("a")
        for write in (lambda: store.append("a", 0, ["stale"]), lambda: store.erase("a")):
            with pytest.raises(RunConflict, match="took over"):
                write()
        store.confirm("b")
        store.append("b", 0, ["x"])
        store.append("unclaimed", 0, ["x"])
        store.put("s", "k", "v")
        assert (store.read("a"), is_free(postgres_url, "b")) == ([], False)
    with store.claim("a"):
        store.append("a", 0, ["fresh"])


def test_a_holder_is_fenced_off_from_a_log_that_moved_while_it_was_away(store, postgres_url):
    with store.claim("a"):
        cut_connections(postgres_url)
        with PostgresStore(postgres_url) as other, other.claim("a"):
            other.append("a", 0, ["theirs"])
        with pytest.raises(RunConflict):
            store.append("a", 0, ["stale"])


def test_after_a_restart_writes_go_on_only_under_the_claims_taken_again(
    store, postgres_url, postgres_server, caplog
):
    with store.claim("a"):
        with store.claim("released while down"):
            postgres_server.stop()
            store.timeout_s = 0.3
            restart = threading.Timer(1, postgres_server.start)
            restart.start()
            with pytest.raises(StoreError, match=r"timeout_s=0\.3: connection"):
                store.append("a", 0, ["lost"])
        store.timeout_s = 30
        with ThreadPoolExecutor(1) as pool, PostgresStore(postgres_url) as newcomer:
            first_use = pool.submit(newcomer.size, "b")
            store.append("a", 0, ["x"])  # both wait until the server is back
            assert first_use.result() == 0
        restart.join()
        assert "1 claims taken again" in caplog.text
        assert [is_free(postgres_url, "a"), is_free(postgres_url, "released while down")] == [False, True]
    assert is_free(postgres_url, "a")


def test_a_connection_that_died_while_idle_is_replaced_unseen(store, postgres_url):
    store.append("a", 0, ["x"])
    cut_connections(postgres_url)
    store.append("a", 1, ["y"])
    cut_connections(postgres_url)
    assert store.read("a") == ["x", "y"]


def cut_first_commit(url, lands):
    """The next commit of a record loses its connection: before it lands, or unseen while it does."""
    ending = "pg_sleep(1.5)" if lands else "pg_terminate_backend(pg_backend_pid()), pg_sleep(5)"
    sql(
        url,
        "CREATE SEQUENCE commits; CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        f" IF nextval('commits') = 1 THEN PERFORM {ending}; END IF; RETURN NULL; END $$;"
        " CREATE CONSTRAINT TRIGGER cut AFTER INSERT ON ezai_records INITIALLY DEFERRED"
        " FOR EACH ROW EXECUTE FUNCTION cut()",
    )


def test_a_commit_that_died_with_its_connection_is_made_again(store, postgres_url):
    store.size("a")
    cut_first_commit(postgres_url, lands=False)
    store.append("a", 0, ["x"])
    assert (store.read("a"), sql(postgres_url, "SELECT last_value FROM commits")) == (["x"], [(2,)])


def test_a_commit_that_landed_unseen_is_found_and_its_claim_is_kept(store, postgres_url):
    with store.claim("a"), ThreadPoolExecutor(1) as pool:
        cut_first_commit(postgres_url, lands=True)
        with socket.socket(fileno=os.dup(store._db.fileno())) as wire:
            writing = pool.submit(store.append, "a", 0, ["x"])
            wait_until(lambda: sql(postgres_url, f"SELECT 1 {CONNECTIONS} AND wait_event = 'PgSleep'"))
            wire.shutdown(socket.SHUT_RDWR)
        writing.result()
        store.append("a", 1, ["y"])
        assert (store.read("a"), is_free(postgres_url, "a")) == (["x", "y"], False)


def test_a_rivals_equal_record_is_not_taken_for_our_lost_commit(store, postgres_url, monkeypatch):
    def rival_goes_first():
        monkeypatch.undo()
        with PostgresStore(postgres_url) as rival:
            rival.append("a", 0, ["x"])
        store._connect()

    store.size("a")
    cut_first_commit(postgres_url, lands=False)
    monkeypatch.setattr(store, "_connect", rival_goes_first)
    with pytest.raises(RunConflict):
        store.append("a", 0, ["x"])


@contextmanager
def frozen(url):
    """Stop the process that serves the store, in the server that the suite started."""
    [(pid,)] = sql(url, f"SELECT pid {CONNECTIONS}")
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_frozen_backend_is_waited_for_up_to_the_timeout_and_the_claim_comes_back(store, postgres_url):
    with store.claim("a"):
        with frozen(postgres_url):
            store.timeout_s = 0.3
            with pytest.raises(StoreError, match=r"timeout_s=0\.3: the server does not answer"):
                store.append("a", 0, ["lost"])
            store.append("b", 0, ["other logs go on"])
            with pytest.raises(StoreError, match="not yet ended"):
                store.append("a", 0, ["lost"])
        store.timeout_s = 30
        store.append("a", 0, ["x"])
        assert (store.read("a"), is_free(postgres_url, "a")) == (["x"], False)


def test_a_run_does_not_wait_past_its_stop_behind_a_thread_on_a_frozen_backend(store, postgres_url):
    with ThreadPoolExecutor(1) as pool, ExitStack() as held:
        held.enter_context(store.claim("a"))
        with frozen(postgres_url):
            patient = pool.submit(store.append, "b", 0, ["x"])
            wait_until(lambda: store._busy)
            with stopping(0.1):
                with pytest.raises(StoreError, match="its time is up"):
                    store.append("a", 0, ["x"])
                held.close()
        patient.result()
    assert (store.read("b"), is_free(postgres_url, "a")) == (["x"], True)


def test_a_wrong_database_is_not_waited_for(postgres_server):
    with pytest.raises(StoreError, match=r"failed: .*does not exist"):
        PostgresStore(postgres_server.url("missing"), timeout_s=3600).size("a")


@contextmanager
def pgbouncer(server, url, *settings):
    """The URL of a real PgBouncer in front of `url`."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        pytest.skip("pgbouncer is not installed")
    port, config = free_port(), server.folder / "pgbouncer.ini"
    lines = ["[databases]", f"* = host=127.0.0.1 port={server.port} user=postgres", "[pgbouncer]"]
    lines += ["listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir =", "auth_type = any"]
    config.write_text("\n".join([*lines, *settings, ""]))
    with subprocess.Popen([program, "-q", config], user=server.user) as process, ExitStack() as stack:
        stack.callback(process.kill)
        yield url.replace(str(server.port), str(port), 1)


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize(("rotation", "idle"), [(0, 1), (0, 3), (1, 2), (1, 3)])
def test_a_pooler_that_shares_sessions_is_refused_with_the_cause(
    postgres_server, postgres_url, mode, rotation, idle
):
    settings = [f"pool_mode = {mode}", f"server_round_robin = {rotation}"]
    with pgbouncer(postgres_server, postgres_url, *settings) as url, ThreadPoolExecutor(idle) as pool:
        with pytest.raises(StoreError, match="pooler in transaction mode"):
            PostgresStore(url).size("a")
        list(pool.map(lambda _: sql(url, "SELECT pg_sleep(0.1)"), range(idle)))
        with pytest.raises(StoreError, match="pool_mode = session"):
            is_free(url, "a")


@pytest.mark.parametrize("size", [1, 5])
def test_a_pooler_in_session_mode_works(postgres_server, postgres_url, size):
    settings = ["pool_mode = session", f"default_pool_size = {size}"]
    with pgbouncer(postgres_server, postgres_url, *settings) as url, PostgresStore(url) as store:
        with store.claim("a"):
            store.append("a", 0, ["x"])
            assert not is_free(url if size > 1 else postgres_url, "a")
        assert is_free(postgres_url, "a")
