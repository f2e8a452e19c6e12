import asyncio
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from ezai_lite import (
    Agent,
    Cancelled,
    ConfigError,
    LimitExceeded,
    Limits,
    Message,
    Model,
    ProviderError,
    Refused,
    Registry,
    Result,
    Settings,
    ToolCall,
    Usage,
)
from ezai_lite.providers import OpenAI
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import add, assert_valid, kinds, reply, scripted, sent, texts
from tests.server import HANG, Server, chat, chunk, error, sse


def served(server, **keywords):
    return Agent(model="m", provider=OpenAI(base_url=server.url), **keywords)


def test_a_run_calls_tools_until_there_is_an_answer():
    with Server(chat(calls=[("add", {"a": 1, "b": 2})]), chat("It is 3.")) as server:
        result = served(server, tools=[add], instructions="Be brief.").run("1 + 2?")
    assert (result.text, result.output, result.status) == ("It is 3.", "It is 3.", "done")
    assert [(c.name, c.args, c.output, c.error) for c in result.calls] == [
        ("add", {"a": 1, "b": 2}, "3", None)
    ]
    assert (result.usage.input, result.usage.output, result.usage.total, result.cost) == (20, 10, 30, None)
    assert [m["role"] for m in server.requests[1].json["messages"]] == ["system", "user", "assistant", "tool"]
    assert server.requests[0].port == server.requests[1].port


def test_every_stage_emits_its_event_to_the_stream_and_to_hooks():
    heard = []
    model = Model("m", input_cost=1, output_cost=2)
    agent = scripted(
        call("add", a=1, b=2), "It is 3.", tools=[add], hooks=[heard.append], model=model, name="sum"
    )
    events = list(agent.stream("1 + 2?", user_id="u", run_id="r"))
    assert events == heard
    assert kinds(events) == [
        *["run_start", "llm_start", "llm_done", "tool_start", "tool_done", "llm_start"],
        *["text_delta"] * 3,
        *["llm_done", "run_done"],
    ]
    start, asked, replied, tool_start, tool_done, *_, done = events
    assert start.input == "1 + 2?" and texts(asked.messages) == ["1 + 2?"]
    assert (replied.usage, replied.cost) == (Usage(10, 5), pytest.approx(20e-6))
    assert (tool_start.name, tool_start.args, tool_done.output) == ("add", {"a": 1, "b": 2}, "3")
    assert tool_start.call_id == tool_done.call_id == replied.tool_calls[0].id
    assert done.result.cost == pytest.approx(40e-6) and done.error is None
    assert {(e.run_id, e.user_id, e.agent, e.model.id, e.parent_run_id) for e in events} == {
        ("r", "u", "sum", "m", None)
    }
    assert [e.elapsed_s for e in events] == sorted(e.elapsed_s for e in events)
    assert all(e.kind.replace("_", "") in repr(e).lower() for e in events)


def test_a_failed_stream_yields_run_done_and_then_raises():
    seen = []
    with pytest.raises(ProviderError) as caught:
        seen.extend(
            scripted(call("add", a=1, b=1), ProviderError("down", status=503), tools=[add]).stream("x")
        )
    assert kinds(seen).count("run_done") == 1 and seen[-1].error is caught.value
    assert caught.value.result.status == "failed" and caught.value.result.calls[0].output == "2"


def test_a_run_with_no_key_still_ends_with_run_done():
    heard = []
    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        Agent(hooks=[heard.append]).run("Hi")
    assert kinds(heard) == ["run_start", "run_done"]


def test_leaving_a_stream_closes_the_connection_and_cancels_the_run():
    heard = []
    with Server(sse(chunk("one "), HANG)) as server:
        for event in served(server, hooks=[heard.append]).stream("Count"):
            if event.kind == "text_delta":
                break
        assert server.requests[0].left.wait(30)
    assert kinds(heard).count("run_done") == 1
    assert isinstance(heard[-1].error, Cancelled) and heard[-1].result.status == "stopped"
    assert heard[-1].result.cost is None


def test_retries_appear_in_the_stream_before_the_text():
    with Server(error(503, headers={"retry-after-ms": "1"}), chat("Hi")) as server:
        events = list(served(server).stream("Hi"))
    assert kinds(events) == ["run_start", "llm_start", "retry", "text_delta", "llm_done", "run_done"]
    assert events[-1].result.spans[-1].attributes["retries"] == 1


def test_a_provider_needs_only_complete():
    class Echo:
        def complete(self, request):
            return reply(request.messages[-1].text.upper())

    events = list(Agent(provider=Echo()).stream("hi"))
    assert [e.text for e in events if e.kind == "text_delta"] == ["HI"]


def test_a_hook_that_raises_is_logged_and_harms_nothing(caplog):
    heard = []
    assert scripted("Hi").run("x", hooks=[lambda event: 1 / 0, heard.append]).text == "Hi"
    assert len(heard) == 4 and "ZeroDivisionError" in caplog.text


def test_max_turns_raises_with_a_history_that_can_be_sent():
    agent = Agent(provider=ScriptedProvider(lambda request: call("add", a=1, b=1)), tools=[add])
    with pytest.raises(LimitExceeded, match="max_turns=20") as caught:
        agent.run("x")
    assert len(agent.provider.requests) == 20 and caught.value.result.status == "stopped"
    assert_valid(caught.value.result.messages)


def test_a_reply_cut_at_the_output_limit_is_continued_and_joined():
    agent = scripted(reply("One, tw", finish="length"), reply("o, thr", finish="length"), "ee.")
    events = list(agent.stream("Count"))
    result = events[-1].result
    assert result.text == "".join(e.text for e in events if e.kind == "text_delta") == "One, two, three."
    assert texts(result.messages) == ["Count", "One, two, three."] and result.usage.total == 45
    assert texts(sent(agent))[1] == "One, two, thr" and sent(agent)[-1].role == "user"


def test_a_cap_used_up_by_reasoning_is_not_bought_again_and_again():
    with pytest.raises(LimitExceeded, match="max_tokens") as caught:
        scripted(reply(finish="length")).run("x")
    assert caught.value.result.usage.total == 15


@pytest.mark.parametrize("arguments", ['{"path": "a.txt", "text": "hel', ""])
def test_a_cut_call_never_runs(arguments):
    written = []

    def write(path: str = "", text: str = ""):
        written.append(path)

    with Server(chat(calls=[("write", arguments)], finish="length"), chat("Sorry.")) as server:
        result = served(server, tools=[write]).run("x")
    assert not written and "cut off" in result.calls[0].error
    asked, answered = server.requests[1].json["messages"][-2:]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {}
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]


@pytest.mark.parametrize("finish", ["refusal", "content_filter"])
def test_a_refusal_raises_and_its_usage_counts(finish):
    with pytest.raises(Refused, match="I cannot") as caught:
        scripted(reply(finish=finish)._replace(refusal="I cannot")).run("x")
    assert caught.value.result.usage.total == 15 and texts(caught.value.result.messages) == ["x"]


@pytest.mark.parametrize("given", ["", "call_0"])
def test_every_call_gets_one_unique_id(given):
    same = ToolCall(given, "add", {"a": 1, "b": 1})
    agent = scripted([same, same, same._replace(id="kept")], [same], "Done", [same], "Again", tools=[add])
    first = agent.run("x")
    second = agent.run("y", history=first.messages)
    assert [c.output for c in first.calls + second.calls] == ["2"] * 5 and first.calls[2].id == "kept"
    assert_valid(second.messages)


def test_history_continues_a_conversation_also_from_json():
    agent = scripted(call("add", a=1, b=2), "3", "You asked for a sum.", tools=[add])
    saved = json.dumps([message.to_dict() for message in agent.run("1 + 2?").messages])
    result = agent.run("What did I ask?", history=[Message.from_dict(m) for m in json.loads(saved)])
    assert texts(sent(agent)) == ["1 + 2?", "", "3", "3", "What did I ask?"]
    assert result.calls == [] and result.usage.total == 15 and len(result.messages) == 6


def test_an_unanswered_call_in_given_history_is_closed():
    agent = scripted("ok")
    agent.run("Again", history=[Message.user("Hi"), Message.assistant("", [ToolCall("c", "add", {})])])
    assert_valid(sent(agent))
    assert "interrupted" in sent(agent)[2].text


def test_a_forced_tool_is_forced_only_on_the_first_turn():
    agent = scripted(call("add", a=1, b=1), "2", tools=[add], settings=Settings(tool_choice="required"))
    agent.run("x")
    assert [request.settings.tool_choice for request in agent.provider.requests] == ["required", None]


def test_it_works_inside_a_running_event_loop():
    async def cell():
        return scripted([call("add", a=1, b=1), call("add", a=2, b=2)], "ok", tools=[add]).run("x")

    assert [c.output for c in asyncio.run(cell()).calls] == ["2", "4"]


def test_one_agent_serves_many_threads():
    together = threading.Barrier(8)

    def echo(request):
        together.wait(30)
        return request.messages[-1].text

    agent = Agent(provider=ScriptedProvider(echo))
    with ThreadPoolExecutor(8) as pool:
        assert [r.text for r in pool.map(agent.run, "abcdefgh")] == list("abcdefgh")


def test_an_agent_is_immutable_and_replace_makes_another():
    agent = scripted("Hi", tools=Registry([add]), name="first", limits=Limits(max_turns=3))
    with pytest.raises(AttributeError, match="replace"):
        agent.name = "second"
    other = agent.replace(name="second")
    assert (agent.name, other.name, other.tools, other.limits) == (
        "first",
        "second",
        agent.tools,
        agent.limits,
    )


def test_closing_closes_resources_and_subagents_even_if_one_fails():
    closed = []

    class Resource:
        def __init__(self, name):
            self.name = name

        def close(self):
            closed.append(self.name)
            assert self.name != "broken"

    inner = Agent(name="inner", resources=[Resource("broken")])
    with pytest.raises(AssertionError), Agent(handoffs=[inner], resources=[Resource("own")]):
        pass
    assert sorted(closed) == ["broken", "own"]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"tools": add}, r"tools=\[...\]"),
        ({"tools": [add, add]}, "add"),
        ({"skills": "skills"}, r"skills=\[...\]"),
        ({"limits": {"max_usd": 1}}, "limits takes Limits"),
        ({"settings": {"temperature": 1}}, "settings takes Settings"),
        ({"hooks": ["print"]}, "functions"),
        ({"store": "agent.db"}, "SQLiteStore"),
        ({"handoffs": ["billing"]}, "Agent"),
        ({"max_result_chars": -1}, "max_result_chars must be a whole number of 1 or more"),
        ({"settings": Settings(max_tokens=0)}, "max_tokens must be"),
        ({"settings": Settings(temperature="hot")}, "temperature must be a number"),
        ({"tools": {"plus": add}}, "tools takes a list"),
    ],
)
def test_a_wrong_keyword_is_named_when_the_agent_is_built(keywords, words):
    with pytest.raises(ConfigError, match=words):
        Agent(**keywords)


@pytest.mark.parametrize(
    ("input", "keywords"),
    [(" ", {}), ([], {}), (None, {}), ({"a": 1}, {}), ("x", {"run_id": ""}), ("x", {"cancel": True})],
)
def test_a_wrong_argument_is_refused_before_any_request(input, keywords):
    with pytest.raises(ConfigError):
        scripted().stream(input, **keywords)


def test_results_and_errors_survive_json_and_pickle():
    with (
        Server(chat(calls=[("add", {"a": 1, "b": 2})]), error(401)) as server,
        pytest.raises(ProviderError) as caught,
    ):
        served(server, tools=[add]).run("x")
    result = caught.value.result
    for copy in (
        Result.from_dict(json.loads(json.dumps(result.to_dict()))),
        pickle.loads(pickle.dumps(result)),
    ):
        for field in ("run_id", "status", "messages", "calls", "usage", "cost", "spans", "error"):
            assert getattr(copy, field) == getattr(result, field)
    assert pickle.loads(pickle.dumps(caught.value)).status == 401


def test_spans_hold_the_tree_and_no_content():
    agent = scripted(call("add", a=41, b=1), "the answer", tools=[add], guardrails=[lambda text: None])
    spans = agent.run("the question").spans
    assert [(span.depth, span.name) for span in spans] == [
        (0, "agent.run"),
        (1, "guardrail"),
        *[(1, "turn"), (2, "llm.complete"), (2, "tool.execute")],
        *[(1, "turn"), (2, "llm.complete")],
    ]
    assert spans[0].attributes["input_tokens"] == 20 and spans[4].attributes["tool"] == "add"
    assert all(0 <= span.duration_s <= spans[0].duration_s for span in spans)
    assert "the question" not in repr(spans) and "the answer" not in repr(spans)


def test_a_provider_that_returns_no_completion_is_told_how_to_make_one():
    with pytest.raises(ConfigError, match=r"not str; write Completion\("):
        Agent(provider=SimpleNamespace(complete=lambda request: "hi")).run("x")
