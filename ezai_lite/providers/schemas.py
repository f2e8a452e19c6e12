"""JSON Schemas as each vendor can take them.

A rewritten schema may ask less of the model in bounds, but never allows another shape; the caller validates
against the original in any case.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .codec import JSON, to_json

MAX_INLINED_REFS = 1000

_SHAPE = {"type", "properties", "items", "anyOf", "enum", "const", "$defs", "definitions", "description"}
_NESTED = {"items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties"}
_UNSAID = {"required", "additionalProperties", "title", "$schema", "$id"}
_NO_GRAMMAR = {"allOf", "oneOf", "not", "if", "prefixItems", "patternProperties"}


class _Open(Exception):
    """The schema allows values that a vendor's grammar cannot express."""


def rewritten(schema: Any, rewrite: Callable[[Any], Any]) -> Any:
    """`schema` with `rewrite` applied to each schema directly inside it."""
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions"):
            copy[key] = {name: rewrite(inner) for name, inner in value.items()}
        elif key in _NESTED and isinstance(value, (list, dict)):
            copy[key] = [rewrite(inner) for inner in value] if isinstance(value, list) else rewrite(value)
    return copy


def strict(schema: JSON) -> JSON | None:
    """`schema` with every object closed and every property required, or `None` if it cannot be closed."""
    try:
        return _closed(schema)
    except _Open:
        return None


def _closed(schema: Any) -> JSON:
    if not isinstance(schema, dict) or schema.keys() & _NO_GRAMMAR:
        raise _Open
    if "$ref" in schema:
        return dict(bare_refs(rewritten(schema, _closed)))
    kinds = schema.get("type") or ()
    if not (kinds or schema.keys() & {"anyOf", "enum", "const"}) or (
        "array" in kinds and "items" not in schema
    ):
        raise _Open
    closed: JSON = rewritten({key: value for key, value in schema.items() if key in _SHAPE}, _closed)
    if "object" in kinds:
        if schema.get("additionalProperties", "properties" not in schema) is not False:
            raise _Open
        closed.update(required=list(closed.setdefault("properties", {})), additionalProperties=False)
    # Vendors disagree on which bounds they take, but every model can read them.
    if bounds := {key: value for key, value in schema.items() if key not in _SHAPE | _UNSAID}:
        closed["description"] = f"{schema.get('description', '')} {to_json(bounds)}".strip()
    return closed


def openai_format(schema: JSON) -> JSON:
    closed = strict(schema)
    return {"name": "output", "schema": closed or schema, "strict": closed is not None}


def bare_refs(schema: Any) -> Any:
    """`schema` with nothing ordinary beside a `$ref`, which OpenAI and Gemini refuse."""
    if isinstance(schema, dict) and "$ref" in schema:
        schema = {key: value for key, value in schema.items() if key.startswith("$") or key == "definitions"}
    return rewritten(schema, bare_refs)


def inlined(root: JSON) -> tuple[JSON, bool]:
    """`root` without references, and whether it is whole. A cycle is cut, and ends in an open object."""
    whole, budget = True, MAX_INLINED_REFS

    def expand(schema: Any, inside: tuple[str, ...]) -> Any:
        nonlocal whole, budget
        if not isinstance(schema, dict):
            return schema
        ref = schema.get("$ref")
        rest = {key: value for key, value in schema.items() if key not in ("$ref", "$defs", "definitions")}
        if not isinstance(ref, str):
            return rewritten(rest, lambda inner: expand(inner, inside))
        target: Any = root
        for step in ref.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        budget -= 1
        if ref in inside or budget < 0 or not isinstance(target, dict):
            whole = False
            return {"type": "object", **rest}
        return expand({**target, **rest}, (*inside, ref))

    return expand(root, ("#",)), whole
