"""Any callable becomes a Tool, with annotations that are only text until they are needed."""

from __future__ import annotations

import datetime
import enum
import functools
import math
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Optional
from unittest.mock import Mock

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ezai_lite import ConfigError, RunContext
from ezai_lite.schema import Mismatch
from ezai_lite.tools import Registry, Tool, as_tool, is_tool, safe_name, tool
from tests.schema.strategies import json_values, names

if TYPE_CHECKING:
    from sqlite3 import Connection


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Box:
    width: int
    depth: int = 1


def call(function, args, ctx=None):
    made = as_tool(function)
    return made.invoke(made.bind(args), ctx or RunContext())


def properties(function):
    return as_tool(function).parameters["properties"]


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


def refund(order: str, amount: Decimal = Decimal(500)):
    """Pay back."""
    return amount


def test_postponed_annotations_are_resolved():
    def pack(box: Box) -> Connection:
        return box

    assert properties(pack)["box"]["properties"]["width"] == {"type": "integer"}
    assert call(pack, {"box": {"width": 2}}) == Box(2)


def test_local_classes_are_found_even_after_their_function_returned():
    def make():
        @dataclass
        class Lid:
            date: datetime.date | None = None

        @dataclass
        class Box:
            lid: Lid
            inner: Box | None = None

        @tool
        def pack(box: Box):
            return box

        return pack

    box = call(make(), {"box": {"lid": {}, "inner": {"lid": {"date": "2026-01-02"}}}})
    assert box.inner.lid.date == datetime.date(2026, 1, 2)


def test_what_cannot_be_described_is_an_error_at_definition():
    def query(database: Connection): ...
    def rotate(angle: complex): ...
    def count(n: int = pydantic.Field(1)): ...

    with pytest.raises(ConfigError, match=r"tool 'query': database: cannot resolve .*'Connection'"):
        tool(query)
    with pytest.raises(ConfigError, match="tool 'rotate': angle: complex cannot be described"):
        tool(rotate)
    with pytest.raises(ConfigError, match="write Annotated"):
        tool(count)


def test_optional_keeps_its_enum_in_every_spelling():
    def old(colour: Optional[Colour], limit: int = 5):
        return colour, limit

    def new(colour: Colour | None, limit: int = 5):
        return colour, limit

    for find in (old, new):
        assert properties(find)["colour"] == {
            "anyOf": [{"type": "string", "enum": ["red"]}, {"type": "null"}]
        }
        assert as_tool(find).parameters["required"] == ["colour"]
        assert call(find, {"colour": None}) == (None, 5)


class Shop:
    @dataclass
    class Item:
        sku: str

    count = 3

    @tool(idempotent=True)
    def stock(self, item: Item):
        """Units in stock."""
        return self.count, item.sku

    def plain(self, item: Item):
        return item.sku

    @tool
    @classmethod
    def total(cls, extra: int):
        return cls.count + extra

    @staticmethod
    @tool
    def hours(day: int):
        return day


def test_a_method_hides_self():
    shop = Shop()
    made = as_tool(shop.stock)
    assert (made.name, made.description, made.idempotent) == ("stock", "Units in stock.", True)
    assert call(shop.stock, {"item": {"sku": "a"}}) == shop.stock(Shop.Item("a")) == (3, "a")
    assert call(shop.plain, {"item": {"sku": "a"}}) == call(tool(shop.plain), {"item": {"sku": "a"}}) == "a"
    assert (call(Shop.total, {"extra": 1}), call(shop.hours, {"day": 1})) == (4, 1)
    with pytest.raises(ConfigError, match="bound to an instance"):
        as_tool(Shop.stock)


def test_a_partial_hides_what_it_binds_and_keeps_its_functions_name():
    def price(database: Connection, sku: str, token: str, **more):
        """The price."""
        return database, sku, token

    def tax(token: str):
        """The tax."""

    tools = Registry([functools.partial(price, "db", token="t"), functools.partial(tax, token="t")])
    assert {name: each.description for name, each in tools.items()} == {
        "price": "The price.",
        "tax": "The tax.",
    }
    assert list(properties(tools["price"])) == ["sku"]
    assert call(tools["price"], {"sku": "a"}) == ("db", "a", "t")
    for name in ("token", "database"):
        with pytest.raises(Mismatch, match=f"{name}: unknown"):
            tools["price"].bind({"sku": "a", name: "mine"})


def test_two_tools_of_one_name_are_refused():
    tools = Registry()
    assert tools.add(refund) is refund
    assert list(Registry(tools)) == ["refund"]
    with pytest.raises(ConfigError, match="two tools are named 'refund'"):
        tools.add(functools.partial(refund, "a"))
    with pytest.raises(ConfigError, match="takes a list"):
        Registry(refund)


def test_json_sent_as_text_is_read():
    def tag(ids: list[int]):
        return ids

    assert call(tag, {"ids": "[4, 7]"}) == [4, 7]
    with pytest.raises(Mismatch, match=r'^ids: expected an array, got "4, 7"$'):
        call(tag, {"ids": "4, 7"})


def test_a_callable_object_and_a_builtin_are_tools():
    class Scale:
        """Multiply."""

        def __call__(self, n: int):
            return 3 * n

    for function in (Scale(), tool(Scale())):
        assert (as_tool(function).name, as_tool(function).description) == ("Scale", "Multiply.")
        assert call(function, {"n": "2"}) == 6
    assert call(math.sqrt, {"x": 4}) == 2


def test_other_decorators_run_whether_above_or_below():
    def one(n: int):
        return n

    for function in (doubled(tool(name="x")(one)), tool(name="x")(doubled(functools.lru_cache(one)))):
        assert is_tool(function)
        assert (as_tool(function).name, call(function, {"n": "2"})) == ("x", 4)


def test_marking_a_function_again_leaves_the_first_tool_alone():
    guarded, free = tool(refund, needs_approval=True), tool(refund, name="free")
    assert (as_tool(guarded).needs_approval, as_tool(free).needs_approval) == (True, False)
    assert as_tool(functools.partial(guarded, "a")).needs_approval
    assert as_tool(tool(guarded, name="renamed")).needs_approval


def test_only_tools_are_recognised():
    class Proxy:
        def __getattribute__(self, name):
            raise RuntimeError

    assert is_tool(as_tool(refund))
    assert is_tool(Shop().stock)
    assert not any(map(is_tool, [refund, tool, Tool, Shop, Mock(), Proxy(), None, math]))


def test_every_kind_of_parameter_is_passed():
    def mix(a: int, b: int = 2, /, c: int = 3, *rest: int, d=4, **more: float):
        return a, b, c, rest, d, more

    assert call(mix, {"a": 1}) == (1, 2, 3, (), 4, {})
    assert call(mix, {"a": 1, "rest": ["5"], "d": [1], "e": "6"}) == (1, 2, 3, (5,), [1], {"e": 6.0})


def test_the_context_is_filled_and_cannot_be_forged():
    def who(first: RunContext, second: RunContext | None, third: Annotated[RunContext, ""] = None, **more):
        return first, second, third

    ctx = RunContext()
    assert properties(who) == {}
    assert call(who, {}, ctx) == (ctx, ctx, ctx)
    with pytest.raises(Mismatch, match="first: unknown"):
        call(who, {"first": {}})


def test_a_tool_cannot_change_the_arguments_in_the_history():
    def spoil(data: dict, anything):
        data["a"].clear()
        anything.clear()

    args = {"data": {"a": [1]}, "anything": [1]}
    call(spoil, args)
    assert args == {"data": {"a": [1]}, "anything": [1]}


def test_flatten_makes_the_fields_the_arguments():
    @tool(flatten=True)
    def pack(box: Box, ctx: RunContext):
        return box

    assert list(properties(pack)) == ["width", "depth"]
    assert call(pack, {"width": 2}) == Box(2)
    for predicate in (lambda depth: depth == 1, lambda box: box.width == 2, lambda args: args["depth"] == 1):
        made = as_tool(pack).replace(needs_approval=predicate)
        assert made.requires_approval(made.bind({"width": 2}))
        assert not made.requires_approval(made.bind({"width": 3, "depth": 3}))


def test_a_ready_schema_passes_any_key():
    def relay(ctx: RunContext, /, **arguments):
        return ctx, arguments

    schema = {"type": "object", "properties": {"self": {"type": "integer"}}}
    made, ctx = Tool(name="relay", description="", parameters=schema, function=relay), RunContext()
    args = {"self": 1, "ctx": 2, "a-b": 3, "arguments": 4}
    assert made.parameters == schema
    assert call(made, args, ctx) == (ctx, args)
    with pytest.raises(Mismatch, match="self: expected an integer"):
        made.bind({"self": "x"})


def test_a_ready_schema_names_what_its_function_cannot_take():
    def find(ctx: RunContext, where: Connection): ...

    with pytest.raises(Mismatch, match=r"other: unknown.*ctx: unknown"):
        Tool(parameters={}, function=find).bind({"where": 1, "other": 1, "ctx": 1})


@pytest.mark.parametrize(
    "predicate",
    [
        lambda amount: amount > 100,
        lambda amount, /, limit=100: amount > limit,
        lambda order, amount: amount > 100,
        lambda **given: given["amount"] > 100,
        lambda args: args["amount"] > 100,
    ],
)
def test_an_approval_predicate_sees_converted_values_and_defaults(predicate, caplog):
    made = as_tool(tool(refund, needs_approval=predicate))
    cases = [{"amount": "100.01"}, {"amount": "100"}, {}, {"amount": None}]
    assert [made.requires_approval(made.bind({"order": "a", **each})) for each in cases] == [
        True,
        False,
        True,
        True,
    ]
    assert not caplog.records


def test_an_approval_predicate_that_raises_counts_as_true(caplog):
    made = as_tool(refund).replace(needs_approval=lambda amount: amount.missing)
    assert made.requires_approval(made.bind({"order": "a"}))
    assert caplog.records[0].exc_info[0] is AttributeError


def test_a_predicate_that_names_no_parameter_is_refused_at_definition():
    with pytest.raises(ConfigError, match="did you mean 'amount'"):
        tool(refund, needs_approval=lambda amont: amont == 5)
    for predicate in (lambda who: "x" in who, lambda order, total: total == 5, lambda total=0: total > 5):
        with pytest.raises(ConfigError, match=r"takes '(who|total)', which the tool does not"):
            tool(refund, needs_approval=predicate)


def test_replace_leaves_the_original_alone():
    first = as_tool(refund)
    first.cache["wire"] = 1
    second = first.replace(name="repay", needs_approval=True)
    assert (second.name, second.cache, second.requires_approval({})) == ("repay", {}, True)
    assert (first.name, first.requires_approval({})) == ("refund", False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"parallel": False, "timeout_s": 1}, "drop timeout_s"),
        ({"timeout_s": 0}, "positive"),
        ({"timeout_s": "5"}, "positive"),
        ({"max_result_chars": 1.5}, "positive int"),
        ({"idempotent": "no"}, "takes a bool"),
        ({"name": "files.read"}, "64 letters"),
        ({"needs_approval": "yes"}, "True, False or"),
        ({"needs_approval": lambda total, user: True}, r"choose from order, amount"),
        ({"need_approval": True}, "not need_approval"),
        ({"flatten": True}, "flatten"),
    ],
)
def test_a_wrong_option_is_an_error_at_definition(options, words):
    with pytest.raises(ConfigError, match=words):
        tool(**options)(refund)
    with pytest.raises(ConfigError, match=words):
        as_tool(refund).replace(**options)


def test_what_is_no_tool_is_refused():
    async def fetch(): ...

    async def lines():
        yield

    def opaque(*args, **kwargs): ...

    for make in (tool, as_tool):
        for function in (fetch, lines, functools.partial(fetch)):
            with pytest.raises(ConfigError, match="async"):
                make(function)
        for function in (opaque, lambda: 1, "refund", Box):
            with pytest.raises(ConfigError):
                make(function)
    with pytest.raises(ConfigError, match="async"):
        call(tool(lambda: fetch(), name="hidden"), {})


def test_a_generator_runs_and_fails_inside_the_call():
    def count(n: int):
        yield 1 / n

    assert call(count, {"n": 1}) == [1]
    with pytest.raises(ZeroDivisionError):
        call(count, {"n": 0})


@given(st.dictionaries(names, json_values, max_size=3) | json_values)
def test_any_arguments_run_or_are_a_mismatch(args):
    def target(a: int = 0, b: list[Box] | None = None, x: Decimal = Decimal(0), **more: str):
        return type(a), type(x)

    try:
        assert call(target, args) == (int, Decimal)
    except Mismatch as error:
        assert str(error).encode()


def test_safe_names_are_distinct_and_do_not_depend_on_order():
    texts = [
        "files.read",
        "files/read",
        "files_read",
        "a" * 80,
        "a" * 81,
        "Billing Team",
        "天气",
        "时间",
        "1st",
        "",
    ]
    made = [safe_name(text) for text in texts]
    assert len(set(made)) == len(texts)
    assert made[2] == "files_read"
    assert made == [safe_name(text, made[:index]) for index, text in enumerate(texts)]


@given(st.text())
def test_a_safe_name_is_valid_and_free(text):
    taken = []
    for _ in range(3):
        name = safe_name(text, taken)
        assert name not in taken
        assert len(name) <= 64 and name.isascii() and name[0] != "-" and name.replace("-", "_").isidentifier()
        taken.append(name)


def test_a_plain_tool_imports_nothing_that_it_does_not_need():
    script = """if True:
        import sys
        import requests
        before = set(sys.modules)
        from ezai_lite.tools import as_tool, render
        def greet(name: str, times: int = 1): return {"text": name * times}
        made = as_tool(greet)
        render(made.invoke(made.bind({"name": "a"})))
        print(*set(sys.modules) - before)
    """
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    costly = {
        "decimal",
        "uuid",
        "datetime",
        "pathlib",
        "dataclasses",
        "inspect",
        "ready",
        "classes",
        "builtin",
    }
    assert not costly & {name.rpartition(".")[2] for name in loaded.split()}
