"""An agent on Celery workers. Celery delivers a task at least once; the run's id makes that harmless."""

import os

import psycopg
from celery import Celery

from ezai_lite import Agent, Limits, PostgresStore, ProviderError, RunConflict, RunContext, StoreError

DATABASE_URL = os.environ["DATABASE_URL"]
RECOVER_S = float(os.environ.get("RECOVER_S", "30"))

app = Celery("tasks", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
app.conf.update(
    task_acks_late=True,  # a message stays with the broker until its task has ended
    task_reject_on_worker_lost=True,  # and returns to the queue if the pool process dies
    worker_prefetch_multiplier=1,
    # If a whole worker dies, Redis offers its messages again after this long.
    broker_transport_options={"visibility_timeout": int(os.environ.get("VISIBILITY_TIMEOUT_S", "600"))},
    # `expires` keeps these from piling up while no worker is running.
    beat_schedule={
        "recover": {"task": "tasks.recover", "schedule": RECOVER_S, "options": {"expires": RECOVER_S}},
    },
)


def ship(order_id: int, ctx: RunContext) -> str:
    """Have the warehouse send one order. Each call sends another parcel."""
    with psycopg.connect(DATABASE_URL, autocommit=True) as warehouse:
        warehouse.execute("INSERT INTO shipments VALUES (%s, %s)", (order_id, ctx.idempotency_key))
    return f"Order {order_id} is on its way."


# Made once, at import. Each pool process opens its own connections after the fork.
agent = Agent(
    model=os.environ.get("MODEL") or None,
    instructions="Ship the orders that you are asked to ship, each once. Then say what you did.",
    tools=[ship],
    store=PostgresStore(DATABASE_URL),
    limits=Limits(max_turns=10, timeout_s=300),
)


def outcome(task, go):
    """Drive the run, and come back later if another worker has it or a service is down."""
    try:
        result = go()
    except (RunConflict, StoreError, ProviderError) as error:
        if isinstance(error, ProviderError) and not error.retryable:
            raise
        raise task.retry(exc=error, countdown=min(2**task.request.retries, 60)) from error
    pending = [call._asdict() for call in result.pending]
    return {"run_id": result.run_id, "status": result.status, "text": result.text, "pending": pending}


@app.task(bind=True, max_retries=20)
def handle(self, message):
    """A task keeps its id when it is redelivered or retried, so each delivery continues the same run."""
    return outcome(self, lambda: agent.run(message, run_id=self.request.id))


@app.task(bind=True, max_retries=20)
def decide(self, run_id, **decisions):
    """Settle calls that a kill left in doubt, with `retry`, `deny` or `results`."""
    return outcome(self, lambda: agent.resume(run_id, **decisions))


@app.task(ignore_result=True)
def recover():
    """Finish the runs of dead workers, without waiting for Redis to offer their messages again."""
    return {result.run_id: result.status for result in agent.recover()}
