import pytest
from hypothesis import given
from hypothesis import strategies as st

from ezai_lite.transport.sse import Events, Lines


def parse(*blocks, parser=None):
    parser = parser or Events()
    return [event for block in blocks for event in parser.feed(block)] + parser.close()


def test_comments_and_empty_events_are_skipped_and_the_space_is_optional():
    stream = b': waiting\n\n:\n\ndata:\n\nevent: ping\n\ndata:{"a":1}\n\n'
    assert parse(stream) == [("message", '{"a":1}')]


def test_only_cr_and_lf_end_a_line():
    text = "Å 🌦\u2028\x85\x0b\x0c\x1c."
    assert parse(*[bytes([byte]) for byte in f"data: {text}\r\n\r\n".encode()]) == [("message", text)]


def test_fields_follow_the_standard():
    parser = Events()
    stream = (
        b"\xef\xbb\xbfevent: note\nid: 7\nretry: 250\nretry: soon\nother: x\ndata: a\ndata:  b\n\ndata: c"
    )
    assert parse(stream, parser=parser) == [("note", "a\n b"), ("message", "c")]
    assert (parser.id, parser.retry) == ("7", 250)


def test_an_id_counts_only_once_its_event_is_whole():
    parser = Events()
    parser.feed(b"id: 1\ndata:\n\nid: 2\ndata: half")
    assert parser.id == "1"


@pytest.mark.parametrize("blocks", [[b"x" * 60] * 2, [b"data: " + b"x" * 200 + b"\n\n"], [b"data: x\n"] * 60])
def test_an_endless_line_or_event_is_refused(blocks):
    with pytest.raises(ValueError, match="limit of 100 bytes"):
        parse(*blocks, parser=Events(limit=100))


PIECES = [
    b"data: {}\n\n",
    b"event: e\ndata: {}\n\n",
    b"event: \ndata: {}\n\n",
    b"data: {",
    b"data:",
    b"event: e",
    b"id: 1",
    b"\n",
    b"\r",
    b"\r\n",
    b"\xc3",
    b"\x85",
]


@pytest.mark.parametrize("kind", [Events, Lines])
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=20))
def test_any_bytes_parse_the_same_however_they_are_split(kind, blocks):
    whole = b"".join(blocks)
    expected = parse(whole, parser=kind())
    assert parse(*blocks, parser=kind()) == expected
    assert parse(*[bytes([byte]) for byte in whole], parser=kind()) == expected
