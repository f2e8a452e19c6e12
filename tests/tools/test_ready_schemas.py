"""A tool with a ready schema reads arguments as a function tool does, however odd the schema is."""

import math

import pytest

from ezai_lite import Tool
from ezai_lite.schema import Mismatch

INTEGER, TEXT, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}


def ready(schema):
    return Tool(name="search", parameters=schema, function=lambda **given: given)


def having(**properties):
    return {"type": "object", "properties": properties}


def bind(schema, value):
    whole = {**having(a=schema), "$defs": {"page": having(size=INTEGER, after=TEXT)}}
    return ready(whole).bind({"a": value})


TAGGED = {"oneOf": [having(kind={"const": "x"}, v=INTEGER), having(kind={"const": "y"}, v=TEXT, n=INTEGER)]}


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        (INTEGER, None, {}),
        (INTEGER, "5", {"a": 5}),
        ({"type": "boolean"}, "false", {"a": False}),
        ({"enum": [1, 2]}, "2", {"a": 2}),
        ({"type": "array", "items": INTEGER}, '[1, "2"]', {"a": [1, 2]}),
        ({"anyOf": [{"$ref": "#/$defs/page"}, NULL]}, {"size": "5", "after": None}, {"a": {"size": 5}}),
        ({"allOf": [{"$ref": "#/$defs/page"}]}, '{"size": "5"}', {"a": {"size": 5}}),
        (TAGGED, {"kind": "y", "v": "5", "n": "6"}, {"a": {"kind": "y", "v": "5", "n": 6}}),
        ({"type": ["integer", "null"]}, None, {"a": None}),
        ({"type": ["integer", "string"]}, "5", {"a": "5"}),
        ({}, "5", {"a": "5"}),
    ],
)
def test_null_means_not_given_and_text_stands_for_its_json_only_where_they_do_not_fit(
    schema, value, expected
):
    assert repr(bind(schema, value)) == repr(expected)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        *((INTEGER, value) for value in ("1.5", "true", True, "five", "NaN", "9007199254740993.0")),
        ({**INTEGER, "maximum": 3}, "5"),
        (TEXT, 5),
        ({"type": "array", "items": INTEGER}, [1, None]),
        ({**having(b=INTEGER), "required": ["b"]}, {"b": None}),
    ],
)
def test_nothing_lossy_is_accepted(schema, value):
    with pytest.raises(Mismatch):
        bind(schema, value)


def test_an_approval_predicate_sees_what_will_run():
    made = ready(having(usd={**INTEGER, "default": 500})).replace(needs_approval=lambda usd: usd > 100)
    verdicts = [made.requires_approval(made.bind({"usd": usd})) for usd in ("5", "500", None)]
    assert verdicts == [False, True, True]


def test_references_that_loop_or_double_stay_cheap_when_a_value_is_coerced():
    steps = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(30)}
    last = {**having(a=INTEGER), "allOf": [{"$ref": "#/$defs/d30"}]}
    assert ready({"$defs": {**steps, "d30": last}, "$ref": "#/$defs/d0"}).bind({"a": "5"}) == {"a": 5}


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"type": None},
        {"type": "OBJECT"},
        {"type": ["object", "null"]},
        {"properties": []},
        {"properties": None, "required": None},
        {"properties": {"$top": True, "page[size]": None, "self": "string"}, "required": "self"},
        having(self={"type": "array"}),
        having(self={"type": "list", "required": True, "items": []}),
        having(self={"maxItems": math.inf, "default": math.nan, "examples": [math.inf]}),
        having(self={"$ref": "#/definitions/gone"}),
    ],
)
def test_an_odd_schema_still_makes_a_tool_that_works(schema):
    made, arguments = ready(schema), {"$top": 1, "page[size]": 2, "self": [3]}
    assert made.parameters["type"] == "object"
    assert made.invoke(made.bind(arguments)) == arguments
