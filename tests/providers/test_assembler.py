"""However a server splits, repeats or re-sends its calls, the tools run as they do for the whole reply."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite import Agent
from ezai_lite.core.completion import ToolSpec
from ezai_lite.providers import OpenAI
from tests.providers.dialects import ANTHROPIC, CHAT, DIALECTS, ask
from tests.providers.strict import FORMATS, written
from tests.providers.test_vendors import fragment
from tests.server import chat, chunk, sse

OFFERED = [ToolSpec(name, "", {"type": "object"}) for name in ("pay", "pay_all", "look", "aa")]
FIVE = '{"amount": 5}'


def calls_of(server, step, dialect=CHAT, tools=OFFERED):
    server.steps[:] = [step]
    completion = ask(dialect.provider(server, max_retries=0), stream=True, tools=tools)
    return [(call.name, call.args) for call in completion.tool_calls]


def stream_of(*fragments):
    """A fragment is an index, an id, a name and arguments."""
    events = [fragment(name, arguments, index=index, id=id) for index, id, name, arguments in fragments]
    return sse(*events, chunk(finish="tool_calls"), "[DONE]")


ONCE = {
    "closed with the whole": [(0, "a", "pay", '{"amount"'), (0, None, None, ": 5}"), (0, "a", "pay", FIVE)],
    "closed in another spelling": [(0, "a", "pay", FIVE), (0, "a", "pay", '{"amount":5}')],
    "closed with an object": [(0, "a", "pay", FIVE), (0, "a", "pay", {"amount": 5})],
    "closed without id or name": [(0, "a", "pay", FIVE), (0, None, None, FIVE)],
    "closed, and never had an id": [(0, "", "pay", '{"amount"'), (0, "", "", ": 5}"), (0, "", "pay", FIVE)],
    "closed with a placeholder": [(0, "a", "pay", FIVE), (0, "a", "pay", "{}")],
    "again at another index": [(0, "a", "pay", FIVE), (1, "a", "pay", FIVE)],
    "again in pieces": [(0, "a", "pay", FIVE), (1, "a", "pay", '{"am'), (1, None, None, 'ount":5}')],
    "its heading again": [(0, "a", "pay", FIVE), (1, "a", "pay", "")],
    "opened with text": [(0, "a", "pay", "{}"), (0, None, None, '{"amount"'), (0, None, None, ": 5}")],
    "opened with an object": [(0, "a", "pay", {}), (0, "a", "pay", '{"amount"'), (0, "a", "pay", ": 5}")],
    "name in pieces": [(0, "a", "p", ""), (0, None, "ay", ""), (0, None, None, FIVE)],
    "name so far": [(0, "a", "p", ""), (0, "a", "pay", FIVE)],
    "name last": [(0, "a", None, FIVE), (0, None, "pay", None)],
    "arguments so far": [(0, "a", "pay", '{"am'), (0, "a", "pay", '{"amount": '), (0, "a", "pay", FIVE)],
    "a new id each time": [(0, "a", "pay", '{"amount"'), (0, "b", "pay", ": 5}")],
    "a new index each time": [(0, "a", "pay", ""), (1, None, None, '{"amount"'), (2, None, None, ": 5}")],
    "a JSON string": [(0, "a", "pay", json.dumps(FIVE)[:6]), (0, None, None, json.dumps(FIVE)[6:])],
}


@pytest.mark.parametrize("tools", [OFFERED, ()], ids=["offered", "not offered"])
@pytest.mark.parametrize("shape", ONCE)
def test_one_call_stays_one(server, shape, tools):
    assert calls_of(server, stream_of(*ONCE[shape]), tools=tools) == [("pay", {"amount": 5})]


@pytest.mark.parametrize(
    "fragments",
    [
        [(0, "a", "pay", FIVE), (1, "a", "pay", '{"amount": 6}')],
        [(0, "a", "pay", '{"amount": 1}'), (0, "a", "pay", '{"amount": true}')],
        [(0, "a", "pay", FIVE), (0, "b", "pay", FIVE)],
        [(0, "", "pay", FIVE), (1, "", "pay", FIVE)],
        [(None, "", "pay", "{}"), (None, "", "look", "{}")],
        [(0, "a", "pay", "{}"), (0, "a", "pay_all", "{}")],
    ],
)
def test_two_real_calls_stay_apart(server, fragments):
    wanted = [(name, json.loads(arguments)) for _, _, name, arguments in fragments]
    assert json.dumps(calls_of(server, stream_of(*fragments))) == json.dumps(wanted)


@pytest.mark.parametrize(
    "pieces", [["{}", '{"amount"'], [FIVE, '{"amount": 6}'], ['{"amount": NaN}'], ['{"amount": 1e999}']]
)
def test_arguments_in_doubt_are_never_guessed_at(server, pieces):
    fragments = [(0, "a", "pay", ""), *[(0, None, None, piece) for piece in pieces]]
    assert calls_of(server, stream_of(*fragments)) == [("pay", None)]


@pytest.mark.parametrize("format", FORMATS)
def test_in_any_format_a_call_that_is_sent_twice_counts_once(server, format):
    calls = [("a", "pay", {"n": 1}), ("a", "pay", {"n": 1}), ("a", "pay", {"n": 2}), ("b", "pay", {"n": 1})]
    found = calls_of(server, written(format, "", calls, 9), DIALECTS[format])
    assert [args["n"] for _, args in found] == [1, 2, 1]


@pytest.mark.parametrize("format", FORMATS)
def test_in_any_format_arguments_may_be_a_json_string(server, format):
    assert calls_of(server, written(format, "", [("a", "pay", FIVE)], 9), DIALECTS[format]) == [
        ("pay", {"amount": 5})
    ]


def test_anthropic_blocks_may_share_an_index_and_repeat_their_arguments(server):
    def block(id, *pieces):
        opening = {"type": "tool_use", "id": id, "name": "pay", "input": {}}
        yield {"type": "content_block_start", "index": 0, "content_block": opening}
        for piece in pieces:
            delta = {"type": "input_json_delta", "partial_json": piece}
            yield {"type": "content_block_delta", "index": 0, "delta": delta}

    step = sse(*block("a", '{"amount"', ": 5}", FIVE), *block("b", "{}", '{"n":1}'), {"type": "message_stop"})
    assert calls_of(server, step, ANTHROPIC) == [("pay", {"amount": 5}), ("pay", {"n": 1})]


VALUES = st.recursive(
    st.integers(0, 9) | st.text('a{}" \\é', max_size=4),
    lambda inner: st.dictionaries(st.sampled_from(["data", "n"]), inner, max_size=2),
    max_leaves=3,
)
CALLS = st.lists(
    st.tuples(
        st.sampled_from(["pay", "pay_all", "aa"]), st.just({}) | st.fixed_dictionaries({"data": VALUES})
    ),
    min_size=1,
    max_size=3,
)


def cut_up(draw, text):
    edges = [0, *sorted(draw(st.sets(st.integers(1, len(text) - 1), max_size=3))), len(text)]
    return [text[start:end] for start, end in zip(edges, edges[1:])]


def fragments_of(draw, index, id, name, args):
    """One call in a random mixture of every shape."""
    chance, text = (lambda: draw(st.booleans())), json.dumps(args)
    repeat_id, repeat_name = (id if chance() else None), (name if chance() else None)
    opening = draw(st.sampled_from(["", None, "{}", {}]))
    names = cut_up(draw, name) if chance() else [name]
    fragments = [(index, repeat_id if at else id, piece, None) for at, piece in enumerate(names)]
    fragments[-1] = (*fragments[-1][:3], opening)
    pieces = cut_up(draw, json.dumps(text) if chance() and chance() else text)
    if chance() and chance():
        pieces = ["".join(pieces[: at + 1]) for at in range(len(pieces))]
    fragments += [(index, repeat_id, repeat_name, piece) for piece in pieces]
    if chance():
        fragments.append((index, id, name, draw(st.sampled_from([text, args, json.dumps(args, indent=1)]))))
    return fragments


@st.composite
def streams(draw):
    calls, indexes = draw(CALLS), draw(st.sampled_from(["counted", "zero", "none"]))
    queues = [
        fragments_of(draw, {"counted": at, "zero": 0, "none": None}[indexes], f"id{at}", *call)
        for at, call in enumerate(calls)
    ]
    fragments = []
    if indexes == "counted" and draw(st.booleans()):  # the calls open in order, and then interleave
        fragments = [queue.pop(0) for queue in queues]
        while queues := [queue for queue in queues if queue]:
            fragments.append(queues[draw(st.integers(0, len(queues) - 1))].pop(0))
    fragments += [each for queue in queues for each in queue]
    for at in draw(st.lists(st.integers(0, len(calls) - 1), max_size=2, unique=True)):
        fragments += fragments_of(draw, 10 + at, f"id{at}", *calls[at])
    return calls, fragments


def tools_run(server, step, streamed):
    def make(name):
        def tool(data=None):
            return "done"

        tool.__name__ = name
        return tool

    server.steps[:] = [step, chat("ok")]
    agent = Agent(
        model="m", provider=OpenAI(base_url=server.url), tools=[*map(make, ("pay", "pay_all", "aa"))]
    )
    result = list(agent.stream("Go"))[-1].result if streamed else agent.run("Go")
    agent.provider.close()
    return [(call.name, call.args, call.output) for call in result.calls]


@pytest.mark.slow
@settings(max_examples=100)
@given(streams())
def test_the_tools_run_exactly_as_for_the_whole_reply(server, case):
    calls, fragments = case
    whole = tools_run(server, chat(calls=calls), streamed=False)
    assert whole == [(name, args, "done") for name, args in calls]
    assert tools_run(server, stream_of(*fragments), streamed=True) == whole
