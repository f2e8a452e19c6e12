"""`@tool`: options that are written on a function, for the Tool that is later made of it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, Literal, TypeVar, overload

from ..core.errors import ConfigError
from ..core.run_context import RunContext
from ..schema.scope import Scope
from .definition import MARK, NOT_ASYNC, OPTIONS, Mark, Tool, as_tool, identity_of, is_unbound, marks_of
from .signature import is_async, layers_of

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_tool(candidate: object) -> bool:
    """Whether this is a Tool or was marked with `@tool`."""
    try:
        return isinstance(candidate, Tool) or bool(marks_of(candidate))
    except Exception:  # a module's globals hold proxies that raise when they are touched
        return False


@overload
def tool(function: _Function, /, **options: Any) -> _Function: ...
@overload
def tool(
    *,
    name: str = ...,
    description: str = ...,
    parallel: bool = ...,
    timeout_s: float | None = ...,
    needs_approval: bool | Callable[..., Any] = ...,
    idempotent: bool = ...,
    max_result_chars: int | None = ...,
    flatten: bool = ...,
    when: Callable[[RunContext], object] | None = ...,
    on_timeout: Literal["error", "pause"] = ...,
) -> Callable[[_Function], _Function]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Mark a function or a method as a tool, with any of `Tool`'s options. It can be called as before."""
    if unknown := options.keys() - {*OPTIONS, "flatten"}:
        raise ConfigError(f"@tool takes {', '.join(OPTIONS)} and flatten, not {', '.join(sorted(unknown))}")
    if function is None:
        return functools.partial(tool, **options)
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(tool(function.__func__, **options))
    if not callable(function) or isinstance(function, type):
        raise ConfigError(f"@tool takes a function, not {function!r:.80}; options go by keyword, as in name=")

    # A new function, so that marking one function twice cannot change the first tool's options.
    @functools.wraps(function, updated=["__dict__"] if isinstance(function, FunctionType) else [])
    def marked(*args: Any, **keywords: Any) -> Any:
        return function(*args, **keywords)

    layers = layers_of(function)
    marked.__name__, marked.__doc__ = identity_of(layers)
    if is_async(function):
        raise ConfigError(f"tool {marked.__name__!r}: {NOT_ASYNC}")
    vars(marked)[MARK] = Mark(options, next((mark.scope for mark in marks_of(function)), Scope(layers[-1])))
    as_tool(MethodType(marked, object()) if is_unbound(marked) else marked)  # fail here, not at first use
    return marked
