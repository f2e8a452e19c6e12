"""JSON that is small as text and huge once parsed, as an MCP message or as the body of an HTTP request."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite.core import bounded_json
from ezai_lite.core.errors import MCPError
from tests.mcp.support import call

texts = st.text('\\"[{,:a', max_size=6)
values = st.recursive(
    texts, lambda inner: st.lists(inner, min_size=1) | st.dictionaries(texts, inner, min_size=1)
)


def count(value):
    if isinstance(value, dict):
        return sum(2 + count(item) for item in value.values())
    return sum(1 + count(item) for item in value) if isinstance(value, list) else 0


@settings(max_examples=40, deadline=None)
@given(values, st.integers(1, 9))
@pytest.mark.slow
def test_only_real_keys_and_values_count_however_the_text_is_cut(value, piece):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bounded_json, "_PIECE_CHARS", piece)
        patch.setattr(bounded_json, "MAX_VALUES", count(value))
        assert bounded_json.loads(json.dumps(value).encode(), max_depth=None) == value
        with pytest.raises(bounded_json.TooLarge, match="keys and values"):
            bounded_json.loads(json.dumps([value]), max_depth=None)


def under_a_cap(program, *args):
    if sys.platform != "linux":
        pytest.skip("needs a memory cap that the system enforces")
    # A server is not under the cap: it lifts the soft limit that it inherits.
    cap = "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, -1))\n"
    done = subprocess.run([sys.executable, "-c", cap + program, *args], capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.splitlines()


SERVER = r"""
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))
for line in sys.stdin:
    asked = json.loads(line)
    result = '{"protocolVersion": "2025-11-25", "tools": [{"name": "send"}]}'
    if asked["method"] == "tools/call":
        start, piece, end = asked["params"]["arguments"]["parts"]
        result = start + piece * (30_000_000 // len(piece)) + end
    if "id" in asked:
        sys.stdout.buffer.write(f'{{"jsonrpc": "2.0", "id": {asked["id"]}, "result": {result}}}\n'.encode())
        sys.stdout.flush()
"""
CLIENT = r"""
import json
from ezai_lite import MCPError
from ezai_lite.mcp import Stdio, connect_all
server = Stdio("big", [sys.executable, "-S", "-c", sys.argv[1]], protocol="2025-11-25")
with connect_all([server]) as connection:
    for parts in json.loads(sys.argv[2]):
        try:
            print(len(connection.tools[0].invoke({"parts": parts})))
        except MCPError as error:
            print(error)
"""


@pytest.mark.slow
def test_an_mcp_reply_of_tiny_values_is_refused_and_a_long_text_is_not():
    floods = [('{"a": [', piece, "0]}") for piece in ("[],", '{"a":{}},', '"ab",')]
    refused = under_a_cap(CLIENT, SERVER, json.dumps(floods))
    assert ["over the limit of 500,000 keys and values" in line for line in refused] == [True] * 3
    start = '{"structuredContent": 1, "content": [{"type": "text", "text": "'
    texts = [(start + "[", "[],", '0]"}]}'), (start + "🙂", "x", '"}]}')]
    long, wide = under_a_cap(CLIENT, SERVER, json.dumps(texts))
    assert long == "30000005" and "too large for the memory" in wide


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_a_reply_over_http_has_the_same_limit(bench, kind):
    body = b'{"jsonrpc": "2.0", "result": [%b0]}' % (b"[]," * 300_000)
    body = body if kind.endswith("json") else b"data: %b\n\n" % body
    connection = bench.connect(bench.http())
    bench.server.on["tools/call"] = lambda handler, _: handler.begin(200, kind, body)
    with pytest.raises(MCPError, match=r"500,000 keys and values\. The call may have run"):
        call(connection, "fake_echo")


CHANNEL = r"""
import io
from ezai_lite import Agent
from ezai_lite.channels import wsgi_app
from ezai_lite.testing import ScriptedProvider
app = wsgi_app(Agent(provider=ScriptedProvider(["ok"])), token="t" * 32)
for start, piece, end in [("[", "[],", "0]"), ("[", "{},", "0]"), ("[", "1.5,", "0]"), ('"', "[],", '"')]:
    body = f'{{"input": {start}{piece * (9_900_000 // len(piece))}{end}}}'.encode()
    environ = {"REQUEST_METHOD": "POST", "PATH_INFO": "/chat", "CONTENT_LENGTH": str(len(body)),
               "CONTENT_TYPE": "application/json", "HTTP_AUTHORIZATION": "Bearer " + "t" * 32}
    reply = app({**environ, "wsgi.input": io.BytesIO(body)}, lambda status, *_: print(status, end=" "))
    print(b"".join(reply)[:200].decode())
"""


@pytest.mark.slow
def test_an_http_body_of_tiny_values_is_refused_and_a_long_text_is_not():
    *refused, text = under_a_cap(CHANNEL)
    assert [line.startswith("413") and "500,000 keys and values" in line for line in refused] == [True] * 3, (
        refused
    )
    assert text.startswith("200"), text
