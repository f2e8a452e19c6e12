"""One job: what to ask an agent, and when. It is checked when it is made, not when it first fires."""

from __future__ import annotations

from datetime import datetime, tzinfo

from ..core.content import Content
from ..core.errors import ConfigError
from ..core.ids import to_id
from ..core.messages import Message
from .cron import Cron
from .delivery import Destination, check_destination


class Schedule:
    """`input`, `session_id` and `user_id` go to `agent.run`; `cron` and `timezone` are those of `Cron`.

    `deliver` is told how each run ended. It is a URL that gets JSON with `text`, or a function of that dict.
    """

    __slots__ = ("_cron", "cron", "deliver", "input", "name", "session_id", "timezone", "user_id")

    def __init__(
        self,
        *,
        name: str,
        cron: str,
        input: Content,
        timezone: str | tzinfo | None = None,
        session_id: str | None = None,
        user_id: str | None = None,
        deliver: Destination | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f"a schedule's name is {name!r:.80}; give some text")
        try:
            if not (input.strip() if isinstance(input, str) else input):
                raise ConfigError(f"input is {input!r:.80}; give the text to send to the agent")
            Message.user(input)  # refuses what is not content
            self._cron = Cron(cron, timezone)
            self.session_id = to_id("session_id", session_id)
            self.user_id = to_id("user_id", user_id)
            self.deliver = None if deliver is None else check_destination(deliver)
        except ConfigError as error:
            raise ConfigError(f"schedule {name!r}: {error}") from None
        self.name = name
        self.cron = cron
        self.input = input
        self.timezone = timezone

    def __repr__(self) -> str:
        return f"Schedule(name={self.name!r}, cron={self.cron!r}, timezone={str(self._cron.timezone)!r})"

    def next_after(self, moment: datetime) -> datetime:
        """The first tick later than `moment`; see `Cron.next_after`."""
        return self._cron.next_after(moment)
