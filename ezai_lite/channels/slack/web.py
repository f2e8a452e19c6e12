"""Slack's Web API. The token goes to its address alone, and into no message."""

from __future__ import annotations

import threading
from typing import Any

import requests

from ...core.errors import EzaiError

Json = dict[str, Any]

TIMEOUT_S = 10
_TRIES = 5  # while Slack answers 429
_MAX_WAIT_S = 900

# Errors that neither time nor a change to the app's settings will cure.
_FINAL = {
    "cannot_reply_to_message",
    "cant_update_message",
    "channel_not_found",
    "edit_window_closed",
    "invalid_arguments",
    "invalid_blocks",
    "invalid_blocks_format",
    "is_archived",
    "message_not_found",
    "msg_blocks_too_long",
    "msg_too_long",
    "restricted_action_non_threadable_channel",
    "restricted_action_read_only_channel",
    "restricted_action_thread_locked",
    "thread_not_found",
}
# Slack's own troubles, which it reports with the status 200.
_PASSING = {"fatal_error", "internal_error", "ratelimited", "request_timeout", "service_unavailable"}
_REMEDIES = {
    "invalid_auth": "; check bot_token",
    "missing_scope": "; give the app the scopes of the manual's manifest, and install it again",
    "not_in_channel": "; invite the app to the channel",
}


class SlackError(EzaiError):
    """`code` is Slack's own word for a refusal, or `None` if it gave no answer that we could read."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.is_final = code in _FINAL
        self.is_passing = code is None or code in _PASSING


class WebApi:
    def __init__(self, base_url: str, token: str, stop: threading.Event) -> None:
        self._base_url = base_url
        self._token = token
        self._stop = stop

    def write(self, method: str, **arguments: Any) -> Json:
        return self._call(method, json=arguments)

    def read(self, method: str, **arguments: Any) -> Json:
        return self._call(method, data=arguments)  # the methods that read take no JSON

    def _call(self, method: str, **body: Any) -> Json:
        for _ in range(_TRIES):
            reply = self._send(method, body)
            if reply.status_code != 429:
                break
            asked = reply.headers.get("Retry-After", "")
            if self._stop.wait(min(float(asked), _MAX_WAIT_S) if asked.isdecimal() else 1):
                break
        try:
            answer = reply.json()
        except ValueError:
            answer = None
        if reply.status_code == 429 or reply.status_code >= 500 or not isinstance(answer, dict):
            raise SlackError(f"Slack answered {method} with status {reply.status_code}")
        if not answer.get("ok"):
            code = str(answer.get("error")).replace(self._token, "[token]")[:80]
            raise SlackError(f"Slack refused {method}: {code!r}{_REMEDIES.get(code, '')}", code)
        return answer

    def _send(self, method: str, body: Json) -> requests.Response:
        url = f"{self._base_url}/{method}"
        try:
            return requests.post(url, auth=self._sign, timeout=TIMEOUT_S, allow_redirects=False, **body)
        except OSError as error:  # its words may hold a proxy's password
            raise SlackError(f"Slack did not answer {method} ({type(error).__name__})") from None

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """As `auth=`, since a .netrc file would replace a plain header."""
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request
