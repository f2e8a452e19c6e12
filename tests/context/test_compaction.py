import pytest

from ezai_lite import (
    Agent,
    Compaction,
    ConfigError,
    ContextBuilder,
    ContextOverflow,
    Message,
    Model,
    ToolCall,
    Usage,
)
from ezai_lite.testing import call
from tests.agents import add, assert_valid, reply, scripted, sent, texts

BIG = Usage(5_000, 5)
CALLS = [ToolCall(f"c{n}", "add", {"a": n, "b": 1}) for n in range(3)]
HISTORY = [
    Message.user("Add these."),
    Message.assistant("", CALLS),
    *[Message.tool(each, "1") for each in CALLS],
    Message("assistant", "Added.", tokens=5_000),
]


def compacting(*steps, compaction=None, **keywords):
    return scripted(
        *steps, context=ContextBuilder(compaction=compaction or Compaction(at_tokens=1_000)), **keywords
    )


def test_history_is_summarised_mid_run_and_the_summary_is_paid_for():
    steps = [call("add", a=1, b=1), reply("", call("add", a=2, b=2), usage=BIG), "They want sums.", "Done."]
    agent = compacting(*steps, tools=[add], model=Model("m", input_cost=1, output_cost=1))
    events = list(agent.stream("Add things."))
    (compact,), result = [e for e in events if e.kind == "compact"], events[-1].result
    assert compact.tokens > 5_000 and (compact.limit, compact.summarised) == (1_000, 3)
    assert "Add things." in sent(agent, 2)[0].text and not agent.provider.requests[2].tools
    assert "They want sums." in sent(agent)[0].text and texts(sent(agent)[1:]) == ["", "4"]
    assert [e.text for e in events if e.kind == "text_delta"] == ["Done."]
    assert result.usage.total == 5_050 and result.cost == pytest.approx(5_050e-6)
    assert len(result.calls) == 2 and "compaction" in [span.name for span in result.spans]


@pytest.mark.parametrize("keep", range(9))
def test_calls_and_results_stay_or_go_together(keep):
    agent = compacting("Summary.", "ok", compaction=Compaction(at_tokens=1_000, keep_messages=keep))
    agent.run("Next.", history=HISTORY)
    assert_valid(sent(agent))
    assert sent(agent)[0].summary and sent(agent)[-1].text == "Next."


def test_a_stored_summary_is_paid_for_once_and_the_originals_are_kept(store):
    agent = compacting("1", reply("2", usage=BIG), "Summary.", "3", "4", store=store)
    results = [agent.run(text, session_id="s") for text in "abcd"]
    agent.provider.assert_done()
    assert sent(agent)[0].summary and texts(sent(agent)[1:]) == ["b", "2", "c", "3", "d"]
    assert texts(store.session("s").messages) == list("a1b2c3d4")
    assert [result.usage.total for result in results[2:]] == [30, 15]


def test_a_summary_travels_in_history_too():
    agent = compacting("Summary.", "ok", "again")
    result = agent.run("Next.", history=HISTORY)
    assert [m for m in result.messages if not m.summary][:6] == HISTORY
    agent.run("More.", history=[m.to_dict() for m in result.messages])
    assert sent(agent)[0].summary and texts(sent(agent)[1:]) == ["Added.", "Next.", "ok", "More."]


def test_popping_what_a_summary_followed_brings_the_originals_back(store):
    agent = compacting("1", reply("2", usage=BIG), "Summary.", "3", store=store)
    for text in "abc":
        agent.run(text, session_id="s")
    for _ in range(4):
        store.session("s").pop()
    plain = scripted("ok", store=store)
    plain.run("z", session_id="s")
    assert texts(sent(plain)) == ["a", "1", "z"]


def test_a_share_of_the_window_needs_a_known_window():
    agent = compacting("Summary.", "ok", compaction=Compaction(at_share=0.5))
    with pytest.raises(ConfigError, match="at_tokens"):
        agent.run("Next.", history=HISTORY)
    events = agent.replace(model=Model("m", context_window=8_000)).stream("Next.", history=HISTORY)
    assert [event.limit for event in events if event.kind == "compact"] == [4_000]


def test_an_overflow_compacts_once():
    never, overflow = Compaction(at_tokens=10**6), ContextOverflow("too long", status=400)
    assert compacting(overflow, "Summary.", "ok", compaction=never).run("Next.", history=HISTORY).text == "ok"
    for steps, history in [((overflow, "Summary.", overflow), HISTORY), ((overflow,), None)]:
        with pytest.raises(ContextOverflow):
            compacting(*steps, compaction=never).run("Next.", history=history)


def test_a_history_too_long_to_summarise_is_clipped():
    class Small:
        def complete(self, request):
            if sum(len(m.text) for m in request.messages) > 20_000:
                raise ContextOverflow("too long", status=400)
            return reply("ok")

    history = [Message.user("x" * 30_000), Message.assistant("Noted.")]
    agent = Agent(provider=Small(), context=ContextBuilder(compaction=Compaction(at_tokens=10**6)))
    assert agent.run("Next.", history=history).text == "ok"


def test_a_cut_summary_replaces_nothing_and_is_not_bought_again(caplog):
    steps = [reply("Summ", finish="length"), reply("", call("add", a=1, b=1), usage=BIG), "ok"]
    agent = compacting(*steps, tools=[add])
    events = agent.stream("Next.", history=HISTORY)
    assert [(e.summarised, e.usage.total) for e in events if e.kind == "compact"] == [(0, 15)]
    assert sent(agent)[:6] == HISTORY and "no usable summary" in caplog.text
