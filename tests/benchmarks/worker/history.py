"""What a look-up in a large store costs, and what a run adds. `stored` runs on the first release too."""

import json
import os
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace as Job

from ezai_lite import Agent, SQLiteStore, tool
from ezai_lite.testing import ScriptedProvider, call

from .meter import medians
from .stores import Counting
from .workloads import KILOBYTE, Errand

RUNS_A_USER = 20  # in 4 sessions
PAUSED = 50
RUNS = 100


def lookups(client, meter, size):
    """Each look-up among `size` runs and among ten times as many, by turns in one process."""
    jobs = {}
    for label, count in [("few", size), ("many", 10 * size)]:
        store = SQLiteStore(_many_runs(count))
        for name, job in _lookups(store).items():
            jobs[f"{name}_{label}"] = job
    samples = [{} for _ in range(30)]
    for sample in samples:
        for name, job in sorted(jobs.items()):
            job.run()  # or the first of each pair would warm the processor's caches for the second
            sample[name] = meter.once(job)["cpu_s"]
    return medians(samples)


def _lookups(store):
    def job(run, count):
        def check(found):
            if len(found) != count:
                raise AssertionError(f"found {len(found)}, not {count}")

        return Job(run=run, check=check)

    return {
        "newest": job(lambda: store.runs(limit=20), 20),
        "user": job(lambda: store.runs(user_id="user-7"), RUNS_A_USER),
        "paused": job(lambda: store.runs("paused"), PAUSED),
        "sessions": job(lambda: store.sessions(user_id="user-7"), 4),
        "recover": job(_agent(store).recover, 0),
    }


def _agent(store):
    pay = tool(lambda: "paid", name="pay", needs_approval=True)
    provider = ScriptedProvider(lambda request: call("pay") if request.messages[-1].text == "pay" else "ok")
    return Agent(name="desk", provider=provider, tools=[pay], store=store)


def _many_runs(count):
    """Copies of two real runs over 30 days, stored as the first release would, and then indexed."""
    path = f"runs-{count}.db"
    if os.path.exists(path):
        return path
    agent, journals = _agent(SQLiteStore(":memory:")), {}
    for input in ("hi", "pay"):
        result = agent.run(input)
        journals[result.status] = agent.store.read(f"run:{result.run_id}")
    users, now = count // RUNS_A_USER, time.time()
    with SQLiteStore(path) as store:
        store.size("this opens it")
        store._db.execute("PRAGMA synchronous = OFF")  # or this would wait for the disk for minutes
        for number in range(count):
            status = "done" if number % (count // PAUSED) else "paused"
            run_id, nth = os.urandom(12).hex(), number // users
            entry = {
                "started_at": now - 30 * 86_400 * (1 - number / count),
                "user_id": f"user-{number % users}",
                "session_id": f"chat-{nth % 4}",
                "agent": "desk",
            }
            first, *rest = journals[status]
            start = json.dumps({**json.loads(first), **entry, "session_position": nth // 4})
            session = json.dumps([entry["session_id"], entry["user_id"]])
            store.append(
                f"session:{session}", nth // 4, [json.dumps({"run": run_id})], [("sessions", session, "")]
            )
            store.append(f"run:{run_id}", 0, [start, *rest], [(f"runs:{status}", run_id, json.dumps(entry))])
        store.reindex()
    return path


def stored(client, meter):
    """The commits and bytes of runs with 10 tools and 1 KB of instructions."""
    path, figures = f"{os.getpid()}.db", {}
    with Counting(path) as store:
        short, ten = (Errand(client, n, tools=10, store=store, instructions=KILOBYTE) for n in (4, 9))
        ten.warm_up()
        figures["commits"], figures["first_bytes"] = store.commits, _row_bytes(path)
        ten.warm_up(RUNS - 1)
        figures["bytes"] = _row_bytes(path) / RUNS
        store.close()
        figures["file_bytes"] = os.path.getsize(path) / RUNS
        store.commits = 0
        short.warm_up()
        figures["turn_commits"] = (figures["commits"] - store.commits) / 5
    return figures


def _row_bytes(path):
    with closing(sqlite3.connect(path)) as db:
        rows = [*db.execute("SELECT log, record FROM ezai_records"), *db.execute("SELECT * FROM ezai_values")]
    return sum(len(cell) for row in rows for cell in row)


WORKLOADS = {"lookups": lookups, "stored": stored}
