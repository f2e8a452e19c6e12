"""One tool call, from the model's arguments to its one journaled result."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from ..core.content import Content
from ..core.errors import Cancelled, LimitExceeded, StoreError, ToolError
from ..core.events import Event, HandoffEvent, ToolDone, ToolStart
from ..core.log import log
from ..core.messages import Message
from ..journal.records import Record
from ..journal.state import OpenCall
from ..schema import Mismatch
from ..tools import Tool, render

if TYPE_CHECKING:
    from .run import Run


class Unfinished(BaseException):
    """Leaves a call without a result: its delegate paused, or met an `error` that ends the whole run.

    It is no Exception, so that an `around_tool` that catches everything lets it pass.
    """

    def __init__(self, error: BaseException | None = None) -> None:
        self.error = error


class TeamTool(Tool):
    """A tool that is given its Task, since it acts on the run itself."""

    mode = ""

    def perform(self, task: Task) -> Any:
        raise NotImplementedError


class Task:
    def __init__(self, run: Run, item: OpenCall) -> None:
        self.run = run
        self.item = item
        self.call = item.call
        self.tool = run.agent.toolbox.get(item.call.name)
        self.mode = self.tool.mode if isinstance(self.tool, TeamTool) else ""
        self.delegates = self.mode in ("fresh", "forked")
        self.args: dict[str, Any] = {}
        self.answer: Message | None = None  # the result of a call that is not to run
        self.handoff: str | None = None
        self.stop = run.stop
        self.began = self.ended = 0.0
        self.reported = False

    def prepare(self) -> bool:
        """Validate the call and apply its decision. False means that it must first be approved."""
        question = self.run.state.question(self.item)
        decision = self.run.decisions[question.id] if question else {}
        if decision.get("verdict") == "results":
            self.answer = Message.tool(self.call, Message.from_dict(decision["outcome"]).content)
        elif decision.get("verdict") == "deny":
            fate = (
                "Given up: it may or may not have taken effect."
                if self.item.attempts
                else "Denied: it did not run."
            )
            self.refuse(f"{fate} Reason: {decision['reason']}" if "reason" in decision else fate)
        else:
            try:
                tool = self._bind()
            except Exception as error:  # a dataclass's own checks may raise anything
                log.warning("call %r to %r was refused", self.call.id, self.call.name, exc_info=True)
                self.refuse(_describe(error))
            else:
                return self.item.held or bool(self.item.attempts) or not tool.requires_approval(self.args)
        return True

    def _bind(self) -> Tool:
        call, setup = self.call, self.run.setup
        if self.tool is None:
            if setup.output and call.name == setup.output.tool.name:
                raise ToolError(f"Call {call.name} alone, once the other calls have returned.")
            names = ", ".join(spec.name for spec in setup.tools) or "none"
            raise ToolError(f"There is no tool {call.name!r}. The tools are: {names}.")
        if call.args is None:
            raise ToolError(f"The arguments are not a valid JSON object: {call.raw or '':.200}")
        self.args = self.tool.bind(call.args)
        return self.tool

    def refuse(self, why: str) -> None:
        self.answer = self._failure(why)

    def announce(self) -> Iterator[Event]:
        run, call = self.run, self.call
        yield run.emit(ToolStart, name=call.name, call_id=call.id, args=call.args)
        if self.delegates and not self.answer and (target := getattr(self.tool, "handoff_target", None)):
            yield run.emit(HandoffEvent, target=target, mode=self.mode)

    def report(self) -> Iterator[Event]:
        """Emit `tool_done`, once, if there is a result; and give the events that are due."""
        if (result := self.item.result) and not self.reported:
            self.reported, text = True, result.text
            self.run.emit_aside(
                ToolDone,
                name=self.call.name,
                call_id=self.call.id,
                output=text,
                error=text if result.is_error else None,
                duration_s=self.ended - (self.began or self.ended),
            )
        return self.run.take_asides()

    def execute(self) -> None:
        """Run the tool on this thread, and journal its result."""
        tool, ctx = self.tool, self.run.context(self.item, self.stop)
        assert tool is not None
        proceed: Callable[[], Any]
        proceed = (
            partial(tool.perform, self)
            if isinstance(tool, TeamTool)
            else partial(tool.invoke, self.args, ctx)
        )
        for around in self.run.arounds:
            proceed = partial(around, self.call, ctx, proceed)
        try:
            value = proceed()
            result = Message.tool(self.call, self._render(value))
        except Unfinished as unfinished:
            if unfinished.error:
                raise unfinished.error from unfinished.error.__cause__
            return
        except StoreError:
            raise
        except Exception as error:
            if isinstance(error, (Cancelled, LimitExceeded)) and self.stop.due:
                self.run.stop.check()  # cut off midway by the run's end, the call stays in doubt
                self.time_out()
                return
            if isinstance(error, Cancelled):
                self.finish(self._failure(_describe(error)))
                raise
            log.warning(
                "tool %r failed",
                self.call.name,
                exc_info=not isinstance(error, ToolError),
                extra={"tool": self.call.name},
            )
            result = self._failure(_describe(error))
        self.finish(result)

    def time_out(self) -> None:
        """Answer for a tool that overran its own `timeout_s`."""
        if self.tool and self.tool.timeout_s and self.stop.remaining_s == 0 and not self.run.stop.due:
            why = f"Timed out after {self.tool.timeout_s:g} s. It was abandoned, and may still take effect."
            self.finish(self._failure(why))

    def finish(self, result: Message) -> None:
        """Journal the result, unless the call has one already or the run has gone on without it."""
        record: Record = {"type": "result", "message": result}
        if self.handoff and not result.is_error:
            record["handoff"] = self.handoff
        with self.run.tree.lock:
            if self.ended or self.run.closed:
                log.warning("tool %r finished after it was abandoned; its result is dropped", self.call.name)
                return
            self.ended = time.monotonic()
            self.run.commit(record, happened=True)

    def _render(self, value: Any) -> Content:
        return render(value, (self.tool and self.tool.max_result_chars) or self.run.agent.max_result_chars)

    def _failure(self, why: str) -> Message:
        return Message.tool(self.call, self._render(why), is_error=True)


def start(tasks: list[Task]) -> None:
    """Journal that these calls are about to run, in one commit."""
    run, records = tasks[0].run, []
    run.stop.check()
    for task in tasks:
        repeatable = bool(task.mode or (task.tool and task.tool.idempotent))
        records.append(
            {"type": "started", "call": task.call.id, "repeatable": repeatable, "delegate": task.delegates}
        )
    run.commit(*records)
    for task in tasks:
        task.began = time.monotonic()


def _describe(error: Exception) -> str:
    if isinstance(error, ToolError):
        return str(error) or "The tool failed."
    if isinstance(error, Mismatch):
        return f"Invalid arguments: {error}"
    return f"{type(error).__name__}: {error}".removesuffix(": ")
