"""A provider is a codec over the transport; this joins the two, for whole and streamed replies alike.

An attempt is repeated only while nothing of it has reached the caller; see `may_ask_again`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit

import requests

from .. import models
from ..core.completion import Completion, Delta, Request, with_cost
from ..core.errors import AuthError, ConfigError, ProviderError, is_host_timeout
from ..core.log import log
from ..core.messages import Message
from ..core.stop import Stop
from ..core.usage import Usage
from ..core.version import __version__
from ..models import Model
from ..transport.client import Authorize, Exchange, Transport
from .choice import KEY_VARIABLES, priced
from .codec import Codec, Encoded, hosted_in, to_bytes
from .reply import GARBLED, UNFINISHED, GivenUp, Reply, Reported, decoder, may_ask_again
from .rules import VENDOR_RULES, Row, Rules, rules_for, vendor_at

if TYPE_CHECKING:
    from typing import TypedDict

    from ..transport.retry import Retries
    from .embeddings import Embeddings

    class Options(TypedDict, total=False):
        """The keywords of `HTTPProvider`, for the vendors that add one of their own."""

        api_key: str | Callable[[], str] | None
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
    """What the vendors share. Safe to use from many threads; making one needs no key and no network.

    `api_key` may be a function, which is called before each attempt. `timeout_s` bounds the wait for a whole
    reply, or for a stream's next event. `headers` are added to every request. A `session` stays the caller's
    to close.
    """

    name: str
    default_model: str
    home: str
    key_variables: tuple[str, ...]
    _unready = ""  # what else than a key is missing, for `check_api_key` to say

    def __init__(
        self,
        *,
        api_key: str | Callable[[], str] | None = None,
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
        self.official = self._is_official()
        brought = self._brings_credential(base_url, headers, session)
        self._key_variable = ""  # the one that the key came from
        self._key_function = api_key if callable(api_key) else None
        key = "" if callable(api_key) else self._key(api_key, use_variables=not brought)
        self._keyless = not (key or self._key_function)
        self._signs_in_itself = brought or session is not None  # the caller does, as far as we can tell
        self._authorize = self._authorizer(brought)
        headers = {"User-Agent": f"ezai_lite/{__version__}", **self._headers(key), **(headers or {})}
        for header, value in headers.items():
            if not (isinstance(value, str) and value.isascii() and value.isprintable()):
                raise ConfigError(f"headers[{header!r}] must be one line of ASCII text")
        self._transport = Transport(base_url, headers, timeout_s, session, self._authorize)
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

        if hosted_in(request):  # counters refuse them
            return None
        try:
            self.check_api_key()
            model = self.describe_model(request.model)
            encoded = self._encode(request, model, False, {})
        except ConfigError:
            return None
        tokens, lacking = count(
            self._transport, request, encoded._replace(path=self._route(model, encoded.path))
        )
        if lacking:
            left = tuple(name for name in encoded.rules.counters if name not in lacking)
            self._learn(model, {"counters": left})
        return tokens

    def embed(
        self, texts: Sequence[str], model: str | Model | None = None, *, dimensions: int | None = None
    ) -> Embeddings:
        """One vector for each text, in as many requests as the vendor's limits need."""
        from .embeddings import batches, decoded, format_of, joined

        format = format_of(self.name, model)
        self.check_api_key()
        known, parts = priced(model or format.default_model, self.name), []
        for batch in batches(texts, format.batch_size):
            path, body = format.request(known, batch, dimensions)
            read = partial(decoded, format, expected=len(batch), model=known)
            parts.append(self._fetch(known, self._route(known, path), to_bytes(body), read))
        return joined(parts, known)

    def describe_model(self, model: str | Model) -> Model:
        """What is known of a model when this provider serves it."""
        return priced(model, self.name)

    def native_output(self, model: Model, with_tools: bool) -> bool:
        return model.has("structured_output_with_tools" if with_tools else "structured_output")

    def check_hosted_tools(self, request: Request) -> None:
        """Raise if the request has a hosted tool that this vendor cannot run."""
        model = self.describe_model(request.model)
        codec, rules = self._format(request, model, {})
        codec.check_hosted(request, model, rules)

    def check_api_key(self) -> None:
        """Raise if a request would certainly be refused for want of a key."""
        if self._unready:
            raise ConfigError(self._unready)
        if self._keyless and self.official and not (self._signs_in_itself or self._authorize):
            others = ", ".join(key for name, key in KEY_VARIABLES.items() if name != self.name)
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

    def _is_official(self) -> bool:
        return f".{self._hostname}".endswith(f".{_hostname(self.home)}")  # or a regional host

    def _route(self, model: Model, path: str) -> str:
        """Where a format's path is on this service."""
        return path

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
        return _checked_key(key, self._key_variable or "api_key")

    def _authorizer(self, brought: bool) -> Authorize | None:
        """What signs each attempt in, if fixed headers cannot. `brought` is from `_brings_credential`."""
        return self._fresh_key if self._key_function else None

    def _fresh_key(self, url: str, headers: Mapping[str, str], body: bytes) -> Mapping[str, str]:
        assert self._key_function is not None
        try:
            key = self._key_function()
        except Exception as error:
            if is_host_timeout(error):
                raise
            raise ConfigError(f"the function for api_key raised {type(error).__name__}") from error
        if not (key := _checked_key(key, "what the function for api_key returns")):
            raise ConfigError("the function for api_key returned an empty key")
        bare = self._headers("")
        return {name: value for name, value in self._headers(key).items() if name not in bare}

    def _renew(self, error: AuthError) -> bool:
        """Get ready to sign in anew, and tell whether that may help: a token can expire on its way."""
        return self._key_function is not None and error.status == 401

    def _headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def _codec_class(self) -> type[Codec]:
        raise NotImplementedError

    def _made(self, kind: type[Codec]) -> Codec:
        if kind.api not in self._codecs:
            self._codecs[kind.api] = kind(f"{self.name} ({kind.api}) at {self._hostname}", self.official)
        return self._codecs[kind.api]

    def _codec_for(self, model: Model, api: str, request: Request) -> Codec:
        """The codec for a model, whose rules may name a format. Most providers have only one."""
        return self._codec

    def _vendor(self, model: Model) -> str:
        """Whose rules hold. `OpenAI` is also the class for anybody's server, so its name says nothing."""
        for name in (self._vendor_at_host, self.name, model.provider):
            if name in VENDOR_RULES and (name != "openai" or self.official):
                return name
        return ""

    def _encode(self, request: Request, model: Model, stream: bool, changes: Row) -> Encoded:
        """The request under all that is known of this server and model, with `changes` on top."""
        codec, rules = self._format(request, model, changes)
        return codec.encode(request, model, rules, stream)

    def _format(self, request: Request, model: Model, changes: Row) -> tuple[Codec, Rules]:
        learned = {**self._learned.get(model.id, {}), **changes}
        codec = self._codec_for(model, learned.get("api", ""), request)
        rules = rules_for(codec.api, self._vendor(model), model.id)
        if model.has("text_only"):
            learned["media"] = ()
        if learned:
            rules = rules._replace(**learned)
        return codec, rules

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
        show = _kinds_to_show(request) if stream else ()
        stop, turn = Stop(request.deadline, request.cancel), len(request.messages)
        retries = corrections = None
        has_renewed = False
        while True:
            reply, path = encoded.reply(encoded.tools), self._route(model, encoded.path)
            try:
                message, finish = yield from self._attempt(path, encoded, reply, stop, show, turn)
                break
            except ProviderError as error:
                if reply.begun:
                    error.mark_billed()
                if not may_ask_again(error, reply.shown):
                    raise
                failure = error
            if (
                isinstance(failure, AuthError)
                and not (has_renewed or failure.billed)
                and self._renew(failure)
            ):
                has_renewed = True
                if request.on_retry:
                    request.on_retry(failure, 0.0)
                continue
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
            error.add(f" ({self._sign_in_advice()})")

    def _sign_in_advice(self) -> str:
        if self._key_function:
            return "check what the function for api_key returns"
        verb = "set" if self._keyless else "check"
        return f"{verb} {self._key_variable or self._usual_variable} or api_key="

    def _attempt(
        self, path: str, encoded: Encoded, reply: Reply, stop: Stop, show: Sequence[str], turn: int
    ) -> Generator[Delta, None, tuple[Message, str]]:
        exchange = self._transport.post(path, encoded.body, stop)
        response, blocks = exchange.response, exchange.blocks
        kind = response.headers.get("content-type", "")
        try:
            # Some servers stream when not asked to, and some do not when asked.
            if "event-stream" in kind or "ndjson" in kind or (show and "json" not in kind):
                from .streaming import follow

                yield from follow(self._transport, blocks, reply, show)
                self._transport.linger(exchange, stop)
            else:
                reply.take_body(self._transport.read(blocks))
            result = reply.result(encoded.stamp, turn, signs_reasoning=bool(encoded.rules.reasoning_as))
        except (Reported, GivenUp, *GARBLED) as error:
            raise _unreadable(exchange, error, reply.source) from None
        finally:
            blocks.close()
        if show:
            yield from [delta for delta in reply.unshown if delta.kind in show]
        return result


def variable(*names: str) -> str:
    """The value of the first of these environment variables that is set, or ""."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _kinds_to_show(request: Request) -> tuple[str, ...]:
    """A reader who named no hosted tool does not expect to hear of one."""
    if hosted_in(request):
        return "text", "reasoning", "hosted"
    return "text", "reasoning"


def _checked_key(key: object, source: str) -> str:
    if not isinstance(key, str) or not all("!" <= char <= "~" for char in key.strip()):
        raise ConfigError(f"{source} must be ASCII text with no space or line break inside; copy it again")
    return key.strip()


def _completion(message: Message, finish: str, reply: Reply, request: Request, model: Model) -> Completion:
    usage, cap = reply.usage or Usage(), request.settings.max_tokens
    if cap and usage.output > max(cap, 16):  # OpenAI's least cap
        log.warning(
            "%s wrote %d tokens, over its cap of %d, so a budget may be passed", model.id, usage.output, cap
        )
    model = _answering(model, reply.model_id, usage)
    completion = with_cost(Completion(message, finish, usage, reply.billed_usd, model, reply.refusal), model)
    if (
        completion.cost is None
        or reply.billed_usd is not None
        or not (reply.searches or message.hosted_calls)
    ):
        return completion
    from ..models.fees import fees

    container = reply.state.get("container")
    is_new = container and all((m.state or {}).get("container") != container for m in request.messages)
    return completion._replace(cost=completion.cost + fees(model, reply.searches, 1 if is_new else 0))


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
