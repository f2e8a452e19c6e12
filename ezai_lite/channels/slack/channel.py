"""The route that stores what Slack sends, and the workers that see to it."""

from __future__ import annotations

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from ...core.errors import ConfigError, EzaiError, RunConflict
from ..exchange import Rejected, Request, Response
from . import events
from .conversation import Conversation, member_of
from .threads import Thread, marked_threads
from .web import WebApi
from .workers import Workers

if TYPE_CHECKING:
    from ...agent import Agent
    from ...journal.result import Result
    from ...store.store import Store

log = logging.getLogger(__name__)

WATCH_S = 30 * 86_400  # for the result of a wait that a later message overtook


class SlackChannel:
    """An agent in Slack, over the Events API. Serve it beside an `HttpChannel`, whose port it shares.

    `bot_token` and `signing_secret` default to `SLACK_BOT_TOKEN` and `SLACK_SIGNING_SECRET`. `approvers` are
    the member ids of those who may use the buttons. `deps(member_id)` makes the deps for that person's run.
    `max_runs` threads are answered at once. The agent needs a store.
    """

    name = "slack"

    def __init__(
        self,
        *,
        bot_token: str | None = None,
        signing_secret: str | None = None,
        approvers: Iterable[str] = (),
        path: str = "/slack/events",
        base_url: str = "https://slack.com/api",
        max_runs: int = 8,
        deps: Callable[[str | None], Any] | None = None,
    ) -> None:
        self.approvers = _members(approvers)
        if not isinstance(path, str) or not path.startswith("/"):
            raise ConfigError(f"path is {path!r:.80}; give one such as /slack/events")
        if not isinstance(base_url, str) or not base_url.startswith(("https://", "http://")):
            raise ConfigError("base_url is an address such as https://slack.com/api")
        if isinstance(max_runs, bool) or not isinstance(max_runs, int) or max_runs < 1:
            raise ConfigError(f"max_runs must be a whole number of 1 or more, not {max_runs!r:.80}")
        if deps is not None and not callable(deps):
            raise ConfigError(f"deps takes a function of a member's id, not {type(deps).__name__}")
        self._token = _secret("bot_token", bot_token, "SLACK_BOT_TOKEN")
        self._secret = _secret("signing_secret", signing_secret, "SLACK_SIGNING_SECRET")
        if self._secret.startswith(("xox", "xapp-")):
            raise ConfigError("signing_secret holds a token; take it from the app's Basic Information page")
        self.path = path
        self.max_runs = max_runs
        self._base_url = base_url.rstrip("/")
        self.deps = deps
        self._news = threading.Event()

    def http_routes(self, agent: Agent) -> dict[str, Callable[[Request], Response]]:
        """The one route, for events and clicks alike. `serve` mounts it; `wsgi_app` takes it as `routes=`."""
        return {self.path: partial(self._receive, _store_of(agent), agent.name)}

    def began(self, result: Result) -> bool:
        """Whether a run began in Slack, or brings a late result to one that did."""
        is_late = result.trigger == "delivery" and (result.user_id or "").startswith("slack:")
        return is_late or member_of(result.run_id) is not None

    def deps_for(self, result: Result) -> Any:
        """The deps of a run that began in Slack, in the form that `agent.recover` and `deliver` take."""
        return self._deps_of(result.run_id)

    def _deps_of(self, run_id: str) -> Any:
        return self.deps(member_of(run_id)) if self.deps else None

    def _receive(self, store: Store, agent: str, request: Request) -> Response:
        """Slack wants its answer in 3 s, so this only stores. If that fails, Slack sends the event again."""
        if request.method != "POST":
            raise Rejected(405, "this route takes POST from Slack", {"Allow": "POST"})
        events.verify(request, self._secret)
        task, is_for_us = None, True
        try:
            payload = events.read_payload(request)
            kind = payload.get("type")
            if kind == "url_verification":
                return Response({"challenge": payload["challenge"]})
            if kind == "block_actions":
                task = events.read_click(payload)
            elif kind == "event_callback" and (message := events.read_message(payload)):
                task, is_for_us = message
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            raise Rejected(
                400, "this is not in the form that Slack sends", {"X-Slack-No-Retry": "1"}
            ) from None
        if task is not None:
            thread = Thread(store, agent, task.channel, task.thread)
            if is_for_us or thread.is_known:
                thread.add(task)
                self._news.set()
        return Response(b"", headers={"Content-Type": "text/plain"})

    def serve(self, agent: Agent, stop: threading.Event) -> None:
        """Answer what the route has stored, here or in another process, until `stop` is set."""
        store = _store_of(agent)
        workers = Workers(self.max_runs, partial(self._see_to, agent, store, stop), self._news)
        workers.run(partial(marked_threads, store, agent.name), stop)

    def _see_to(
        self, agent: Agent, store: Store, stop: threading.Event, key: tuple[str, str], last_event_at: float
    ) -> None:
        """After any failure the thread is still marked, and so gets another try."""
        api = WebApi(self._base_url, self._token, stop)
        try:
            with Thread(store, agent.name, *key).claim():
                thread = Thread(store, agent.name, *key)  # read again, now that nobody else posts to it
                is_open = Conversation(agent, store, thread, api, self.approvers, self._deps_of).catch_up(
                    stop
                )
                may_hear_late = thread.knows("superseded") and time.time() < last_event_at + WATCH_S
                if not is_open and not may_hear_late:
                    thread.unmark()
        except RunConflict:
            pass  # another process has the thread, or its run
        except Exception as error:
            is_ours = isinstance(error, EzaiError)
            log.error("Slack thread %s:%s will be tried again: %s", *key, error, exc_info=not is_ours)

    def __repr__(self) -> str:
        return f"SlackChannel(path={self.path!r})"


def _store_of(agent: Agent) -> Store:
    if agent.store is None:
        raise ConfigError("the Slack channel needs a store, such as Agent(store=SQLiteStore('agent.db'))")
    return agent.store


def _secret(name: str, given: object, variable: str) -> str:
    value = os.environ.get(variable, "") if given is None else given
    if not isinstance(value, str):
        raise ConfigError(f"{name} is text, not {type(value).__name__}; in YAML, put it in quotes")
    if not value.strip():
        raise ConfigError(f"the Slack channel has no {name}; give one, or set {variable}")
    if not re.fullmatch(r"[!-~]+", value.strip()):
        raise ConfigError(f"{name} has a space or a character that is not ASCII; copy it again")
    return value.strip()


def _members(approvers: object) -> frozenset[str]:
    if isinstance(approvers, str):  # as it comes from a variable
        approvers = approvers.replace(",", " ").split()
    if isinstance(approvers, dict) or not isinstance(approvers, Iterable):
        raise ConfigError(f"approvers takes a list, such as ['U012AB3CD'], not {approvers!r:.80}")
    members = [str(member).strip() for member in approvers]
    for member in members:
        if not re.fullmatch(r"[UW][A-Z0-9_]+", member):  # a name could be changed, by anyone, to another's
            raise ConfigError(
                f"approvers holds {member!r:.80}, which is no member id such as U012AB3CD; "
                'a profile\'s menu in Slack has "Copy member ID"'
            )
    return frozenset(members)
