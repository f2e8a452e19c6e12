"""The routes that exist only under `ezai dev`: they show instructions, spend money and write files.

A fork or a supplied result runs on its request's thread, and goes on if the page leaves. The page follows it
by reading the store, as it does any run that it has no stream of.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core.errors import EzaiError
from ..journal.result import Result, state_of
from .exchange import Json, Rejected, Request, Response, field
from .jobs import find_run
from .page.progress import Progress
from .page.routes import PageRoutes
from .page.views import message_view
from .policy import Policy, whole_number
from .replies import begun_run

if TYPE_CHECKING:
    from ..agent import Agent


class DevRoutes(PageRoutes):
    """The page's routes with steps at any depth, and those under `/dev/`."""

    shows_delegates = True

    def __init__(self, agent: Agent, policy: Policy, progress: Progress, directory: str) -> None:
        super().__init__(agent, policy, progress)
        self._directory = directory
        self.routes.update(
            {
                "/dev/request": ("GET", self._request),
                "/dev/budgets": ("GET", self._budgets),
                "/dev/draft": ("GET", self._draft_case),
                "/dev/case": ("POST", self._save_case),
                "/dev/fork": ("POST", self._fork),
                "/dev/result": ("POST", self._supply_result),
            }
        )

    def _find(self, source: Json, request: Request) -> Result:
        return find_run(self.agent, field(source, "run_id", str, required=True), request.user_id)

    def _request(self, request: Request) -> Response:
        """What was sent for a `turn` of the run, or of its `delegate`. Without one, the last."""
        query = request.query
        top = state_of(self._find(query, request))
        run_id = query.get("delegate", top.run_id)
        if run_id not in [run.run_id for run in top.tree()]:
            raise Rejected(404, f"run {top.run_id!r} has no delegate {run_id!r:.80}")
        turn = whole_number("turn", query["turn"], 1) if "turn" in query else None
        sent = self.store.request(run_id, turn)
        settings = {name: value for name, value in sent.settings._asdict().items() if value is not None}
        return self.reply(
            {
                "model": getattr(sent.model, "id", sent.model),
                "messages": [message_view(message) for message in sent.messages],
                "tools": [
                    {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
                    for tool in sent.tools
                ],
                "settings": settings,
                "output_schema": sent.output_schema,
                "missing": sent.missing,
            }
        )

    def _budgets(self, request: Request) -> Response:
        session_id = request.query.get("session_id")
        shown = []
        for budget in self.agent.budgets:
            if session_id or budget.per != "session":
                spent = budget.spent(self.store, user_id=request.user_id, session_id=session_id)
                shown.append({**budget.terms, **spent._asdict()})
        return Response({"budgets": shown})

    def _draft_case(self, request: Request) -> Response:
        from ..evals import draft_case

        return self.reply({"text": draft_case(self._find(request.query, request), self.store)})

    def _save_case(self, request: Request) -> Response:
        from ..evals import save_case

        body = request.json()
        text, name = (field(body, each, str, required=True) for each in ("text", "name"))
        path = save_case(self._directory, text, name)
        return Response({"path": os.path.relpath(path, self._directory)})

    def _fork(self, request: Request) -> Response:
        body = request.json()
        return self._drive(self.agent.fork, self._find(body, request), request, turn=body.get("turn"))

    def _supply_result(self, request: Request) -> Response:
        """Say what a call that is in doubt, or waiting, came to."""
        if not self.policy.approvals:
            raise Rejected(403, "this server takes no decisions from its clients")
        body = request.json()
        id, text = (field(body, each, str, required=True) for each in ("id", "result"))
        run = self._find(body, request)
        return self._drive(self.agent.resume, run, request, results={id: text}, by=request.user_id)

    def _drive(self, verb: Callable[..., Result], run: Result, request: Request, **keywords: Any) -> Response:
        deps = self.policy.deps_of(request)
        try:
            result = verb(run.run_id, user_id=request.user_id, deps=deps, **keywords)
        except EzaiError as error:
            ended = begun_run(error)
            if ended is None:
                raise
            result = ended  # the run itself tells why it failed
        return Response({"run_id": result.run_id})
