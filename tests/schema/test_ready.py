"""Ready JSON Schemas are judged as `jsonschema` judges them."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from ezai_lite.schema import Mismatch, shape_of
from ezai_lite.schema.shape import Spot
from tests.schema.strategies import json_values, names, nested

TYPES = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"])
SIZES = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"]
BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
NESTING = ["items", "additionalProperties", "prefixItems", "anyOf", "oneOf", "allOf", "properties"]
SAMPLES = [None, True, False, 0, 1, 1.0, 2, 2.5, -1, "", "a", "abc"]
values = nested(st.sampled_from(SAMPLES))


def merged(entries):
    return st.lists(entries, min_size=1, max_size=3).map(dict)


simple = st.one_of(
    st.tuples(st.just("type"), TYPES | st.lists(TYPES, min_size=1, max_size=3, unique=True)),
    st.tuples(st.just("enum"), st.lists(st.sampled_from([*SAMPLES, [1], {"a": True}]), max_size=4)),
    st.tuples(st.just("const"), st.sampled_from([*SAMPLES, [True]])),
    st.tuples(st.just("required"), st.lists(names, max_size=2, unique=True)),
    st.tuples(st.sampled_from(SIZES + BOUNDS), st.integers(0, 2)),
    st.sampled_from([("multipleOf", 2), ("multipleOf", 0.5), ("uniqueItems", True), ("x-other", 1)]),
    st.sampled_from([("items", {"$ref": "#"}), ("$ref", "#/$defs/a~1b")]),
)
schemas = st.recursive(
    merged(simple) | st.booleans(),
    lambda inner: merged(
        st.tuples(st.sampled_from(NESTING[:2]), inner)
        | st.tuples(st.sampled_from(NESTING[2:-1]), st.lists(inner, min_size=1, max_size=3))
        | st.tuples(st.just("properties"), st.dictionaries(names, inner, max_size=3))
        | simple
    ),
    max_leaves=5,
)


def fits(schema, value):
    try:
        assert shape_of(schema).read(value, Spot((), False, {})) == value
    except Mismatch:
        return False
    return True


@settings(max_examples=150)
@given(schemas, st.lists(values, min_size=3, max_size=3))
def test_verdicts_agree_with_jsonschema(inner, drawn):
    schema = {"allOf": [inner], "$defs": {"a/b": {"type": ["integer", "array", "object"]}}}
    theirs = Draft202012Validator(schema)
    for value in [*drawn, *SAMPLES, [1, 1.0], [1, True], {"a": 1, "b": "a"}]:
        assert fits(schema, value) == theirs.is_valid(value), value


@settings(max_examples=50)
@given(
    st.dictionaries(st.sampled_from([*NESTING, *BOUNDS, "type", "enum", "required", "$ref"]), values),
    json_values,
)
def test_a_malformed_schema_raises_nothing_foreign(schema, value):
    assert fits(schema, value) in (True, False)
    with suppress(Mismatch):
        assert fits(schema, shape_of(schema).convert(value))


def test_a_reference_to_itself_ends():
    assert fits({"$ref": "#"}, 1)
    loop = {"$defs": {"a": {"$ref": "#/$defs/a", "type": "integer"}}, "items": {"$ref": "#/$defs/a"}}
    assert fits(loop, [1])
    assert not fits(loop, ["x"])


def test_references_that_double_at_each_step_stay_cheap():
    steps = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    assert not fits({"$defs": {**steps, "d60": {"type": "string"}}, "$ref": "#/$defs/d0"}, 1)


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "other.json#/a"},
        {"$ref": "#/nowhere"},
        {"oneOf": [{"pattern": "^a"}, {"pattern": "^b"}]},
        {"oneOf": [{"$ref": "a.json"}, {"$ref": "b.json"}]},
    ],
)
def test_what_cannot_be_checked_passes(schema):
    assert fits(schema, "a")


def test_older_spellings_are_understood():
    assert fits({"type": "string", "nullable": True}, None)
    pair = {"items": [{"type": "string"}], "additionalItems": False}
    assert [fits(pair, value) for value in (["a"], [1], ["a", "b"])] == [True, False, False]


def test_complaints_name_the_field():
    shape = shape_of({"properties": {"a": {"items": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}}})
    with pytest.raises(Mismatch, match=r'^a\[1\]: expected an integer or null, got "x"$'):
        shape.convert({"a": [1, "x"]})


def test_the_result_shares_nothing_with_the_input():
    value = {"a": [1]}
    shape_of({}).convert(value)["a"].append(2)
    assert value == {"a": [1]}


@pytest.mark.slow
def test_verdicts_on_the_mcp_schemas_agree_with_jsonschema(test_data):
    tool = {"name": "a", "inputSchema": {"type": "object"}}
    probes = [
        {},
        "a",
        tool,
        {"tools": [tool]},
        {"type": "text", "text": "a"},
        {"jsonrpc": "2.0", "id": 1, "result": {}},
    ]
    verdicts = set()
    for path in (test_data / "mcp").glob("schema-*.json"):
        whole = json.loads(path.read_text(encoding="utf-8"))
        for name in whole["$defs"]:
            schema = {**whole, "$ref": f"#/$defs/{name}"}
            ours = [fits(schema, probe) for probe in probes]
            assert ours == list(map(Draft202012Validator(schema).is_valid, probes)), name
            verdicts.update(ours)
    assert verdicts == {True, False}
