"""An agent as an AWS Lambda handler: which kind of event this is, and what is done for it.

Only a direct invocation, whose sender IAM trusts, may name a user, supply results or carry a journal. Nothing
is left for after the answer, since Lambda then freezes the process.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..journal.result import Result
from .exchange import Environ, Json, Rejected, Request, field
from .jobs import DECISIONS, Job, read_decisions, read_job
from .lambda_http import environ_of, is_http, reply_to
from .lambda_queue import is_queue_batch, run_batch
from .lambda_time import Deadline, Timekeeper
from .policy import Authenticate, Policy
from .replies import Replies, begun_run, explain
from .routes import Api

if TYPE_CHECKING:
    from ..agent import Agent
    from ..core.events import Event
    from ..schedules import Schedule

MARGIN_S = 10.0


def lambda_handler(
    agent: Agent,
    *,
    token: str | None = None,
    authenticate: Authenticate | None = None,
    margin_s: float = MARGIN_S,
    schedules: Iterable[Schedule] = (),
    **options: Any,
) -> Callable[[Any, Any], Json]:
    """A handler for direct invocations, HTTP events, SQS batches, ticks of `schedules` and `recover`'s timer.

    No step starts in the last `margin_s` of an invocation, or its last half, so that none has to be cut off.
    The other options are those of `wsgi_app`.
    """
    policy = Policy(token=token, authenticate=authenticate, **options)
    return handler_with(agent, policy, schedules, margin_s)


def handler_with(
    agent: Agent, policy: Policy, schedules: Iterable[Schedule], margin_s: float = MARGIN_S
) -> Callable[[Any, Any], Json]:
    """`lambda_handler`, for a caller that has the options as a Policy already."""
    if isinstance(margin_s, bool) or not isinstance(margin_s, (int, float)) or not margin_s >= 0:
        raise ConfigError(f"margin_s is {margin_s!r:.80}; give a number of seconds, 0 or more")
    function = _Function(Api(agent, policy), schedules)

    def handler(event: Any, context: Any = None) -> Json:
        return function.handle(event, context, Deadline.of(context, margin_s))

    return handler


class _Function:
    def __init__(self, api: Api, schedules: Iterable[Schedule]) -> None:
        self._api = api
        self._agent = api.agent
        self._scheduler = None
        if schedules:
            from ..schedules import Scheduler

            self._scheduler = Scheduler(api.agent, schedules)

    def handle(self, event: Any, context: Any, deadline: Deadline) -> Json:
        if isinstance(event, dict):
            environ = {"aws.event": event, "aws.context": context}
            if is_http(event) or event.keys() & {"input", "run_id", "saved"}:
                return self._request(event, environ, deadline)
            if is_queue_batch(event):
                return self._batch(event["Records"], environ, deadline)
            if event.keys() == {"schedule", "time"}:
                return self._tick(event["schedule"], event["time"], deadline)
            if event == {"recover": True}:
                return self._recover(deadline)
        # An answer would tell the sender that its event had been handled.
        raise ConfigError(
            'this event is no request; send {"input": "..."}, a run_id to resume, an HTTP event, '
            'an SQS batch, {"schedule": NAME, "time": TIME} or {"recover": true}'
        )

    def _request(self, event: Json, environ: Environ, deadline: Deadline) -> Json:
        if is_http(event):
            keeper = Timekeeper(deadline, self._agent, durable=self._agent.store is not None)
            request = _Invocation({**environ_of(event), **environ}, keeper)
            reply = reply_to(event, self._api.respond(request))
        else:
            request = _Invocation(environ, Timekeeper(deadline, self._agent, durable=True))
            reply = _direct(self._api, request)
        self._deliver(request.moved)
        return reply

    def _batch(self, records: list[Json], environ: Environ, deadline: Deadline) -> Json:
        def deps_of(record: Json) -> Any:
            deps = self._api.policy.deps
            return deps({**environ, "aws.record": record, "ezai.user_id": None}) if deps else None

        return run_batch(self._agent, records, deadline, deps_of)

    def _tick(self, name: Any, time: Any, deadline: Deadline) -> Json:
        from datetime import datetime

        if self._scheduler is None:
            raise ConfigError(f"no schedule {name!r:.80}; this handler was made without schedules=")
        try:
            at = datetime.fromisoformat(str(time).replace("Z", "+00:00"))
        except ValueError:
            raise ConfigError(f"a tick's time is like 2027-01-04T09:00:00Z, not {time!r:.80}") from None
        keeper = Timekeeper(deadline, self._agent, durable=self._agent.store is not None)
        replies = Replies(details=self._api.policy.details, durable=self._agent.store is not None)
        try:
            result = self._scheduler.tick(name, at, **keeper.controls)
        except Exception as error:
            if begun_run(error) is None:
                raise
            return replies.failed(explain(error, details=True), begun_run(error))
        return replies.whole(result) if result else {"status": "skipped"}

    def _recover(self, deadline: Deadline) -> Json:
        keeper = Timekeeper(deadline, self._agent, durable=True)
        results = self._agent.recover(deps_for=self._api.policy.deps_for, **keeper.controls)
        self._deliver(results)
        return {"recovered": [{"run_id": result.run_id, "status": result.status} for result in results]}

    def _deliver(self, results: list[Result]) -> None:
        """Tell a schedule's destination how a run ended that had outlived its tick's invocation."""
        for result in results:
            if self._scheduler and result.stop_reason != "deadline":
                self._scheduler.deliver(result)


class _Invocation(Request):
    """`moved` collects the runs that took a step for this request."""

    behind_gateway = True

    def __init__(self, environ: Environ, keeper: Timekeeper) -> None:
        hooks = [*keeper.controls.get("hooks", ()), self._note]
        super().__init__(environ, **{**keeper.controls, "hooks": hooks, "limits": keeper.limits()})
        self.moved: list[Result] = []
        self._keeper = keeper
        self._has_stepped = False

    def hands_over(self, error: BaseException) -> bool:
        return self._keeper.hands_over(error)

    def _note(self, event: Event) -> None:
        if event.kind in ("llm_start", "tool_start"):
            self._has_stepped = True
        elif event.kind == "run_done" and self._has_stepped and not event.parent_run_id:
            self.moved.append(event.result)


def _direct(api: Api, request: Request) -> Json:
    replies, result = Replies(details=api.policy.details, durable=True), None
    try:
        job = _direct_job(api.agent, request.environ, api.policy.changed_arguments)
        request.identify(job.keywords["user_id"])
        result = api.run(job, request)
        reply = replies.whole(result)
    except Exception as error:
        result = begun_run(error) or result
        reply = replies.failed(explain(error, details=True), result)
    if result and result.status != "done" and api.agent.store is None:
        reply["saved"] = result.to_dict()
    return reply


def _direct_job(agent: Agent, environ: Environ, changed_arguments: bool) -> Job:
    body = dict(environ["aws.event"])
    user_id, saved, results = (
        field(body, "user_id", str),
        field(body, "saved", dict),
        field(body, "results", dict),
    )
    for name in ("user_id", "saved", "results", "stream", "background"):
        body.pop(name, None)
    if saved is not None:
        if unknown := body.keys() - {"run_id", *DECISIONS}:
            raise Rejected(400, f"'saved' goes with decisions, not with {min(unknown)!r:.80}")
        job = Job(
            Result.from_dict(saved),
            {"user_id": user_id, **read_decisions(body, changed_arguments)},
            resumes=True,
        )
    else:
        request_id = getattr(environ["aws.context"], "aws_request_id", None)
        if request_id and agent.store is not None and body.get("run_id") is None:
            # Lambda delivers an asynchronous event again under the same id; that must not be a second run.
            delivery = json.dumps([request_id, environ["aws.event"]], sort_keys=True, default=str)
            body["run_id"] = hashlib.sha256(delivery.encode()).hexdigest()[:24]
        job = read_job(agent, body, user_id, changed_arguments=changed_arguments)
    if results and not job.resumes:
        raise Rejected(400, "'results' goes with a run to resume, not with 'input'")
    return job._replace(keywords={**job.keywords, "results": results}) if results else job
