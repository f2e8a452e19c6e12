"""One server for as long as it is connected: its link is opened, replaced and closed here.

A request is sent again only when the server provably did not act on it. Every failure leaves this module
with the server's name, the end of its stderr, and no secret.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Union

from ..core.content import File
from ..core.errors import Cancelled, LimitExceeded, MCPError, ToolError
from ..core.log import log
from ..core.stop import POLL_S, Flag, Stop
from .config import SHOWN_CHARS, Http, OAuth, Stdio
from .credentials import Credentials
from .headers import call_headers
from .http import HttpLink
from .listing import Listing, list_tools
from .protocol import HEADER_MISMATCH, LEGACY, MODERN, UNKNOWN_VERSION, Expired, Json, Link, Rejected, Unsent
from .results import read_result
from .session import ask, negotiate, next_round
from .stdio import StdioLink

if TYPE_CHECKING:
    from .sse import SseLink

    AnyLink = Union[StdioLink, HttpLink, SseLink]

PROBE_S = 3.0
MAX_TIMEOUTS = 3
MAX_ROUNDS = 20
FIRST_PAUSE_S = 0.05
MAX_PAUSE_S = 0.25

MAY_HAVE_RUN = ". The call may have run: check its effect before you repeat it"


class CallFailed(MCPError, ToolError):
    """The model reads this text, and the run goes on."""


class _Died(MCPError):
    """The link ended while it was being opened."""


class Client:
    def __init__(self, server: Stdio | Http) -> None:
        self.server = server
        self.version: str | None = None
        self.closed = False
        self._link: AnyLink | None = None
        self._lock = threading.Lock()
        self._credentials: Credentials | None = None
        self._uses_sse = isinstance(server, Http) and server.transport == "sse"
        self._claims_tools = True
        self._timed_out: StdioLink | SseLink | None = None  # a link that may be hung
        self._silent_s = 0.0  # how long it has been asked since, in vain
        self._timeouts = 0  # in a row, after each of which it still answered

    def connect(self) -> Listing:
        """Open the link and list the tools."""
        with self._attempt("connect_timeout_s", Stop()) as stop:
            link, listing = self._open(stop), Listing([], [])
            if self._claims_tools:
                listing = self._list(link, stop)
            else:  # some have tools all the same, and the others answer in any way or not at all
                with suppress(Rejected, Expired, LimitExceeded):
                    listing = self._list(link, stop.within(self.server.connect_timeout_s / 2))
        if not listing.names:
            self.warn("has no tools")
        return listing

    def warn(self, what: str) -> None:
        log.warning("%s", self.server.describe(what))

    def call(self, tool: Json, args: Json, caller: Stop) -> list[str | File]:
        if self._timed_out:
            with self._attempt("connect_timeout_s", caller, CallFailed) as stop:
                self._end_if_hung(stop)
        for may_renew in (True, False):
            with self._attempt("connect_timeout_s", caller, CallFailed) as stop:
                link = self._open(stop)
            with self._attempt("timeout_s", caller, CallFailed, MAY_HAVE_RUN) as stop:
                try:
                    result = self._call(link, tool, args, stop)
                    self._timeouts = 0
                    parts = read_result(result)
                    break
                except LimitExceeded:
                    if not isinstance(link, HttpLink):  # there, each request has a connection of its own
                        self._timed_out = link
                    raise
                except Expired:
                    if not may_renew:
                        raise
        if result.get("isError"):
            words = "\n".join(part for part in parts if isinstance(part, str))
            raise ToolError(self.server.mask(words) or "the tool failed and gave no reason")
        return parts

    def abandon(self) -> None:
        """Make whoever waits for this server stop, without waiting for them."""
        self.closed = True

    def close(self) -> None:
        self.abandon()  # or whoever holds the lock would keep it
        with self._lock:
            if self._link:
                self._link.close()

    def disown(self) -> None:
        """In a forked child: the next call opens a link of the child's own."""
        self._lock = threading.Lock()
        if self._link:
            self._link.disown()
        self._link = self._credentials = None

    @contextmanager
    def _alone(self, stop: Stop) -> Iterator[None]:
        while not self._lock.acquire(timeout=POLL_S):
            stop.check()
        try:
            stop.check()
            yield
        finally:
            self._lock.release()

    def _open(self, stop: Stop) -> AnyLink:
        with self._alone(stop):
            if self._link and self._link.alive:
                return self._link
            if self._link:
                self.warn("had gone away; connecting again")
            known = self.version if self.version in LEGACY else None
            return self._dial(self.server.protocol or known, stop)

    def _end_if_hung(self, stop: Stop) -> None:
        with self._alone(stop):
            link = self._timed_out
            if link and link is self._link and link.alive and self._is_hung(link, stop):
                self.warn("has stopped answering, and is ended")
                link.kill()
            self._timed_out, self._silent_s = None, 0.0

    def _is_hung(self, link: StdioLink | SseLink, stop: Stop) -> bool:
        """After a timeout, tell a slow tool from a hung server. A restart loses whatever the server holds."""
        # Listing tools is the one request that this server is known to answer. It may be stuck behind
        # another caller's work, which has a limit of its own and must not be killed before that.
        while True:
            was_busy, began = link.busy, time.monotonic()
            try:
                with suppress(Rejected):
                    ask(link, "tools/list", {}, stop.within(self._probe_s() - self._silent_s))
                break
            except (LimitExceeded, MCPError):
                if not was_busy:  # added up, or callers with short deadlines would never reach a verdict
                    self._silent_s += time.monotonic() - began
                stop.check()
                if not (was_busy and link.alive):
                    return True
        self._timeouts += 1
        return self._timeouts >= MAX_TIMEOUTS and not link.busy  # it talks, but its tools are stuck

    def _probe_s(self) -> float:
        return min(PROBE_S, self.server.connect_timeout_s / 2)

    def _dial(self, version: str | None, stop: Stop) -> AnyLink:
        if self._link:
            self._link.close()
        self.version, self._timeouts = None, 0  # if this fails, the next attempt assumes nothing
        if isinstance(self.server, Http):
            return self._dial_http(self.server, version, stop)
        link = StdioLink(self.server)
        try:
            return self._greet(link, version, None if version else self._probe_s(), stop)
        except _Died:
            if version:
                raise
        return self._dial(LEGACY[0], stop)  # some old servers crash on a method that they do not know

    def _dial_http(self, server: Http, version: str | None, stop: Stop) -> AnyLink:
        credentials = self._credentials = self._credentials or Credentials(server)
        refused = None
        if not self._uses_sse:
            may_wait_for_a_person = isinstance(server.auth, OAuth) and server.auth.browser
            probe_s = None if version or may_wait_for_a_person else server.connect_timeout_s / 2
            try:
                return self._greet(HttpLink(server, credentials), version, probe_s, stop)
            except Rejected as error:
                if server.transport or error.status not in (400, 404, 405) or error.code == UNKNOWN_VERSION:
                    raise
                refused = error
        from .sse import SseLink

        try:
            link = SseLink(server, credentials, stop)
        except (Rejected, LimitExceeded) as error:
            raise refused or error from None  # it is not of the older kind either
        self._uses_sse = True
        return self._greet(link, version or LEGACY[0], None, stop)

    def _greet(self, link: AnyLink, version: str | None, probe_s: float | None, stop: Stop) -> AnyLink:
        self._link = link
        try:
            self._claims_tools = negotiate(link, self.server.protocol, version, probe_s, stop)
        except BaseException as error:
            died = isinstance(error, MCPError) and not link.alive
            link.close()
            if died:
                raise _Died(str(error)) from None
            raise
        self.version = link.version
        return link

    def _list(self, link: Link, stop: Stop) -> Listing:
        return list_tools(link, _mirrors(link), self.warn, stop)

    def _call(self, link: Link, tool: Json, args: Json, stop: Stop) -> Json:
        state: Json = {}
        for done in range(MAX_ROUNDS):
            try:
                result = self._round(link, tool, {"name": tool["name"], "arguments": args, **state}, stop)
            except Unsent as error:  # true of this round, but an earlier one may have done work
                raise (MCPError(str(error)) if done else error) from None
            if result.get("resultType") != "input_required":
                return result
            state = next_round(result)
            stop.sleep(min(FIRST_PAUSE_S * 2**done, MAX_PAUSE_S))  # the server may be waiting for something
        raise MCPError(f"had not finished after the limit of {MAX_ROUNDS} rounds")

    def _round(self, link: Link, tool: Json, params: Json, stop: Stop) -> Json:
        """One request. It is repeated only if it lacked headers that the server's list now asks for."""
        headers = call_headers(tool, params["arguments"]) if _mirrors(link) else {}
        try:
            return ask(link, "tools/call", params, stop, headers)
        except Rejected as error:
            if error.code != HEADER_MISMATCH or error.status >= 500 or not headers:
                raise
            listed = self._list(link, stop).tools
            tool.update(next((each for each in listed if each["name"] == tool["name"]), {}))
            if (wanted := call_headers(tool, params["arguments"])) == headers:
                raise
        return ask(link, "tools/call", params, stop, wanted)

    @contextmanager
    def _attempt(
        self, limit: str, caller: Stop, failure: type[MCPError] = MCPError, doubt: str = ""
    ) -> Iterator[Stop]:
        """Bound some work by the named limit, the caller and `close`, and put its failure in our words."""
        seconds = getattr(self.server, limit)
        try:
            yield Stop(caller.deadline, _Either(caller, self)).within(seconds)
        except (MCPError, LimitExceeded, Cancelled) as error:
            caller.check()
            doubt = "" if isinstance(error, Unsent) else doubt
            what = f"did not answer within {limit}={seconds:g}" if isinstance(error, LimitExceeded) else error
            raise failure(self._describe("was closed" if self.closed else str(what), doubt)) from None

    def _describe(self, what: str, doubt: str = "") -> str:
        text = self.server.describe(what) + doubt
        output = self._link.log.decode(errors="replace") if isinstance(self._link, StdioLink) else ""
        tail = self.server.clean(self.server.mask(output)[-SHOWN_CHARS:])
        return f"{text}\nThe end of its stderr:\n{tail}" if tail else text


class _Either:
    def __init__(self, caller: Flag, client: Client) -> None:
        self._caller = caller
        self._client = client

    def is_set(self) -> bool:
        return self._client.closed or self._caller.is_set()


def _mirrors(link: Link) -> bool:
    return isinstance(link, HttpLink) and link.version in MODERN
