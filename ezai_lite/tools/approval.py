"""Calls a `needs_approval` predicate with the arguments that it names, and with the context if it asks.

A name that the tool lacks is refused at definition: whatever it were given, it might let a call through.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..core.errors import ConfigError
from ..core.run_context import RunContext
from ..core.spelling import suggest
from .arguments import Arguments
from .signature import REQUIRED, STAR_STAR, Signature, is_async

_ALL = ("args", "arguments")  # a dict of all the arguments, unless the tool has a parameter of that name


def adapt(predicate: Callable[..., Any], arguments: Arguments) -> Callable[[dict[str, Any], RunContext], Any]:
    """`predicate` as a function of a tool's bound arguments and the context."""
    if not callable(predicate) or is_async(predicate):
        raise ConfigError(f"needs_approval takes True, False or a plain function, not {predicate!r:.80}")
    signature = Signature(predicate)
    takes_all = bool(signature.of_kind(STAR_STAR))
    names = {*arguments.names, arguments.flattened}
    own = [each.name for each in signature.named]
    wholes = [name for name in own if name in _ALL and name not in names]
    contexts = [
        each.name
        for each in signature.named
        if signature.is_context(each.annotation)
        # `ctx=something` is the predicate's own value, as any other default is.
        or (each.name == "ctx" and "ctx" not in names and (each.default is REQUIRED or each.default is None))
    ]
    unknown = [each for each in signature.named if each.name not in (*names, *wholes, *contexts)]
    for each in unknown:
        if each.default is REQUIRED or (len(unknown) == len(own) and not takes_all):
            raise ConfigError(
                f"needs_approval takes {each.name!r}, which the tool does not (`args` is a dict of all); "
                + suggest(each.name, arguments.names)
            )

    def ask(bound: dict[str, Any], ctx: RunContext) -> Any:
        full = arguments.in_full(bound)
        offered = {**bound, **full}.items()
        values = {name: value for name, value in offered if name in own or (takes_all and name in full)}
        values.update(dict.fromkeys(wholes, full))
        values.update(dict.fromkeys(contexts, ctx))
        args, keywords = signature.arrange(values)
        return predicate(*args, **keywords)

    return ask
