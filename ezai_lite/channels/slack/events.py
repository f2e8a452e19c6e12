"""What Slack sends: events as JSON, and clicks as a form. Nothing is read before its signature is checked."""

from __future__ import annotations

import hashlib
import hmac
import json
import re
import time
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from ..exchange import Rejected, Request
from .text import from_slack

MAX_SKEW_S = 300

# Any other subtype is an edit, a deletion or a notice such as "joined the channel".
_WRITTEN_BY_PEOPLE = (None, "file_share", "thread_broadcast")


class Task(NamedTuple):
    """A message, or a click, which has an `action`. Its `id` is the same each time that Slack sends it."""

    channel: str
    thread: str
    id: str
    member: str
    text: str = ""
    action: str = ""
    run_id: str = ""
    pending_id: str = ""


def verify(request: Request, secret: str) -> None:
    sent_at = request.header("X-Slack-Request-Timestamp")
    if not (re.fullmatch(r"[0-9]{1,12}", sent_at) and abs(time.time() - int(sent_at)) <= MAX_SKEW_S):
        raise Rejected(401, f"the request's time is missing, or over {MAX_SKEW_S} s from this server's clock")
    digest = hmac.new(secret.encode(), f"v0:{sent_at}:".encode() + request.body, hashlib.sha256).hexdigest()
    given = request.header("X-Slack-Signature").encode("utf-8", "replace")
    if not hmac.compare_digest(given, f"v0={digest}".encode()):
        raise Rejected(401, "the signature is wrong; check signing_secret")


def read_payload(request: Request) -> Any:
    if not request.header("Content-Type").startswith("application/x-www-form-urlencoded"):
        return request.json()
    form = parse_qs(request.body.decode())
    return json.loads(form.get("payload", ["{}"])[0])  # Slack's check of the certificate has none


def read_message(payload: Any) -> tuple[Task, bool] | None:
    """What a person wrote, and whether it was addressed to us."""
    event = payload["event"]
    if event["type"] not in ("app_mention", "message"):
        return None
    if event.get("bot_id") or event.get("subtype") not in _WRITTEN_BY_PEOPLE:
        return None
    own_id = next((each.get("user_id") for each in payload.get("authorizations", [])), None)
    member, ts = _id(event["user"]), _id(event["ts"])
    if member == own_id:
        return None
    text = from_slack(event.get("text") or "", own_id)
    for file in event.get("files", []):
        text += f"\n[The file {file.get('name')!r} was attached, but cannot be read here.]"
    task = Task(_id(event["channel"]), _id(event.get("thread_ts") or ts), ts, member, text)
    return task, event["type"] == "app_mention" or event.get("channel_type") == "im"


def button_value(thread: str, run_id: str, pending_id: str) -> str:
    return json.dumps([thread, run_id, pending_id])


def read_click(payload: Any) -> Task | None:
    action = payload["actions"][0]
    prefix, _, verb = action["action_id"].partition(":")
    if prefix != "ezai":  # the app may have other buttons
        return None
    thread, run_id, pending_id = map(str, json.loads(action["value"]))
    member = _id(payload["user"]["id"])
    id = f"{pending_id} {verb} {member} {action.get('action_ts')}"
    return Task(_id(payload["channel"]["id"]), _id(thread), id, member, "", verb, run_id, pending_id)


def _id(value: str) -> str:
    """These become parts of keys, between colons."""
    if not re.fullmatch(r"[\w.-]{1,40}", value, re.ASCII):
        raise ValueError("not one of Slack's ids")
    return value
