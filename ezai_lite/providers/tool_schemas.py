"""One pass that makes any tool's schema fit a vendor, and maps arguments between the two forms.

Schemas from MCP servers and OpenAPI converters break rules that vendors enforce on the whole request. The
fitted schema may ask less of the model than the original; the tool still checks against the original.
"""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

from ..core.completion import ToolSpec
from .replay import fingerprint
from .rules import Rules, matches

JSON = dict[str, Any]

MAX_DEPTH = 64

_TYPES = {
    **{kind: kind for kind in ("string", "integer", "number", "boolean", "array", "object", "null")},
    "str": "string",
    "int": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}
_KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_CHOICES = ("anyOf", "oneOf", "allOf")
_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_SINGLES = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_NUMBERS = (int, float)
# A keyword whose value has another type than this makes the schema invalid, and so is dropped.
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("description", "title", "format", "pattern", "$ref"), (str,)),
    **dict.fromkeys(("required", "enum", "examples", "prefixItems", *_CHOICES), (list,)),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), _NUMBERS),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), (int,)),
    **dict.fromkeys(_SINGLES, (dict, bool)),
    **dict.fromkeys(_MAPS, (dict,)),
}


class Unfit(Exception):
    """No rewriting can make a vendor take this schema."""


class Fitted:
    """A schema as a vendor takes it. `aliases` holds the new name of each property that needed one."""

    def __init__(self, schema: Any, rules: Rules) -> None:
        self.aliases: dict[str, str] = {}
        self._rules = rules
        self._source = schema
        try:
            self._spelling = json.dumps(schema, ensure_ascii=False)
            self.schema = self._fit(schema, 0)
            json.dumps(self.schema, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise Unfit(f"it is not JSON ({error})") from None
        self._originals = {alias: name for name, alias in self.aliases.items()}

    @property
    def parameters(self) -> JSON:
        """The schema of a tool's arguments, which must describe an object at its root."""
        root = dict(self.schema)
        if "$ref" in root:
            root = {**_target(self.schema, root.pop("$ref")), **root}
        kinds = root.get("type", "object")
        if "object" not in kinds:
            raise Unfit(f"its arguments are of type {kinds}, not an object")
        return {**root, "type": "object"}

    def outward(self, args: Any) -> Any:
        """Arguments as the model is to see them."""
        return self._renamed(args, [self.schema], self.aliases)

    def inward(self, args: Any) -> Any:
        """The model's arguments as the tool takes them."""
        return self._renamed(args, [self.schema], self._originals)

    def _fit(self, given: Any, depth: int) -> JSON:
        if depth > MAX_DEPTH:
            raise Unfit(f"it is nested more than {MAX_DEPTH} deep")
        if isinstance(given, str):  # a bare type where a schema belongs
            given = {"type": given}
        if not isinstance(given, dict):
            return {}
        schema = _valid_keywords(given)
        for key, value in list(schema.items()):
            if key in _MAPS:
                schema[key] = {
                    name: self._fit(inner, depth + 1) for name, inner in value.items() if inner is not False
                }
            elif key in (*_CHOICES, "prefixItems"):
                schema[key] = [self._fit(inner, depth + 1) for inner in value]
            elif key in _SINGLES and (isinstance(value, dict) or key == "items"):
                schema[key] = self._fit(value, depth + 1)
        if "array" in schema.get("type", ()):
            schema.setdefault("items", {})
        self._fit_names(schema)
        if "$ref" in schema:
            self._fit_reference(schema)
        if self._rules.simple_schemas:
            _simplify(schema)
        return schema

    def _fit_names(self, schema: JSON) -> None:
        required = list(dict.fromkeys(name for name in schema.get("required", ()) if isinstance(name, str)))
        if "required" in schema:
            schema["required"] = [self._alias(name) for name in required]
        if "properties" not in schema:
            return
        given, schema["properties"] = schema["properties"], {}
        for name in dict.fromkeys([*given, *required]):  # Gemini refuses to require what is not described
            inner, alias = given.get(name, {}), self._alias(name)
            if alias != name:
                _remark(inner, f"Stands for {name}.")
            schema["properties"][alias] = inner

    def _fit_reference(self, schema: JSON) -> None:
        if not _target(self._source, schema["$ref"]):  # it leads nowhere, or to another document
            del schema["$ref"]
            return
        steps = schema["$ref"].split("/")
        for at in range(1, len(steps)):
            if steps[at - 1] == "properties":
                steps[at] = self._alias(_unescaped(steps[at])).replace("~", "~0").replace("/", "~1")
        schema["$ref"] = "/".join(steps)

    def _alias(self, name: str) -> str:
        if matches(self._rules.property_name, name):
            return name
        if name not in self.aliases:
            stem = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")[:56] or "field"
            alias, count = stem, 1
            while f'"{alias}":' in self._spelling or alias in self.aliases.values():
                count += 1
                alias = f"{stem}_{count}"
            self.aliases[name] = alias
        return self.aliases[name]

    def _renamed(self, value: Any, schemas: list[Any], names: dict[str, str]) -> Any:
        """Only keys that the schema describes are renamed: those of a free-form object are data."""
        shapes = list(self._shapes(schemas))
        if not shapes:
            return value
        if isinstance(value, list):
            inner = [each for s in shapes for each in (s.get("items"), *s.get("prefixItems", ()))]
            return [self._renamed(item, inner, names) for item in value]
        if not isinstance(value, dict):
            return value
        renamed = {}
        for key, item in value.items():
            alias = self.aliases.get(key, key)
            described = [s["properties"][alias] for s in shapes if alias in s.get("properties", ())]
            if described and names.get(key, key) not in value:  # never overwrite another argument
                key = names[key]
            inner = described or [shape.get("additionalProperties") for shape in shapes]
            renamed[key] = self._renamed(item, inner, names)
        return renamed

    def _shapes(self, schemas: list[Any]) -> Iterator[JSON]:
        """These schemas, and all that they refer to or choose among."""
        waiting, seen = list(schemas), set()
        while waiting:
            schema = waiting.pop()
            if not schema or not isinstance(schema, dict) or id(schema) in seen:
                continue
            seen.add(id(schema))
            yield schema
            waiting += [inner for key in _CHOICES for inner in schema.get(key, ())]
            if "$ref" in schema:
                waiting.append(_target(self.schema, schema["$ref"]))


def _valid_keywords(given: JSON) -> JSON:
    """One level of a schema, in today's draft of JSON Schema and without what makes it invalid."""
    schema = {key: value for key, value in given.items() if key not in ("$schema", "$id")}
    if isinstance(schema.get("items"), list):  # a tuple, as drafts before 2020 wrote it
        schema["prefixItems"] = schema.pop("items")
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if schema.get(flag) is True:  # draft 4
            schema[flag] = schema.pop(bound, None)
    for key, value in list(schema.items()):
        wrong_type = key in _VALUE_TYPES and type(value) not in _VALUE_TYPES[key]
        no_choice = value == [] and key in ("enum", "prefixItems", *_CHOICES)
        if wrong_type or no_choice or value in (float("inf"), float("-inf")):
            del schema[key]
    if "properties" in given:
        schema.setdefault("properties", {})
    if "type" in schema:
        _fit_type(schema)
    if "pattern" in schema and not _is_pattern(schema["pattern"]):
        _remark(schema, f"Must match {schema.pop('pattern')}")
    return schema


def _fit_type(schema: JSON) -> None:
    listed = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    kinds = list(dict.fromkeys(_TYPES.get(str(kind).lower(), "") for kind in listed))
    if not kinds or "" in kinds:
        del schema["type"]
    else:
        schema["type"] = kinds if len(kinds) > 1 else kinds[0]


def _is_pattern(pattern: str) -> bool:
    """OpenAI refuses a pattern that Python cannot compile, such as one with `\\p{L}`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True


def _simplify(schema: JSON) -> None:
    """Say `const`, `oneOf` and `allOf` with keywords that Gemini and Ollama know."""
    for part in schema.pop("allOf", ()):
        for key, value in part.items():
            if key == "properties":
                schema[key] = {**value, **schema.get(key, {})}
            elif key == "required":
                schema[key] = list(dict.fromkeys([*schema.get(key, ()), *value]))
            else:
                schema.setdefault(key, value)
    if "oneOf" in schema:
        schema.setdefault("anyOf", schema.pop("oneOf"))
        schema.pop("discriminator", None)
    if "const" in schema:
        value = schema.pop("const")
        schema["enum"] = [value]
        if type(value) in _KINDS:
            schema.setdefault("type", _KINDS[type(value)])


def _remark(schema: JSON, words: str) -> None:
    schema["description"] = f"{schema.get('description', '')} {words}".strip()


def _unescaped(step: str) -> str:
    return step.replace("~1", "/").replace("~0", "~")


def _target(root: Any, reference: str) -> JSON:
    """The schema that a reference into `root` names; empty if there is none."""
    start, *steps = reference.split("/")
    found = root if start == "#" else None
    for step in map(_unescaped, steps):
        if isinstance(found, list):
            found = {str(at): item for at, item in enumerate(found)}
        found = found.get(step) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


def fitted_tool(spec: ToolSpec, rules: Rules) -> tuple[ToolSpec, Fitted | None]:
    """A tool as the vendor takes it, and what maps its arguments if some had to be renamed."""
    if fingerprint((spec.name, spec.parameters)) in rules.refused:
        raise Unfit("the server refused it")
    fitted = Fitted(spec.parameters, rules)
    return ToolSpec(spec.name, spec.description, fitted.parameters), fitted if fitted.aliases else None


def fitted_output(schema: JSON, rules: Rules) -> JSON:
    """An answer's schema as the vendor takes it. Its names stay, since nothing maps an answer back."""
    try:
        return Fitted(schema, rules._replace(property_name="")).schema
    except Unfit:
        return schema
