"""`run`, `resume` and the chat. However a run ends short of an answer, the user hears how to go on."""

from __future__ import annotations

import os
import select
import sys
from argparse import Namespace
from collections.abc import Generator
from contextlib import closing, redirect_stdout, suppress
from typing import Any

from ..agent import Agent
from ..core.content import File
from ..core.errors import ConfigError, EzaiError, LimitExceeded
from ..core.events import Event
from ..journal.result import Result
from ..loader.translate import open_store
from ..runtime.limits import Limits
from .arguments import PAUSED, UsageError
from .directory import GET_A_STORE, command, find_run, is_durable, opened, store_of
from .terminal import Terminal
from .watching import as_json, ask, describe, explain_pause, spend, watch

MAX_STDIN_BYTES = 10_000_000
STDIN_WAIT_S = 3


def run(args: Namespace, terminal: Terminal) -> int:
    chats = terminal.interactive and not (args.prompt or args.json)
    text = "" if chats else _prompt(args.prompt, terminal)
    files = [File(path).resolve() for path in args.file]
    if not (chats or text or files) and os.path.isdir(args.directory):  # else that was the prompt
        raise UsageError("there is no prompt; give one, pipe one in, or run on a terminal to chat")
    with opened(args, terminal) as loaded:
        driver = _Driver(loaded.agent, args, terminal)
        if args.session is not None and not is_durable(loaded.agent.store):
            raise UsageError(f"--session needs a store to keep the conversation in; {GET_A_STORE}")
        return _chat(driver, files) if chats else driver.send([text, *files], args.session)


def resume(args: Namespace, terminal: Terminal) -> int:
    with opened(args, terminal) as loaded:
        driver = _Driver(loaded.agent, args, terminal)
        found = find_run(store_of(loaded), args)
        driver.options["user_id"] = found.user_id
        verdicts = {
            "approve": args.approve,
            "retry": args.retry,
            "deny": dict.fromkeys(args.deny, args.reason),
        }
        return driver.finish(loaded.agent.resume_stream(found, **verdicts, **driver.options))


class _Driver:
    def __init__(self, agent: Agent, args: Namespace, terminal: Terminal) -> None:
        self.agent, self.args, self.terminal = agent, args, terminal
        try:
            limits = Limits(args.max_turns, args.max_total_tokens, args.max_usd, args.timeout_s)
        except ConfigError as error:
            raise UsageError(str(error)) from None
        self.latest: Result | None = None
        self.options: dict[str, Any] = {"user_id": args.user, "limits": limits, "nested": True}
        self.options["hooks"] = [self._keep]

    def _keep(self, event: Event) -> None:
        """As a hook, since a stream that Ctrl-C cut short yields no last event."""
        if event.kind == "run_done" and event.parent_run_id is None:
            self.latest = event.result

    def send(self, parts: list[Any], session_id: str | None) -> int:
        return self.finish(self.agent.stream(parts, session_id=session_id, **self.options))

    def finish(self, events: Generator[Event, None, None]) -> int:
        """Follow a run to its end, asking for decisions if someone is there to make them."""
        args, terminal = self.args, self.terminal
        asks = terminal.interactive and not args.json
        self.latest = None
        try:
            result = watch(events, terminal, answer=not args.json)
            while result.status == "paused" and asks and (verdicts := ask(result.pending, terminal)):
                result = watch(self.agent.resume_stream(result, **verdicts, **self.options), terminal)
        except (Exception, KeyboardInterrupt) as error:
            self._stopped(error)
            raise
        self._report(result)
        if result.status != "paused":
            return 0
        for item in [] if asks else result.pending:
            terminal.note(describe(item), "yellow")
        explain_pause(result, self.agent.store, args, terminal)
        return PAUSED

    def _report(self, result: Result) -> None:
        if self.args.json:
            self.terminal.show_json(as_json(result))
        if result.usage.total:
            self.terminal.note(spend(result), "dim")

    def _stopped(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt) and self.terminal.interactive:
            self.terminal.note("")  # past the ^C
        if result := self.latest:
            self._report(result)
            if is_durable(self.agent.store) and result.started_at is not None:
                limit = error.limit if isinstance(error, LimitExceeded) else None
                more = [f"--{limit.replace('_', '-')}", "MORE"] if limit in vars(self.args) and limit else []
                self.terminal.way_on = command(self.args, "resume", result.run_id, *more)


def _chat(driver: _Driver, files: list[Any]) -> int:
    agent, args, terminal = driver.agent, driver.args, driver.terminal
    model = agent.choose_model()[1]  # a missing key should show before the user has typed a question
    session_id = args.session or f"chat-{os.urandom(4).hex()}"
    terminal.note(
        f"Chatting with {agent.name} on {model.id}. Ctrl-C stops an answer; Ctrl-D or /exit leaves."
    )
    with closing(open_store(":memory:")) as scratch:
        if agent.store is None:
            driver.agent = agent.replace(store=scratch, provider=agent.choose_model()[0], model=model)
        spoke = False
        while (line := _read_line(terminal)) is not None:
            try:
                if line and driver.send([line, *files], session_id) == PAUSED:
                    return PAUSED  # another message would supersede the run
            except KeyboardInterrupt:
                terminal.note("Stopped.")
            except EzaiError as error:
                terminal.error(error)
            terminal.way_on = ""  # here, the next message is the way on
            if driver.latest and driver.latest.started_at is not None:
                spoke, files = True, []
    if spoke and is_durable(agent.store):
        terminal.note(f"To come back to this chat: {command(args, 'run', '--session', session_id)}", "dim")
    return 0


def _read_line(terminal: Terminal) -> str | None:
    """The user's next message, or None when they leave."""
    with suppress(ImportError):
        import readline  # noqa: F401 (importing it gives `input` editing and history)
    try:
        with redirect_stdout(terminal.out if terminal.out.isatty() else terminal.err):
            print()
            line = input("> ").strip()
    except (EOFError, KeyboardInterrupt):
        terminal.note("")
        return None
    return None if line.lower() in ("/exit", "/quit", "exit", "quit") else line


def _prompt(words: list[str], terminal: Terminal) -> str:
    typed = " ".join(word for word in words if word != "-").strip()
    if sys.stdin is None or (sys.stdin.isatty() and "-" not in words):
        return typed
    if typed and "-" not in words and not _has_input():
        terminal.note(f"warning: stdin gave nothing in {STDIN_WAIT_S} s; add - to wait for it", "yellow")
        return typed
    data = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(data) > MAX_STDIN_BYTES:
        raise UsageError(f"stdin is over the limit of {MAX_STDIN_BYTES:,} bytes")
    try:
        return f"{typed}\n\n{data.decode('utf-8-sig')}".strip()
    except UnicodeDecodeError:
        raise UsageError(
            "stdin is not UTF-8 text; convert it, or attach an image or a PDF with --file"
        ) from None


def _has_input() -> bool:
    """A pipe that our parent merely left open would otherwise hang the command."""
    try:
        return bool(select.select([sys.stdin], [], [], STDIN_WAIT_S)[0])
    except (OSError, ValueError):  # on Windows, only sockets can be waited for
        return True
