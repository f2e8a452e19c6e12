"""Any value becomes JSON, and only JSON is parsed."""

import datetime as dt
import itertools
import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ezai_lite.schema import Mismatch, parse_json, to_json


class Plain:
    def __init__(self):
        self.shown, self._hidden = 1, 2


class Broken:
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({1: "a", "1": "b", (1, 2): "c", None: "d"}, {"1": "a", "1 (2)": "b", "[1, 2]": "c", "null": "d"}),
        ({dt.date(2026, 1, 2): Decimal("9.50")}, {"2026-01-02": "9.50"}),
        ({10, 9, "a"}, [9, 10, "a"]),
        ({"b": 1, "a": 2}.keys(), ["b", "a"]),
        ([float("nan"), b"hi", range(2), dt.timedelta(hours=1)], ["nan", "hi", [0, 1], "1:00:00"]),
        (Plain(), {"shown": 1}),
        (ValueError("no"), "ValueError: no"),
        ([Broken(), 1], ["[unreadable Broken: RuntimeError]", 1]),
    ],
)
def test_odd_values_become_readable(value, expected):
    assert to_json(value) == expected


def test_a_database_row_keeps_its_column_names():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        assert to_json(database.execute("select 1 as id")) == [{"id": 1}]


def test_a_cycle_is_marked_but_a_repeat_is_not():
    shared = [1]
    value = [shared, shared]
    value.append(value)
    assert to_json(value) == [[1], [1], "[circular]"]


def test_endless_deep_and_huge_values_are_cut():
    doubled = []
    for _ in range(5000):
        doubled = [doubled, doubled]
    for value in (doubled, itertools.count()):
        assert "[cut" in json.dumps(to_json(value, max_items=1000))
    assert json.dumps(to_json(10**5000)).startswith('"0x')


@pytest.mark.parametrize(
    "text",
    ["", "{", "NaN", "[-Infinity]", "1e999", "[" * 102 + "]" * 102, "[" * 200_000],
    ids=lambda text: text[:9],
)
def test_only_json_is_parsed(text):
    with pytest.raises(Mismatch):
        parse_json(text)


@given(st.text('[]{}",:01e-.\\ntrueNa '))
def test_any_text_is_parsed_or_refused(text):
    try:
        value = parse_json(text)
    except Mismatch as error:
        assert "expected" in str(error)
    else:
        assert value == json.loads(text)
