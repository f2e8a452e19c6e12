"""Calls a `needs_approval` predicate in the way that its parameters ask for."""

from __future__ import annotations

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, NoReturn

from ..core.errors import ConfigError
from .arguments import Arguments
from .signature import REQUIRED, STAR_STAR, Signature, is_async


class _AllArguments(dict[str, Any]):
    """A predicate that misspells a parameter gets this where it expects one value. Using it as one raises,
    which asks for approval; a plain dict would compare as unequal, and let the call through.
    """

    def _misused(self, *other: object) -> NoReturn:
        raise ConfigError(
            f"needs_approval got a dict of all arguments; name one of ({', '.join(self)}) instead"
        )

    __eq__ = __ne__ = __bool__ = __str__ = _misused


def adapt(predicate: Callable[..., Any], arguments: Arguments) -> Callable[[dict[str, Any]], Any]:
    """`predicate` as a function of a tool's bound arguments."""
    if not callable(predicate) or is_async(predicate):
        raise ConfigError(f"needs_approval takes True, False or a plain function, not {predicate!r:.80}")
    signature = Signature(predicate)
    own = [each.name for each in signature.named]
    required = [each.name for each in signature.named if each.default is REQUIRED]
    takes_all = bool(signature.of_kind(STAR_STAR))
    names = {*arguments.names, arguments.flattened}
    by_keyword = names.issuperset(required) and (takes_all or not own or not names.isdisjoint(own))
    if not by_keyword and required not in ([], own[:1]):
        raise ConfigError(
            f"needs_approval takes ({', '.join(own)}), but the tool's parameters are "
            f"({', '.join(arguments.names)}); name some of those, or take one parameter for a dict of all"
        )
    if not by_keyword and (meant := get_close_matches(own[0], arguments.names, 1, 0.8)):
        raise ConfigError(
            f"needs_approval takes {own[0]!r}, which the tool does not; did you mean {meant[0]!r}?"
        )

    def ask(bound: dict[str, Any]) -> Any:
        full = arguments.in_full(bound)
        if by_keyword:
            offered = {**bound, **full}.items()
            values = {name: value for name, value in offered if name in own or (takes_all and name in full)}
        else:
            values = {own[0]: _AllArguments(full)}
        args, keywords = signature.arrange(values)
        return predicate(*args, **keywords)

    return ask
