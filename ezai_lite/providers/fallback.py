"""Several providers as one. The next is asked on an outage or a rate limit, never once output was seen."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any, Union

from ..core.completion import Completion, Delta, Request, with_cost
from ..core.errors import ConfigError, ProviderError, RateLimitError
from ..core.log import log
from ..core.stop import Stop
from ..models import Model
from ..transport.retry import may_ask_again
from .choice import resolve_with
from .interface import FullProvider, Provider

Entry = Union[str, Model, Provider, tuple[Union[str, Provider], Union[str, Model]]]


class Fallback:
    """An entry is `"provider:id"`, a Model, a provider, or a `(provider, model)` pair.

    A provider that is made here from a name moves on at once, unless it is the last; an instance first uses
    up its own `max_retries`. Every request starts from the first entry, and `Request.model` is not used.
    """

    name = "fallback"

    def __init__(self, *entries: Entry) -> None:
        if not entries or any(isinstance(entry, list) for entry in entries):
            raise ConfigError("Fallback takes its models one by one: Fallback('openai:id', 'anthropic:id')")
        self.fallback_entries = entries
        self._pairs: list[tuple[FullProvider, Model]] = []
        self._made: list[Any] = []

    @property
    def fallback_models(self) -> list[Model]:
        """Every model that might answer."""
        return [each for provider, model in self._resolved() for each in provider.possible_models(model)]

    @property
    def default_model(self) -> Model:
        """The first entry's model."""
        return self.fallback_models[0]

    def native_output(self, model: Model, with_tools: bool) -> bool:
        """Whether every entry can be held to a JSON Schema."""
        return all(provider.native_output(own, with_tools) for provider, own in self._resolved())

    def complete(self, request: Request) -> Completion:
        """The reply of the first entry that can give one."""
        completion = next(self._ask(request, False))
        assert isinstance(completion, Completion)
        return completion

    def stream(self, request: Request) -> Iterator[Delta | Completion]:
        """As `complete`, in pieces."""
        return self._ask(request, True)

    def count_tokens(self, request: Request) -> int | None:
        """The largest of the entries' counts, or `None` if any entry cannot count."""
        most = 0
        for provider, model in self._resolved():
            tokens = provider.count_tokens(request._replace(model=model))
            if tokens is None:
                return None
            most = max(most, tokens)
        return most

    def check_hosted_tools(self, request: Request) -> None:
        """Raise unless every entry can run the request's hosted tools."""
        for provider, model in self._resolved():
            provider.check_hosted_tools(request._replace(model=model))

    def close(self) -> None:
        """Close the providers that were made here from names."""
        for provider in self._made:
            provider.close()

    def __repr__(self) -> str:
        return f"Fallback{self.fallback_entries!r}"

    def _resolved(self) -> list[tuple[FullProvider, Model]]:
        """All at once, so that a missing key shows on the first run and not in the first outage."""
        if not self._pairs:
            last = len(self.fallback_entries) - 1
            self._pairs = [
                self._pair(entry, index == last) for index, entry in enumerate(self.fallback_entries)
            ]
        return self._pairs

    def _pair(self, entry: Entry, last: bool) -> tuple[FullProvider, Model]:
        given: Any
        if isinstance(entry, (str, Model)):
            given, model = None, entry
        elif isinstance(entry, tuple) and len(entry) == 2:
            given, model = entry
        else:
            given, model = entry, None
        pair = resolve_with({} if last else {"max_retries": 0}, model, given)
        if pair[0] is not given:
            self._made.append(pair[0])
        return FullProvider(pair[0]), pair[1]

    def _ask(self, request: Request, stream: bool) -> Iterator[Delta | Completion]:
        pairs = self._resolved()
        if any(spec.hosted is not None for spec in request.tools):
            self.check_hosted_tools(request)
        for index, (provider, model) in enumerate(pairs):
            shown: set[str] = set()
            items = _items(provider, request._replace(model=model), stream)
            try:
                for item in items:
                    shown.add("text" if isinstance(item, Completion) else item.kind)
                    yield with_cost(item, model) if isinstance(item, Completion) else item
                return
            except ProviderError as error:
                if (
                    not may_ask_again(error, shown)
                    or index == len(pairs) - 1
                    or not (error.retryable or isinstance(error, RateLimitError))
                ):
                    raise
                if request.on_retry:
                    request.on_retry(error, 0.0)
                log.warning("falling back from %s to %s: %s", model.id, pairs[index + 1][1].id, error)
            finally:
                items.close()
            Stop(request.deadline, request.cancel).check()


def _items(
    provider: FullProvider, request: Request, stream: bool
) -> Generator[Delta | Completion, None, None]:
    if stream:
        yield from provider.stream(request)
    else:
        yield provider.complete(request)
