"""Slack on loopback. `slack_sdk` signs what it sends, and validates what it is sent."""

import json
import time
from itertools import count
from urllib.parse import parse_qsl, urlencode

import pytest

from tests.channels.served import Client
from tests.server import Server
from tests.support import wait_until

Block = pytest.importorskip("slack_sdk.models.blocks").Block
SignatureVerifier = pytest.importorskip("slack_sdk.signature").SignatureVerifier

TOKEN, SECRET = "xoxb-1-dummy", "8f742231b10e8888abcd99yyyzzz85a5"
BOT, ADA, LEE, KIM = "UBOT", "UADA", "ULEE", "UKIM"


class Slack(Server):
    """`troubles` are steps for the next posts. One that is a function gets the post as a function."""

    def __init__(self):
        super().__init__(then=self._method)
        self.messages, self.whispers, self.faults, self.troubles = [], [], [], []
        self.app = None  # the URL that events go to
        self._clock = count(1)

    def options(self, **changes):
        given = {"bot_token": TOKEN, "signing_secret": SECRET, "approvers": [LEE, KIM], "base_url": self.url}
        return {**given, **changes}

    def _method(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return {"ok": False, "error": "invalid_auth"}
        if request.path == "/conversations.replies":
            thread = dict(parse_qsl(request.body.decode()))["ts"]
            return {"ok": True, "messages": [each for each in self.messages if each["thread_ts"] == thread]}
        body = request.json
        try:
            _validate(body)
        except Exception as fault:
            self.faults.append(fault)
            return {"ok": False, "error": "invalid_blocks"}
        if request.path == "/chat.postEphemeral":
            self.whispers.append((body["user"], body["text"]))
        elif request.path == "/chat.update":
            next(each for each in self.messages if each["ts"] == body["ts"]).update(body)
        elif self.troubles:
            trouble = self.troubles.pop(0)
            return trouble(lambda: self._post(body)) if callable(trouble) else trouble
        else:
            return self._post(body)
        return {"ok": True}

    def _post(self, body):
        assert body["unfurl_links"] is body["unfurl_media"] is False
        self.messages.append({**body, "ts": self._ts()})
        return {"ok": True, "ts": self.messages[-1]["ts"]}

    def _ts(self):
        return f"1700000000.{next(self._clock):06}"

    def send(self, body, form=False, secret=SECRET, age_s=0, **headers):
        body = urlencode({"payload": json.dumps(body)}) if form else json.dumps(body)
        at = str(int(time.time() - age_s))
        headers.update(
            {
                "Content-Type": "application/x-www-form-urlencoded" if form else "application/json",
                "X-Slack-Request-Timestamp": at,
                "X-Slack-Signature": SignatureVerifier(secret).generate_signature(timestamp=at, body=body),
            }
        )
        with Client(self.app) as client:
            return client.post("/slack/events", data=body, headers=headers)

    def event(self, text, thread=None, **fields):
        """A mention, or in a thread a plain reply."""
        event = {"type": "message", "user": ADA, "channel": "C1", "ts": self._ts(), "text": text}
        event.update({"thread_ts": thread} if thread else {"type": "app_mention", "text": f"<@{BOT}> {text}"})
        return {"type": "event_callback", "authorizations": [{"user_id": BOT}], "event": {**event, **fields}}

    def write(self, text, thread=None, **fields):
        body = self.event(text, thread, **fields)
        assert self.send(body).status_code == 200
        return body["event"]["ts"]

    def click(self, button, member, **options):
        payload = {"type": "block_actions", "user": {"id": member}, "channel": {"id": "C1"}}
        return self.send({**payload, "actions": [{**button, "action_ts": self._ts()}]}, form=True, **options)

    def texts(self, at_least=0):
        wait_until(lambda: len(self.messages) >= at_least or self.faults)
        assert not self.faults
        return [message["text"] for message in self.messages]

    def buttons(self):
        """The live ones by label, once there are any."""

        def live():
            blocks = [block for message in self.messages for block in message["blocks"]]
            return {
                each["text"]["text"]: each for b in blocks if b["type"] == "actions" for each in b["elements"]
            }

        return wait_until(live)


def _validate(body):
    assert 0 < len(body["text"]) <= 4000 and body["parse"] == "none" and "link_names" not in body
    for block in body.get("blocks", []):
        Block.parse(block).to_dict()
        for text in [block.get("text"), *block.get("elements", [])]:
            assert not text or text["type"] != "mrkdwn" or text["verbatim"] is True
        actions = [each["action_id"] for each in block.get("elements", []) if "action_id" in each]
        assert len(actions) == len(set(actions))
