"""What a tool raises to pause its run.

Like KeyboardInterrupt, these are no Exceptions. A retrying decorator or an `around_tool` that catches
everything would otherwise turn them into a failure, and the call would be made again.
"""

from __future__ import annotations

from typing import Literal

from .errors import ConfigError


class Wait(BaseException):
    """Raise this in a tool whose result comes later. The run pauses until `agent.deliver`, or `timeout_s`.

    `note` says what is under way. It is in `pending`, and the model hears it if the chat goes on meanwhile.
    """

    reason: Literal["waiting", "question"] = "waiting"

    def __init__(self, note: str = "", *, timeout_s: float | None = None) -> None:
        if timeout_s is not None and not (isinstance(timeout_s, (int, float)) and 0 <= timeout_s < 1e10):
            raise ConfigError(f"Wait takes timeout_s as a number of seconds from 0 up, not {timeout_s!r}")
        super().__init__(note)
        self.note = str(note)
        self.timeout_s = timeout_s


class Question(Wait):
    """A wait for the user's answer to `note`, which comes as `resume(results={id: answer})`."""

    reason = "question"


class InDoubt(BaseException):
    """Raise this in a tool that cannot tell whether it took effect.

    The run pauses as it does after a crash.
    """
