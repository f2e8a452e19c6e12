"""JSON Schemas as each vendor can take them.

A rewritten schema may ask less of the model in bounds, but never allows another shape; the caller validates
against the original in any case.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from .codec import JSON, to_json

MAX_INLINED_REFS = 1000
FORMATS = ("date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")  # OpenAI's

_KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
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


def strict(schema: JSON, formats: Sequence[str] = FORMATS, max_optional: int = 0) -> JSON | None:
    """`schema` with every object closed, or `None` if the vendor's grammar cannot express it.

    An optional property becomes required only if the model can then say the same without inventing a value.
    """
    optional: list[str] = []
    try:
        closed = _closed(schema, formats, optional)
    except _Open:
        return None
    return closed if len(optional) <= max_optional else None


def _closed(schema: Any, formats: Sequence[str], optional: list[str]) -> JSON:
    if not isinstance(schema, dict) or schema.keys() & _NO_GRAMMAR:
        raise _Open
    kinds = schema.get("type") or ()
    if not (kinds or schema.keys() & {"anyOf", "enum", "const", "$ref"}) or (
        "array" in kinds and "items" not in schema
    ):
        raise _Open
    kept = _SHAPE | {"$ref", "format"} if schema.get("format") in formats else _SHAPE | {"$ref"}
    shape = {key: value for key, value in schema.items() if key in kept}
    closed: JSON = rewritten(shape, lambda inner: _closed(inner, formats, optional))
    # Vendors disagree on which bounds they take, but every model can read them.
    if bounds := {key: value for key, value in schema.items() if key not in kept | _UNSAID}:
        closed["description"] = f"{schema.get('description', '')} {to_json(bounds)}".strip()
    if "$ref" in schema:
        if not re.fullmatch(r"#(/(\$defs|definitions)/[^/]+)?", str(schema["$ref"])):
            raise _Open
        if "description" in closed and not closed.keys() & {"$defs", "definitions"}:  # not beside a `$ref`
            return {"anyOf": [{"$ref": schema["$ref"]}], "description": closed["description"]}
        return dict(bare_refs(closed))
    if schema.keys() & {"enum", "const"}:
        return _typed(closed)
    if "object" in kinds:
        if schema.get("additionalProperties", "properties" not in schema) is not False:
            raise _Open
        fields, needed = schema.get("properties", {}), schema.get("required", ())
        required = [name for name in fields if name in needed or _has_blank(fields[name])]
        optional += fields.keys() - required
        closed.update(properties=closed.get("properties", {}), required=required, additionalProperties=False)
    return closed


def _has_blank(schema: JSON) -> bool:
    """Whether a model that must write this value has a way to say nothing: a default, null or no items."""
    kinds = schema.get("type") or ()
    if "default" in schema or "null" in kinds or None in schema.get("enum", ()):
        return True
    return ("array" in kinds and not schema.get("minItems")) or any(map(_has_blank, schema.get("anyOf", ())))


def _typed(schema: JSON) -> JSON:
    """Literals, grouped by type: OpenAI wants a `type` beside them, and Anthropic refuses a list of types."""
    groups: dict[str, JSON] = {}
    for value in [schema["const"]] if "const" in schema else schema["enum"]:
        if (kind := _KINDS.get(type(value))) is None:
            raise _Open
        group = groups.setdefault(kind, {"type": kind})
        if value is not None:
            group.setdefault("enum", []).append(value)
    options = list(groups.values())
    rest = {key: value for key, value in schema.items() if key not in ("type", "enum", "const")}
    return {**rest, **(options[0] if len(options) == 1 else {"anyOf": options})}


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
