"""Stores and agents for the tests of listing, spending, deleting and explaining."""

import json
from contextlib import contextmanager
from itertools import count

from ezai_lite import Agent, Store, tool
from ezai_lite.testing import ScriptedProvider, call


class Killed(BaseException):
    """Stands for the death of the process: after it, no write reaches the store."""


class Through(Store):
    """Another handle on a store. It counts what is read, and can die before its nth write."""

    def __init__(self, store, dies_at=None):
        self.store, self.dies_at = store, dies_at
        self.rows_read = self.writes = 0

    def writing(self, puts):
        self.writes += 1
        if self.dies_at and self.writes >= self.dies_at:
            raise Killed
        return puts

    def reading(self, rows):
        self.rows_read += len(rows)
        return rows

    def claim(self, name):
        return self.store.claim(name)

    def append(self, log, position, records, puts=()):
        self.store.append(log, position, records, self.writing(puts))

    def erase(self, log, puts=()):
        self.store.erase(log, self.writing(puts))

    def put(self, space, key, value):
        for put in self.writing([(space, key, value)]):
            self.store.put(*put)

    def scrub(self, **options):
        self.writing([])
        self.store.scrub(**options)

    def size(self, log):
        return self.store.size(log)

    def read(self, log, start=0, stop=None):
        return self.reading(self.store.read(log, start, stop))

    def items(self, space, prefix=""):
        return self.reading(self.store.items(space, prefix))

    def page(self, space, prefix, after, limit):
        return self.reading(self.store.page(space, prefix, after, limit))


class OlderWorker(Through):
    """Sets only the values that the first release knew of."""

    def writing(self, puts):
        known = []
        for space, key, value in puts:
            if space.startswith("runs:") and value:
                value = json.dumps({k: v for k, v in json.loads(value).items() if k not in NEWER_FIELDS})
            if space == "sessions" or space.startswith(("runs:", "memory:")):
                known.append((space, key, value))
        return known


NEWER_FIELDS = ("ended_at", "resumed_at")


def killed_at_each_write(new_store, work):
    """For each write that `work` makes, a store from `new_store` on which it was killed just before that."""
    for nth in count(1):
        store = new_store()
        try:
            work(Through(store, nth))
        except Killed:
            yield store
        else:
            assert nth > 3
            return


@contextmanager
def at_time(monkeypatch, timestamp):
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: timestamp)
        yield


def desk(store, **keywords):
    """It pauses for approval if it is asked to pay, and answers anything else."""

    def model(request):
        last = request.messages[-1]
        return call("pay") if last.text == "pay" else f"re {last.text}"

    pay = tool(lambda: "paid", name="pay", needs_approval=True)
    return Agent(**{"name": "desk", **keywords}, provider=ScriptedProvider(model), tools=[pay], store=store)


def run_ids(results):
    return [result.run_id for result in results]
