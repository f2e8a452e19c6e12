"""Calls a `needs_approval` predicate in the way that its parameters ask for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..core.errors import ConfigError
from .arguments import Arguments
from .signature import REQUIRED, STAR_STAR, Signature, is_async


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

    def ask(bound: dict[str, Any]) -> Any:
        full = arguments.in_full(bound)
        if by_keyword:
            offered = {**bound, **full}.items()
            values = {name: value for name, value in offered if name in own or (takes_all and name in full)}
        else:
            values = {own[0]: full}
        args, keywords = signature.arrange(values)
        return predicate(*args, **keywords)

    return ask
