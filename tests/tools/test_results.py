"""What a tool returns reaches the model readable and bounded."""

import email
import io
import itertools
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pydantic
import pytest

from ezai_lite import File, Lazy, Tool
from ezai_lite.tools import MAX_RESULT_CHARS, render

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def test_dates_and_money_become_readable_json():
    value = {"due": date(2026, 1, 2), "sum": Decimal("9.50"), "to": "Åsa"}
    assert render(value, 100) == ('{"due": "2026-01-02", "sum": "9.50", "to": "Åsa"}',)


def test_text_stays_text_and_nothing_is_null():
    assert [render(value, 10) for value in ('a "b"', None, ["a"])] == [('a "b"',), ("null",), ('["a"]',)]


def test_an_oversized_result_is_cut_visibly():
    assert render("abc", 3) == ("abc",)
    assert render("abcd", 3) == ("abc\n[truncated: the result was cut at 3 characters]",)
    (text,) = render(itertools.count())
    assert text[MAX_RESULT_CHARS:] == "\n[truncated: the result was cut at 100,000 characters]"


def test_files_are_read_and_kept_and_their_text_counts(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG")
    (tmp_path / "a.txt").write_text("long text")
    first, cut, image = render(["ab", File(tmp_path / "a.txt"), "gone", File(tmp_path / "a.png")], 6)
    assert (first, cut[:7], image.data) == ("ab", "long\n[t", b"\x89PNG")
    assert render(image, 1) == (image,)


def test_lone_surrogates_cannot_break_encoding():
    assert render("a\udc80", 9) + render({"\ud800": "é"}, 99) == ("a?", '{"?": "é"}')


def as_json(value):
    [text] = render(value)
    return json.loads(text)


def test_a_table_with_repeated_labels_keeps_every_value():
    pandas = pytest.importorskip("pandas")
    first, second = pandas.DataFrame({"usd": [1, 2]}), pandas.DataFrame({"usd": [3, 4]})
    assert as_json(first) == {"usd": {"0": 1, "1": 2}}
    stacked = pandas.concat([first, second])
    assert as_json(stacked) == {"columns": ["usd"], "index": [0, 1, 0, 1], "data": [[1], [2], [3], [4]]}
    assert as_json({"sums": stacked["usd"]}) == {"sums": {"index": [0, 1, 0, 1], "data": [1, 2, 3, 4]}}
    beside = pandas.concat([first, second], axis=1)
    assert as_json(beside) == {"columns": ["usd", "usd"], "index": [0, 1], "data": [[1, 3], [2, 4]]}


def test_arrays_keep_their_dates_and_their_field_names():
    numpy = pytest.importorskip("numpy")
    dates = numpy.array(["2026-01-02"], "datetime64[ns]")
    assert as_json([dates, dates[0]]) == [["2026-01-02T00:00:00.000000000"], "2026-01-02T00:00:00.000000000"]
    assert as_json(numpy.array([(1, 2.5)], [("id", int), ("usd", float)])) == {"id": [1], "usd": [2.5]}


def test_rows_headers_and_forms_keep_repeated_keys():
    class Form(dict):
        def getlist(self, key):
            return ["a", "b"]

    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        assert as_json(database.execute("select 1 as id, 2 as id").fetchone()) == {"id": 1, "id (2)": 2}
    assert as_json(email.message_from_string("To: a\nTo: b\n\n")) == {"To": "a", "To (2)": "b"}
    assert as_json(Form(tag="b")) == {"tag": "a", "tag (2)": "b"}
    assert list(as_json({"1": "a", "1 (3)": "b", 1: "c"}).values()) == ["a", "b", "c"]


def test_an_object_with_slots_shows_them():
    class Point:
        __slots__ = ("_secret", "unset", "x")

    point = Point()
    point.x = point._secret = 1
    assert as_json(point) == {"x": 1}


def test_items_that_came_before_a_failure_or_a_limit_are_kept_and_the_cut_is_marked(monkeypatch):
    assert as_json({"rows": (2 // n for n in (1, 0))})["rows"] == [
        2,
        "[cut: ZeroDivisionError while reading the rest]",
    ]
    monkeypatch.setattr("ezai_lite.schema.values.MAX_ITEMS", 2)
    counting = Tool(name="count", function=lambda: (n for n in itertools.count()))
    assert counting.invoke({}) == [0, 1, "[cut: too many items]"]


@dataclass
class Chart:
    caption: str
    image: object


class ChartModel(pydantic.BaseModel):
    caption: str
    image: bytes


@pytest.mark.parametrize(
    "value",
    [
        {"caption": "Sales", "image": File(data=PNG)},
        {"caption": "Sales", "image": PNG},
        {"caption": "Sales", "image": Lazy(lambda: File(data=PNG))},
        Chart("Sales", bytearray(PNG)),
        Chart("Sales", io.BytesIO(PNG)),
        ChartModel(caption="Sales", image=PNG),
    ],
)
def test_a_nested_image_is_named_at_its_place_and_attached(value):
    text, image = render(value)
    assert json.loads(text) == {"caption": "Sales", "image": "[attachment 1: file, image/png]"}
    assert image.data == PNG


def test_a_nested_text_file_is_read_and_a_missing_one_is_reported(tmp_path):
    (tmp_path / "a.txt").write_text("words")
    found, missing = as_json({"files": [File(tmp_path / "a.txt"), File(tmp_path / "b.png")]})["files"]
    assert found == "words" and missing.startswith("[not attached: cannot read")


def test_bytes_are_an_attachment_text_or_a_short_note():
    assert render(PNG) == (File(data=PNG),)
    assert as_json([b"PK\3\4\0" * 60_000, b"\xde\xad\xbe\xef", b"a caf\xe9 in Paris"]) == [
        "[300,000 bytes of binary data, not shown]",
        "[4 bytes, in hex: deadbeef]",
        "a caf\\xe9 in Paris",
    ]
