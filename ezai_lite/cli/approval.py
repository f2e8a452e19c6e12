"""Asking the person at the terminal to decide a paused run's calls, and to answer its questions."""

from __future__ import annotations

import getpass
import json
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TextIO

from .arguments import UsageError, command
from .calls import show_call
from .directory import team_of
from .keyboard import ask, open_keyboard
from .stored import GET_A_STORE, is_durable
from .terminal import Terminal, brief

if TYPE_CHECKING:
    from ..agent import Agent
    from ..journal.calls import Pending
    from ..journal.result import Result
    from ..store.store import Store

_CHOICES = {
    "yes": "[y]es",
    "no": "[n]o (and why)",
    "edit": "[e]dit",
    "took": "[t]ook effect already",
    "later": "[l]ater",
    "always": "[a]lways in this chat",
}
_TAKE_MORE = ("no", "edit")  # "yes but only half" is not a yes
_DID_RUN = "A person confirmed that this call took effect. What it returned was lost."


class Approver:
    """In a chat, it also offers to approve a tool for the rest of that chat."""

    def __init__(self, agent: Agent, terminal: Terminal, *, in_chat: bool = False) -> None:
        self._agent = agent
        self._terminal = terminal
        self._in_chat = in_chat
        self._always: set[tuple[str, str]] = set()  # an agent and its tool; another's namesake is not covered

    def decide(self, pending: list[Pending]) -> dict[str, Any]:
        """Show the calls, and return the decisions as `resume` takes them.

        There are none if one is put off, or if nobody is there to ask. A wait is only shown.
        """
        askers = {"approval": self._approve, "in_doubt": self._settle, "question": self._answer}
        verdicts: dict[str, Any] = {}
        with open_keyboard(self._terminal) as keyboard:
            for item in pending:
                if keyboard is None or item.reason not in askers:
                    show_call(item, self._terminal)
                    continue
                verdict, detail = askers[item.reason](item, keyboard)
                if verdict == "later":
                    return {}
                verdicts.setdefault(verdict, {})[item.id] = detail
        if "retry" in verdicts:
            verdicts["retry"] = list(verdicts["retry"])
        approved = verdicts.get("approve", {})
        if approved and all(approved.get(item.id, item.args) == item.args for item in pending):
            verdicts["approve"] = list(approved)  # so that no change of arguments is recorded
        return verdicts

    def _approve(self, item: Pending, keyboard: TextIO) -> tuple[str, Any]:
        if (item.agent, item.name) in self._always:
            self._terminal.note(f"  {brief(item.name)} is approved for this chat", "dim")
            return "approve", item.args
        args = item.args
        while True:
            show_call(item._replace(args=args), self._terminal)
            words = ["yes", "no", "edit", "later"]
            if self._in_chat:
                words.append("always")
            word, rest = self._choose("Approve?", words, keyboard)
            if word != "edit":
                break
            args = self._edit(item, args, rest, keyboard)
        if word == "later":
            return "later", None
        if word == "no":
            return "deny", rest
        if word == "always":
            self._always.add((item.agent, item.name))
        return "approve", args

    def _edit(self, item: Pending, args: dict[str, Any], typed: str, keyboard: TextIO) -> dict[str, Any]:
        change = typed or ask("Change which argument? NAME=VALUE: ", keyboard, self._terminal)
        if change:
            try:
                return self._fitting(item, with_changes(args, [change]))
            except UsageError as error:
                self._terminal.error(error)
        return args

    def _fitting(self, item: Pending, args: dict[str, Any]) -> dict[str, Any]:
        """`resume` has the last word, but it would speak only after a yes, and drop the other changes too."""
        owners = [each for each in team_of(self._agent) if each.name == item.agent]
        if len(owners) == 1 and (tool := owners[0].toolbox.get(item.name)):
            try:
                tool.bind(args)
            except Exception as error:  # a dataclass's own checks may raise anything
                raise UsageError(f"that change does not fit {item.name}, and is not made: {error}") from None
        return args

    def _settle(self, item: Pending, keyboard: TextIO) -> tuple[str, Any]:
        """A call that may have run already is asked about each time, whatever was said of its tool."""
        show_call(item, self._terminal)
        word, rest = self._choose("Retry?", ["yes", "no", "took", "later"], keyboard)
        if word == "took":
            outcome = ask("Its result, for the model (or only Enter): ", keyboard, self._terminal)
            return "later" if outcome is None else "results", outcome or _DID_RUN
        return {"yes": "retry", "no": "deny", "later": "later"}[word], rest

    def _answer(self, item: Pending, keyboard: TextIO) -> tuple[str, Any]:
        show_call(item, self._terminal)
        answer = ask("Your answer (or only Enter, for later): ", keyboard, self._terminal)
        return "results" if answer else "later", answer

    def _choose(self, question: str, words: list[str], keyboard: TextIO) -> tuple[str, str]:
        """One of `words`, and what was typed after it. Ctrl-C and Ctrl-D mean later."""
        question = f"{question} {', '.join(_CHOICES[word] for word in words)}: "
        while (line := ask(question, keyboard, self._terminal)) is not None:
            typed, rest = [*line.split(None, 1), "", ""][:2]
            typed, _, joined = typed.partition(",")  # as in "no,too soon"
            rest = f"{joined} {rest}".strip()
            for word in words:
                if typed.lower() in (word, word[0]) and (word in _TAKE_MORE or not rest):
                    return word, rest
            letters = ", ".join(word[0] for word in words)
            self._terminal.note(
                f"That is none of the choices. Type one of {letters}; a yes takes no more words."
            )
        return "later", ""


def with_changes(args: dict[str, Any], changes: Iterable[str]) -> dict[str, Any]:
    """A call's arguments after each `NAME=VALUE`. The tool checks them before the decision is stored."""
    changed = dict(args)
    for change in changes:
        name, equals, text = (part.strip() for part in change.partition("="))
        if not (name and equals):
            names = f"; the call has {', '.join(args)}" if args else ""
            raise UsageError(f"write a change as NAME=VALUE, not {change!r:.80}{names}")
        changed[name] = text
        # An order's number must not turn from text into a number. Quotes let a text have \n in it.
        if not isinstance(args.get(name), str) or text.startswith('"'):
            with suppress(ValueError, RecursionError):
                changed[name] = json.loads(text)
    return changed


def decider(args: Namespace) -> str | None:
    """Who a decision is recorded as coming from."""
    if args.by is not None:
        return str(args.by)
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):  # a container's user may have no name
        return None


def explain_pause(result: Result, store: Store | None, args: Namespace, terminal: Terminal) -> None:
    """Give the command that goes on with the run later."""
    from ..schedules.delivery import resume_flags

    if not is_durable(store):
        terminal.note(f"The run is paused, and without a store it cannot be resumed; {GET_A_STORE}.", "red")
        return
    flags = [word for item in result.pending if item.reason != "waiting" for word in resume_flags(item)]
    if flags:
        terminal.note("The run is paused. To go on (or with --deny ID to refuse a call):")
    else:
        terminal.note("The run goes on when its result is delivered. To give that yourself:")
        flags = [word for item in result.pending for word in resume_flags(item)]
    terminal.note(f"  {command(args, 'resume', result.run_id, *flags)}")
    if any(item.reason == "in_doubt" for item in result.pending):
        terminal.note("If a call did run, write --result ID TEXT in place of --retry ID.")
