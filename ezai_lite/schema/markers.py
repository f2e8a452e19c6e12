"""What `Annotated` adds to a type: a description, and bounds as pydantic and annotated-types spell them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from ..core.errors import ConfigError
from .shape import Shape, Spot, is_number

_BOUNDS: dict[str, tuple[str, str, Callable[[Any, Any], Any]]] = {
    "gt": ("exclusiveMinimum", "more than {}", operator.gt),
    "ge": ("minimum", "at least {}", operator.ge),
    "lt": ("exclusiveMaximum", "less than {}", operator.lt),
    "le": ("maximum", "at most {}", operator.le),
    "multiple_of": ("multipleOf", "a multiple of {}", lambda value, step: _ratio(value) % _ratio(step) == 0),
    "min_length": ("minLength", "a length of at least {}", lambda value, size: len(value) >= size),
    "max_length": ("maxLength", "a length of at most {}", lambda value, size: len(value) <= size),
    "pattern": ("pattern", "text that matches {}", lambda value, pattern: re.search(pattern, value)),
    "decimal_places": ("", "at most {} decimal places", lambda value, n: _ratio(value) * 10**n % 1 == 0),
}


def _ratio(number: Any) -> Any:
    from fractions import Fraction

    return Fraction(str(number))


def marked(shape: Shape, markers: Iterable[Any]) -> Shape:
    for marker in markers:
        if callable(getattr(marker, "func", None)):
            raise ConfigError(f"{type(marker).__name__} would not be run; put the check in a pydantic model")
        text = getattr(marker, "description", None) or getattr(marker, "documentation", marker)
        if isinstance(text, str):
            shape = shape.noting(description=text)
        for name in _BOUNDS:
            if (limit := getattr(marker, name, None)) is not None:
                shape = _bounded(shape, name, limit)
        if isinstance(getattr(marker, "metadata", None), list):
            shape = marked(shape, marker.metadata)
    return shape


def _bounded(shape: Shape, name: str, limit: Any) -> Shape:
    keyword, wording, holds = _BOUNDS[name]

    def read(value: Any, spot: Spot) -> Any:
        made = shape.read(value, spot)
        try:
            # Decimal("0.01") is below the float 0.01, which is not what the author of the bound meant.
            exact = isinstance(limit, float) and hasattr(made, "quantize")
            fits = made is None or holds(made, type(made)(repr(limit)) if exact else limit)
        except (TypeError, ValueError):
            fits = False
        if not fits:
            raise spot.wrong(wording.format(limit), value)
        return made

    if any(each.get("type") == "array" for each in shape.schema.get("anyOf", [shape.schema])):
        keyword = keyword.replace("Length", "Items")
    shown = float(limit) if hasattr(limit, "quantize") else limit
    stated = {keyword: shown} if keyword and (is_number(shown) or isinstance(shown, str)) else {}
    return Shape(shape.noting(**stated).schema, read)
