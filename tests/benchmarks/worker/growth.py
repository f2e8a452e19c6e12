"""ezai_lite's jobs that take a size, and the cost of its store. All of it goes through the public API."""

import os
import shutil
import time
from types import SimpleNamespace as Job

import requests

from ezai_lite import Agent, Budget, Limits, SQLiteStore
from ezai_lite.providers import OpenAI

from . import stores
from .meter import medians
from .workloads import KILOBYTE, PROMPT, Errand


def expect(got, wanted):
    if got != wanted:
        raise AssertionError(f"got {got!r:.200}, not {wanted!r:.200}")


def turns(client, meter, size):
    Errand(client, 2, tools=10).warm_up()
    return meter.median(Errand(client, size - 1, tools=10, filler=KILOBYTE), 5)


def wire(client, meter, size):
    """As many bytes as `turns` must send, with no agent behind them."""
    session, turn = requests.Session(), KILOBYTE.encode() + bytes(210)  # a call and the JSON around it
    session.trust_env = False
    head = b'"model":"script-0-1-1"'

    def run():
        body = head
        for _ in range(size):
            reply = session.post(f"{client.url}/chat/completions", body)
            body += turn
        return reply.status_code

    return meter.median(Job(run=run, check=lambda status: expect(status, 200)), 5)


def tools(client, meter, size):
    Errand(client, 2, tools=2).warm_up()
    return meter.median(Job(run=lambda: Errand(client, 9, tools=size).warm_up(), check=bool), 9)


class LargeResult(Errand):
    """The result is made beforehand: that much is the tool's own work."""

    def __init__(self, client, size, **keywords):
        self.text = ("<0>" + KILOBYTE * (size // len(KILOBYTE) + 1))[:size]
        self.sent = None
        super().__init__(client, 1, hooks=[self.see], **keywords)

    def result(self, number, filler):
        return self.text

    def see(self, event):
        if event.kind == "tool_done":
            self.sent = len(event.output)


def result_cut(client, meter, size):
    errand = LargeResult(client, size).warm_up()
    expect(100_000 < errand.sent < 100_100, True)
    return meter.median(errand, 21)


def result_uncut(client, meter, size):
    errand = LargeResult(client, size, max_result_chars=size).warm_up()
    expect(errand.sent, size)
    return meter.median(errand, 9)


def sessions(client, meter, size):
    ids = (f"chat-{index}" for index in range(100, 200))
    return _go_on(client, meter, stores.many_sessions(size), ids, lambda _: stores.RUN_MESSAGES + 2)


def compacted(client, meter, size):
    ids = iter(lambda: "chat", None)
    return _go_on(client, meter, stores.one_session(size), ids, lambda run: stores.SINCE_SUMMARY + 2 * run)


def _go_on(client, meter, path, ids, messages_in):
    """Open the store, load a session and answer once more, as a new web request would."""
    provider, runs = OpenAI(base_url=client.url, api_key="none"), []
    with open(shutil.copy(path, "copy.db"), "rb") as copy:
        os.fsync(copy.fileno())  # or the first commit would pay for it

    def run():
        with SQLiteStore("copy.db") as store:
            return Agent(model="script-0-1-1", provider=provider, store=store).run(
                PROMPT, session_id=next(ids)
            )

    def check(result):
        runs.append(result.run_id)
        expect((result.text, len(result.messages)), ("found 0", messages_in(len(runs))))

    check(run())
    return meter.median(Job(run=run, check=check), 9, within_s=float("inf"))


def runs(client, meter, size):
    errand = Errand(client, 1).warm_up(20)
    return meter.once(Job(run=lambda: errand.warm_up(size), check=bool))


def durability(client, meter):
    """Runs of 10 turns without a store and with one, in turn with a bare fsync in the same folder."""
    with stores.Counting(f"{os.getpid()}.db") as store, open("page", "wb", buffering=0) as page:
        limit = Limits(max_total_tokens=10**9)
        cases = {"none": {}, "store": {"store": store}, "limit": {"store": store, "limits": limit}}
        cases["budget"] = {"store": store, "budgets": [Budget("bench", max_total_tokens=10**9)]}
        errands = {case: Errand(client, 9, tools=10, **given).warm_up(2) for case, given in cases.items()}
        samples = []
        for _ in range(30):
            samples.append({"fsync_s": _fsync_s(page)})
            for case, errand in errands.items():
                store.commits = 0
                figures = {**meter.once(errand), "commits": store.commits}
                samples[-1].update({f"{case}_{key}": value / 10 for key, value in figures.items()})
    return medians(samples)


def _fsync_s(page, times=20):
    """In place, as a write-ahead log is once it has been through a checkpoint."""
    began = time.perf_counter()
    for _ in range(times):
        os.pwrite(page.fileno(), os.urandom(4096), 0)
        stores.flush(page)
    return (time.perf_counter() - began) / times


WORKLOADS = {
    job.__name__.replace("_", "-"): job
    for job in (turns, wire, tools, result_cut, result_uncut, sessions, compacted, runs, durability)
}
