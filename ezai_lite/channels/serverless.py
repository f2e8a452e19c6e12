"""An agent as an AWS Lambda handler. A run stops before its invocation does, for the next one to resume.

Only a direct invocation, whose sender IAM trusts, may name a user, supply results or carry a journal.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlencode

from ..core.errors import Cancelled, ConfigError, LimitExceeded
from ..core.events import Event
from ..journal.result import Result
from ..runtime.limits import Limits
from .exchange import Environ, Json, Rejected, Request, field
from .jobs import DECISIONS, Job, read_decisions, read_job
from .policy import Authenticate, Policy
from .replies import Replies, begun_run, explain
from .routes import Api

if TYPE_CHECKING:
    from ..agent import Agent

MARGIN_S = 10.0
RESERVE_S = 1.0  # to journal the stop and to answer


def lambda_handler(
    agent: Agent,
    *,
    token: str | None = None,
    authenticate: Authenticate | None = None,
    margin_s: float = MARGIN_S,
    **options: Any,
) -> Callable[[Any, Any], Json]:
    """A handler for direct, Function URL and API Gateway events. The options are those of `wsgi_app`.

    No step starts in the last `margin_s` of an invocation, or its last half, so that none has to be cut off.
    """
    if isinstance(margin_s, bool) or not isinstance(margin_s, (int, float)) or not margin_s >= 0:
        raise ConfigError(f"margin_s is {margin_s!r:.80}; give a number of seconds, 0 or more")
    api = Api(agent, Policy(token=token, authenticate=authenticate, **options))

    def handler(event: Any, context: Any = None) -> Json:
        keys = event.keys() if isinstance(event, dict) else set()
        environ = {"aws.event": event, "aws.context": context}
        if "httpMethod" in keys or "rawPath" in keys or "requestContext" in keys:
            durable = agent.store is not None
            return _http(api, Invocation({**_environ(event), **environ}, agent, margin_s, durable=durable))
        if keys & {"input", "run_id", "saved"}:
            return _direct(api, Invocation(environ, agent, margin_s, durable=True))
        # An answer would tell a queue that its messages had been handled.
        raise ConfigError('this event is no request; send {"input": "..."}, or a run_id to resume')

    return handler


class Invocation(Request):
    """Stops its run between steps once time is short, and at the deadline whatever it is doing."""

    behind_gateway = True

    def __init__(self, environ: Environ, agent: Agent, margin_s: float, *, durable: bool) -> None:
        super().__init__(environ)
        self._durable = durable
        self._between_steps = threading.Event()
        self._steps: set[tuple[str | None, str | None]] = set()
        allowed = [] if agent.limits.timeout_s is None else [agent.limits.timeout_s]
        if remaining_ms := getattr(environ["aws.context"], "get_remaining_time_in_millis", None):
            left_s = max(0.0, remaining_ms() / 1000)
            allowed.append(left_s - min(RESERVE_S, left_s / 4))
        if allowed:
            timeout_s = min(allowed)
            self.controls = {"limits": Limits(timeout_s=timeout_s)}
            if durable:  # a run that cannot go on is better off using all its time
                self._last_start = time.monotonic() + timeout_s - min(margin_s, timeout_s / 2)
                self.controls.update(cancel=self._between_steps, hooks=[self._watch])

    def _watch(self, event: Event) -> None:
        step = (event.run_id, getattr(event, "call_id", None))
        if event.kind in ("llm_start", "tool_start"):
            self._steps.add(step)
        elif event.kind == "run_start":  # a delegate can stop between its own steps
            self._steps.discard((event.parent_run_id, event.parent_call_id))
        elif event.kind in ("llm_done", "tool_done"):
            self._steps.discard(step)
            if not self._steps and time.monotonic() >= self._last_start:
                self._between_steps.set()

    def hands_over(self, error: BaseException) -> bool:
        if isinstance(error, LimitExceeded):
            return self._durable and error.limit == "timeout_s"
        return isinstance(error, Cancelled) and self._between_steps.is_set()


def _direct(api: Api, request: Invocation) -> Json:
    replies, result = Replies(details=api.policy.details, durable=True), None
    try:
        result = api.run(_direct_job(api.agent, request.environ), request)
        reply = replies.whole(result)
    except Exception as error:
        result = begun_run(error) or result
        reply = replies.failed(explain(error, details=True), result)
    if result and result.status != "done" and api.agent.store is None:
        reply["saved"] = result.to_dict()
    return reply


def _direct_job(agent: Agent, environ: Environ) -> Job:
    body = dict(environ["aws.event"])
    user_id, saved, results = (
        field(body, "user_id", str),
        field(body, "saved", dict),
        field(body, "results", dict),
    )
    for name in ("user_id", "saved", "results", "stream"):
        body.pop(name, None)
    if saved is not None:
        if unknown := body.keys() - {"run_id", *DECISIONS}:
            raise Rejected(400, f"'saved' goes with decisions, not with {min(unknown)!r:.80}")
        job = Job(Result.from_dict(saved), {"user_id": user_id, **read_decisions(body)}, resumes=True)
    else:
        request_id = getattr(environ["aws.context"], "aws_request_id", None)
        if request_id and agent.store is not None and body.get("run_id") is None:
            # Lambda delivers an asynchronous event again under the same id; that must not be a second run.
            delivery = json.dumps([request_id, environ["aws.event"]], sort_keys=True, default=str)
            body["run_id"] = hashlib.sha256(delivery.encode()).hexdigest()[:24]
        job = read_job(agent, body, user_id)
    if results and not job.resumes:
        raise Rejected(400, "'results' goes with a run to resume, not with 'input'")
    return job._replace(keywords={**job.keywords, "results": results}) if results else job


def _http(api: Api, request: Invocation) -> Json:
    with api.respond(request) as response:
        body = b"".join(response).decode()  # Python's runtime cannot stream, so events come all at once
    return {
        "statusCode": response.status,
        "headers": response.headers,
        "body": body,
        "isBase64Encoded": False,
    }


def _environ(event: Json) -> Environ:
    """From payload format 2.0 (Function URLs, HTTP APIs) or 1.0 (REST APIs)."""
    context = event.get("requestContext") or {}
    http = context.get("http") or {}
    path = event.get("rawPath") or event.get("path") or http.get("path") or "/"
    if proxy := (event.get("pathParameters") or {}).get("proxy"):  # a route such as /agent/{proxy+}
        path = "/" + proxy
    elif http and path.startswith(f"/{context.get('stage')}/"):
        path = path[len(context["stage"]) + 1 :]
    text = event.get("body") or ""
    body = base64.b64decode(text) if event.get("isBase64Encoded") else text.encode("utf-8", "replace")
    headers = {**(event.get("headers") or {})}
    if event.get("cookies"):
        headers["cookie"] = "; ".join(event["cookies"])
    return {
        **{
            "HTTP_" + name.upper().replace("-", "_"): value
            for name, value in headers.items()
            if "_" not in name
        },
        "REQUEST_METHOD": http.get("method") or event.get("httpMethod", "GET"),
        "PATH_INFO": unquote(path.encode("utf-8", "replace").decode("latin-1"), "latin-1"),
        "QUERY_STRING": event.get("rawQueryString") or urlencode(event.get("queryStringParameters") or {}),
        "REMOTE_ADDR": http.get("sourceIp") or (context.get("identity") or {}).get("sourceIp", ""),
        "CONTENT_LENGTH": str(len(body)),
        "wsgi.input": io.BytesIO(body),
    }
