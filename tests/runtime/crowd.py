"""16 processes that spend one $5 Budget, billed by a vendor that keeps its own books.

Each works through runs with two parallel delegates, whole and streamed in turn, until the budget refuses.
"""

import itertools
import multiprocessing
import random
from collections import deque
from contextlib import contextmanager, suppress

import pytest
import requests

from ezai_lite import Agent, Budget, LimitExceeded, ProviderError, RunConflict
from ezai_lite.providers import OpenAI
from ezai_lite.store import accounts
from ezai_lite.transport import retry
from tests.runtime.vendor import MODEL, Vendor
from tests.server import CUT, HANG, RESET, chunk, error, sse
from tests.stores import open_store
from tests.support import wait_until

PROCESSES = 16
CAP_USD = 5
BILLED_FAILURES = [error(504), error(500), RESET, sse(chunk("Half"), CUT), sse(chunk(reasoning="Hm"), CUT)]


def work(url, store_url, name, number, hold_s):
    """One process. It starts with the first run each time, so it goes on with one that was killed."""
    accounts.HOLD_S, retry.FIRST_DELAY_S = hold_s, 0.01
    agent = Agent(
        model=MODEL,
        provider=OpenAI(base_url=url),
        tools=[Agent(name="helper").as_tool()],
        store=open_store(store_url),
        budgets=[Budget(name, max_usd=CAP_USD)],
    )
    try:
        for count in itertools.count():
            ids = {
                "run_id": f"{name}-{number}-{count}",
                "session_id": f"{name}-{number}" if count % 3 else None,
            }
            with suppress(ProviderError, RunConflict):  # a killed process's claim may linger for a moment
                if (number + count) % 2:
                    deque(agent.stream("Go", nested=True, **ids), 0)
                else:
                    agent.run("Go", **ids)
    except LimitExceeded as refusal:
        assert refusal.limit == "budget"
        with requests.Session() as session:
            session.trust_env = False
            session.post(f"{url}/refused")


class Crowd(Vendor):
    """The vendor, and the processes that it serves. `faults` is the share of requests that go wrong."""

    def __init__(self, store_url, seed, faults):
        if "forkserver" not in multiprocessing.get_all_start_methods():
            pytest.skip("this system cannot fork")
        self.context = multiprocessing.get_context("forkserver")  # so that no child has this server's sockets
        self.context.set_forkserver_preload([__name__, "ezai_lite.store.postgres", "psycopg"])
        self.store_url, self.name, self.faults = store_url, f"cap-{seed}", faults
        self.random = random.Random(seed)
        self.processes = {}
        self.usd_at_refusals = []
        super().__init__(self.answer)

    def _route(self, request):
        if request.path == "/refused":
            self.usd_at_refusals.append(self.usd)
        return super()._route(request)

    def answer(self, request):
        if self.random.random() < self.faults:
            if self.random.random() < 0.3:
                return error(429, headers={"retry-after-ms": "5"})
            self.bill(request, 100_000)  # the worst case: all that the cap allowed
            return self.random.choice(BILLED_FAILURES)
        delegates = "tools" in request.json and request.json["messages"][-1]["content"] == "Go"
        calls = [("helper", {"task": "Look it up."})] * 2 if delegates else []
        return self.bill(request, self.random.randrange(200, 2_000), calls)

    def start(self, numbers=range(PROCESSES), hold_s=accounts.HOLD_S):
        """Start these processes, after killing any that have their numbers."""
        self.kill(numbers)
        for number in numbers:
            arguments = self.url, self.store_url, self.name, number, hold_s
            self.processes[number] = self.context.Process(target=work, args=arguments)
            self.processes[number].start()

    def kill(self, numbers=range(PROCESSES)):
        for process in filter(None, map(self.processes.get, numbers)):
            process.kill()
            process.join()

    def running(self):
        return [number for number, process in self.processes.items() if process.is_alive()]

    def finish(self):
        """Wait until every process has been refused, and check the books."""
        wait_until(lambda: not self.running())
        assert [process.exitcode for process in self.processes.values()] == [0] * PROCESSES
        with open_store(self.store_url) as store:
            budget = Budget(self.name, max_usd=CAP_USD)
            wait_until(lambda: budget.spent(store).usd >= self.usd - 1e-9)  # once the last holds have expired
            assert self.usd <= CAP_USD and budget.spent(store).usd <= CAP_USD


@contextmanager
def crowd_on(store_url, seed=0, faults=0.0):
    with Crowd(store_url, seed, faults) as crowd:
        try:
            yield crowd
        finally:
            crowd.kill()


def share_spent_without_faults(store_url):
    with crowd_on(store_url) as crowd:
        crowd.start()
        crowd.finish()
    return crowd.usd_at_refusals[0] / CAP_USD


def share_spent_after_killing_all(store_url, hold_s=accounts.HOLD_S):
    """All are killed in their first request, when the offers are largest. That is not billed."""
    with crowd_on(store_url) as crowd:
        crowd.plan = lambda request: HANG
        crowd.start(hold_s=hold_s)
        wait_until(lambda: len(crowd.caps) == PROCESSES)
        crowd.kill()
        crowd.plan = crowd.answer
        crowd.start()
        crowd.finish()
    return crowd.usd_at_refusals[0] / CAP_USD


def share_spent_under_faults(store_url, seed, kills):
    """Each kill comes when the books reach a seeded sum. Holds expire early, so some are refunded late."""
    choose = random.Random(seed)
    with crowd_on(store_url, seed, faults=0.15) as crowd:
        crowd.start(hold_s=1)
        for usd in sorted(choose.uniform(0, 0.6 * CAP_USD) for _ in range(kills)):
            wait_until(lambda usd=usd: crowd.usd > usd or not crowd.running())
            assert crowd.running(), "the budget ran out before the last kill"
            crowd.start([choose.choice(crowd.running())], hold_s=1)
        crowd.finish()
    return crowd.usd / CAP_USD
