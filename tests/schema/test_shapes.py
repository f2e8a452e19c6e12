"""Types become valid schemas, and values become those types or a clear complaint."""

import collections
import datetime as dt
import enum
import json
import sys
from dataclasses import InitVar, dataclass, field, make_dataclass
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import (
    Annotated,
    Any,
    Callable,
    ClassVar,
    Dict,
    Generic,
    List,
    Literal,
    NamedTuple,
    NewType,
    Optional,
    Sequence,
    Tuple,
    TypedDict,
    TypeVar,
    Union,
)
from uuid import UUID

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from typing_extensions import NotRequired, TypeAliasType

from ezai_lite import ConfigError
from ezai_lite.schema import Mismatch, shape_of, to_json
from tests.schema.strategies import json_values

T = TypeVar("T")
Tree = TypeAliasType("Tree", Union[int, List["Tree"]])


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@dataclass
class Part:
    name: str
    parts: list["Part"] = field(default_factory=list)


class Point(NamedTuple):
    x: int
    y: int = 0


class Row(TypedDict):
    id: int
    note: "NotRequired[str]"


@dataclass
class Page(Generic[T]):
    items: List[T]
    following: "Optional[Page[T]]" = None


@dataclass
class Points(Page[Point]):
    pass


@dataclass
class Sum:
    left: "Union[Sum, Product, int]"
    op: Literal["+"]


@dataclass
class Product:
    left: "Union[Sum, Product, int]"
    op: Literal["*"]


class Address(pydantic.BaseModel):
    zip: int = pydantic.Field(gt=0)


class Person(pydantic.BaseModel):
    home: Address
    friends: List["Person"] = []


def convert(annotation, value):
    """Convert, and check on the way that the schema is valid and admits the result."""
    shape = shape_of(annotation)
    Draft202012Validator.check_schema(shape.schema)
    made = shape.convert(value)
    Draft202012Validator(shape.schema).validate(to_json(made))
    return made


def complaint(annotation, value):
    with pytest.raises(Mismatch) as caught:
        shape_of(annotation).convert(value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (int, "5", 5),
        (int, 5.0, 5),
        (float, 2, 2.0),
        (bool, "false", False),
        (Union[int, str], "5", "5"),
        (Union[int, float], 10**30 + 1, 10**30 + 1),
        (Optional[str], "null", "null"),
        (Union[List[int], List[str]], ["1"], ["1"]),
        (Level, "2", Level.HIGH),
        (Literal[1, True], True, True),
        (Tuple[int, str], [1, "a"], (1, "a")),
        (Tuple[()], [], ()),
        (tuple[int, ...], [1, 2], (1, 2)),
        (tuple, [1, "a"], (1, "a")),
        (Tuple, [1, "a"], (1, "a")),
        (Sequence[Colour], ["red"], [Colour.RED]),
        (collections.deque[int], [1], collections.deque([1])),
        (Dict[int, bool], {"1": True}, {1: True}),
        (dict, {"a": [1]}, {"a": [1]}),
        (NewType("Id", int), 3, 3),
        (TypeAliasType("Many", List[T], type_params=(T,))[Colour], ["red"], [Colour.RED]),
        (Tree, [1, [2, []]], [1, [2, []]]),
        (Point, {"x": 1}, Point(1, 0)),
        (Point, '{"x": 1, "y": null}', Point(1, 0)),
        (Row, {"id": 1}, {"id": 1}),
        (Page[Colour], {"items": [], "following": {"items": ["red"]}}, Page([], Page([Colour.RED]))),
        (Points, {"items": [{"x": 1}]}, Points([Point(1)])),
        (Decimal, 19.99, Decimal("19.99")),
        (Decimal, "12345678901234567890.10", Decimal("12345678901234567890.10")),
        (Decimal, 10**30 + 1, Decimal(10**30 + 1)),
        (dt.datetime, "2026-01-02T03:04:05.5Z", dt.datetime(2026, 1, 2, 3, 4, 5, 500000, dt.timezone.utc)),
        (Path, "a/b", Path("a/b")),
    ],
)
def test_a_value_becomes_its_type(annotation, value, expected):
    made = convert(annotation, value)
    assert (made, type(made)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (int, [True, 1.5, "1.5", "five", None, 1e30, "9" * 5000, "true"]),
        (float, [True, float("nan"), "NaN", "Infinity", "1e999", 10**400]),
        (bool, [1, 0, "yes", "1"]),
        (str, [5, None, ["a"]]),
        (Level, [True, "LOW", 3]),
        (Decimal, [True, "NaN", "Infinity", float("inf"), "1,000", "1_0", "1e999999", "", "9" * 2000, "١"]),
        (Decimal, [json.loads("12345678901234567.89"), json.loads("10000000000000000.01"), 10**5000]),
        (dt.date, ["2026-02-30", "2026-01-02T10:00:00", 20260102]),
        (UUID, ["x", 5]),
        (Path, ["", "a\0b"]),
        (Tuple[int, int], [[1], [1, 2, 3]]),
        (set, [[[1]]]),
        (Dict[int, int], [{"a": 1}, {"1": 1, "1.0": 2}]),
        (List[str], ["abc", {"a": 1}]),
        (Any, [float("nan"), [object()]]),
    ],
    ids=lambda value: "values" if isinstance(value, list) else None,
)
def test_nothing_lossy_is_accepted(annotation, values):
    for value in values:
        assert 0 < len(complaint(annotation, value)) < 200


def test_a_complaint_names_the_path_what_was_expected_and_what_came():
    assert complaint(Part, {"name": "a", "parts": [{"name": 7}]}) == "parts[0].name: expected a string, got 7"
    assert complaint(Optional[Colour], "green") == 'expected one of ["red", "blue"] or null, got "green"'
    assert complaint(Optional[Point], {"z": 1}) == "x: required, but missing; z: unknown name (known: x, y)"


def test_a_complaint_stays_short_and_encodable():
    text = complaint(Point, {f"\ud800{n}" * 1000: "x" * 10_000 for n in range(100)})
    assert len(text.encode()) < 1000
    assert text.endswith("and 96 more")


def test_a_recursive_dataclass_has_a_finite_schema():
    schema = shape_of(Part).schema
    assert schema["type"] == "object"
    assert schema["properties"]["parts"]["items"] == {"$ref": "#/$defs/Part"}
    assert convert(Part, {"name": "a", "parts": [{"name": "b"}]}) == Part("a", [Part("b")])


def test_a_type_that_is_only_repeated_stays_inline():
    assert "$" not in json.dumps(shape_of(Tuple[Point, Point, Address]).schema)


def test_recursive_classes_of_one_name_stay_apart():
    other = make_dataclass("Part", [("size", int), ("inner", "Optional[Part]", None)])
    other.__module__ = __name__
    made = convert(Tuple[Part, other], [{"name": "a"}, {"size": 1, "inner": {"size": 2}}])
    assert made == (Part("a"), other(1, other(2)))


def test_a_deep_recursive_union_does_not_take_exponential_time():
    good, bad = 1, "x"
    for _ in range(60):
        good, bad = {"left": good, "op": "*"}, {"left": bad, "op": "*"}
    assert to_json(shape_of(Product).convert(good)) == good
    assert "left.left" in complaint(Product, bad)


def test_nesting_is_limited():
    value = []
    for _ in range(5000):
        value = [value]
    for annotation in (Tree, Any, {"items": {"$ref": "#"}}):
        assert "nested more than 100" in complaint(annotation, value)


def test_a_dataclass_is_built_by_its_own_rules():
    @dataclass
    class Order:
        """An order.

        Attributes:
            count: How many.
        """

        kind: ClassVar[Callable] = print
        count: int
        factor: InitVar[int]
        sku: str = field(default="a", metadata={"description": "Stock unit."})
        total: int = field(init=False, default=0)

        def __post_init__(self, factor):
            if self.count < 0:
                raise ValueError("count is negative")
            self.total = self.count * factor

    shape = shape_of(Order)
    assert shape.schema["description"] == "An order."
    assert shape.schema["properties"] == {
        "count": {"type": "integer", "description": "How many."},
        "factor": {"type": "integer"},
        "sku": {"type": "string", "description": "Stock unit.", "default": "a"},
    }
    assert shape.convert({"count": 2, "factor": 3}).total == 6
    assert "count is negative" in complaint(Order, {"count": -1, "factor": 1})


def test_pydantic_models_describe_and_validate_themselves():
    made = convert(List[Person], [{"home": {"zip": 1}, "friends": [{"home": {"zip": 2}}]}])
    assert made[0].friends[0].home == Address(zip=2)
    assert list(shape_of(Person).schema["$defs"]) == ["Person"]
    assert shape_of(Person).schema["type"] == "object"
    assert complaint(List[Person], [{"home": {"zip": 0}}]).startswith("[0].home.zip: ")
    assert convert(Person, '{"home": {"zip": 1}}') == Person(home=Address(zip=1))
    assert convert(pydantic.RootModel[List[int]], [1]).root == [1]


def test_any_class_with_pydantics_methods_works():
    class Even:
        @classmethod
        def model_json_schema(cls):
            return {"type": "object"}

        @classmethod
        def model_validate(cls, value):
            if value["n"] % 2:
                raise ValueError("odd")
            return value["n"]

    assert shape_of(Even).convert({"n": 2}) == 2
    assert complaint(Even, {"n": 1}) == "not a valid Even: odd"


def test_annotated_bounds_are_stated_and_enforced():
    money = Annotated[Decimal, pydantic.Field(ge=0.01, le=100, decimal_places=2, description="USD.")]
    assert shape_of(money).schema.items() >= {"description": "USD.", "minimum": 0.01, "maximum": 100}.items()
    assert convert(money, "0.01") == Decimal("0.01")
    assert complaint(money, "100.01") == 'expected at most 100, got "100.01"'
    assert "2 decimal places" in complaint(money, "1.001")
    few = Annotated[List[int], pydantic.Field(max_length=1)]
    assert shape_of(few).schema["maxItems"] == 1
    assert "at most 1" in complaint(few, [1, 2])
    assert "matches ^a" in complaint(Annotated[str, pydantic.Field(pattern="^a")], "b")


@pytest.mark.parametrize(
    "annotation",
    [
        Callable[[], int],
        bytes,
        List[complex],
        type,
        5,
        "Missing",
        "not a type",
        [int],
        set[Part],
        Dict[Tuple[int, int], int],
        Annotated[int, pydantic.AfterValidator(abs)],
        {"enum": [object()]},
    ],
)
def test_a_type_that_json_cannot_carry_is_refused(annotation):
    with pytest.raises(ConfigError):
        shape_of(annotation)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the type statement")
def test_a_recursive_type_statement_works():
    names = {"__name__": __name__}
    exec("type Nest[V] = V | list[Nest[V]]", names)
    assert convert(names["Nest"][Colour], [["red"]]) == [[Colour.RED]]


def test_each_schema_is_the_callers_own():
    shape_of(int).schema["type"] = "changed"
    assert shape_of(int).schema == {"type": "integer"}


KEYS = [(str, st.text()), (int, st.integers()), (Colour, st.sampled_from(Colour)), (UUID, st.uuids())]
LEAVES = [
    *KEYS,
    (bool, st.booleans()),
    (float, st.floats(allow_nan=False, allow_infinity=False)),
    (Decimal, st.decimals(-(10**30), 10**30, places=4)),
    (dt.date, st.dates()),
    (dt.time, st.times()),
    (dt.datetime, st.datetimes(timezones=st.sampled_from([None, dt.timezone.utc]))),
    (PurePosixPath, st.just(PurePosixPath("a/b"))),
    (Point, st.builds(Point, st.integers(), st.integers())),
    (Part, st.just(Part("a", [Part("b")]))),
]


@st.composite
def typed(draw, depth=3):
    """A type, with a strategy for its values."""
    if not depth:
        return draw(st.sampled_from(LEAVES))
    (a, values), (b, others) = draw(typed(depth - 1)), draw(typed(draw(st.integers(0, depth - 1))))
    key, keys = draw(st.sampled_from(KEYS))
    pair = make_dataclass("Pair", [("a", a), ("b", b)])
    options = [
        (list[a], st.lists(values, max_size=2)),
        (tuple[a, b], st.tuples(values, others)),
        (dict[key, a], st.dictionaries(keys, values, max_size=2)),
        (frozenset[key], st.frozensets(keys, max_size=3)),
        (Optional[a], st.none() | values),
        (pair, st.builds(pair, values, others)),
        (TypedDict("Entry", {"a": a}), st.fixed_dictionaries({"a": values})),
    ]
    return draw(st.sampled_from(options))


@settings(max_examples=60)
@given(typed(), st.data())
def test_schemas_are_valid_and_values_survive_the_round_trip(pair, data):
    annotation, values = pair
    value = data.draw(values)
    assert convert(annotation, json.loads(json.dumps(to_json(value)))) == value


FUZZED = [shape_of(kind) for kind in [*(kind for kind, _ in LEAVES), Tree, Row, Sum, Person, Dict[int, set]]]


@given(json_values)
def test_any_value_is_converted_or_refused_and_never_changed(value):
    before = json.dumps(value)
    for shape in FUZZED:
        try:
            shape.convert(value)
        except Mismatch as error:
            assert str(error).encode()
    assert json.dumps(value) == before
