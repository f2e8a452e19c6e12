"""Asks a server how many tokens a request would read. A counter takes the body that would be sent."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from contextlib import closing
from typing import Any
from urllib.parse import quote, unquote

from ..core.completion import Request
from ..core.errors import EzaiError, ProviderError
from ..core.log import log
from ..core.stop import Stop
from ..models.shapes import without_geo
from ..transport.client import Transport
from .codec import JSON, Encoded, hosted_in, to_bytes
from .reply import GARBLED
from .rules import Row

TIMEOUT_S = 15.0
# Anthropic calls its count an estimate, so it gets a margin.
ESTIMATE_FACTOR = 1.05
ESTIMATE_TOKENS = 32

_ABSENT = (404, 405, 501)


class Count:
    """One attempt to count one request."""

    def __init__(self, transport: Transport, encoded: Encoded, stop: Stop) -> None:
        self.transport = transport
        self.path = encoded.path
        self.body: JSON = json.loads(encoded.body)
        self.stop = stop

    def fields(self, names: str) -> JSON:
        """A counter refuses the fields that concern only the reply."""
        return {name: self.body[name] for name in names.split() if name in self.body}

    def post(self, path: str, body: JSON, *, above_v1: bool = False) -> Any:
        transport = self.transport.above_v1() if above_v1 else self.transport
        with closing(transport.post(path, to_bytes(body), self.stop).blocks) as blocks:
            return json.loads(transport.read(blocks))


def count(
    transport: Transport, request: Request, encoded: Encoded, learn: Callable[[Row], None]
) -> int | None:
    """The first count that one of the counters gives. `learn` hears of those that the server lacks."""
    if hosted_in(request):  # counters refuse them
        return None
    tokens, lacking = _first_count(transport, request, encoded)
    if lacking:
        learn({"counters": tuple(name for name in encoded.rules.counters if name not in lacking)})
    return tokens


def _first_count(transport: Transport, request: Request, encoded: Encoded) -> tuple[int | None, list[str]]:
    stop = Stop(request.deadline, request.cancel)
    attempt = Count(transport, encoded, stop.within(TIMEOUT_S))
    lacking: list[str] = []
    if encoded.api == "chat" and any(message.files for message in request.messages):
        return None, lacking  # these servers count a file's placeholder, not the file
    for name in encoded.rules.counters:
        try:
            tokens = COUNTERS[name](attempt)
            if type(tokens) is int and tokens > 0:
                return tokens, lacking
            lacking.append(name)
        except GARBLED:  # something else answers at that path
            lacking.append(name)
        except EzaiError as error:
            stop.check()
            log.info("the tokens could not be counted: %s", error)
            if isinstance(error, ProviderError) and error.status in _ABSENT:
                lacking.append(name)
    return None, lacking


def _messages(attempt: Count) -> Any:
    return _estimate(attempt, f"{attempt.path}/count_tokens", {})


def _vertex_messages(attempt: Count) -> Any:
    folder, _, model = attempt.path.rpartition(":")[0].rpartition("/")
    named = {"model": unquote(model), **attempt.fields("anthropic_version")}
    return _estimate(attempt, f"{folder}/count-tokens:rawPredict", named)


def _estimate(attempt: Count, path: str, more: JSON) -> Any:
    body = attempt.fields("model messages system tools tool_choice thinking output_config cache_control")
    tokens = attempt.post(path, {**body, **more})["input_tokens"]
    return tokens and math.ceil(tokens * ESTIMATE_FACTOR) + ESTIMATE_TOKENS


def _responses(attempt: Count) -> Any:
    body = attempt.fields(
        "model input instructions tools tool_choice parallel_tool_calls reasoning text"
        " previous_response_id conversation"
    )
    return attempt.post(f"{attempt.path}/input_tokens", body)["input_tokens"]


def _contents(attempt: Count) -> Any:
    resource = attempt.path.rpartition(":")[0]
    body = {"generateContentRequest": {"model": resource.lstrip("/"), **attempt.body}}
    return attempt.post(f"{resource}:countTokens", body)["totalTokens"]


def _vertex_contents(attempt: Count) -> Any:
    body = attempt.fields("contents systemInstruction tools generationConfig")
    return attempt.post(f"{attempt.path.rpartition(':')[0]}:countTokens", body)["totalTokens"]


def _converse(attempt: Count) -> Any:
    model = quote(without_geo(unquote(attempt.path.split("/")[2])), safe="")  # it refuses a profile's id
    body = attempt.fields("messages system toolConfig additionalModelRequestFields")
    try:
        tokens = attempt.post(f"/model/{model}/count-tokens", {"input": {"converse": body}})["inputTokens"]
    except ProviderError as error:
        if error.status in (400, 403):  # the model has no counter, or the role may not use it
            return None
        raise
    unseen = attempt.fields("outputConfig")
    return tokens and tokens + (len(to_bytes(unseen)) if unseen else 0)


def _vllm(attempt: Count) -> Any:
    body = attempt.fields("model messages tools chat_template chat_template_kwargs")
    tokens = attempt.post("/tokenize", body, above_v1=True)["count"]
    # A template may also print these, and this counter does not take them.
    unseen = attempt.fields("response_format reasoning_effort documents")
    return tokens and tokens + (len(to_bytes(unseen)) if unseen else 0)


def _llama_cpp(attempt: Count) -> Any:
    prompt = attempt.post("/apply-template", attempt.body, above_v1=True)["prompt"]
    body = {"model": attempt.body.get("model"), "content": prompt, "add_special": True}
    return len(attempt.post("/tokenize", body, above_v1=True)["tokens"])


# By the names in `Rules.counters`.
COUNTERS: dict[str, Callable[[Count], Any]] = {
    "messages": _messages,
    "responses": _responses,
    "contents": _contents,
    "converse": _converse,
    "vertex messages": _vertex_messages,
    "vertex contents": _vertex_contents,
    "vllm": _vllm,
    "llama.cpp": _llama_cpp,
}
