import sys
import time
import traceback
from contextlib import ExitStack

import pytest

from ezai_lite.core.errors import ConfigError, RunConflict, StoreError
from ezai_lite.store.postgres import PostgresStore
from tests.stores import is_free, sql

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


def test_a_holder_whose_claim_was_taken_over_cannot_write(store, postgres_url):
    with store.claim("a"):
        cut_connections(postgres_url)
        with PostgresStore(postgres_url).claim("a"), pytest.raises(StoreError, match="took over"):
            store.append("a", 0, ["stale"])
        with pytest.raises(StoreError, match="took over"):
            store.put("s", "k", "stale")
        assert store.read("a") == []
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
            try:
                with pytest.raises(StoreError, match="connection"):
                    store.append("a", 0, ["lost"])
            finally:
                postgres_server.start()
        store.append("a", 0, ["x"])
        assert "1 claims taken again" in caplog.text
        assert [is_free(postgres_url, "a"), is_free(postgres_url, "released while down")] == [False, True]
    assert is_free(postgres_url, "a")


def test_a_connection_that_died_while_idle_is_replaced_unseen(store, postgres_url):
    store.append("a", 0, ["x"])
    cut_connections(postgres_url)
    store.append("a", 1, ["y"])
    cut_connections(postgres_url)
    assert store.read("a") == ["x", "y"]


def test_a_commit_of_unknown_outcome_is_not_repeated(store, postgres_url):
    store.size("a")
    sql(
        postgres_url,
        "CREATE SEQUENCE commits; CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " PERFORM nextval('commits'), pg_terminate_backend(pg_backend_pid()), pg_sleep(5);"
        " RETURN NULL; END $$;"
        " CREATE CONSTRAINT TRIGGER cut AFTER INSERT ON ezai_records INITIALLY DEFERRED"
        " FOR EACH ROW EXECUTE FUNCTION cut()",
    )
    with pytest.raises(StoreError, match="connection"):
        store.append("a", 0, ["x"])
    assert sql(postgres_url, "SELECT last_value FROM commits") == [(1,)]
