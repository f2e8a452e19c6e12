"""An Agent as one MCP tool over stdio, for clients of both eras.

While it serves, the protocol has the process's stdin and stdout to itself. The caller is usually a model, so
it can start runs, answer their questions and cancel its own, but never approve a call or choose the user.
"""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import IO, TYPE_CHECKING, Any, Optional

from ..core.errors import EzaiError, MCPError
from ..core.events import Event
from ..core.log import log
from ..core.stop import Stop
from ..core.version import __version__
from ..journal.result import Result
from ..mcp import protocol
from ..mcp.protocol import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    LEGACY,
    META,
    MODERN,
    Json,
    Rejected,
    failure,
    is_id,
)
from ..schema import shape_of
from ..tools import safe_name

if TYPE_CHECKING:
    from ..agent import Agent

MAX_RUNS = 32
MAX_BATCH = 1_000
FINISH_S = 1.0
UNWIND_S = 5.0

Settle = Callable[[Optional[Json]], None]  # called once for each message, with its reply if it gets one


def serve_stdio(agent: Agent, *, user_id: str | None = None) -> None:
    """Serve `agent` until stdin ends. Meanwhile, whatever else writes to stdout goes to stderr."""
    with _own_streams() as (source, sink):
        server = _Server(agent, user_id, sink)
        try:
            for line in protocol.lines(iter(lambda: source.read(protocol.CHUNK_BYTES), b"")):
                if not line.isspace():
                    server.receive(line)
        except MCPError as error:
            raise MCPError(f"the MCP client {error}") from None
        finally:
            server.finish()


@contextmanager
def _own_streams() -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Swap the descriptors themselves, since child processes and C code know nothing of `sys.stdout`."""
    with open(os.dup(0), "rb", buffering=0) as source, open(os.dup(1), "wb", buffering=0) as sink:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        printed, sys.stdout = sys.stdout, sys.stderr
        try:
            printed.flush()  # what was printed while loading, and is still in the buffer
            yield source, sink
        finally:
            printed.flush()
            sys.stdout = printed
            os.dup2(source.fileno(), 0)
            os.dup2(sink.fileno(), 1)


class _Server:
    def __init__(self, agent: Agent, user_id: str | None, sink: IO[bytes]) -> None:
        self._agent = agent
        self._user_id = user_id
        self._sink = sink
        self._writing = threading.RLock()
        self._initialized = False
        self._runs: dict[str, tuple[threading.Thread, Stop]] = {}
        self._info = {"name": agent.name, "version": __version__}
        self._tool = _describe(agent)
        self._arguments = shape_of(self._tool["inputSchema"])

    def receive(self, line: bytearray) -> None:
        try:
            parsed = protocol.parse(line)
        except MCPError as error:
            self._send(failure(None, protocol.PARSE_ERROR, f"the client {error}"))
            return
        batch = isinstance(parsed, list) and 0 < len(parsed) <= MAX_BATCH
        messages = parsed if batch else [parsed]
        settled: list[Json | None] = []

        def settle(reply: Json | None) -> None:
            with self._writing:
                settled.append(reply)
                if len(settled) == len(messages) and (replies := [each for each in settled if each]):
                    self._send(replies if batch else replies[0])

        for item in messages:
            message = item if isinstance(item, dict) else {}
            try:
                self._dispatch(message, settle)
            except Rejected as error:
                request_id = message["id"] if is_id(message.get("id")) else None
                settle(failure(request_id, error.code, str(error), error.data))

    def finish(self) -> None:
        """The client is leaving. Runs that need more than a moment are cancelled, and get time to stop."""
        with self._writing:
            runs = list(self._runs.values())
        for seconds in (FINISH_S, UNWIND_S):
            patience = Stop().within(seconds)
            for thread, _ in runs:
                thread.join(patience.remaining_s)
            for _, cancel in runs:
                cancel.set()

    def _dispatch(self, message: Json, settle: Settle) -> None:
        method, params = message.get("method"), message.get("params") or {}
        if message.get("jsonrpc") != "2.0":
            raise Rejected(f"send a JSON-RPC 2.0 message, or up to {MAX_BATCH:,} in a list", INVALID_REQUEST)
        if "id" not in message or "result" in message or "error" in message:  # none of these is answered
            target = params.get("requestId") if isinstance(params, dict) else None
            if method == "notifications/cancelled" and (run := self._runs.get(str(target))):
                run[1].set()
            settle(None)
            return
        if not is_id(message["id"]) or not isinstance(method, str):
            raise Rejected("a request needs a method, and an id that is text or a number", INVALID_REQUEST)
        if not isinstance(params, dict) or not isinstance(meta := params.get("_meta") or {}, dict):
            raise Rejected("params and its _meta must be objects", INVALID_PARAMS)
        extra = self._modern_fields(method, meta)

        def reply(result: Json | None) -> None:
            if result is not None and extra:
                result = {**result, **extra, "_meta": {**extra["_meta"], **result.get("_meta", {})}}
            settle(None if result is None else {"id": message["id"], "result": result})

        if method == "tools/call":
            self._start(str(message["id"]), params, meta.get("progressToken"), reply)
        else:
            reply(self._answer(method, params, modern=bool(extra)))

    def _modern_fields(self, method: str, meta: Json) -> Json:
        """What a modern result carries besides; nothing if the request is a legacy one."""
        version = meta.get(META + "protocolVersion")
        if method == "initialize" or (version is None and (self._initialized or method == "ping")):
            return {}
        if not isinstance(version, str) or META + "clientCapabilities" not in meta:
            raise Rejected(
                "send initialize first, or protocolVersion and clientCapabilities in _meta", INVALID_PARAMS
            )
        if version not in MODERN:
            versions = {"supported": protocol.VERSIONS, "requested": version}
            raise Rejected("unsupported protocol version", protocol.UNKNOWN_VERSION, versions)
        return {"resultType": "complete", "_meta": {META + "serverInfo": self._info}}

    def _answer(self, method: str, params: Json, *, modern: bool) -> Json:
        caching = {"ttlMs": 0, "cacheScope": "private"} if modern else {}
        if method == "initialize":
            self._initialized, asked = True, params.get("protocolVersion")
            version = asked if asked in LEGACY else LEGACY[0]
            return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": self._info}
        if method == "server/discover" and modern:
            return {"supportedVersions": protocol.VERSIONS, "capabilities": {"tools": {}}, **caching}
        if method == "ping" and not modern:
            return {}
        if method != "tools/list":
            raise Rejected("this server offers only tools", protocol.UNKNOWN_METHOD)
        if params.get("cursor") is not None:
            raise Rejected("there is only one page of tools", INVALID_PARAMS)
        return {"tools": [self._tool], **caching}

    def _start(self, request_id: str, params: Json, token: object, reply: Settle) -> None:
        if params.get("name") != self._tool["name"]:
            raise Rejected(f"the only tool is {self._tool['name']!r}", INVALID_PARAMS)
        if request_id in self._runs:
            raise Rejected("a request with this id is still running", INVALID_REQUEST)
        if len(self._runs) >= MAX_RUNS:
            reply(
                _outcome(f"{MAX_RUNS} runs are under way, which is the limit; try later", None, failed=True)
            )
            return
        cancel, steps = Stop(), count(1)

        def report(event: Event) -> None:  # clients show this, and some restart their timeout on it
            if event.kind in ("llm_start", "tool_start") and not cancel.is_set():
                doing = "thinking" if event.kind == "llm_start" else f"calling {event.name}"
                progress = {"progressToken": token, "progress": next(steps), "message": doing}
                self._send({"method": "notifications/progress", "params": progress})

        def work() -> None:
            outcome = self._run(params.get("arguments") or {}, cancel, [report] if is_id(token) else [])
            with self._writing:  # the id and the place are free by the time the client hears
                del self._runs[request_id]
                reply(None if cancel.is_set() else outcome)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
        self._runs[request_id] = (thread, cancel)
        thread.start()

    def _run(self, arguments: Any, cancel: Stop, hooks: list[Callable[[Event], None]]) -> Json:
        try:
            given = self._arguments.convert(arguments)
            options: Any = {"user_id": self._user_id, "cancel": cancel, "hooks": hooks}
            asking = self._asking(given.get("session_id"))
            if asking and given["input"].strip():
                answer = {asking.pending[0].id: given["input"]}
                result = self._agent.resume(asking.run_id, results=answer, by=self._user_id, **options)
            else:
                result = self._agent.run(**given, **options)
        except EzaiError as error:
            where = f" (run {error.result.run_id})" if error.result else ""
            return _outcome(f"{type(error).__name__}: {error}{where}", error.result, failed=True)
        except BaseException:
            log.exception("agent %r failed", self._agent.name)
            return _outcome("the agent failed; the server's stderr has the cause", None, failed=True)
        return _outcome(self._pause(result) if result.status == "paused" else result.text, result)

    def _asking(self, session_id: str | None) -> Result | None:
        """The session's last run, if all that it waits for is answers."""
        agent = self._agent
        if session_id is None or agent.store is None:
            return None
        last = agent.store.runs(user_id=self._user_id, session_id=session_id, agent=agent.name, limit=1)
        return next((result for result in last if _waits_only_for(result, "question")), None)

    def _pause(self, result: Result) -> str:
        has_session = self._agent.store is not None and result.session_id is not None
        if _waits_only_for(result, "question"):
            if has_session:
                how = "with the same session_id, and the answer as input"
                return f"The agent asks: {result.pending[0].note}\nCall again {how}."
            questions = "\n".join(item.note for item in result.pending)
            return f"The agent asks: {questions}\nCall again with the whole task, and the answer in it."
        if _waits_only_for(result, "waiting") and self._agent.store is not None:
            waits = " ".join(f"{item.name} is under way. {item.note}".strip() for item in result.pending)
            later = "The agent's operator can read its result by that id"
            if has_session:
                later = "Ask later, with the same session_id, how it ended"
            return f"Not done yet: in run {result.run_id}, {waits} Do not start it again. {later}."
        calls = ", ".join(f"{call.name} ({call.reason})" for call in result.pending)
        then = (
            "The agent's operator can resume it by that id"
            if self._agent.store
            else "With no store, it ends here"
        )
        return f"Not done: run {result.run_id} is paused until a person decides on {calls}. {then}."

    def _send(self, message: Json | list[Json]) -> None:
        with self._writing, suppress(OSError, ValueError):  # the client has left, as stdin will show
            protocol.write(self._sink, protocol.encode(message))


def _waits_only_for(result: Result, reason: str) -> bool:
    return result.status == "paused" and {item.reason for item in result.pending} == {reason}


def _describe(agent: Agent) -> Json:
    fields = {"input": "The task or question, with all the context that it needs."}
    if agent.store is not None:
        fields["session_id"] = "Any name. Calls that share one continue the same conversation."
    return {
        "name": safe_name(agent.name),
        "description": agent.description or f"Give a task to {agent.name}.",
        "inputSchema": {
            "type": "object",
            "properties": {name: {"type": "string", "description": text} for name, text in fields.items()},
            "required": ["input"],
            "additionalProperties": False,
        },
    }


def _outcome(text: str, result: Result | None, *, failed: bool = False) -> Json:
    run = {key: getattr(result, key) for key in ("run_id", "status", "cost")} if result else {}
    content = [{"type": "text", "text": text}]
    if result and result.status == "done" and result.citations:
        sources = {citation.url: None for citation in result.citations}
        content.append({"type": "text", "text": "Sources:\n" + "\n".join(sources)})
    return {"content": content, "isError": failed, "_meta": {f"ezai/{key}": run[key] for key in run}}
