"""Taking one thread's messages and clicks to the agent, one at a time.

A task is deleted only after the agent has it, and doing one again changes nothing. So the process may be
killed anywhere.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ...core.errors import EzaiError, GuardrailTripped, LimitExceeded, RunConflict, StoreError
from .events import Task
from .posts import BUTTONS, FAILED, Posts
from .text import escape
from .threads import Thread
from .web import WebApi

if TYPE_CHECKING:
    from ...agent import Agent
    from ...core.events import Event
    from ...journal.result import Result
    from ...store.store import Store

log = logging.getLogger(__name__)

RECENT_RUNS = 20  # earlier ones were reported before the later ones began
MAX_RECOVERIES = 3  # without progress, before a run is cancelled


def run_id_of(task: Task) -> str:
    """It makes a message one run, and its colons keep it from HTTP clients."""
    return f"slack:{task.channel}:{task.id}:{task.member}"


def member_of(run_id: str) -> str | None:
    """Who wrote the message that started a run."""
    return run_id.rpartition(":")[2] if run_id.startswith("slack:") else None


class Conversation:
    def __init__(
        self,
        agent: Agent,
        store: Store,
        thread: Thread,
        api: WebApi,
        approvers: Collection[str],
        deps_of: Callable[[str], Any],
    ) -> None:
        self._agent = agent
        self._store = store
        self._thread = thread
        self._posts = Posts(api, thread, approvers)
        self._approvers = approvers
        self._deps_of = deps_of  # of a run's id

    def catch_up(self, stop: threading.Event) -> bool:
        """Do all that can be done now. Tell whether a run is left that something else may move."""
        while True:
            runs = self._report()
            if stop.is_set():
                return True
            if unfinished := next(filter(_was_cut_off, runs), None):
                self._recover(unfinished)
            elif task := self._next_task(runs):
                if task.action:
                    self._decide(task)
                else:
                    self._hear(task, runs)
                self._thread.finish(task)
            else:
                # A run that has just taken its delivery is still paused, with nothing pending.
                return any(run.pending or run.status == "paused" for run in runs)

    def _report(self) -> list[Result]:
        """Post what is new. Return the recent runs, oldest first."""
        thread = self._thread
        runs = self._store.runs(
            user_id=thread.user_id, session_id=thread.session_id, agent=self._agent.name, limit=RECENT_RUNS
        )[::-1]
        for prompt in thread.prompts():
            result = self._store.result(prompt.run_id)
            if result is None or not _may_wait_for(result, prompt.pending_id):
                self._posts.remove_buttons(prompt, result)
        for result in runs:
            if result.stop_reason == "superseded":
                thread.note("superseded")
            if not _was_cut_off(result):
                self._posts.report(result)
        return runs

    def _next_task(self, runs: list[Result]) -> Task | None:
        """A new message would drop an open approval, so messages wait until it is decided."""
        is_held = any(item.reason in BUTTONS for run in runs for item in run.pending)
        for task in self._thread.tasks():
            if task.action or not is_held or self._has_run(task):
                return task
            if not self._thread.knows(f"held {task.id}"):
                self._thread.note(f"held {task.id}")
                self._posts.whisper(task.member, "I will read this once the request above is decided.")
        return None

    def _has_run(self, task: Task) -> bool:
        return self._store.result(run_id_of(task)) is not None

    def _hear(self, task: Task, runs: list[Result]) -> None:
        thread = self._thread
        questions = {item.id: run for run in runs for item in run.pending if item.reason == "question"}
        if not thread.endings(f"{task.id} answers "):
            # What was written before a question was asked is no answer to it.
            asked = next((id for id in questions if thread.came_after(task, f"sending {id}")), None)
            if asked is not None:
                thread.note(f"{task.id} answers {asked}")
        for id in thread.endings(f"{task.id} answers "):
            if id in questions:
                self._resume(task, questions[id].run_id, results={id: task.text})
            return
        if not self._has_run(task):
            run_id = run_id_of(task)
            with self._explaining(task):
                self._agent.run(
                    f"@{task.member}: {task.text}",
                    run_id=run_id,
                    session_id=thread.session_id,
                    user_id=thread.user_id,
                    deps=self._deps_of(run_id),
                )

    def _decide(self, task: Task) -> None:
        if task.member not in self._approvers:
            log.warning("%s is no approver, and clicked on run %s", task.member, task.run_id)
            self._posts.whisper(task.member, "Only this agent's approvers can decide that.")
            return
        result = self._store.result(task.run_id, user_id=self._thread.user_id)
        id = task.pending_id
        if result is None or not _may_wait_for(result, id):
            if result is None or (id, task.member) not in [(each.id, each.by) for each in result.decisions]:
                self._posts.whisper(task.member, "That has been settled already.")
        elif task.action == "ran":
            self._resume(task, task.run_id, results={id: "An approver confirms that this call took effect."})
        elif task.action in ("approve", "deny", "retry"):
            self._resume(task, task.run_id, **{task.action: [id]})

    def _resume(self, task: Task, run_id: str, **decision: Any) -> None:
        with self._explaining(task):
            deps = self._deps_of(run_id)
            self._agent.resume(run_id, user_id=self._thread.user_id, by=task.member, deps=deps, **decision)

    def _recover(self, result: Result) -> None:
        """`RunConflict` if the run is alive after all. One that keeps killing its process is given up."""
        attempt = f"recovered {result.run_id} at {len(result.messages)}: "
        tries = len(self._thread.endings(attempt))
        if tries >= MAX_RECOVERIES:
            log.error("run %s was recovered %d times and got no further", result.run_id, tries)
            if self._agent.cancel(result.run_id).status == "running":
                raise RunConflict("the run has yet to stop")
            return

        def count(event: Event) -> None:
            if event.kind == "run_start":  # so the run was not someone else's
                self._thread.note(f"{attempt}{tries}")

        try:
            self._agent.resume(result.run_id, deps=self._deps_of(result.run_id), hooks=[count])
        except EzaiError as error:
            if error.result is None or not self._thread.knows(f"{attempt}{tries}"):
                raise
            log.error("run %s failed: %s", result.run_id, error)

    @contextmanager
    def _explaining(self, task: Task) -> Iterator[None]:
        """A run's failure is reported with the run. A refusal leaves no run, and so is posted here."""
        try:
            yield
        except StoreError:
            raise  # the task stays, for a later try
        except Exception as error:
            result: Result | None = getattr(error, "result", None)
            is_resume = task.action or self._thread.endings(f"{task.id} answers ")
            if isinstance(error, RunConflict) and result is None and is_resume:
                raise  # someone holds the run for the moment
            is_ours = isinstance(error, EzaiError)
            log.error("in %s: %s", self._thread.session_id, error, exc_info=not is_ours)
            stored = result and self._store.result(result.run_id)
            if not stored or stored.status == "paused":
                self._posts.say(f"{task.id} refused", _refusal(error))


def _was_cut_off(result: Result) -> bool:
    """Or else it is under way in another process, which only trying to resume it can show."""
    return result.status == "running" or (
        result.status == "stopped" and result.stop_reason in ("deadline", None)
    )


def _may_wait_for(result: Result, pending_id: str) -> bool:
    if result.status == "running":  # it lists nothing as pending until it pauses again
        return all(decision.id != pending_id for decision in result.decisions)
    return any(item.id == pending_id for item in result.pending)


def _refusal(error: Exception) -> str:
    if isinstance(error, GuardrailTripped):
        return escape(f"I cannot take that message: {error}")
    if isinstance(error, LimitExceeded) and error.limit == "budget":
        return escape(f"The budget {error.budget!r} is spent.")
    return FAILED
