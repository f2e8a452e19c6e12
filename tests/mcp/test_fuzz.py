"""Whatever a server sends, only our own errors come out."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite.core.errors import MCPError
from ezai_lite.core.stop import Stop
from ezai_lite.mcp import headers, protocol, results, session

WORDS = """jsonrpc id method result error code data ping content type text image resource
resource_link blob uri
mimeType structuredContent properties x-mcp-header string resultType input_required inputRequests requestState
supportedVersions supported protocolVersion 2026-07-28 2025-11-25"""
words = st.sampled_from(WORDS.split())
values = st.recursive(
    words | st.text(max_size=3) | st.sampled_from([None, True, 0, 1.5, -32022, -32020]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=4),
    max_leaves=8,
)
objects = st.dictionaries(words, values, max_size=4)


@settings(max_examples=25)
@given(st.binary(max_size=30) | objects.map(lambda more: json.dumps({**more, "jsonrpc": "2.0"}).encode()))
def test_any_bytes_decode_to_messages_or_fail_in_our_words(data):
    with suppress(MCPError):
        for message in protocol.decode(data):
            if "method" in message:
                assert protocol.encode(protocol.answer(message) or {}).isascii()
            else:
                assert isinstance(protocol.result_of(message), dict)


@settings(max_examples=25)
@given(st.lists(st.sampled_from([b"a", b"\n", b"\r", b"\r\n", b"b\nc\n\nd", "\u2028".encode()])))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks):
    whole = b"".join(chunks)
    lines = list(protocol.lines(chunks))
    assert lines == list(protocol.lines([whole])) and b"".join(lines) == whole
    assert all(line.endswith(b"\n") for line in lines[:-1])


@settings(max_examples=25)
@given(objects, words, objects)
def test_any_result_is_read_or_fails_in_our_words(item, kind, more):
    with suppress(MCPError):
        assert all(results.read_result({**more, "content": [{**item, "type": kind}]}))
    with suppress(MCPError):
        assert session.next_round(more)


@settings(max_examples=25)
@given(objects, st.text(), values)
def test_any_schema_and_arguments_give_clean_headers_or_fail_in_our_words(more, name, value):
    schema = {**more, "properties": {"a": {"type": "string", "x-mcp-header": "A"}}}
    with suppress(MCPError):
        for header in headers.call_headers({"name": name, "inputSchema": schema}, {"a": value}).values():
            assert header.isascii() and header.isprintable() and header == header.strip()


@settings(max_examples=25)
@given(st.lists(st.dictionaries(st.sampled_from(["result", "error"]), objects), min_size=5, max_size=5))
def test_any_handshake_ends_in_a_known_revision_or_in_our_words(replies):
    class Link:
        version, alive = None, True

        def request(self, *args):
            return replies.pop()

        def speak(self, version):
            self.version = version

        def notify(self, *args):
            pass

    link = Link()
    with suppress(MCPError):
        session.negotiate(link, None, None, None, Stop())
        assert link.version in protocol.VERSIONS
