"""Replies and refusals that the loop itself has to get past."""

from contextlib import suppress
from dataclasses import dataclass

import pytest

from ezai_lite import (
    Agent,
    Compaction,
    ContextBuilder,
    ContextOverflow,
    EzaiError,
    File,
    GuardrailTripped,
    Message,
    ProviderError,
    Refused,
    Retry,
    RunContext,
    Usage,
    tool,
)
from ezai_lite.testing import ScriptedProvider, call
from ezai_lite.tools import ToolSearch
from tests.agents import add, assert_valid, ids, reply, scripted, sent, texts

PNG = b"\x89PNG\r\n\x1a\n"
OUTAGE = ProviderError("down", status=503)


def picky(store, dislikes, error=None, **keywords):
    """An agent whose server refuses whatever `dislikes` is true of. The word `outage` meets one, once."""
    outages = set()

    def model(request):
        last = request.messages[-1]
        if "outage" in last.text and last.text not in outages:
            outages.add(last.text)
            return OUTAGE
        if dislikes(request.messages):
            return error or ProviderError("bad request", status=400)
        return call("work") if last.text == "work" else "ok"

    return Agent(provider=ScriptedProvider(model), store=store, **keywords)


def has_poison(messages):
    return any("poison" in message.text for message in messages)


def say(agent, *inputs):
    for input in inputs:
        with suppress(EzaiError):
            agent.run(input, session_id="s")


def test_a_refused_result_becomes_a_note_that_the_call_ran(store):
    agent = picky(store, has_poison, tools=[tool(lambda: "poison", name="work")])
    say(agent, "work")
    assert agent.run("And?", session_id="s").text == "ok"
    assert "The call ran" in sent(agent)[2].text and store.session("s").messages[2].text == "poison"
    assert_valid(sent(agent))


def test_a_message_that_first_met_an_outage_is_left_out_once_it_is_refused(store):
    agent = picky(store, has_poison)
    say(agent, "hello", "outage and poison")
    assert agent.run("Well?", session_id="s").text == "ok"
    asked = len(agent.provider.requests)
    agent.run("And?", session_id="s")
    assert len(agent.provider.requests) == asked + 1
    assert texts(sent(agent))[:2] == ["hello", "ok"] and "left out" in sent(agent)[2].text


def test_the_same_holds_for_history_that_the_caller_keeps():
    agent = picky(None, has_poison)
    result = agent.run("Well?", history=[Message.user("poison")])
    assert result.text == "ok" and not has_poison(result.messages)


def test_a_bad_message_takes_no_innocent_one_with_it(store):
    agent = picky(store, has_poison)
    say(agent, ["look", File(data=PNG)], "an outage", "poison", "fine")
    assert sent(agent)[0].files and "an outage" in texts(sent(agent))


def test_a_content_filter_cannot_hold_a_session_by_an_unanswered_message(store):
    agent = picky(store, has_poison, Refused("filtered"))
    say(agent, "outage and poison", "one", "two")
    assert agent.run("three", session_id="s").text == "ok"


def test_a_file_that_one_server_took_is_left_out_for_one_that_does_not(store):
    say(picky(store, lambda messages: False), ["look", File(data=PNG, name="cat.png")])
    agent = picky(store, lambda messages: any(message.files for message in messages))
    assert agent.run("And?", session_id="s").text == "ok" and "cat.png was left out" in sent(agent)[0].text


@pytest.mark.parametrize("error", [ContextOverflow("too long", status=400), ProviderError("no", status=400)])
def test_a_conversation_that_is_no_longer_taken_loses_its_start_but_not_its_calls(store, error):
    work = tool(lambda: "poison", name="work")
    say(picky(store, lambda messages: False, tools=[work]), "work", *(f"message {n}" for n in range(6)))
    agent = picky(store, has_poison, error)
    with pytest.raises(type(error)):
        agent.run("one", session_id="s")
    for text in ("two", "three"):
        assert agent.run(text, session_id="s").text == "ok"
        assert "It ran: work({})" in sent(agent)[0].text and "message 5" in texts(sent(agent))


@pytest.mark.parametrize("status", [401, 402, 404, 429, 503])
def test_trouble_that_is_not_about_the_messages_drops_nothing(store, status):
    agent = scripted(
        call("add", a=1, b=1), ProviderError("no", status=status), "ok", tools=[add], store=store
    )
    say(agent, "a", "b")
    assert texts(sent(agent)) == ["a", "", "2", "b"]


def test_an_empty_reply_is_asked_for_once_more(caplog):
    result = scripted(call("add", a=1, b=1), "", "2", tools=[add]).run("x")
    assert (result.text, result.usage.total) == ("2", 45) and "empty" in caplog.text
    assert scripted(" ", "").run("x").status == "done"


def test_a_summary_that_did_not_help_is_not_bought_on_every_turn(store):
    def model(request):
        is_summary = request.messages[0].role == "user"
        return "Summary." if is_summary else reply("ok", usage=Usage(3_000 + 20 * len(request.messages), 5))

    context = ContextBuilder(compaction=Compaction(at_tokens=1_000, keep_messages=2))
    agent = Agent(
        provider=ScriptedProvider(model), instructions="Long. " * 2_000, context=context, store=store
    )
    say(agent, *"abcdefghij")
    assert len(agent.provider.requests) == 11


@dataclass
class Score:
    score: int


@pytest.mark.parametrize(
    "content",
    [
        '<think>Is it {"score": 1}?</think>\n{"score": 4}',
        'Here it is:\n```JSON\n{"score": 4}\n```\nAnything else?',
        'The answer is {"score": 4}.',
        ['I will give {"score": 1} or more.', '{"score": 4}'],
    ],
)
def test_an_answer_is_read_from_its_wrapping(content):
    assert scripted(Message.assistant(content), output_type=Score).run("x").output == Score(4)


@pytest.mark.parametrize(
    "text", ['{"score": 1} or {"score": 2}', '[{"score": 1}, oops', 'A {"score": 1} B {']
)
def test_a_wrapping_that_leaves_doubt_is_sent_back(text):
    assert scripted(text, '{"score": 4}', output_type=Score).run("x").output == Score(4)


def cites(text, ctx):
    if ctx.deps not in text:
        raise Retry(f"Cite {ctx.deps}.")


def test_a_guardrail_can_send_an_answer_back_unseen(store):
    agent = scripted("A rumour.", "See page 7.", output_guardrails=[cites], store=store)
    events = list(agent.stream("x", deps="page 7", session_id="s"))
    result = events[-1].result
    assert result.text == "See page 7." and texts(sent(agent))[1] == "A rumour."
    assert "Cite page 7." in sent(agent)[2].text
    shown = [
        [vars(event) for event in events],
        result.to_dict(),
        result.messages,
        store.session("s").messages,
    ]
    assert "rumour" not in str(shown)


def test_an_answer_is_sent_back_only_so_often():
    agent = scripted("a", "b", "c", output_guardrails=[cites])
    with pytest.raises(GuardrailTripped, match="3 times") as caught:
        agent.run("x", deps="page 7")
    assert caught.value.result.usage.total == 45 and caught.value.result.text == ""
    with pytest.raises(GuardrailTripped):
        scripted(guardrails=[cites]).run("x", deps="page 7")


def test_a_guardrails_own_second_parameter_is_left_alone():
    def short(text, limit=3):
        return text[:limit]

    def signed(text, limit=0, ctx: RunContext = None):
        return f"{text} to {ctx.user_id}"

    assert scripted("Hello", output_guardrails=[short, signed]).run("x", user_id="ada").text == "Hel to ada"


def test_a_tool_that_is_not_for_this_run_is_neither_shown_nor_run(store):
    ran = []
    close = tool(lambda: ran.append(1), name="close", when=lambda ctx: ctx.deps["admin"], needs_approval=True)
    demote = tool(lambda ctx=None: admin.update(admin=False), name="demote")
    agent = scripted(call("close"), "ok", tools=[close, add], store=store)
    assert "There is no tool 'close'" in agent.run("x", deps={"admin": False}).calls[0].error
    assert [spec.name for spec in agent.provider.requests[0].tools] == ["add"]

    agent = scripted(call("close"), "ok", tools=[close], store=store)
    paused = agent.run("x", deps={"admin": True})
    assert agent.resume(paused, approve=ids(paused)).calls[0].error  # with no deps, `when` raises

    admin = {"admin": True}
    tools = [demote, tool(close, needs_approval=False)]
    assert scripted([call("demote"), call("close")], "ok", tools=tools, parallel_tools=False).run(
        "x", deps=admin
    )
    assert ran == []


def test_a_hidden_tool_may_not_share_a_visible_ones_name():
    with pytest.raises(EzaiError, match="two tools"):
        Agent(tools=[add, ToolSearch([add])])
