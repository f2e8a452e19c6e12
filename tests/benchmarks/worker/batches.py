"""`agent.map` with 16 threads: against a rate limit, over many inputs, and under one Budget."""

import os
import time

from ezai_lite import Agent, Budget, Message, SQLiteStore, Usage
from ezai_lite.providers import Completion, OpenAI


def tickets(count):
    return (f"Ticket {number}: where is my order?" for number in range(count))


def rate(client, meter, size, script="script-0-1-1-limited"):
    agent = Agent(model=script, provider=OpenAI(base_url=client.url, api_key="none"))
    began = time.perf_counter()
    done = sum(result.text == "found 0" for result in agent.map(tickets(size), concurrency=16))
    return {"done": done, "wall_s": time.perf_counter() - began}


def rate_told(client, meter, size):
    return rate(client, meter, size, "script-0-1-1-limited-told")


class Echo:
    """A provider that keeps nothing."""

    def complete(self, request):
        return Completion(Message.assistant(request.messages[-1].text), "stop", Usage(10, 5))


def inputs(client, meter, size, store=None, batch_id=None):
    """The figure is the process's peak memory."""
    results = Agent(provider=Echo(), store=store).map(tickets(size), concurrency=16, batch_id=batch_id)
    if sum(result.text == ticket for result, ticket in zip(results, tickets(size))) != size:
        raise AssertionError("a result is missing or out of order")
    return {}


def inputs_kept(client, meter, size):
    with SQLiteStore(f"{os.getpid()}.db") as store:
        return inputs(client, meter, size, store, "march")


def _after_a_round_trip(method):
    def delayed(*arguments):
        time.sleep(0.004)
        try:
            return method(*arguments)
        finally:
            time.sleep(0.004)

    return delayed


def account(client, meter, size):
    """One account, in a store that is 8 ms away."""
    with SQLiteStore(":memory:") as store:
        for name in ("append", "read", "size", "items", "put"):
            setattr(store, name, _after_a_round_trip(getattr(store, name)))
        agent = Agent(provider=Echo(), store=store, budgets=[Budget("all", max_total_tokens=10**9)])
        began = time.perf_counter()
        done = sum(result.status == "done" for result in agent.map(tickets(size), concurrency=16))
        return {"done": done, "wall_s": time.perf_counter() - began}


WORKLOADS = {job.__name__.replace("_", "-"): job for job in (rate, rate_told, inputs, inputs_kept, account)}
