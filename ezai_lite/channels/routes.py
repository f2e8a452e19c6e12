"""The routes of a served agent. `respond` never raises, and a run happens on the thread that calls it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError, EzaiError
from ..core.events import Event
from ..journal.result import Result
from .completions import Completions, model_card, read_completion
from .exchange import Json, Rejected, Request, Response, field
from .jobs import DECISIONS, Job, find_run, read_job, store_of
from .policy import Policy, whole_number
from .replies import Replies, begun_run, explain, summary

if TYPE_CHECKING:
    from ..agent import Agent

LISTED_RUNS = 50
MAX_LISTED_RUNS = 1000

Route = Callable[[Request, Any], Response]


class Api:
    def __init__(self, agent: Agent, policy: Policy) -> None:
        if not hasattr(agent, "resume_stream"):
            raise ConfigError(f"only an Agent can be served, not a {type(agent).__name__}")
        self.agent = agent
        self.policy = policy
        self._places = threading.Semaphore(policy.max_runs)
        self._replies = Replies(details=policy.details, durable=agent.store is not None)
        self._routes: dict[str, tuple[str, Route]] = {
            "/chat": ("POST", self._chat),
            "/runs": ("GET", self._runs),
            "/v1/chat/completions": ("POST", self._complete),
            "/v1/models": ("GET", lambda *_: Response({"object": "list", "data": [model_card(agent)]})),
            f"/v1/models/{agent.name}": ("GET", lambda *_: Response(model_card(agent))),
        }
        if policy.page:
            self._routes["/about"] = ("GET", lambda *_: Response(self.about()))

    def respond(self, request: Request) -> Response:
        replies = Completions(self.agent) if request.path.startswith("/v1/") else self._replies
        try:
            if response := public_response(request, self.policy):
                return response
            self.policy.admit(request)
            method, route = self._route(request.path)
            if request.method != method:
                hint = "; to approve or deny, POST to /runs/ID/resume" * request.path.startswith("/runs/")
                raise Rejected(405, f"{request.path:.80} takes {method}{hint}", {"Allow": method})
            return route(request, replies)
        except Exception as error:
            return self._failed(error, replies)

    def _route(self, path: str) -> tuple[str, Route]:
        if path in self._routes:
            return self._routes[path]
        if not path.startswith("/runs/"):
            raise Rejected(404, f"there is nothing at {path!r:.80}; try POST /chat or /v1/chat/completions")
        run_id = path.removeprefix("/runs/")
        if run_id.endswith("/resume"):
            return "POST", partial(self._chat, run_id=run_id.removesuffix("/resume"))
        return "GET", partial(self._read, run_id=run_id)

    def _failed(self, error: BaseException, replies: Replies) -> Response:
        failure, result = explain(error, self.policy.details), begun_run(error)
        if result is None:
            headers = error.headers if isinstance(error, Rejected) else {}
            return Response(replies.failed(failure, None), failure.status, headers)
        # OpenAI's clients would send the request again, and so run its tools again.
        return Response(replies.failed(failure, result), failure.status, {"X-Should-Retry": "false"})

    def about(self) -> Json:
        agent = self.agent
        return {
            "name": agent.name,
            "description": agent.description,
            "model": getattr(agent.model, "id", agent.model),
            "tools": [{"name": tool.name, "description": tool.description} for tool in agent.specs],
            "store": agent.store is not None,
        }

    def _read(self, request: Request, replies: Replies, run_id: str) -> Response:
        return Response(replies.whole(find_run(self.agent, run_id, request.user_id)))

    def _runs(self, request: Request, _: Replies) -> Response:
        if request.behind_gateway and not self.policy.guarded:  # the gateway may let anyone in
            raise Rejected(403, "listing runs needs a token or authenticate")
        query = request.query
        limit = whole_number("limit", query.get("limit", LISTED_RUNS), 1, MAX_LISTED_RUNS)
        found = store_of(self.agent, 404, "it keeps no runs").runs(
            query.get("status"),
            user_id=request.user_id,
            session_id=query.get("session_id"),
            agent=self.agent.name,
            limit=limit,
        )
        return Response({"runs": [summary(result) for result in found]})

    def _chat(self, request: Request, replies: Replies, run_id: str | None = None) -> Response:
        body = request.json(self.policy.max_body_bytes)
        if run_id is not None:
            if "input" in body:
                raise Rejected(400, "a resume takes no 'input'; send that to /chat")
            body["run_id"] = run_id
        if not self.policy.approvals and any(body.get(name) for name in DECISIONS):
            raise Rejected(403, "this server takes no decisions from its clients")
        return self._perform(partial(read_job, self.agent), body, request, replies)

    def _complete(self, request: Request, replies: Completions) -> Response:
        body = request.json(self.policy.max_body_bytes)
        replies.with_usage = bool(field(field(body, "stream_options", dict) or {}, "include_usage", bool))
        return self._perform(partial(read_completion, self.agent), body, request, replies)

    def _perform(
        self, read: Callable[[Json, str | None], Job], body: Json, request: Request, replies: Replies
    ) -> Response:
        stream = bool(field(body, "stream", bool))
        if not self._places.acquire(blocking=False):
            busy = f"the server is at its limit of {self.policy.max_runs} runs at once (max_runs); try again"
            raise Rejected(503, busy, {"Retry-After": "1"})
        with ExitStack() as held:
            held.callback(self._places.release)
            job = read(body, request.user_id)
            if not stream:
                result = self.run(job, request)
                return Response(replies.whole(result), 202 if result.status == "stopped" else 200)
            events = held.enter_context(closing(self._start(job, request, stream=True)))
            opening = _opening(events, request)
            kept = held.pop_all()
        response = Response(self._frames(chain(opening, events), kept, request, replies))
        response.push(kept)
        return response

    def run(self, job: Job, request: Request) -> Result:
        """Run to the end, or to where the next request is to take over."""
        try:
            result: Result = self._start(job, request, stream=False)
        except EzaiError as error:
            if error.result is None or not request.hands_over(error):
                raise
            return error.result
        return result

    def _start(self, job: Job, request: Request, *, stream: bool) -> Any:
        deps = self.policy.deps(request.environ) if self.policy.deps else None
        return job.start(self.agent, stream=stream, deps=deps, **request.controls)

    def _frames(
        self, events: Iterator[Event], held: ExitStack, request: Request, replies: Replies
    ) -> Iterator[bytes]:
        with held:  # released before the last frame, so that whoever reads it finds the place free
            while (event := next(events)).kind != "run_done":
                yield from replies.event(event)
        failure = None
        if event.error is not None and not request.hands_over(event.error):
            failure = explain(event.error, self.policy.details)
        yield from replies.end(event.result, failure)


def _opening(events: Iterator[Event], request: Request) -> list[Event]:
    """The events up to the first step. An error that comes before it can still have its own status."""
    seen = [next(events)]
    while seen[-1].kind in ("run_start", "guardrail"):
        seen.append(next(events))
    last = seen[-1]
    if last.kind == "run_done" and last.error is not None and not request.hands_over(last.error):
        raise last.error
    return seen


def public_response(request: Request, policy: Policy) -> Response | None:
    """The routes that anyone may read, as they tell nothing of the agent."""
    if request.method in ("GET", "HEAD"):
        if request.path == "/health":
            return Response({"status": "ok"})
        if request.path == "/" and policy.page:
            from .page import page_response

            return page_response()
    return None
