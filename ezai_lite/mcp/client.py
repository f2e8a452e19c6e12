"""One server for as long as it is connected: its link is opened, replaced and closed here.

A request is sent again only when the server provably did not act on it. Every failure leaves this module
with the server's name, the end of its stderr, and no secret.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.content import File
from ..core.errors import Cancelled, LimitExceeded, MCPError, ToolError
from ..core.log import log
from ..core.stop import POLL_S, Flag, Stop
from .config import Http, Stdio
from .headers import call_headers, mirrored
from .http import HttpLink
from .protocol import HEADER_MISMATCH, LEGACY, MODERN, Expired, Json, Link, Rejected, Unsent
from .results import read_result
from .session import ask, negotiate, next_round
from .stdio import StdioLink

PROBE_S = 3.0
MAX_PAGES = 1_000
MAX_TOOLS = 10_000
MAX_ROUNDS = 20
FIRST_PAUSE_S = 0.05
MAX_PAUSE_S = 0.25
SHOWN_CHARS = 2_000

MAY_HAVE_RUN = ". The call may have run: check its effect before you repeat it"


class CallFailed(MCPError, ToolError):
    """The model reads this text, and the run goes on."""


class Client:
    def __init__(self, server: Stdio | Http) -> None:
        self.server = server
        self.version: str | None = None
        self.closed = False
        self._link: Link | None = None
        self._lock = threading.Lock()

    def connect(self) -> list[Json]:
        """Open the link and list the tools that can be called."""
        with self._attempt("connect_timeout_s", Stop()) as stop:
            return self._list(self._open(stop), stop)

    def call(self, tool: Json, args: Json, caller: Stop) -> list[str | File]:
        for may_renew in (True, False):
            with self._attempt("connect_timeout_s", caller, CallFailed) as stop:
                link = self._open(stop)
            with self._attempt("timeout_s", caller, CallFailed, MAY_HAVE_RUN) as stop:
                try:
                    result = self._call(link, tool, args, stop)
                    parts = read_result(result)
                    break
                except Expired:
                    if not may_renew:
                        raise
        if result.get("isError"):
            words = "\n".join(part for part in parts if isinstance(part, str))
            raise ToolError(self.server.mask(words) or "the tool failed and gave no reason")
        return parts

    def close(self) -> None:
        self.closed = True  # this also stops whoever holds the lock
        with self._lock:
            if self._link:
                self._link.close()

    def disown(self) -> None:
        """In a forked child: the next call opens a link of the child's own."""
        self._lock = threading.Lock()
        if self._link:
            self._link.disown()
        self._link = None

    def _open(self, stop: Stop) -> Link:
        while not self._lock.acquire(timeout=POLL_S):
            stop.check()
        try:
            stop.check()
            if self._link and self._link.alive:
                return self._link
            if self._link:
                log.warning("MCP server %r had gone away; connecting again", self.server.name)
            return self._dial(
                self.server.protocol or (self.version if self.version in LEGACY else None), stop
            )
        finally:
            self._lock.release()

    def _dial(self, version: str | None, stop: Stop) -> Link:
        if self._link:
            self._link.close()
        server, self.version = self.server, None  # if this fails, the next attempt assumes nothing
        link = self._link = StdioLink(server) if isinstance(server, Stdio) else HttpLink(server)
        probing = isinstance(server, Stdio) and version is None
        probe_s = min(PROBE_S, server.connect_timeout_s / 2) if probing else None
        try:
            negotiate(link, server.protocol, version, probe_s, stop)
        except BaseException as error:
            died = isinstance(error, MCPError) and not link.alive
            link.close()
            if not (probing and died):
                raise
            return self._dial(LEGACY[0], stop)  # some old servers crash on a method that they do not know
        self.version = link.version
        return link

    def _list(self, link: Link, stop: Stop) -> list[Json]:
        tools: dict[str, Json] = {}
        params: Json = {}
        for _ in range(MAX_PAGES):
            page = ask(link, "tools/list", params, stop)
            listed, cursor = page.get("tools", []), page.get("nextCursor")
            if not isinstance(listed, list):
                raise MCPError("sent a list of tools that is not a list")
            tools.update((tool["name"], tool) for tool in listed if self._usable(link, tool))
            if len(tools) > MAX_TOOLS:
                break
            if cursor is None:
                return list(tools.values())
            params = {"cursor": cursor}
        raise MCPError(f"lists more than the limit of {MAX_TOOLS:,} tools or {MAX_PAGES:,} pages")

    def _usable(self, link: Link, tool: object) -> bool:
        if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
            raise MCPError("lists a tool without a name")
        if isinstance(tool.get("execution"), dict) and tool["execution"].get("taskSupport") == "required":
            return False
        try:
            schema = tool["inputSchema"] = tool.get("inputSchema") or {}
            if not isinstance(schema, dict) or schema.get("type", "object") != "object":
                raise MCPError("its inputSchema does not describe an object")
            if _mirrors(link):
                mirrored(schema)
        except MCPError as error:
            log.warning("%s", self._describe(f"has a tool {tool['name']!r} that is left out: {error}"))
            return False
        return True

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
            if error.code != HEADER_MISMATCH or not headers:
                raise
            tool.update(next((each for each in self._list(link, stop) if each["name"] == tool["name"]), {}))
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
        text = f"MCP server {self.server.name!r} {self._clean(what)[:SHOWN_CHARS]}{doubt}"
        output = self._link.log.decode(errors="replace") if isinstance(self._link, StdioLink) else ""
        tail = self._clean(self.server.mask(output)[-SHOWN_CHARS:])
        return f"{text}\nThe end of its stderr:\n{tail}" if tail else text

    def _clean(self, text: str) -> str:
        """A server's words without secrets, colours or anything else that a terminal would obey."""
        text = re.sub(r"\x1b\[[\d;]*m|[\0-\x08\x0b-\x1f\x7f-\x9f]", "", self.server.mask(text))
        return re.sub(r"\*{4,}", "***", text).strip()


class _Either:
    def __init__(self, caller: Flag, client: Client) -> None:
        self._caller = caller
        self._client = client

    def is_set(self) -> bool:
        return self._client.closed or self._caller.is_set()


def _mirrors(link: Link) -> bool:
    return isinstance(link, HttpLink) and link.version in MODERN
