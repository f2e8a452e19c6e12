"""A batch of SQS messages, each the input of one run.

A body is never parsed, so whoever can send to the queue cannot approve a call, name a user or reach another
run. A message's id is its run's, so with a store a message that comes again goes on with its first run.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core.errors import EzaiError
from ..core.log import log
from .exchange import Json
from .lambda_time import Deadline, Timekeeper

if TYPE_CHECKING:
    from ..agent import Agent


def is_queue_batch(event: Json) -> bool:
    """S3, SNS, Kinesis and DynamoDB send `Records` too."""
    records = event.get("Records")
    return isinstance(records, list) and bool(records) and all(map(_is_message, records))


def _is_message(record: Any) -> bool:
    return isinstance(record, dict) and record.get("eventSource") == "aws:sqs" and "messageId" in record


def run_batch(agent: Agent, records: list[Json], deadline: Deadline, deps_of: Callable[[Json], Any]) -> Json:
    """Run the messages in order, and name those that the queue is to deliver again."""
    again: list[str] = []
    for record in records:
        is_behind_a_failure = bool(again) and record.get("eventSourceARN", "").endswith(".fifo")
        if is_behind_a_failure or deadline.is_near or not _run(agent, record, deadline, deps_of):
            again.append(record["messageId"])
    return {"batchItemFailures": [{"itemIdentifier": message_id} for message_id in again]}


def _run(agent: Agent, record: Json, deadline: Deadline, deps_of: Callable[[Json], Any]) -> bool:
    """Whether the queue may forget this message."""
    run_id, durable = record["messageId"], agent.store is not None
    keeper = Timekeeper(deadline, agent, durable=durable)
    try:
        deps = deps_of(record)
        result = agent.run(record["body"], run_id=run_id, trigger="queue", deps=deps, **keeper.controls)
    except Exception as error:
        if not keeper.hands_over(error):
            log.error("message %s failed: %s", run_id, error, exc_info=not isinstance(error, EzaiError))
        return False
    if result.status == "paused" and not durable:
        log.error("message %s paused its run, which only an agent with a store can keep", run_id)
        return False
    return True
