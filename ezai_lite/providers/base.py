"""A provider is a codec over the transport; this joins the two, for whole and streamed replies alike.

An attempt is repeated only while nothing of it has reached the caller.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

import requests

from .. import models
from ..core.completion import Completion, Delta, Request, with_cost
from ..core.errors import AuthError, ConfigError, ProviderError
from ..core.messages import Message
from ..core.stop import Stop
from ..core.usage import Usage
from ..core.version import __version__
from ..models import Model
from ..transport.client import Transport
from .choice import VENDORS, priced
from .codec import Codec, Encoded, to_bytes
from .reply import GARBLED, Reply, Reported, decoder

if TYPE_CHECKING:
    from typing import TypedDict

    from .embeddings import Embeddings

    class Options(TypedDict, total=False):
        """The keywords of `HTTPProvider`, for the vendors that add one of their own."""

        api_key: str | None
        base_url: str | None
        timeout_s: float
        max_retries: int
        session: requests.Session | None
        headers: Mapping[str, str] | None


Replying = Generator[Delta, None, Completion]


class HTTPProvider:
    """What the six vendors share. Safe to use from many threads; making one needs no key and no network.

    `timeout_s` bounds the wait for a whole reply, or for a stream's next event. `headers` are added to every
    request. A `session` stays the caller's to close.
    """

    name: ClassVar[str]
    default_model: str
    home: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        timeout_s: float = 600,
        max_retries: int = 2,
        session: requests.Session | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(timeout_s, (int, float)) or not 0 < timeout_s < 1e9:
            raise ConfigError(f"timeout_s is a number of seconds above 0, not {timeout_s!r}")
        if not isinstance(max_retries, int) or max_retries < 0:
            raise ConfigError(f"max_retries is a whole number from 0 up, not {max_retries!r}")
        if session is not None and not isinstance(session, requests.Session):
            raise ConfigError(f"session is a requests.Session, not {type(session).__name__}")
        self.max_retries = max_retries
        base_url = str(base_url or os.environ.get(f"{self.name.upper()}_BASE_URL") or self.home).strip()
        self._hostname = _hostname(base_url)
        self.official = f".{self._hostname}".endswith(f".{_hostname(self.home)}")  # or a regional host
        key = self._key(api_key)
        self._keyless = not key
        self._needs_key = self.official and session is None
        headers = {"User-Agent": f"ezai_lite/{__version__}", **self._headers(key), **(headers or {})}
        for header, value in headers.items():
            if not (isinstance(value, str) and value.isascii() and value.isprintable()):
                raise ConfigError(f"headers[{header!r}] must be one line of ASCII text")
        self._transport = Transport(base_url, headers, timeout_s, session)
        codec = self._codec_class()
        self._codec = codec(f"{self.name} ({codec.api}) at {self._hostname}", self.official)

    def complete(self, request: Request) -> Completion:
        """Ask for one whole reply."""
        try:
            next(self._reply(request, False))
        except StopIteration as end:
            completion: Completion = end.value
        return completion

    def stream(self, request: Request) -> Iterator[Delta | Completion]:
        """Yield the reply's pieces as they arrive, and then the whole. Closing it closes the connection."""
        yield (yield from self._reply(request, True))

    def embed(
        self, texts: Sequence[str], model: str | Model | None = None, *, dimensions: int | None = None
    ) -> Embeddings:
        """One vector for each text, in as many requests as the vendor's limits need."""
        from .embeddings import batches, decoded, format_of, joined

        format = format_of(self.name)
        self.check_api_key()
        known, parts = priced(model or format.default_model, self.name), []
        for batch in batches(texts, format.batch_size):
            path, body = format.request(known, batch, dimensions)
            read = partial(decoded, format, expected=len(batch), model=known)
            parts.append(self._fetch(path, to_bytes(body), read))
        return joined(parts, known)

    def describe_model(self, model: str | Model) -> Model:
        """What is known of a model when this provider serves it."""
        return priced(model, self.name)

    def native_output(self, model: Model, with_tools: bool) -> bool:
        return model.has("structured_output_with_tools" if with_tools else "structured_output")

    def check_api_key(self) -> None:
        """Raise if a request would certainly be refused for want of a key."""
        if self._keyless and self._needs_key:
            others = ", ".join(key for name, (_, key) in VENDORS.items() if name != self.name)
            remedy = f"set {self.key_variables[-1]} or pass api_key= (other providers: {others})"
            raise ConfigError(f"{self.name} needs a key: {remedy}")

    def close(self) -> None:
        """Close idle connections. The provider stays usable."""
        self._transport.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._transport.host!r})"

    def _key(self, given: str | None) -> str:
        key = given or next(filter(None, (os.environ.get(v, "").strip() for v in self.key_variables)), "")
        if not isinstance(key, str) or not all("!" <= char <= "~" for char in key.strip()):
            source = "api_key" if given else self.key_variables[-1]
            raise ConfigError(
                f"{source} must be ASCII text with no space or line break inside; copy it again"
            )
        return key.strip()

    def _headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def _codec_class(self) -> type[Codec]:
        raise NotImplementedError

    def _reply(self, request: Request, stream: bool) -> Replying:
        self.check_api_key()
        model = self.describe_model(request.model)
        encoded = self._codec.encode(request, model, stream)
        stop, turn = Stop(request.deadline, request.cancel), len(request.messages)
        failures: list[ProviderError] = []
        while True:
            reply = self._codec.reply()
            try:
                message, finish = yield from self._attempt(encoded, reply, stop, stream, turn)
                break
            except ProviderError as error:
                error.billed = error.billed or any(reply.said.values())
                if reply.shown:
                    raise
                failures.append(error)
            self._wait(failures, stop, request)
        usage = reply.usage or Usage()
        model = _answering(model, reply.model_id, usage)
        return with_cost(Completion(message, finish, usage, reply.billed_usd, model, reply.refusal), model)

    def _fetch(self, path: str, body: bytes, read: Callable[[Any], Embeddings]) -> Embeddings:
        failures: list[ProviderError] = []
        while True:
            text = ""
            try:
                with closing(self._transport.post(path, body, Stop())[1]) as blocks:
                    text = self._transport.read(blocks)
                return read(decoder.decode(text))
            except (Reported, *GARBLED) as error:
                failures.append(self._unreadable(error, text))
            except ProviderError as error:
                failures.append(error)
            self._wait(failures, Stop())

    def _wait(self, failures: list[ProviderError], stop: Stop, request: Request | None = None) -> None:
        from ..transport.retry import wait_or_raise

        if isinstance(failures[-1], AuthError):
            remedy = f"{'set' if self._keyless else 'check'} {self.key_variables[-1]} or api_key="
            failures[-1].args = (f"{failures[-1]} ({remedy})",)
        wait_or_raise(failures, self.max_retries, stop, request.on_retry if request else None)

    def _attempt(
        self, encoded: Encoded, reply: Reply, stop: Stop, stream: bool, turn: int
    ) -> Generator[Delta, None, tuple[Message, str]]:
        response, blocks = self._transport.post(encoded.path, encoded.body, stop)
        kind = response.headers.get("content-type", "")
        try:
            # Some servers stream when not asked to, and some do not when asked.
            if "event-stream" in kind or "ndjson" in kind or (stream and "json" not in kind):
                from .streaming import follow

                yield from follow(self._transport, blocks, reply, stream)
                self._transport.linger(response, blocks, stop)
            else:
                reply.source = self._transport.read(blocks)
                reply.read(decoder.decode(reply.source))
            result = reply.result(encoded.stamp, turn)
        except (Reported, *GARBLED) as error:
            raise self._unreadable(error, reply.source) from None
        finally:
            blocks.close()
        if stream:
            yield from reply.unshown
        return result

    def _unreadable(self, error: Exception, source: str) -> ProviderError:
        from ..transport.failures import garbled, rejection

        if isinstance(error, Reported):
            return rejection(self._transport, 200, source, {})
        return garbled(self._transport, error, source)


def _hostname(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    shown = url.rpartition("@")[2].partition("?")[0]
    raise ConfigError(f"base_url must look like 'https://host/v1', not {shown!r}")


def _answering(asked: Model, reply_id: str | None, usage: Usage) -> Model:
    """The model to price by. Vendors serve a retired id with another model, and say so only in the reply."""
    if not isinstance(reply_id, str) or reply_id == asked.id:
        return asked
    served = models.lookup(asked.provider, reply_id)
    if served is None or not served.priced or served.cost(usage) == asked.cost(usage):
        return asked
    return served if asked == models.get(f"{asked.provider}:{asked.id}") else asked
