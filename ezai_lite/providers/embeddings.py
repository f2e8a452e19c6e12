"""Embeddings in the three formats that have them, batched within each vendor's limits."""

from __future__ import annotations

import binascii
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from ..core.errors import ConfigError, ProviderError
from ..core.stop import Stop
from ..core.tuples import NamedTuple
from ..core.usage import Usage, add_costs
from ..models import Model
from ..transport.client import Transport
from .codec import JSON, merge, to_bytes
from .quirks import gemini_resource
from .recovery import Waiter, unreadable
from .reply import GARBLED, Reply, Reported, decoder

MAX_BATCH_BYTES = 300_000  # OpenAI takes 300,000 tokens a request, and no token is shorter than a byte

Vectors = list[list[float]]
Read = tuple[Sequence[Any], Any]  # a reply's vectors, and its count of tokens if it has one


class Embeddings(NamedTuple):
    """`vectors` are in the order of the texts. `cost` is `None` without a price or a count of tokens."""

    vectors: Vectors
    usage: Usage = Usage()
    cost: float | None = None
    model: Model | None = None


class Format(NamedTuple):
    default_model: str
    batch_size: int
    request: Callable[[Model, list[str], int | None], tuple[str, JSON]]
    read: Callable[[Any], Read]


def _ask_openai(model: Model, texts: list[str], dimensions: int | None) -> tuple[str, JSON]:
    return "/embeddings", merge({"model": model.id, "input": texts}, {"dimensions": dimensions})


def _read_openai(body: Any) -> Read:
    rows = sorted(body["data"], key=lambda row: row.get("index") or 0)
    return [row["embedding"] for row in rows], (body.get("usage") or {}).get("prompt_tokens")


def _ask_gemini(model: Model, texts: list[str], dimensions: int | None) -> tuple[str, JSON]:
    each = merge({"model": gemini_resource(model)}, {"outputDimensionality": dimensions})
    requests = [{**each, "content": {"parts": [{"text": text}]}} for text in texts]
    return f"/{gemini_resource(model)}:batchEmbedContents", {"requests": requests}


def _read_gemini(body: Any) -> Read:
    tokens = (body.get("usageMetadata") or {}).get("promptTokenCount")
    return [row["values"] for row in body["embeddings"]], tokens


def _ask_ollama(model: Model, texts: list[str], dimensions: int | None) -> tuple[str, JSON]:
    return "/api/embed", {**_ask_openai(model, texts, dimensions)[1], "truncate": False}


def _read_ollama(body: Any) -> Read:
    return body["embeddings"], body.get("prompt_eval_count")


# OpenAI takes 2,048 texts, but that many long vectors would pass our limit on a reply's size.
_FORMATS = {
    "openai": Format("text-embedding-3-small", 512, _ask_openai, _read_openai),
    "openrouter": Format("openai/text-embedding-3-small", 512, _ask_openai, _read_openai),
    "gemini": Format("gemini-embedding-2", 100, _ask_gemini, _read_gemini),
    "ollama": Format("nomic-embed-text", 512, _ask_ollama, _read_ollama),
    "azure": Format("text-embedding-3-small", 512, _ask_openai, _read_openai),
    "mistral": Format("mistral-embed", 128, _ask_openai, _read_openai),
    **dict.fromkeys(
        ["xai", "together", "fireworks", "vllm", "lmstudio"], Format("", 128, _ask_openai, _read_openai)
    ),
}


def format_of(vendor: str, model: object) -> Format:
    if vendor not in _FORMATS:
        raise ConfigError(f"{vendor} offers no embeddings; use one of {', '.join(_FORMATS)}")
    if not (model or _FORMATS[vendor].default_model):
        raise ConfigError(f"{vendor} has no default model for embeddings; pass model=")
    return _FORMATS[vendor]


class Embedder(NamedTuple):
    """One model's embeddings. `route` places a format's path on the service."""

    transport: Transport
    format: Format
    model: Model
    route: Callable[[str], str]

    def embed(
        self,
        texts: Sequence[str],
        dimensions: int | None,
        waiter: Callable[[], Waiter],
        answered_at: dict[str, float],
    ) -> Embeddings:
        """Each batch has retries of its own from `waiter`, and notes its success in `answered_at`."""
        parts = []
        for batch in batches(texts, self.format.batch_size):
            path, body = self.format.request(self.model, batch, dimensions)
            parts.append(self._fetch(self.route(path), to_bytes(body), len(batch), waiter()))
            answered_at[self.model.id] = time.monotonic()
        return joined(parts, self.model)

    def _fetch(self, path: str, body: bytes, expected: int, wait: Waiter) -> Embeddings:
        while True:
            text = ""
            try:
                exchange = self.transport.post(path, body, Stop())
                with closing(exchange.blocks):
                    text = self.transport.read(exchange.blocks)
                return decoded(self.format, decoder.decode(text), expected, self.model)
            except (Reported, *GARBLED) as error:
                failure = unreadable(exchange, error, text)
            except ProviderError as error:
                failure = error
            wait(failure)


def batches(texts: Sequence[str], size: int) -> list[list[str]]:
    """Every text is checked before the first batch is paid for."""
    made: list[list[str]] = []
    used = 0
    for index, text in enumerate([texts] if isinstance(texts, str) else texts):
        if not isinstance(text, str) or not text:
            raise ConfigError(f"embed takes texts that are not empty; number {index} is {text!r:.40}")
        length = len(text.encode("utf-8", "replace"))
        if not made or len(made[-1]) == size or used + length > MAX_BATCH_BYTES:
            made.append([])
            used = 0
        made[-1].append(text)
        used += length
    return made


def decoded(format: Format, body: Any, expected: int, model: Model) -> Embeddings:
    """One batch's reply."""
    reply = Reply({})
    if body.get("error"):
        raise Reported
    rows, tokens = format.read(body)
    if len(rows) != expected:
        raise ValueError(f"{len(rows)} vectors for {expected} texts")
    reply.count(tokens)
    reply.charge(body.get("usage") or {})
    usage = reply.usage or Usage()
    cost = model.cost(usage) if reply.billed_usd is None and tokens else reply.billed_usd
    return Embeddings([_vector(row) for row in rows], usage, cost, model)


def joined(parts: list[Embeddings], model: Model) -> Embeddings:
    whole = Embeddings([], Usage(), 0.0, model)
    for part in parts:
        whole.vectors.extend(part.vectors)
        whole = whole._replace(usage=whole.usage + part.usage, cost=add_costs(whole.cost, part.cost))
    return whole


def _vector(row: Any) -> list[float]:
    if isinstance(row, str):
        data = binascii.a2b_base64(row)
        return list(struct.unpack(f"<{len(data) // 4}f", data[: len(data) // 4 * 4]))
    return [float(number) for number in row]
