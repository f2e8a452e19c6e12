"""Calls a `needs_approval` predicate in the way that its parameters ask for."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from ..core.errors import ConfigError
from .signature import REQUIRED, STAR_STAR, Signature, is_async


def adapt(predicate: Callable[..., Any], names: Collection[str]) -> Callable[[dict[str, Any]], Any]:
    """`predicate` as a function of all the arguments of a tool whose parameters are `names`."""
    if not callable(predicate) or is_async(predicate):
        raise ConfigError(f"needs_approval takes True, False or a plain function, not {predicate!r:.80}")
    signature = Signature(predicate)
    own = [each.name for each in signature.named]
    required = [each.name for each in signature.named if each.default is REQUIRED]
    takes_all = bool(signature.of_kind(STAR_STAR))

    def call(values: dict[str, Any]) -> Any:
        args, keywords = signature.arrange(values)
        return predicate(*args, **keywords)

    if set(required) <= set(names) and (takes_all or not own or set(own) & set(names)):
        return lambda values: call({key: value for key, value in values.items() if takes_all or key in own})
    if own and required in ([], own[:1]):
        return lambda values: call({own[0]: values})
    raise ConfigError(
        f"needs_approval takes ({', '.join(own)}), but the tool's parameters are ({', '.join(names)}); "
        "name some of those, or take one parameter for a dict of them all"
    )
