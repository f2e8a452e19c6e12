"""A Tool is a function with its schema and its options. Every mistake in one is found when it is defined."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from itertools import islice
from types import CoroutineType, FunctionType, GeneratorType, MappingProxyType, MethodType
from typing import Any, Literal

from ..core.completion import ToolSpec
from ..core.errors import ConfigError, is_host_timeout
from ..core.log import log
from ..core.run_context import RunContext
from ..schema.docstring import parse_docstring
from ..schema.scope import Scope
from .arguments import Arguments
from .names import safe_name
from .signature import REQUIRED, Signature, is_async, layers_of

MARK = "__tool__"
OPTIONS = (
    "name",
    "description",
    "parallel",
    "timeout_s",
    "needs_approval",
    "idempotent",
    "max_result_chars",
    "when",
    "on_timeout",
)
NOT_ASYNC = "it is async, and tools are synchronous; call it from a plain function with asyncio.run"


class Tool(ToolSpec):
    """A function that a model may call. What is not given is taken from the function.

    With ready `parameters`, arguments are validated against that JSON Schema and passed by keyword.
    `when(ctx)` says whether a run has the tool at all. With `on_timeout="pause"`, a call that overruns
    `timeout_s` is in doubt and pauses the run; otherwise the model is told that it timed out.
    """

    hidden: Mapping[str, Tool] = MappingProxyType({})
    """Tools that the model is shown only once a result of this one has `found` them."""

    def __init__(
        self,
        *,
        function: Callable[..., Any],
        name: str | None = None,
        description: str | None = None,
        parameters: dict[str, Any] | None = None,
        parallel: bool = True,
        timeout_s: float | None = None,
        needs_approval: bool | Callable[..., Any] = False,
        idempotent: bool = False,
        max_result_chars: int | None = None,
        flatten: bool = False,
        when: Callable[[RunContext], object] | None = None,
        on_timeout: Literal["error", "pause"] = "error",
    ) -> None:
        if not callable(function) or (isinstance(function, type) and parameters is None):
            raise ConfigError(f"a tool is a function, a method or a callable instance, not {function!r:.80}")
        signature = Signature(function)
        for mark in marks_of(function):
            signature.scope = mark.scope
        own_name, docstring = identity_of(signature.layers)
        if name is None and own_name == "<lambda>":
            raise ConfigError("a lambda has no name for the model to call; use tool(function, name=...)")
        name = safe_name(own_name) if name is None else name
        prose, notes = parse_docstring(docstring)
        try:
            if is_async(function):
                raise ConfigError(NOT_ASYNC)
            self._arguments = Arguments(signature, parameters, notes, flatten)
        except ConfigError as error:
            raise ConfigError(f"tool {name!r}: {error}") from error.__cause__
        super().__init__(name, prose if description is None else description, self._arguments.shape.schema)
        self.function = function
        self.parallel = parallel
        self.timeout_s = timeout_s
        self.needs_approval = needs_approval
        self.idempotent = idempotent
        self.max_result_chars = max_result_chars
        self.when = when
        self.on_timeout = on_timeout
        self._settle()

    def _settle(self) -> None:
        """Check the options, and prepare what follows from them."""
        try:
            if not isinstance(self.name, str) or safe_name(self.name) != self.name:
                raise ConfigError("a name is up to 64 letters, digits, _ or -, and starts with a letter or _")
            for option, kind in (("description", str), ("parallel", bool), ("idempotent", bool)):
                if not isinstance(value := getattr(self, option), kind):
                    raise ConfigError(f"{option} takes a {kind.__name__}, not {value!r:.80}")
            for option, kinds in (("timeout_s", (int, float)), ("max_result_chars", (int,))):
                if (value := getattr(self, option)) is not None and not (type(value) in kinds and value > 0):
                    raise ConfigError(f"{option} takes a positive {kinds[-1].__name__}, not {value!r:.80}")
            if self.timeout_s is not None and not self.parallel:
                raise ConfigError(
                    "parallel=False runs it on the caller's thread, which cannot time out; drop timeout_s"
                )
            if self.on_timeout not in ("error", "pause"):
                raise ConfigError(f'on_timeout takes "error" or "pause", not {self.on_timeout!r:.80}')
            if self.when is not None and not _takes_one_argument(self.when):
                raise ConfigError(f"when takes a plain function of the RunContext, not {self.when!r:.80}")
            if not isinstance(self.needs_approval, bool):
                from .approval import adapt

                self._predicate = adapt(self.needs_approval, self._arguments)
        except ConfigError as error:
            raise ConfigError(f"tool {self.name!r}: {error}") from None

    def bind(self, args: dict[str, Any]) -> dict[str, Any]:
        """The model's arguments, validated, converted and copied. Raises Mismatch."""
        return self._arguments.bind(args)

    def is_offered(self, ctx: RunContext) -> bool:
        """Whether this run may see and call the tool. A `when` that raises means no."""
        if self.when is None:
            return True
        try:
            return bool(self.when(ctx))
        except Exception as error:
            if is_host_timeout(error):
                raise
            log.exception("when of tool %r raised, so the tool is not offered", self.name)
            return False

    def found(self, result_text: str) -> list[str]:
        """The names of the `hidden` tools that this result of the tool has shown to the model."""
        return []

    def requires_approval(self, bound: dict[str, Any], ctx: RunContext | None = None) -> bool:
        """Whether a call with these bound arguments must wait. A predicate that raises means yes."""
        if isinstance(self.needs_approval, bool):
            return self.needs_approval
        try:
            return bool(self._predicate(bound, RunContext() if ctx is None else ctx))
        except Exception as error:
            if is_host_timeout(error):
                raise
            log.exception("needs_approval of tool %r raised, so the call waits for approval", self.name)
            return True

    def invoke(self, bound: dict[str, Any], ctx: RunContext | None = None) -> Any:
        """Run the function on this thread, to its end even if it is a generator."""
        result = self._arguments.call(self.function, bound, RunContext() if ctx is None else ctx)
        if isinstance(result, CoroutineType):
            result.close()
            raise ConfigError(f"tool {self.name!r}: {NOT_ASYNC}")
        if not isinstance(result, GeneratorType):
            return result
        from ..schema.values import CUT, MAX_ITEMS

        items = list(islice(result, MAX_ITEMS + 1))
        return [*items[:MAX_ITEMS], CUT] if len(items) > MAX_ITEMS else items

    def replace(self, **options: Any) -> Tool:
        """A copy with another name, description or options."""
        if unknown := options.keys() - OPTIONS:
            raise ConfigError(f"Tool.replace takes {', '.join(OPTIONS)}, not {', '.join(sorted(unknown))}")
        changed = copy.copy(self)
        vars(changed).update(options, cache={})
        changed._settle()
        return changed

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


def _takes_one_argument(function: Any) -> bool:
    if not callable(function) or is_async(function):
        return False
    signature = Signature(function)
    return bool(signature.parameters) and all(each.default is not REQUIRED for each in signature.named[1:])


def identity_of(layers: list[Any]) -> tuple[str, str]:
    """The name and docstring of the outermost layer that has its own."""
    names, docstrings = [], []
    for layer in layers:
        own = vars(layer) if isinstance(layer, functools.partial) else None
        names.append(getattr(layer, "__name__", type(layer).__name__) if own is None else own.get("__name__"))
        docstrings.append(_docstring(layer) if own is None else own.get("__doc__"))
        if own is None and hasattr(layer, "__name__"):
            break
    # A callable object is named after its class, but `__call__` knows the parameters best.
    ordered = docstrings[::-1] if names[-1] == "__call__" else docstrings
    return next(filter(None, names), ""), next(filter(None, ordered), "")


def _docstring(layer: Any) -> str | None:
    """A method or a callable object that has no docstring inherits that of the nearest base class."""
    if layer.__doc__ or isinstance(layer, FunctionType):
        return layer.__doc__  # type: ignore[no-any-return]
    owner = layer.__self__ if isinstance(layer, MethodType) else layer
    for base in (owner if isinstance(owner, type) else type(owner)).__mro__:
        if base.__module__.partition(".")[0] in (
            "builtins",
            "abc",
            "collections",
            "typing",
            "typing_extensions",
        ):
            continue  # theirs are about Python, not about the tool
        inherited = vars(base).get(getattr(layer, "__name__", "")) if isinstance(layer, MethodType) else base
        if inherited is not None and (text := getattr(inherited, "__func__", inherited).__doc__):
            return str(text)
    return None


class Mark:
    """What `@tool` leaves on a function. `scope` remembers local classes after their function returns."""

    def __init__(self, options: dict[str, Any], scope: Scope) -> None:
        self.options = options
        self.scope = scope


def marks_of(function: Any) -> list[Mark]:
    found = [getattr(layer, "__dict__", {}).get(MARK) for layer in layers_of(function)]
    return [mark for mark in reversed(found) if isinstance(mark, Mark)]


def as_tool(function: Tool | Callable[..., Any]) -> Tool:
    """A Tool for a function, a method, a partial or a callable object, with the options of its `@tool`."""
    if isinstance(function, Tool):
        return function
    if is_unbound(function):
        raise ConfigError(f"{function.__qualname__} is a method; pass it bound to an instance of its class")
    options = {key: value for mark in marks_of(function) for key, value in mark.options.items()}
    return Tool(function=function, **options)


def is_unbound(function: Any) -> bool:
    if not isinstance(function, FunctionType) or function.__qualname__.split(".")[-2:-1] in (
        [],
        ["<locals>"],
    ):
        return False
    return any(first.name in ("self", "cls") for first in Signature(function).parameters[:1])
