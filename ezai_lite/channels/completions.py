"""The Chat Completions dialect, so that any OpenAI client can talk to an agent.

The client brings the conversation and nothing else: its system messages count as a user's, and its tools,
tool results and sampling settings are not used. The agent's own tool calls stay on the server.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.content import File
from ..core.errors import GuardrailTripped
from ..core.events import Event
from ..core.messages import Message
from ..core.run_context import RunContext
from ..journal.result import Result
from ..runtime.guard import Checks
from .exchange import Json, Rejected, Request, field, frame
from .jobs import Job, read_parts
from .replies import Failure, Replies, summary

if TYPE_CHECKING:
    from ..agent import Agent

MAX_MESSAGES = 10_000
# Where a retry's first attempt is looked for. The official client waits ten minutes for each attempt.
_RETRY_WITHIN_S = 1_800
_RETRY_WITHIN_RUNS = 500

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def model_card(agent: Agent) -> Json:
    return {"id": agent.name, "object": "model", "created": 0, "owned_by": "ezai"}


def read_completion(agent: Agent, request: Request, body: Json, user_id: str | None) -> Job:
    if body.get("n") not in (None, 1):
        raise Rejected(400, "'n' must be 1: an agent gives one answer")
    given = field(body, "messages", list, required=True)
    if len(given) > MAX_MESSAGES:
        raise Rejected(400, f"'messages' is over the limit of {MAX_MESSAGES:,}; start a new conversation")
    turns = []
    for message in given:
        role = field(message, "role", str, required=True)
        if role not in _ROLES:
            raise Rejected(400, f"a message's role is one of {', '.join(_ROLES)}, not {role!r:.80}")
        if role not in ("tool", "function"):
            turns.append((role == "assistant", read_parts(field(message, "content", str, list) or "")))
    if not turns or turns[-1][0]:
        raise Rejected(400, "'messages' must end with a user's message")
    history = [
        Message.assistant([part for part in parts if isinstance(part, str)])
        if is_answer
        else Message.user([_screened(agent, part, user_id) for part in parts])
        for is_answer, parts in turns[:-1]
    ]
    run_id = _run_id(agent, request, given)
    return Job(turns[-1][1], {"user_id": user_id, "history": history, "run_id": run_id})


def _run_id(agent: Agent, request: Request, messages: list[Json]) -> str | None:
    """A client's retry gets the id of its first attempt, so that the run's tools do not run again.

    OpenAI's clients send no key unless they are told to, but they do say that a request is a retry.
    """
    if agent.store is None:
        return None
    key = request.header("Idempotency-Key")
    digest = hashlib.sha256(json.dumps([agent.name, request.user_id, key or messages]).encode()).hexdigest()
    if key:
        return f"key:{digest[:32]}"  # with a colon, which an id that a client chooses may not have
    prefix = f"chat:{digest[:12]}"
    if request.header("X-Stainless-Retry-Count") not in ("", "0"):
        since = time.time() - _RETRY_WITHIN_S
        for run in agent.store.runs(user_id=request.user_id, since=since, limit=_RETRY_WITHIN_RUNS):
            if run.run_id.startswith(prefix):
                return run.run_id
    return prefix + os.urandom(10).hex()


def _screened(agent: Agent, part: str | File, user_id: str | None) -> str | File:
    """Clients send earlier input again as it was typed, so what a guardrail took out would come back.

    Text that is rejected is left out, as it was the first time, and the chat goes on.
    """
    if isinstance(part, File):
        return part
    try:
        return Checks(agent.guardrails, "input", RunContext(agent=agent.name, user_id=user_id)).of_text(part)
    except GuardrailTripped:
        return ""


class Completions(Replies):
    """The replies to one request under `/v1`."""

    def __init__(self, agent: Agent, stream_options: Json | None = None) -> None:
        super().__init__(details=False, durable=agent.store is not None)
        self._with_usage = bool(field(stream_options or {}, "include_usage", bool))
        self._head = {
            "id": f"chatcmpl-{os.urandom(12).hex()}",
            "created": int(time.time()),
            "model": agent.name,
        }
        self._live = agent.output is None  # a typed answer may be corrected, so only the last one is sent
        self._sent: list[str] = []
        self._gap = ""

    def whole(self, result: Result) -> Json:
        text = self._text(result)
        message = {"role": "assistant", "content": text, "refusal": None, **_annotations(result, text)}
        choice = {"index": 0, "message": message, "finish_reason": _finish(result), "logprobs": None}
        usage = _usage(result)
        return {
            **self._head,
            "object": "chat.completion",
            "choices": [choice],
            "usage": usage,
            **_run(result),
        }

    def failed(self, failure: Failure, result: Result | None) -> Json:
        kind = "server_error" if failure.status >= 500 else "invalid_request_error"
        error = {"message": failure.message, "type": kind, "param": None, "code": None}
        if failure.status == 429:
            error.update(type="insufficient_quota", code="insufficient_quota")
        reply = {"error": error, **(_run(result) if result else {})}
        if failure.retry_after_s is not None:
            reply["retry_after_s"] = failure.retry_after_s
        return reply

    def event(self, event: Event) -> Iterator[bytes]:
        if event.kind == "run_start":
            yield self._chunk({"role": "assistant", "content": ""})
        elif event.kind == "text_delta" and self._live:
            yield self._say(event.text)
        elif event.kind == "llm_done" and event.tool_calls and self._sent:
            self._gap = "\n\n"

    def end(self, result: Result, failure: Failure | None) -> Iterator[bytes]:
        if failure:
            yield frame(self.failed(failure, result))
            return
        if result.status != "done" or not self._sent:  # nothing was streamed, as for a retry of a done run
            yield self._say(self._text(result))
        if annotations := _annotations(result, "".join(self._sent)):
            yield self._chunk(annotations)
        yield self._chunk({}, _finish(result), **_run(result))
        if self._with_usage:
            yield self._chunk({}, choices=[], usage=_usage(result))
        yield b"data: [DONE]\n\n"

    def _say(self, text: str) -> bytes:
        self._sent.append(self._gap + text)
        self._gap = ""
        return self._chunk({"content": self._sent[-1]})

    def _chunk(self, delta: Json, finish: str | None = None, **fields: object) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return frame({**self._head, "object": "chat.completion.chunk", "choices": choices, **fields})

    def _text(self, result: Result) -> str:
        """A chat front end shows only this, so an unfinished run must say so in words."""
        if result.status == "done":
            return result.text
        names = ", ".join(item.name for item in result.pending)
        state = f"waits for a decision on {names}" if names else "stopped before its end"
        if names and all(item.reason == "question" for item in result.pending):
            # Such a client keeps the conversation, so the user's next message is the answer.
            return "\n\n".join(item.note for item in result.pending)
        if names and all(item.reason == "waiting" for item in result.pending):
            return f"[This run waits for the result of {names}; GET /runs/{result.run_id} shows how it ends.]"
        way = f"POST /runs/{result.run_id}/resume goes on with it" if self.durable else "it cannot be resumed"
        return f"[This run {state}; {way}.]"


def _annotations(result: Result, text: str) -> Json:
    """Citations as OpenAI gives them. One that quotes its page, and not the reply, stands at the end."""
    found = []
    for url, title, cited in result.citations:
        start = end = len(text)
        if cited and cited in text:
            start = text.index(cited)
            end = start + len(cited)
        place = {"url": url, "title": title, "start_index": start, "end_index": end}
        found.append({"type": "url_citation", "url_citation": place})
    return {"annotations": found} if found else {}


def _finish(result: Result) -> str:
    return "length" if result.status == "stopped" else "stop"


def _run(result: Result) -> Json:
    reply = summary(result)
    return {name: reply[name] for name in ("run_id", "status", "cost", "pending")}


def _usage(result: Result) -> Json:
    usage = result.usage
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.total,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
