"""A provider is a codec over the transport; this joins the two, for whole and streamed replies alike.

An attempt is repeated only while nothing of it has reached the caller; see `may_ask_again`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import parse_qs, urlsplit

import requests

from .. import models
from ..core.completion import Completion, Delta, Request, with_cost
from ..core.errors import AuthError, ConfigError, ProviderError
from ..core.log import log
from ..core.messages import Message
from ..core.stop import Stop
from ..core.usage import Usage
from ..core.version import __version__
from ..models import Model
from ..transport.client import Exchange, Transport
from .choice import VENDORS, priced
from .codec import Codec, Encoded, to_bytes
from .reply import GARBLED, UNFINISHED, GivenUp, Reply, Reported, decoder, may_ask_again
from .rules import VENDOR_RULES, Row, rules_for, vendor_at

if TYPE_CHECKING:
    from typing import TypedDict

    from ..transport.retry import Retries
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

# A caller who fills one of these has a credential of their own. Others, such as a gateway's
# `x-portkey-api-key`, go beside the vendor's key.
_KEY_FIELDS = {"authorization", "api-key", "x-api-key", "x-goog-api-key", "api_key", "key"}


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
        base_url = str(base_url or self._address()).strip()
        self._hostname = _hostname(base_url)
        self.official = f".{self._hostname}".endswith(f".{_hostname(self.home)}")  # or a regional host
        brought = self._brings_credential(base_url, headers, session)
        self._key_variable = ""  # the one that the key came from
        key = self._key(api_key, use_variables=not brought)
        self._keyless = not key
        self._needs_key = self.official and session is None and not brought
        headers = {"User-Agent": f"ezai_lite/{__version__}", **self._headers(key), **(headers or {})}
        for header, value in headers.items():
            if not (isinstance(value, str) and value.isascii() and value.isprintable()):
                raise ConfigError(f"headers[{header!r}] must be one line of ASCII text")
        self._transport = Transport(base_url, headers, timeout_s, session)
        self._vendor_at_host = vendor_at(self._hostname)
        self._codecs: dict[str, Codec] = {}
        self._codec = self._made(self._codec_class())
        # By a model's id: what the server's refusals taught us, and when a call last succeeded.
        self._learned: dict[str, Row] = {}
        self._answered_at: dict[str, float] = {}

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

    def count_tokens(self, request: Request) -> int | None:
        """An upper bound of the request's input tokens, from the server's own counter.

        It is `None` if the server has no counter, or if counting fails. Only the request's own deadline
        or cancel raises.
        """
        from .counting import count

        try:
            self.check_api_key()
            model = self.describe_model(request.model)
            encoded = self._encode(request, model, False, {})
        except ConfigError:
            return None
        tokens, lacking = count(self._transport, request, encoded)
        if lacking:
            left = tuple(name for name in encoded.rules.counters if name not in lacking)
            self._learn(model, {"counters": left})
        return tokens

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
            parts.append(self._fetch(known, path, to_bytes(body), read))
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
            remedy = f"set {self._usual_variable} or pass api_key= (other providers: {others})"
            raise ConfigError(f"{self.name} needs a key: {remedy}")

    def close(self) -> None:
        """Close idle connections. The provider stays usable."""
        self._transport.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._transport.host!r})"

    @property
    def _usual_variable(self) -> str:
        own = f"{self.name.upper()}_API_KEY"
        return own if own in self.key_variables else self.key_variables[-1]

    def _address(self) -> str:
        """Where requests go when no `base_url` is given."""
        return os.environ.get(f"{self.name.upper()}_BASE_URL") or self.home

    def _brings_credential(
        self, base_url: str, headers: Mapping[str, str] | None, session: requests.Session | None
    ) -> bool:
        """Whether the caller signs in by other means, so that the key in the environment must stay there."""
        names = [*(headers or ()), *parse_qs(urlsplit(base_url).query)]
        if session is not None:
            names += session.headers
            if (
                session.auth
                and not self.official
                and not isinstance(session.auth, requests.auth.HTTPProxyAuth)
            ):
                return True
        return any(str(name).lower() in _KEY_FIELDS for name in names)

    def _key(self, given: str | None, *, use_variables: bool) -> str:
        key = given or ""
        if not given and use_variables:
            self._key_variable = next((v for v in self.key_variables if os.environ.get(v, "").strip()), "")
        if self._key_variable:
            key = os.environ[self._key_variable]
            if given is not None:
                log.warning("api_key is empty, so %s is sent to %s", self._key_variable, self._hostname)
        if not isinstance(key, str) or not all("!" <= char <= "~" for char in key.strip()):
            source = self._key_variable or "api_key"
            raise ConfigError(
                f"{source} must be ASCII text with no space or line break inside; copy it again"
            )
        return key.strip()

    def _headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def _codec_class(self) -> type[Codec]:
        raise NotImplementedError

    def _made(self, kind: type[Codec]) -> Codec:
        if kind.api not in self._codecs:
            self._codecs[kind.api] = kind(f"{self.name} ({kind.api}) at {self._hostname}", self.official)
        return self._codecs[kind.api]

    def _codec_for(self, api: str) -> Codec:
        """The codec for a model whose rules name a format. Most providers have only one."""
        return self._codec

    def _vendor(self, model: Model) -> str:
        """Whose rules hold. `OpenAI` is also the class for anybody's server, so its name says nothing."""
        for name in (self._vendor_at_host, self.name, model.provider):
            if name in VENDOR_RULES and (name != "openai" or self.official):
                return name
        return ""

    def _encode(self, request: Request, model: Model, stream: bool, changes: Row) -> Encoded:
        """The request under all that is known of this server and model, with `changes` on top."""
        learned = {**self._learned.get(model.id, {}), **changes}
        codec = self._codec_for(learned["api"]) if "api" in learned else self._codec
        rules = rules_for(codec.api, self._vendor(model), model.id)
        if model.has("text_only"):
            learned["media"] = ()
        if learned:
            rules = rules._replace(**learned)
        return codec.encode(request, model, rules, stream)

    def _learn(self, model: Model, changes: Row) -> None:
        self._learned[model.id] = {**self._learned.get(model.id, {}), **changes}

    def _reply(self, request: Request, stream: bool) -> Replying:
        completion = yield from self._ask(request, stream)
        if completion.finish not in UNFINISHED:
            return completion
        from .continuation import finished

        return (yield from finished(completion, request, partial(self._ask, stream=stream)))

    def _ask(self, request: Request, stream: bool) -> Replying:
        """One request, tried again or corrected until it is answered or there is nothing left to try."""
        self.check_api_key()
        model = self.describe_model(request.model)
        encode = partial(self._encode, request, model, stream)
        encoded = encode({})
        stop, turn = Stop(request.deadline, request.cancel), len(request.messages)
        retries = corrections = None
        while True:
            reply = encoded.reply(encoded.tools)
            try:
                message, finish = yield from self._attempt(encoded, reply, stop, stream, turn)
                break
            except ProviderError as error:
                error.billed = error.billed or reply.begun
                if not may_ask_again(error, reply.shown):
                    raise
                failure = error
            from .remedies import Corrections

            corrections = corrections or Corrections(request, encode)
            if not reply.begun and (corrected := corrections.correct(failure, encoded)):
                encoded = corrected
                continue
            retries = retries or self._retries(stop, request)
            self._advise(failure)
            retries.wait_or_raise(failure, self._answered_at.get(model.id))
        self._answered_at[model.id] = time.monotonic()
        if corrections:
            self._learn(model, corrections.changes)
        return _completion(message, finish, reply, request, model)

    def _fetch(self, model: Model, path: str, body: bytes, read: Callable[[Any], Embeddings]) -> Embeddings:
        retries = self._retries(Stop())
        while True:
            text = ""
            try:
                exchange = self._transport.post(path, body, Stop())
                with closing(exchange.blocks):
                    text = self._transport.read(exchange.blocks)
                embeddings = read(decoder.decode(text))
                self._answered_at[model.id] = time.monotonic()
                return embeddings
            except (Reported, *GARBLED) as error:
                failure = _unreadable(exchange, error, text)
            except ProviderError as error:
                failure = error
            self._advise(failure)
            retries.wait_or_raise(failure, self._answered_at.get(model.id))

    def _retries(self, stop: Stop, request: Request | None = None) -> Retries:
        from ..transport.retry import Retries

        return Retries(self.max_retries, self._transport.timeout_s, stop, request and request.on_retry)

    def _advise(self, error: ProviderError) -> None:
        """Add to an error what the user can do about it."""
        if isinstance(error, AuthError):
            verb = "set" if self._keyless else "check"
            error.args = (f"{error} ({verb} {self._key_variable or self._usual_variable} or api_key=)",)

    def _attempt(
        self, encoded: Encoded, reply: Reply, stop: Stop, stream: bool, turn: int
    ) -> Generator[Delta, None, tuple[Message, str]]:
        exchange = self._transport.post(encoded.path, encoded.body, stop)
        response, blocks = exchange.response, exchange.blocks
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
        except (Reported, GivenUp, *GARBLED) as error:
            raise _unreadable(exchange, error, reply.source) from None
        finally:
            blocks.close()
        if stream:
            yield from reply.unshown
        return result


def _completion(message: Message, finish: str, reply: Reply, request: Request, model: Model) -> Completion:
    usage, cap = reply.usage or Usage(), request.settings.max_tokens
    if cap and usage.output > max(cap, 16):  # OpenAI's least cap
        log.warning(
            "%s wrote %d tokens, over its cap of %d, so a budget may be passed", model.id, usage.output, cap
        )
    model = _answering(model, reply.model_id, usage)
    return with_cost(Completion(message, finish, usage, reply.billed_usd, model, reply.refusal), model)


def _unreadable(exchange: Exchange, error: Exception, source: str) -> ProviderError:
    from ..transport.failures import garbled, given_up, rejection

    if isinstance(error, Reported):
        return rejection(exchange, 200, source, {})
    if isinstance(error, GivenUp):
        return given_up(exchange, str(error))
    return garbled(exchange, error, source)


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
