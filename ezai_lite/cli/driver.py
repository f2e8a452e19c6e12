"""One run after another at the terminal. However one ends short of an answer, the user hears how to go on."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Generator
from typing import Any

from ..agent import Agent
from ..core.content import Part
from ..core.errors import ConfigError, LimitExceeded
from ..core.events import Event
from ..journal.result import Result, state_of
from ..runtime.limits import Limits
from .approval import Approver, decider, explain_pause
from .arguments import PAUSED, UsageError, command
from .calls import show_call
from .sessions import note_session
from .stored import is_durable
from .terminal import Terminal
from .watching import as_json, sources, spend, watch


class Driver:
    """Each verb follows a run to its end and returns the exit code. `latest` is then that run."""

    def __init__(
        self, agent: Agent, args: Namespace, terminal: Terminal, user_id: str | None, *, in_chat: bool = False
    ) -> None:
        self.latest: Result | None = None
        self._agent, self._args, self._terminal = agent, args, terminal
        self._approver = Approver(agent, terminal, in_chat=in_chat)
        self._user_id = user_id
        self._options: dict[str, Any] = {"user_id": user_id, "limits": flagged_limits(args), "nested": True}

    def send(self, parts: list[Part], session_id: str | None) -> int:
        """Start a run."""
        agent = self._agent

        def note(event: Event) -> None:
            # Not sooner, or a command that fails for want of a key would leave --continue with nothing.
            if event.kind == "run_start" and event.parent_run_id is None and agent.store and session_id:
                note_session(agent.store, agent.name, self._user_id, session_id)

        return self._finish(
            agent.stream(parts, session_id=session_id, hooks=[self._keep, note], **self._options)
        )

    def resume(self, run: Result, verdicts: dict[str, Any]) -> int:
        """Go on with a run, with these keywords of `Agent.resume`."""
        return self._finish(self._resumed(run, verdicts))

    def _resumed(self, run: Result, verdicts: dict[str, Any]) -> Generator[Event, None, None]:
        by = decider(self._args)
        return self._agent.resume_stream(run, **verdicts, by=by, hooks=[self._keep], **self._options)

    def _keep(self, event: Event) -> None:
        """As a hook, since a stream that Ctrl-C cut short yields no last event."""
        if event.kind == "run_done" and event.parent_run_id is None:
            self.latest = event.result

    def _finish(self, events: Generator[Event, None, None]) -> int:
        args, terminal = self._args, self._terminal
        self.latest = None
        try:
            result = watch(events, terminal, answer=not args.json)
            while result.status == "paused" and (verdicts := self._decide(result)):
                result = self._go_on(result, verdicts)
        except (Exception, KeyboardInterrupt) as error:
            self._stopped(error)
            raise
        self._report(result)
        if result.status != "paused":
            return 0
        explain_pause(result, self._agent.store, args, terminal)
        return PAUSED

    def _go_on(self, paused: Result, verdicts: dict[str, Any]) -> Result:
        """Changed arguments that do not fit their tool leave the run as it was, to be asked about again."""
        try:
            return watch(self._resumed(paused, verdicts), self._terminal)
        except ConfigError as error:
            if error.result is not None or not isinstance(verdicts.get("approve"), dict):
                raise
            self._terminal.error(error)
            return paused

    def _decide(self, result: Result) -> dict[str, Any]:
        if not self._args.json:
            return self._approver.decide(result.pending)
        for item in result.pending:  # a program reads the output, and will decide
            show_call(item, self._terminal)
        return {}

    def _report(self, result: Result) -> None:
        if self._args.json:
            self._terminal.show_json(as_json(result))
        elif result.status == "done" and (cited := sources(result)):
            self._terminal.show("\n".join(["", *cited]))
        if result.usage.total:
            self._terminal.note(spend(result), "dim")

    def _stopped(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt) and self._terminal.interactive:
            self._terminal.note("")  # past the ^C
        if result := self.latest:
            self._report(result)
            can_go_on = result.started_at is not None and not state_of(result).is_over
            if can_go_on and is_durable(self._agent.store):
                limit = error.limit if isinstance(error, LimitExceeded) else None
                more = [_flag(limit), "MORE"] if limit and limit in self._args else []
                self._terminal.suggest_next(command(self._args, "resume", result.run_id, *more))


def flagged_limits(args: Namespace) -> Limits:
    """What --max-usd and the like ask for."""
    try:
        return Limits(args.max_turns, args.max_total_tokens, args.max_usd, args.timeout_s)
    except ConfigError as error:
        raise UsageError(re.sub(r"^\w+", lambda name: _flag(name[0]), str(error))) from None


def _flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"
