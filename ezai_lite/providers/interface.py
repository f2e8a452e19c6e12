"""What a provider must have, what it may have, and the one place that asks which of those it has."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from typing import Any, Protocol

from ..core.completion import Completion, Delta, Request
from ..core.errors import ConfigError
from ..models import Model


class Provider(Protocol):
    """A model's back end. It needs only `complete`, and may have any of these as well:

    - `name`: what listings call it.
    - `default_model`: the id or Model to use when the agent names none.
    - `stream(request)`: yields Deltas and then the Completion. Without it, a reply arrives in one piece.
    - `native_output(model, with_tools)`: whether it honours `Request.output_schema`. Without it, a typed
      answer is asked for through a tool.
    - `count_tokens(request)`: an upper bound of the request's input tokens, or `None`. A budget asks for
      it before it refuses a request.
    - `describe_model(model)`: the Model, with its window and prices, that an id or a Model stands for here.
    - `check_api_key()`: raises ConfigError if every request would be refused for want of a key.
    - `check_hosted_tools(request)`: raises ConfigError if it cannot run a tool whose `hosted` is set. A
      Fallback asks each entry, so that this does not first show in an outage.
    - `close()`: lets go of connections.
    - `official`: false for a server of the caller's own, where an id's shape says nothing about its vendor.
    - `fallback_entries` and `fallback_models`: for a provider that chooses among models of its own and
      ignores `Request.model`. They are the choices as they were written, and every Model that may answer.

    Raise ProviderError when the service fails, with `billed=True` if it may have charged for the attempt.
    Call `request.on_retry` before each further attempt, since a budget reserves its price there.
    """

    def complete(self, request: Request) -> Completion:
        """Ask for one whole reply."""


class FullProvider:
    """A provider with a default in place of each optional member that it lacks.

    Making one costs nothing and calls nothing. Members are looked up when they are used.
    """

    __slots__ = ("provider",)

    def __init__(self, provider: Provider) -> None:
        self.provider = provider

    @property
    def name(self) -> str:
        """The provider's name, or "" if it has none."""
        name: str = self._member("name") or ""
        return name

    @property
    def default_model(self) -> str | Model:
        """What to ask for when the agent names no model."""
        model: str | Model = self._member("default_model") or "model"
        return model

    @property
    def official(self) -> bool:
        """Whether requests go to the vendor's own address."""
        return bool(self._member("official", True))

    @property
    def fallback_entries(self) -> Sequence[Any]:
        """A Fallback's entries as they were written; empty for any other provider. Needs no key."""
        entries: Sequence[Any] = self._member("fallback_entries", ())
        return entries

    @property
    def can_stream(self) -> bool:
        """Whether `stream` gives a reply piece by piece, and not all at once."""
        return self._member("stream") is not None

    def complete(self, request: Request) -> Completion:
        """Ask for one whole reply."""
        completion: object = self.provider.complete(request)
        if not isinstance(completion, Completion):
            raise ConfigError(
                f"a provider's complete returns a Completion, not {type(completion).__name__}; "
                "write Completion(Message.assistant(text))"
            )
        return completion

    def stream(self, request: Request) -> Generator[Delta | Completion, None, None]:
        """Yield the reply's pieces and then the whole. Closing this closes the provider's own stream."""
        if not self.can_stream:
            return self._in_one_piece(request)
        pieces = self._member("stream")(request)
        # A generator is handed on as it is, since each one around it costs time for every chunk.
        return pieces if isinstance(pieces, Generator) else _closable(pieces)

    def native_output(self, model: Model, with_tools: bool) -> bool:
        """Whether the provider holds this model to `Request.output_schema`."""
        ask = self._member("native_output")
        return ask is not None and bool(ask(model, with_tools))

    def possible_models(self, model: Model) -> list[Model]:
        """Every model that may answer a request for `model`."""
        return list(self._member("fallback_models") or [model])

    def describe_model(self, model: str | Model) -> Model | None:
        """What the provider itself knows of a model, or `None` if it leaves that to the catalog."""
        describe = self._member("describe_model")
        if describe is None:
            return None
        known: Model = describe(model)
        return known

    def count_tokens(self, request: Request) -> int | None:
        """An upper bound of the request's input tokens, or `None` if the provider cannot count them."""
        count = self._member("count_tokens")
        if count is None:
            return None
        tokens: int | None = count(request)
        return tokens

    def check_api_key(self) -> None:
        """Raise ConfigError if the provider knows that it lacks its key."""
        if check := self._member("check_api_key"):
            check()

    def check_hosted_tools(self, request: Request) -> None:
        """Raise ConfigError if the provider knows that it cannot run one of the request's hosted tools."""
        if check := self._member("check_hosted_tools"):
            check(request)

    def close(self) -> None:
        """Let go of the provider's connections, if it has any."""
        if close := self._member("close"):
            close()

    def _in_one_piece(self, request: Request) -> Generator[Delta | Completion, None, None]:
        completion = self.complete(request)
        if completion.text:
            yield Delta(completion.text)
        yield completion

    def _member(self, name: str, default: Any = None) -> Any:
        return getattr(self.provider, name, default)


def _closable(pieces: Iterable[Delta | Completion]) -> Generator[Delta | Completion, None, None]:
    yield from pieces


def is_provider(value: object) -> bool:
    """Whether `value` is a provider itself, and not a provider's name or class."""
    return not isinstance(value, type) and callable(getattr(value, "complete", None))


def name_of(provider: str | Provider | None) -> str:
    """The name of whatever `provider=` was given: a name, a provider, or nothing ("")."""
    if provider is None:
        return ""
    if isinstance(provider, str):
        return provider
    return FullProvider(provider).name


def fallback_entries_of(provider: str | Provider | None) -> Sequence[Any]:
    """The entries of whatever `provider=` was given, if that is a Fallback. Otherwise it is empty."""
    if provider is None or isinstance(provider, str):
        return ()
    return FullProvider(provider).fallback_entries
