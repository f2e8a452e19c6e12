"""What the page reads wherever it is served. Nothing here changes a run, or tells more than `details`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from ...journal.result import Result, state_of
from ...journal.state import RunState
from ...store.busy import is_claimed
from ...store.runs import load_run
from ..exchange import Json, Rejected, Request, Response, field
from ..jobs import find_run, store_of
from ..policy import Policy, whole_number
from ..replies import summary
from .progress import Progress
from .views import next_moves, steps_view, without_callback_ids

if TYPE_CHECKING:
    from ...agent import Agent
    from ...store.store import Store

MAX_LISTED = 1000
TITLE_CHARS = 200


class PageRoutes:
    """`/page/runs` lists runs in brief, and `/page/run` has all that is drawn of one.

    `progress` must be a hook of the runs.
    """

    shows_delegates = False

    def __init__(self, agent: Agent, policy: Policy, progress: Progress) -> None:
        self.agent = agent
        self.policy = policy
        self._progress = progress
        self.routes: dict[str, tuple[str, Callable[[Request], Response]]] = {
            "/page/runs": ("GET", self._runs),
            "/page/run": ("GET", self._run),
        }
        self._dead: set[tuple[str, int]] = set()  # each a run's id and its version

    @property
    def store(self) -> Store:
        return store_of(self.agent, 404, "it keeps no runs")

    def reply(self, view: Json) -> Response:
        return Response(without_callback_ids(view, self.store))

    def _runs(self, request: Request) -> Response:
        """The newest runs, or those of one `chat`. Its forks have no index, so `forks` asks for a search."""
        if request.behind_gateway and not self.policy.guarded:  # the gateway may let anyone in
            raise Rejected(403, "listing runs needs a token or authenticate")
        query = request.query
        limit = whole_number("limit", query.get("limit", MAX_LISTED), 1, MAX_LISTED)
        listed = partial(self.store.runs, user_id=request.user_id, agent=self.agent.name, limit=limit)
        if "chat" not in query:
            return self.reply({"runs": [self._brief(each, state_of(each)) for each in listed()]})
        found = listed(session_id=query["chat"])
        with suppress(Rejected):
            found.append(find_run(self.agent, query["chat"], request.user_id))
        if found and "forks" in query:
            found += [each for each in listed() if each.session_id is None and "fork" in state_of(each).start]
        briefs = [self._brief(each, state_of(each)) for each in found]
        return self.reply({"runs": [brief for brief in briefs if brief["chat"] == query["chat"]]})

    def _run(self, request: Request) -> Response:
        run_id = field(request.query, "id", str, required=True)
        return self.reply(self.view(find_run(self.agent, run_id, request.user_id)))

    def view(self, result: Result) -> Json:
        state = state_of(result)
        brief = self._brief(result, state)
        return {
            **summary(result),
            **brief,
            **steps_view(state, state.decisions, delegates=self.shows_delegates),
            **next_moves(state, is_live=brief["status"] == "running"),
            "spans": [span._asdict() for span in result.spans],
            "reason": result.error,
            "partial": state.partial,
            "asking": self._asking(state),
        }

    def _asking(self, state: RunState) -> Json | None:
        """The model call that has no reply: the run's own, or else that of a delegate which is at work."""
        if own := self._progress.of(state.run_id):
            return own
        for delegate in list(state.tree())[1:]:
            if delegate.status == "running" and (asking := self._progress.of(delegate.run_id)):
                return {**asking, "text": ""}  # no output guardrail of the top run has seen it
        return None

    def _brief(self, result: Result, state: RunState) -> Json:
        fork = state.start.get("fork")
        return {
            "run_id": result.run_id,
            "session_id": result.session_id,
            "chat": self._chat_of(state),
            "fork": fork and {"run_id": fork["run_id"], "turn": fork["turn"]},
            "title": result.input[:TITLE_CHARS],
            "started_at": result.started_at,
            "status": "dead" if self._is_dead(state) else result.status,
            "stop_reason": result.stop_reason,
            "is_over": state.is_over,
            "version": _version(state),
        }

    def _chat_of(self, state: RunState) -> str:
        """A chat is a session, or a run that has none. A fork is in the chat of the run that it came from."""
        while fork := state.start.get("fork"):
            origin = load_run(self.store, fork["run_id"], delegates=False)
            if not origin.has_started:  # it was erased
                break
            state = origin
        return state.start["session_id"] or state.run_id

    def _is_dead(self, state: RunState) -> bool:
        """Whether the run's process ended under it.

        Asking takes a dead run's claim for an instant, which could turn away someone who resumes it just
        then. So we ask once: whoever takes the run up changes its version.
        """
        if state.status != "running":
            return False
        seen = (state.run_id, _version(state))
        if seen not in self._dead:
            # A run that has ended since we read it has no claim either.
            if (
                is_claimed(self.store, state.run_id)
                or _version(load_run(self.store, state.run_id)) != seen[1]
            ):
                return False
            self._dead.add(seen)
        return True


def _version(state: RunState) -> int:
    """A number that grows whenever the run or one of its delegates moves on."""
    return sum(len(run.records) for run in state.tree())
