"""A provider is a codec over the transport; this joins the two, for whole and streamed replies alike."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import requests

from ..core.completion import Completion, Delta, Request
from ..core.errors import AuthError, ConfigError, ProviderError
from ..core.log import log
from ..core.messages import Message
from ..core.stop import Stop
from ..core.version import __version__
from ..models import Model
from ..transport.client import Authorize, Transport
from .choice import priced
from .codec import Codec, Encoded, hosted_in
from .keys import brings_credential, checked_key
from .pricing import priced_completion
from .reply import GARBLED, UNFINISHED, GivenUp, Reply, Reported
from .rules import FAMILIES, ROWS, VENDORS_WITH_ROWS, Row, Rules, laid_over, vendor_at

if TYPE_CHECKING:
    from .embeddings import Embeddings


Replying = Generator[Delta, None, Completion]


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
        brought = brings_credential(base_url, headers, session, self.official)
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
            next(self._ask(request, False))
        except StopIteration as end:
            completion: Completion = end.value
        return completion

    def stream(self, request: Request) -> Iterator[Delta | Completion]:
        """Yield the reply's pieces as they arrive, and then the whole. Closing it closes the connection."""
        yield (yield from self._ask(request, True))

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
        return count(self._transport, request, encoded, partial(self._learn, model))

    def embed(
        self, texts: Sequence[str], model: str | Model | None = None, *, dimensions: int | None = None
    ) -> Embeddings:
        """One vector for each text, in as many requests as the vendor's limits need."""
        from .embeddings import Embedder, format_of

        format = format_of(self.name, model)
        self.check_api_key()
        known = priced(model or format.default_model, self.name)
        embedder = Embedder(self._transport, format, known, partial(self._route, known))
        return embedder.embed(texts, dimensions, partial(self._waiter, known), self._answered_at)

    def describe_model(self, model: str | Model) -> Model:
        """What is known of a model when this provider serves it."""
        return priced(model, self.name)

    def native_output(self, model: Model, with_tools: bool) -> bool:
        """Whether the model can be held to a JSON Schema, and so needs no `final_answer` tool."""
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
            from .by_name import missing_key

            raise missing_key(self.name, self._usual_variable)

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

    def _key(self, given: str | None, *, use_variables: bool) -> str:
        key = given or ""
        if not given and use_variables:
            self._key_variable = next((v for v in self.key_variables if os.environ.get(v, "").strip()), "")
        if self._key_variable:
            key = os.environ[self._key_variable]
            if given is not None:
                log.warning("api_key is empty, so %s is sent to %s", self._key_variable, self._hostname)
        return checked_key(key, self._key_variable or "api_key")

    def _authorizer(self, brought: bool) -> Authorize | None:
        """What signs each attempt in, if fixed headers cannot. `brought` is from `brings_credential`."""
        if self._key_function is None:
            return None
        from .key_function import authorizer

        return authorizer(self._key_function, self._headers)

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
            if name in VENDORS_WITH_ROWS and (name != "openai" or self.official):
                return name
        return ""

    def _encode(self, request: Request, model: Model, stream: bool, changes: Row) -> Encoded:
        """The request under all that is known of this server and model, with `changes` on top."""
        codec, rules = self._format(request, model, changes)
        encoded = codec.encode(request, model, rules, stream)
        path = self._route(model, encoded.path)
        return encoded if path == encoded.path else encoded._replace(path=path)

    def _format(self, request: Request, model: Model, changes: Row) -> tuple[Codec, Rules]:
        learned = {**self._learned.get(model.id, {}), **changes}
        codec = self._codec_for(model, learned.get("api", ""), request)
        rules = _rules_for(codec.api, self._vendor(model), model.id)
        if model.has("text_only"):
            learned["media"] = ()
        if learned:
            rules = rules._replace(**learned)
        return codec, rules

    def _learn(self, model: Model, changes: Row) -> None:
        self._learned[model.id] = {**self._learned.get(model.id, {}), **changes}

    def _ask(self, request: Request, stream: bool, *, to_the_end: bool = True) -> Replying:
        """One request, tried again or corrected until it is answered or there is nothing left to try.

        With `to_the_end`, a reply that the vendor hands over in several requests is fetched whole.
        """
        self.check_api_key()
        model = self.describe_model(request.model)
        encode = partial(self._encode, request, model, stream)
        encoded = encode({})
        show = _kinds_to_show(request) if stream else ()
        stop, turn = Stop(request.deadline, request.cancel), len(request.messages)
        recovery = None
        while True:
            reply = encoded.reply(encoded.tools)
            try:
                message, finish = yield from self._attempt(encoded, reply, stop, show, turn)
                break
            except ProviderError as error:
                failure = error
            from .recovery import Recovery

            recovery = recovery or Recovery(request, encode, self._renew, self._waiter(model, request))
            encoded = recovery.next_attempt(failure, encoded, reply)
        self._answered_at[model.id] = time.monotonic()
        if recovery:
            self._learn(model, recovery.corrections.changes)
        completion = priced_completion(message, finish, reply, request, model)
        if finish not in UNFINISHED or not to_the_end:
            return completion
        from .continuation import finished

        return (yield from finished(completion, request, partial(self._ask, stream=stream, to_the_end=False)))

    def _waiter(self, model: Model, request: Request | None = None) -> Callable[[ProviderError], None]:
        """For one call: what takes each failure, and waits for the next attempt or raises it."""
        from .recovery import waiter

        answered_at = partial(self._answered_at.get, model.id)
        return waiter(request, self.max_retries, self._transport.timeout_s, self._advise, answered_at)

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
        self, encoded: Encoded, reply: Reply, stop: Stop, show: Sequence[str], turn: int
    ) -> Generator[Delta, None, tuple[Message, str]]:
        exchange = self._transport.post(encoded.path, encoded.body, stop)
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
            from .recovery import unreadable

            raise unreadable(exchange, error, reply.source) from None
        finally:
            blocks.close()
        if show:
            yield from [delta for delta in reply.unshown if delta.kind in show]
        return result


def _kinds_to_show(request: Request) -> tuple[str, ...]:
    """A reader who named no hosted tool does not expect to hear of one."""
    if hosted_in(request):
        return "text", "reasoning", "hosted"
    return "text", "reasoning"


def _hostname(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    shown = url.rpartition("@")[2].partition("?")[0]
    raise ConfigError(f"base_url must look like 'https://host/v1', not {shown!r}")


@lru_cache(maxsize=256)
def _rules_for(api: str, vendor: str, model_id: str) -> Rules:
    """What is known beforehand of this model, in this format, at this vendor ("" if none is known)."""
    if api in ROWS and vendor in ("", "openai"):
        return laid_over(api, vendor, model_id, ROWS, FAMILIES)
    from . import vendor_rules

    return laid_over(api, vendor, model_id, vendor_rules.ROWS, vendor_rules.FAMILIES)
