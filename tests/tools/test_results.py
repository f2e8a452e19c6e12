"""What a tool returns reaches the model readable and bounded."""

import itertools
from datetime import date
from decimal import Decimal

from ezai_lite import File
from ezai_lite.tools import MAX_RESULT_CHARS, render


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
