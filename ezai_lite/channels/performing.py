"""Running what a request asks for: on the request's thread, or beside it for a stream or a background run."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from ..core.errors import Cancelled, EzaiError, LimitExceeded
from ..core.events import Event
from ..core.stop import Flag
from ..journal.result import Result
from .exchange import Rejected, Request, Response
from .jobs import Job
from .policy import Policy
from .replies import Failure, Replies, explain

if TYPE_CHECKING:
    from ..agent import Agent
    from .relay import Relay

HEARTBEAT = b": heartbeat\n\n"  # a comment, which every reader of server-sent events skips

_CANCEL_S = 5  # for a cancelled run to record that it stopped
_LOOK_S = 0.1


class Performer:
    def __init__(self, agent: Agent, policy: Policy, hooks: Sequence[Callable[[Event], object]] = ()) -> None:
        self._agent = agent
        self._policy = policy
        self._hooks = hooks
        self._lock = threading.Lock()
        self.runs = 0

    @contextmanager
    def place(self) -> Iterator[None]:
        """One of the `max_runs`."""
        with self._lock:
            if self.runs >= self._policy.max_runs:
                busy = f"the server is at its limit of {self.runs} runs at once (max_runs); try again"
                raise Rejected(503, busy, {"Retry-After": "1"})
            self.runs += 1
        try:
            yield
        finally:
            with self._lock:
                self.runs -= 1

    def run(self, job: Job, request: Request) -> Result:
        """Run to the end, or to where the next request is to take over."""
        cancel = request.controls.get("cancel")
        try:
            with request.activity.track(cancel) as stop:
                # With nothing to watch for, tools stay on this thread, and so in the host's transaction.
                result: Result = self._start(job, request, stream=False, cancel=stop if cancel else None)
        except EzaiError as error:
            if error.result is None or not request.hands_over(error):
                raise
            return error.result
        return result

    def stream(self, job: Job, request: Request, replies: Replies, held: ExitStack) -> Response:
        """`held` is released when the run ends."""
        relay, leaving = self._relay(job, request, held)
        with leaving:
            opening = self._opening(relay, request, job)
            response = Response(self._frames(opening, relay, request, replies))
            response.push(leaving.pop_all())
        return response

    def in_background(self, job: Job, request: Request, held: ExitStack) -> Result:
        """The run as it stands once the store has it."""
        relay, leaving = self._relay(job, request, held)
        with leaving:
            last = self._opening(relay, request, job)[-1]
        if last.kind == "run_done":
            return last.result
        result = self._stored(last.run_id)
        if result is None:
            raise Rejected(404, "the run was deleted")
        return result

    def explain(self, error: BaseException, request: Request) -> Failure:
        if request.activity.is_over and isinstance(error, (Cancelled, LimitExceeded)):
            return Failure(503, "the server is shutting down")
        return explain(error, self._policy.details)

    def _start(self, job: Job, request: Request, *, stream: bool, **controls: Any) -> Any:
        controls = {**request.controls, **controls}
        controls["hooks"] = [*controls.get("hooks", ()), *self._hooks]
        return job.start(self._agent, stream=stream, deps=self._policy.deps_of(request), **controls)

    def _relay(self, job: Job, request: Request, held: ExitStack) -> tuple[Relay, ExitStack]:
        """The run, started, and what to do when its reader leaves."""
        from .relay import Relay

        cancel: Flag | None = None if job.background else request.controls.get("cancel")
        stop = held.enter_context(request.activity.track(cancel))
        events = self._start(job, request, stream=True, cancel=stop)
        kept = held.pop_all()
        try:
            relay = Relay(events, kept)
        except RuntimeError:  # no thread could be started
            kept.close()
            raise
        leaving = ExitStack()
        if job.background:
            leaving.callback(relay.detach, lambda error: self.explain(error, request))  # which logs it
        else:
            leaving.callback(relay.join, _CANCEL_S)
            leaving.callback(stop.set)
        return relay, leaving

    def _opening(self, relay: Relay, request: Request, job: Job) -> list[Event]:
        """The events up to the first step. An error that comes before it can still have its own status."""
        seen: list[Event] = []
        timeout_s = _LOOK_S if job.background else self._policy.heartbeat_s
        while not seen or seen[-1].kind in ("run_start", "guardrail"):
            if event := relay.take(timeout_s):
                seen.append(event)
            elif seen and (not job.background or self._is_under_way(seen[0].run_id)):
                break  # it waits for its turn in the session, or for room in a budget
        last = seen[-1]
        if last.kind == "run_done" and last.error is not None and not request.hands_over(last.error):
            raise last.error
        return seen

    def _stored(self, run_id: str) -> Result | None:
        return self._agent.store.result(run_id) if self._agent.store is not None else None

    def _is_under_way(self, run_id: str) -> bool:
        result = self._stored(run_id)
        return result is not None and result.status == "running"

    def _frames(
        self, opening: list[Event], relay: Relay, request: Request, replies: Replies
    ) -> Iterator[bytes]:
        events = deque(opening)
        heartbeat_s, sent_at = self._policy.heartbeat_s, time.monotonic()
        while True:
            # Silence is counted from the last write: a model that reasons has events, which are not sent.
            left_s = max(0.0, sent_at + heartbeat_s - time.monotonic())
            event = events.popleft() if events else relay.take(left_s)
            if event is not None and event.kind == "run_done":
                break
            frames = list(replies.event(event)) if event else []
            if not frames and (event is None or left_s == 0):
                frames = [HEARTBEAT]
            if frames:
                yield from frames
                sent_at = time.monotonic()
        failure = None
        if event.error is not None and not request.hands_over(event.error):
            failure = self.explain(event.error, request)
        yield from replies.end(event.result, failure)
