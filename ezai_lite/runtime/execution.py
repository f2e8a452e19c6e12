"""One attempt at one tool call, from the model's arguments to what the journal says became of it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..core.errors import Cancelled, LimitExceeded, StoreError, ToolError, is_host_timeout
from ..core.events import Event, HandoffEvent, ToolDone, ToolStart
from ..core.log import log
from ..core.messages import Message, ToolCall
from ..core.run_context import RunContext
from ..core.signals import InDoubt, Wait
from ..journal.calls import CallState
from ..schema import Mismatch
from ..tools import Tool, render
from .invocation import Invocation
from .teams import AgentTool

if TYPE_CHECKING:
    from ..core.content import Content
    from ..journal.records import Record, ResultRecord, StartedRecord

MAX_REPEATS = 3  # of an idempotent call that stays in doubt, before a person is asked

Delegate = Callable[["ToolExecution", AgentTool], Any]


class Unfinished(BaseException):
    """Leaves a call without a result: its delegate paused, or met an `error` that ends the whole run.

    It is no Exception, so that an `around_tool` that catches everything lets it pass.
    """

    def __init__(self, error: BaseException | None = None) -> None:
        self.error = error


class ToolExecution:
    """`prepare` it, `start` it and `execute` it; or, if it has an `answer`, just `finish` it with that."""

    def __init__(self, invocation: Invocation, item: CallState, delegate: Delegate) -> None:
        self.invocation = invocation
        self.item = item
        self.call = item.call
        self.tool = invocation.active.agent.toolbox.get(item.call.name)
        mode = self.tool.mode if isinstance(self.tool, AgentTool) else None
        self.hands_over = mode == "shared"
        self.delegates = mode in ("fresh", "forked")
        self.args: dict[str, Any] = {}  # validated and converted
        self.answer: Message | None = None  # the result of a call that is not to run
        self.stop = invocation.stop
        self._delegate = delegate
        self._handoff: str | None = None
        self._began = self._ended = 0.0
        self._is_reported = False
        self._ending = threading.Lock()  # taken once, by the tool's thread or by its time-out

    def prepare(self) -> bool:
        """Apply the call's decision and validate it. False means that it must first be approved."""
        decisions = self.invocation.decisions
        self.answer = self.item.answer(decisions)
        if self.answer:
            return True
        decision = self.item.decision(decisions)
        if decision and "args" in decision:
            self.call = ToolCall(self.call.id, self.call.name, decision["args"])
        try:
            tool = self._bind()
        except Exception as error:  # a dataclass's own checks may raise anything
            if is_host_timeout(error):
                raise
            log.warning("call %r to %r was refused", self.call.id, self.call.name, exc_info=True)
            self.refuse(_describe(error))
            return True
        if self.item.phase != "new" or tool.needs_approval is False:
            return True
        return not tool.requires_approval(self.args, self.invocation.context(self.item))

    def _bind(self) -> Tool:
        call, tool, output = self.call, self.tool, self.invocation.active.output
        if tool is None and output and call.name == output.tool.name:
            raise ToolError(f"Call {call.name} alone, once the other calls have returned.")
        if tool is None or (tool.when and not tool.is_offered(self.invocation.context(self.item))):
            raise self._no_such_tool()
        if call.args is None:
            raise ToolError(f"The arguments are not a valid JSON object: {call.raw or '':.200}")
        self.args = tool.bind(call.args)
        return tool

    def _no_such_tool(self) -> ToolError:
        names = [spec.name for spec in self.invocation.base_request().tools if spec.name != self.call.name]
        return ToolError(f"There is no tool {self.call.name!r}. The tools are: {', '.join(names) or 'none'}.")

    def refuse(self, why: str) -> None:
        self.answer = self._failure(why)

    def announce(self) -> Iterator[Event]:
        emit, call = self.invocation.emitter.emit, self.call.copy()
        yield emit(ToolStart(name=call.name, call_id=call.id, args=call.args))
        if self.delegates and not self.answer and isinstance(self.tool, AgentTool) and self.tool.is_handoff:
            yield emit(HandoffEvent(target=self.tool.agent.name, mode=self.tool.mode))

    @staticmethod
    def start(executions: Sequence[ToolExecution], *, on_workers: bool) -> None:
        """Journal that these calls are about to run, in one commit, and start their clocks."""
        invocation = executions[0].invocation
        invocation.check()
        invocation.writer.commit(invocation.state, *[each._started() for each in executions])
        for each in executions:
            each._start_clock(on_workers)

    def _started(self) -> StartedRecord:
        assert self.tool is not None
        record: StartedRecord = {
            "type": "started",
            "call": self.call.id,
            "repeatable": self.tool.idempotent or isinstance(self.tool, AgentTool),
            "delegate": self.delegates,
        }
        if self.call is not self.item.call and self.call.args is not None:
            record["args"] = self.call.args
        return record

    def _start_clock(self, on_worker: bool) -> None:
        assert self.tool is not None
        self._began = time.monotonic()
        if on_worker or self.tool.timeout_s:  # on the run's own thread, the tool can only be told
            self.stop = self.stop.within(self.tool.timeout_s)

    def execute(self) -> None:
        """Run the tool on this thread, and journal what became of it."""
        self.invocation.confirm_claims()  # this process may have been frozen since `start`
        try:
            result = Message.tool(self.call, self._render(self._call_tool()))
        except Unfinished as unfinished:
            if unfinished.error:
                raise unfinished.error from unfinished.error.__cause__
        except Wait as wait:
            until = None if wait.timeout_s is None else time.time() + wait.timeout_s
            self._end(
                {
                    "type": "wait",
                    "call": self.call.id,
                    "reason": wait.reason,
                    "note": wait.note,
                    "until": until,
                }
            )
        except InDoubt as doubt:
            self._fall_in_doubt(str(doubt))
        except Exception as error:
            self._fail(error)
        else:
            self.finish(result)

    def _call_tool(self) -> Any:
        ctx = self.invocation.context(self.item, self.stop)
        if self.tool is None or not self.tool.is_offered(ctx):  # an earlier call may have changed that
            raise self._no_such_tool()
        proceed: Callable[[], Any] = partial(self._perform, self.tool, ctx)
        for around in self.invocation.active.arounds:
            proceed = partial(_wrapped, around, self.call, ctx, proceed)
        return proceed()

    def _perform(self, tool: Tool, ctx: RunContext) -> Any:
        if not isinstance(tool, AgentTool):
            return tool.invoke(self.args, ctx)
        if self.delegates:
            return self._delegate(self, tool)
        self._handoff = tool.agent.name
        return f"The conversation is now with {tool.agent.name}."

    def _fail(self, error: Exception) -> None:
        if isinstance(error, StoreError) or is_host_timeout(error):
            raise error
        if isinstance(error, (Cancelled, LimitExceeded)) and self.stop.due:
            self.invocation.stop.check()  # cut off midway by the run's end, the call stays in doubt
            self.time_out()
            return
        if not isinstance(error, Cancelled):
            name, traceback = self.call.name, not isinstance(error, ToolError)
            log.warning("tool %r failed", name, exc_info=traceback, extra={"tool": name})
        self.finish(self._failure(_describe(error)))
        if isinstance(error, Cancelled):  # a tool's way to stop the run
            raise error

    def time_out(self) -> None:
        """Answer for a tool that overran its own `timeout_s`."""
        tool = self.tool
        if (
            self._ended
            or not (tool and tool.timeout_s)
            or self.stop.remaining_s != 0
            or self.invocation.stop.due
        ):
            return
        why = f"Timed out after {tool.timeout_s:g} s. It was abandoned, and may still take effect."
        if tool.on_timeout == "pause":
            self._fall_in_doubt(why)
        else:
            self.finish(self._failure(why))

    def _fall_in_doubt(self, why: str) -> None:
        if self.item.repeatable and self.item.attempts < MAX_REPEATS:
            self._end(None)  # as after a crash, which writes nothing, the loop runs it again
        else:
            self._end({"type": "doubt", "call": self.call.id, "note": why})

    def finish(self, result: Message) -> None:
        record: ResultRecord = {"type": "result", "message": result}
        if self._handoff and not result.is_error:
            record["handoff"] = self._handoff
        self._end(record)

    def _end(self, record: Record | None) -> None:
        """Journal what became of the call, unless that is settled or the run has gone on without it."""
        invocation = self.invocation
        with self._ending:
            is_first = not self._ended
            self._ended = self._ended or time.monotonic()
            if is_first and (record is None or invocation.writer.commit_outcome(invocation.state, record)):
                return
        log.warning("tool %r finished after it was abandoned; its result is dropped", self.call.name)

    @property
    def has_ended(self) -> bool:
        with self._ending:
            return bool(self._ended)

    def report(self) -> Iterator[Event]:
        """Emit `tool_done`, once, if there is a result; and give the events that are due."""
        result, emitter = self.item.result, self.invocation.emitter
        if result and not self._is_reported:
            self._is_reported = True
            text = result.text
            done = ToolDone(
                name=self.call.name,
                call_id=self.call.id,
                output=text,
                error=text if result.is_error else None,
                duration_s=self._ended - (self._began or self._ended),
            )
            emitter.queue(done)
        return emitter.take_queued()

    def _render(self, value: Any) -> Content:
        own_limit = self.tool.max_result_chars if self.tool else None
        return render(value, own_limit or self.invocation.active.agent.max_result_chars)

    def _failure(self, why: str) -> Message:
        return Message.tool(self.call, self._render(why), is_error=True)


def _wrapped(around: Callable[..., Any], call: ToolCall, ctx: RunContext, proceed: Callable[[], Any]) -> Any:
    """`around_tool` gets a copy of the call. What runs is what was journaled, and perhaps approved."""
    shown = call.copy()
    try:
        return around(shown, ctx, proceed)
    finally:
        if shown.args != call.args:
            log.warning(
                "around_tool changed the arguments of %r, which has no effect; raise to refuse a call",
                call.name,
            )


def _describe(error: Exception) -> str:
    if isinstance(error, ToolError):
        return str(error) or "The tool failed."
    if isinstance(error, Mismatch):
        return f"Invalid arguments: {error}"
    return f"{type(error).__name__}: {error}".removesuffix(": ")
