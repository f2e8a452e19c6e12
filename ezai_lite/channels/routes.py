"""The routes of a served agent. `respond` never raises."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..core.log import log
from ..journal.result import Result
from . import callbacks
from .completions import Completions, model_card, read_completion
from .exchange import Handler, Json, Rejected, Request, Response, field
from .jobs import DECISIONS, Job, check_fields, find_run, read_job, read_parts
from .performing import Performer
from .policy import Policy, checked_routes
from .replies import Replies, begun_run

if TYPE_CHECKING:
    from ..agent import Agent

Route = Callable[[Request, Any], Response]


class Api:
    """`routes` map further paths to a method and a handler, behind the policy. `mounted` ones are not."""

    def __init__(
        self,
        agent: Agent,
        policy: Policy,
        routes: Mapping[str, tuple[str, Callable[[Request], Response]]] | None = None,
        *,
        mounted: Mapping[str, Handler] | None = None,
    ) -> None:
        if not hasattr(agent, "resume_stream"):
            raise ConfigError(f"only an Agent can be served, not a {type(agent).__name__}")
        self.agent = agent
        self.policy = policy
        hooks = []
        if policy.page and routes is None:  # `ezai dev` brings the page's routes itself
            from .page.progress import Progress
            from .page.routes import PageRoutes

            hooks.append(Progress())
            routes = PageRoutes(agent, policy, hooks[0]).routes
        self._performer = Performer(agent, policy, hooks)
        self._replies = Replies(details=policy.details, durable=agent.store is not None)
        self._mounted = checked_routes(policy.routes, mounted)
        self._routes: dict[str, tuple[str, Route]] = {
            "/chat": ("POST", self._chat),
            "/runs": ("GET", self._runs),
            "/v1/chat/completions": ("POST", self._complete),
            "/v1/models": ("GET", lambda *_: Response({"object": "list", "data": [model_card(agent)]})),
            f"/v1/models/{agent.name}": ("GET", lambda *_: Response(model_card(agent))),
        }
        self._verbs: dict[str, Callable[..., Response]] = {
            "resume": self._chat,
            "answer": self._answer,
            "cancel": self._cancel,
            "steer": self._steer,
        }
        if policy.page:
            self._routes["/about"] = ("GET", lambda *_: Response(self.about()))
        for path, (method, handler) in (routes or {}).items():
            self._routes[path] = (method, partial(_without_replies, handler))

    @property
    def is_idle(self) -> bool:
        """Whether no run is under way, not even one that has outlived its request."""
        return not self._performer.runs

    def respond(self, request: Request) -> Response:
        replies = Completions(self.agent) if request.path.startswith("/v1/") else self._replies
        request.limit_body(self.policy.max_body_bytes)
        try:
            if response := public_response(request, self.policy):
                return response
            if request.path in self._mounted:
                return _as_response(self._mounted[request.path](request), request.path)
            if self.policy.deliveries and f"{request.path}/".startswith(f"{callbacks.PATH}/"):
                return self._deliver(request)
            self.policy.admit(request)
            method, route = self._route(request.path)
            if request.method != method:
                hint = "; to approve or deny, POST to /runs/ID/resume" * request.path.startswith("/runs/")
                raise Rejected(405, f"{_shown(request.path)} takes {method}{hint}", {"Allow": method})
            return route(request, replies)
        except Exception as error:
            return self._failed(error, request, replies)

    def _route(self, path: str) -> tuple[str, Route]:
        if path in self._routes:
            return self._routes[path]
        if path.startswith(callbacks.PATH):
            raise Rejected(404, "this server takes no deliveries; its option `deliveries` turns them on")
        if not path.startswith("/runs/"):
            raise Rejected(
                404, f"there is nothing at {_shown(path)!r}; try POST /chat or /v1/chat/completions"
            )
        rest = path.removeprefix("/runs/")
        run_id, _, verb = rest.rpartition("/")
        if run_id and verb in self._verbs:
            return "POST", partial(self._verbs[verb], run_id=run_id)
        return "GET", partial(self._read, run_id=rest)

    def _failed(self, error: BaseException, request: Request, replies: Replies) -> Response:
        failure, result = self._performer.explain(error, request), begun_run(error)
        if request.path in self._mounted and not isinstance(error, Rejected):
            # Its caller passed no guard of ours, and so is shown no run.
            if failure.status < 500:  # the others are in the log already
                log.warning("route %s: %s", request.path, error)
            failure, result = failure._replace(message="the request failed; the server's log says why"), None
        headers = dict(error.headers) if isinstance(error, Rejected) else {}
        if result is not None or failure.status == 429:
            # OpenAI's clients would send the request again: to run its tools again, or to be refused again.
            headers["X-Should-Retry"] = "false"
        if failure.retry_after_s is not None:
            headers["Retry-After"] = str(failure.retry_after_s)
        return Response(replies.failed(failure, result), failure.status, headers)

    def about(self) -> Json:
        agent = self.agent
        return {
            "name": agent.name,
            "description": agent.description,
            "model": getattr(agent.model, "id", agent.model),
            "tools": [{"name": tool.name, "description": tool.description} for tool in agent.specs],
            "store": agent.store is not None,
            "approvals": self.policy.approvals,
            "changed_arguments": self.policy.changed_arguments,
        }

    def _read(self, request: Request, replies: Replies, run_id: str) -> Response:
        return Response(replies.whole(find_run(self.agent, run_id, request.user_id)))

    def _runs(self, request: Request, _: Replies) -> Response:
        from .listing import list_runs

        if request.behind_gateway and not self.policy.guarded:  # the gateway may let anyone in
            raise Rejected(403, "listing runs needs a token or authenticate")
        return Response(list_runs(self.agent, request.query, request.user_id))

    def _chat(self, request: Request, replies: Replies, run_id: str | None = None) -> Response:
        body = request.json()
        if run_id is not None:
            if "input" in body:
                raise Rejected(400, "a resume takes no 'input'; send that to /chat")
            body["run_id"] = run_id
        if not self.policy.approvals and any(body.get(name) for name in DECISIONS):
            raise Rejected(403, "this server takes no decisions from its clients")
        read = partial(read_job, self.agent, changed_arguments=self.policy.changed_arguments)
        return self._perform(read, body, request, replies)

    def _answer(self, request: Request, replies: Replies, run_id: str) -> Response:
        body = request.json()
        check_fields(body, ("answers", "stream", "background"))
        if not field(body, "answers", dict, required=True):
            raise Rejected(400, "'answers' is empty; map a question's id from 'pending' to its answer")
        return self._chat(request, replies, run_id)

    def _cancel(self, request: Request, replies: Replies, run_id: str) -> Response:
        check_fields(request.json(), ())
        find_run(self.agent, run_id, request.user_id)
        result = self.agent.cancel(run_id, user_id=request.user_id)
        return Response(replies.whole(result), 202 if result.status == "running" else 200)

    def _steer(self, request: Request, replies: Replies, run_id: str) -> Response:
        body = request.json()
        check_fields(body, ("input",))
        parts = read_parts(field(body, "input", str, list, required=True))
        result = find_run(self.agent, run_id, request.user_id)
        self.agent.steer(run_id, parts, user_id=request.user_id, deps=self.policy.deps_of(request))
        return Response(replies.whole(result), 202)

    def _deliver(self, request: Request) -> Response:
        if request.method != "POST":
            raise Rejected(405, "a delivery takes POST", {"Allow": "POST"})
        value = callbacks.read_value(request)  # first, so that a slow sender holds no place
        with ExitStack() as held:
            held.enter_context(self._performer.place())
            return callbacks.deliver(self.agent, self.policy, request, value, held)

    def _complete(self, request: Request, _: Replies) -> Response:
        body = request.json()
        replies = Completions(self.agent, field(body, "stream_options", dict))
        return self._perform(partial(read_completion, self.agent, request), body, request, replies)

    def _perform(
        self, read: Callable[[Json, str | None], Job], body: Json, request: Request, replies: Replies
    ) -> Response:
        stream = field(body, "stream", bool)
        with ExitStack() as held:
            held.enter_context(self._performer.place())
            job = read(body, request.user_id)
            if request.behind_gateway:  # a serverless function is frozen once it has answered
                job = job._replace(background=False)
            if stream:
                return self._performer.stream(job, request, replies, held)
            if job.background:
                result = self._performer.in_background(job, request, held)
            else:
                result = self.run(job, request)
        return Response(replies.whole(result), 202 if result.status in ("stopped", "running") else 200)

    def run(self, job: Job, request: Request) -> Result:
        """Run to the end, or to where the next request is to take over."""
        return self._performer.run(job, request)


def _without_replies(handler: Callable[[Request], Response], request: Request, _: Replies) -> Response:
    return handler(request)


def _as_response(answer: object, path: str) -> Response:
    if isinstance(answer, dict):
        return Response(answer)
    if not isinstance(answer, Response):
        raise TypeError(f"route {path} returned a {type(answer).__name__}; return a dict or a Response")
    return answer


def _shown(path: str) -> str:
    return callbacks.hide_ids(path)[:80]


def public_response(request: Request, policy: Policy) -> Response | None:
    """The routes that anyone may read, as they tell nothing of the agent."""
    if request.method in ("GET", "HEAD"):
        if request.path == "/health":
            return Response({"status": "ok"})
        if request.path == "/" and policy.page:
            from .page import page_response

            return page_response()
    return None
