"""The Celery example on real workers, Redis and PostgreSQL. A scripted model lets a kill be timed.

Effects are counted in the example's `shipments` table, which has no constraint that could hide a repeat.
"""

import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import psycopg
import pytest

from ezai_lite import PostgresStore
from tests.examples.programs import EXAMPLES, environment, on, results, serving
from tests.live.conftest import local
from tests.server import HANG, Server, chat
from tests.stores import sql
from tests.support import free_port, wait_until

EXAMPLE = EXAMPLES / "celery_workers"
VISIBILITY_TIMEOUT_S = 1
WAIT_S = 240


def ship(*orders):
    return chat(calls=[("ship", {"order_id": order}) for order in orders])


@pytest.fixture
def redis_url(tmp_path):
    program, port = local.executable("redis"), free_port()
    assert program, "redis-server is not installed; `make live` installs it"
    with serving([program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""], port, cwd=tmp_path):
        yield f"redis://127.0.0.1:{port}/0"


@pytest.fixture
def site(redis_url, postgres_url, monkeypatch):
    """The example's tasks, its model, a way to start workers, and what has been shipped."""
    sql(postgres_url, (EXAMPLE / "schema.sql").read_text())
    monkeypatch.setenv("REDIS_URL", redis_url)
    monkeypatch.setenv("DATABASE_URL", postgres_url)
    monkeypatch.setenv("VISIBILITY_TIMEOUT_S", str(VISIBILITY_TIMEOUT_S))
    tasks = runpy.run_path(str(EXAMPLE / "tasks.py"), run_name="tasks")

    def end(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # its own group, with its pool
        process.wait()

    def start_worker(pool="solo", size=1):
        return start("worker", "-P", pool, "-c", str(size), "--without-mingle", "--without-gossip")

    def start(*words):
        command = [sys.executable, "-m", "celery", "-A", "tasks", *words]
        process = subprocess.Popen(command, cwd=EXAMPLE, env=environment(**on(model)), start_new_session=True)
        stack.callback(end, process)
        return process

    def shipped():
        return sorted(order for (order,) in sql(postgres_url, "SELECT order_id FROM shipments"))

    with Server() as model, tasks["app"], ExitStack() as stack:
        yield SimpleNamespace(**tasks, model=model, start=start, start_worker=start_worker, shipped=shipped)
    assert not model.steps


def kill(worker):
    os.kill(worker.pid, signal.SIGKILL)
    assert worker.wait() == -signal.SIGKILL
    # A worker looks for overdue messages as it starts, and after that only every 100 seconds.
    time.sleep(VISIBILITY_TIMEOUT_S + 1)


def test_a_killed_workers_run_is_finished_by_another(site, postgres_url):
    site.model.steps += [ship(1, 2), HANG, ship(3), chat("All three are on their way.")]
    first = site.start_worker()
    task = site.handle.delay("Ship orders 1, 2 and 3.")
    site.model.wait_for(2)
    assert site.shipped() == [1, 2]
    kill(first)
    with PostgresStore(postgres_url) as store:
        assert store.result(task.id).status == "running"

    site.start_worker()
    outcome = task.get(WAIT_S)
    assert (outcome["status"], outcome["text"]) == ("done", "All three are on their way.")
    assert site.shipped() == [1, 2, 3]
    assert (
        site.model.requests[2].json == site.model.requests[1].json
    )  # only the cut-off reply is bought again


def test_beat_has_a_killed_run_finished_before_its_message_comes_again(
    site, postgres_url, monkeypatch, tmp_path
):
    monkeypatch.setenv("VISIBILITY_TIMEOUT_S", "3600")
    monkeypatch.setenv("RECOVER_S", "1")
    site.model.steps += [ship(1), HANG, chat("Shipped.")]
    first = site.start_worker()
    task = site.handle.delay("Ship order 1.")
    site.model.wait_for(2)
    kill(first)
    site.start_worker()
    beat = site.start("beat", "--schedule", str(tmp_path / "beat"))
    with PostgresStore(postgres_url) as store:
        wait_until(lambda: store.result(task.id).status == "done", beat)
    assert (site.shipped(), task.state) == ([1], "PENDING")


def test_a_killed_pool_process_is_replaced_and_its_run_goes_on(site):
    site.model.steps += [ship(1), HANG, chat("Shipped.")]
    worker = site.start_worker("prefork")
    task = site.handle.delay("Ship order 1.")
    site.model.wait_for(2)
    [stats] = wait_until(site.app.control.inspect(timeout=5, limit=1).stats, worker).values()
    [pid] = stats["pool"]["processes"]
    assert os.getpgid(pid) == worker.pid
    os.kill(pid, signal.SIGKILL)
    assert task.get(WAIT_S)["text"] == "Shipped."
    assert site.shipped() == [1]


def test_a_call_cut_off_by_the_kill_is_not_repeated_but_left_to_be_settled(site, postgres_url):
    site.model.steps += [ship(1), chat("Shipped.")]
    first = site.start_worker()
    with psycopg.connect(postgres_url) as slow_warehouse:
        slow_warehouse.execute("LOCK shipments")
        task = site.handle.delay("Ship order 1.")
        blocked = "SELECT 1 FROM pg_locks WHERE relation = 'shipments'::regclass AND NOT granted"
        wait_until(lambda: sql(postgres_url, blocked), first)
        kill(first)
    wait_until(site.shipped)  # the dead worker's insert goes through, and nobody hears of it

    site.start_worker()
    [call] = task.get(WAIT_S)["pending"]
    assert call["reason"] == "in_doubt"
    assert sql(postgres_url, "SELECT * FROM shipments") == [(1, call["idempotency_key"])]
    for _ in range(2):
        assert site.decide.delay(task.id, results={call["id"]: "It went."}).get(WAIT_S)["text"] == "Shipped."
    assert site.shipped() == [1] and results(site.model.requests[-1]) == ["It went."]


def test_a_message_delivered_again_during_its_run_is_put_off_and_ships_nothing(site):
    release = threading.Event()
    site.model.steps += [ship(1), lambda request: release.wait(WAIT_S) and chat("Shipped.")]
    worker = site.start_worker("prefork", 2)
    task = site.handle.delay("Ship order 1.")
    site.model.wait_for(2)
    site.handle.apply_async(["Ship order 1."], task_id=task.id)
    wait_until(lambda: task.state == "RETRY", worker)
    release.set()
    assert task.get(WAIT_S)["text"] == "Shipped."
    assert site.shipped() == [1] and len(site.model.requests) == 2
