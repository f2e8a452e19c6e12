"""Telling a thread how its runs stand, whoever moved them. Each message has a key, and is posted once."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from .events import button_value
from .text import as_code, escape, from_markdown, pieces
from .threads import Prompt, Thread
from .web import Json, SlackError, WebApi

if TYPE_CHECKING:
    from ...journal.calls import Pending
    from ...journal.result import Result

log = logging.getLogger(__name__)

FAILED = "Something went wrong, and I could not finish. The server's log says why."

# For each reason that needs an approver: what to say, and each button's action and label.
BUTTONS = {
    "approval": ("needs approval", {"approve": "Approve", "deny": "Deny"}),
    "in_doubt": (
        "was interrupted, and may or may not have run",
        {"retry": "Run it again", "ran": "It ran", "deny": "Leave it"},
    ),
}
_STYLES = {"approve": "primary", "deny": "danger"}
_VERDICTS = {"approve": "Approved", "deny": "Denied", "retry": "Run again", "results": "Settled"}
_STOPS = {"limit": "I reached a limit before I could finish.", "cancelled": "This was cancelled."}


class Posts:
    def __init__(self, api: WebApi, thread: Thread, approvers: Collection[str]) -> None:
        self._api = api
        self._thread = thread
        self._approvers = approvers

    def report(self, result: Result) -> None:
        key = f"{result.run_id} {result.stop_reason or result.status}"
        if result.status == "done":
            self.say(key, from_markdown(_answer(result)))
        elif result.status == "failed":
            self.say(key, FAILED)
        elif result.stop_reason in _STOPS:
            self.say(key, _STOPS[result.stop_reason])
        for item in result.pending:
            if item.reason in BUTTONS:
                self._ask_approvers(result, item)
            else:
                self.say(item.id, from_markdown(item.note.strip() or f"I am waiting for {item.name}."))

    def _ask_approvers(self, result: Result, item: Pending) -> None:
        words, labels = BUTTONS[item.reason]
        text = f"`{escape(item.name)}` {words}.\n{as_code(item.args)}"
        if not self._approvers:
            where = f"Nobody may decide in Slack, so this waits for the operator: run `{result.run_id}`."
            self.say(item.id, f"{text}\n{where}")
            return
        *earlier, last = pieces(text)  # all of it is shown, and the buttons come at its end
        for number, piece in enumerate(earlier):
            self.say(f"{item.id} part {number}", piece)
        if self._thread.knows(f"posted {item.id}"):
            return
        value = button_value(self._thread.ts, result.run_id, item.id)
        buttons = [_button(action, label, value) for action, label in labels.items()]
        ts = self._post(item.id, last, [{"type": "actions", "elements": buttons}])
        self._thread.open_prompt(f"posted {item.id}", Prompt(result.run_id, item.id, ts, last))

    def remove_buttons(self, prompt: Prompt, result: Result | None) -> None:
        """Put in their place who decided, and how."""
        outcome = "No longer open"
        for decision in result.decisions if result else []:
            if decision.id == prompt.pending_id:
                outcome = _VERDICTS.get(decision.verdict, "Settled")
                if decision.args is not None:
                    outcome += " with other arguments"
                if decision.by in self._approvers:
                    outcome += f" by <@{decision.by}>"
                elif decision.by:
                    outcome += f" by {escape(decision.by[:100])}"
        blocks = [_section(prompt.text), {"type": "context", "elements": [_markup(f"{outcome}.")]}]
        self._write("chat.update", ts=prompt.ts, text=f"{prompt.text}\n{outcome}.", blocks=blocks)
        self._thread.close_prompt(prompt)

    def say(self, key: str, markup: str) -> None:
        for number, piece in enumerate(pieces(markup)):
            part = f"{key} part {number}" if number else key
            if not self._thread.knows(f"posted {part}"):
                self._post(part, piece)
                self._thread.note(f"posted {part}")

    def whisper(self, member: str, text: str) -> None:
        """A hint that only one person sees. It is not worth a second try."""
        try:
            self._write("chat.postEphemeral", thread_ts=self._thread.ts, user=member, text=text)
        except SlackError as error:
            log.warning("%s", error)

    def _post(self, key: str, markup: str, more_blocks: Sequence[Json] = ()) -> str:
        """Return the message's `ts`. An earlier try may have arrived although we never heard so."""
        block_id = hashlib.sha256(key.encode()).hexdigest()[:32]
        if self._thread.knows(f"sending {key}") and (ts := self._find(block_id)):
            return ts
        self._thread.note(f"sending {key}")
        posted = self._write(
            "chat.postMessage",
            thread_ts=self._thread.ts,
            text=markup,
            blocks=[{**_section(markup), "block_id": block_id}, *more_blocks],
            unfurl_links=False,  # to fetch a preview would send out whatever a model put in the address
            unfurl_media=False,
        )
        return str(posted.get("ts", ""))

    def _find(self, block_id: str) -> str | None:
        where = {"channel": self._thread.channel, "ts": self._thread.ts, "limit": 200}
        while True:
            try:
                page = self._api.read("conversations.replies", **where)
            except SlackError as error:
                if error.is_passing:
                    raise
                return None  # we may not look, and twice is better than never
            for message in page.get("messages", []):
                if any(block.get("block_id") == block_id for block in message.get("blocks", [])):
                    return str(message["ts"])
            where["cursor"] = page.get("response_metadata", {}).get("next_cursor")
            if not where["cursor"]:
                return None

    def _write(self, method: str, **arguments: object) -> Json:
        """What Slack will never take is given up, so that it does not hold up the thread."""
        try:
            return self._api.write(method, channel=self._thread.channel, parse="none", **arguments)
        except SlackError as error:
            if not error.is_final:
                raise
            log.error("%s; the message to %s is lost", error, self._thread.session_id)
            return {}


def _answer(result: Result) -> str:
    text = result.text.strip() or "I am done, and have nothing to add."
    if sources := {citation.url: None for citation in result.citations if citation.url not in text}:
        text += "\n\nSources:\n" + "\n".join(sources)
    return text


def _markup(text: str) -> Json:
    return {"type": "mrkdwn", "text": text, "verbatim": True}  # or else a bare @channel would notify


def _section(text: str) -> Json:
    return {"type": "section", "text": _markup(text), "expand": True}


def _button(action: str, label: str, value: str) -> Json:
    text = {"type": "plain_text", "text": label}
    button = {"type": "button", "action_id": f"ezai:{action}", "text": text, "value": value}
    if action in _STYLES:
        button["style"] = _STYLES[action]
    return button
