"""A conversation at the terminal, a line to a message."""

from __future__ import annotations

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing, redirect_stdout, suppress

from ..agent import Agent
from ..core.content import Part
from ..core.errors import ConfigError, EzaiError
from ..core.spelling import did_you_mean
from ..store.store import Store
from .arguments import PAUSED, command
from .driver import Driver
from .inputs import attach
from .sessions import last_run, new_session
from .stored import is_durable
from .terminal import Terminal, brief
from .watching import spend

_HELP = """\
/file PATH  attach an image, a PDF or a text file to your next message
/cost       what this conversation has cost
/new        start another conversation
/exit       leave; so does Ctrl-D
Ctrl-C stops an answer."""
_LEAVE = ("/exit", "/quit", "exit", "quit")


def chat(agent: Agent, args: Namespace, terminal: Terminal, session_id: str | None, files: list[Part]) -> int:
    """Chat until the user leaves. `session_id` is a conversation to go on with."""
    from ..store.sqlite import SQLiteStore

    provider, model = agent.choose_model()  # a missing key should show before the user has typed a question
    terminal.note(f"Chatting with {agent.name} on {model.id}. /help lists the commands; Ctrl-D leaves.")
    with closing(SQLiteStore(":memory:")) as scratch:
        store = agent.store or scratch
        if agent.store is None:
            agent = agent.replace(store=scratch, provider=provider, model=model)
        return _Chat(agent, store, args, terminal, session_id, files).talk()


class _Chat:
    def __init__(
        self,
        agent: Agent,
        store: Store,
        args: Namespace,
        terminal: Terminal,
        session_id: str | None,
        files: list[Part],
    ) -> None:
        self.agent, self.store, self.args, self.terminal = agent, store, args, terminal
        self.reopened = session_id is not None
        self.commands: dict[str, Callable[[str], None]] = {
            "/help": lambda _: terminal.note(_HELP),
            "/file": self.attach,
            "/cost": self.show_cost,
            "/new": self.start_over,
        }
        self.begin(session_id or new_session(), files)

    def begin(self, session_id: str, files: list[Part]) -> None:
        self.session_id = session_id
        self.files = files  # for the next message
        self.has_runs = False
        # A new one, since what was approved "always" is so for one conversation.
        self.driver = Driver(self.agent, self.args, self.terminal, self.args.user, in_chat=True)

    def talk(self) -> int:
        if self.reopened and self.attempt(self.catch_up) == PAUSED and self.awaits_a_person():
            return PAUSED
        while (line := self.read_line()) is not None:
            if line and self.attempt(lambda: self.handle(line)) == PAUSED and self.awaits_a_person():
                return PAUSED
        self.say_how_to_return()
        return 0

    def awaits_a_person(self) -> bool:
        """A decision that is put off ends the chat, as another message would drop it. A wait outlives one."""
        latest = self.driver.latest
        return latest is None or any(item.reason != "waiting" for item in latest.pending)

    def attempt(self, action: Callable[[], int]) -> int:
        """The chat outlives a run that fails or is stopped."""
        try:
            return action()
        except KeyboardInterrupt:
            self.terminal.note("Stopped.")
        except EzaiError as error:
            self.terminal.error(error)
        self.terminal.suggest_next("")  # here, the next message is the way on
        return 0

    def catch_up(self) -> int:
        """Show where the conversation stands, and ask about a run that waits."""
        last = last_run(self.store, self.session_id, self.args.user)
        if last is None:
            return 0
        self.has_runs = True
        self.terminal.note(f"You last said: {brief(last.input)}", "dim")
        if last.status == "paused":
            return self.driver.resume(last, {})
        if last.status == "done":
            self.terminal.note(f"The answer: {brief(last.text)}", "dim")
        else:
            self.terminal.note(
                f"That run did not finish: {brief(last.error or 'it is running, or was killed')}", "dim"
            )
        return 0

    def handle(self, line: str) -> int:
        word, _, rest = line.partition(" ")
        if action := self.commands.get(word.lower()):
            action(rest.strip())
            return 0
        if re.fullmatch(r"/[a-zA-Z?]*", word):  # "/etc/hosts is empty" and "/tmp is full" are messages
            advice = did_you_mean(word, [*self.commands, "/exit"])
            if not rest or (advice and not os.path.exists(word)):
                raise ConfigError(f"there is no command {word:.80}; {advice or '/help lists them'}")
        try:
            return self.driver.send([line, *self.files], self.session_id)
        finally:
            if self.driver.latest and self.driver.latest.started_at is not None:
                self.has_runs, self.files = True, []

    def attach(self, typed: str) -> None:
        if not typed:
            raise ConfigError("give the file's path, as in /file notes.txt")
        paths = [typed]
        if not os.path.exists(os.path.expanduser(typed)):
            with suppress(ValueError):  # a file that is dragged in comes quoted or escaped
                paths = [path.strip('"') for path in shlex.split(typed, posix=os.name != "nt")]
        self.files += [part for path in paths for part in attach(path)]
        self.terminal.note(f"{', '.join(paths)} will go with your next message.", "dim")

    def show_cost(self, _: str) -> None:
        runs = self.store.runs(user_id=self.args.user, session_id=self.session_id) if self.has_runs else []
        self.terminal.note(f"This conversation: {spend(*runs)}")

    def start_over(self, rest: str) -> None:
        if rest:
            raise ConfigError("/new takes nothing after it; send your message on the next line")
        self.say_how_to_return()
        self.begin(new_session(), [])
        self.terminal.note("This is a new conversation.")

    def say_how_to_return(self) -> None:
        if self.has_runs and is_durable(self.store):
            words = command(self.args, "run", "--session", self.session_id)
            self.terminal.note(f"To come back to this chat: {words}", "dim")

    def read_line(self) -> str | None:
        """The user's next line, or None when they leave."""
        terminal = self.terminal
        with suppress(ImportError):
            import readline  # noqa: F401 (importing it gives `input` editing and history)
        try:
            with redirect_stdout(terminal.out if terminal.out.isatty() else terminal.err):
                print()
                line = input("> ").strip()
        except (EOFError, KeyboardInterrupt):
            terminal.note("")
            return None
        return None if line.lower() in _LEAVE else line
