import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ezai_lite import (
    Agent,
    AuthError,
    Compaction,
    ConfigError,
    ContextBuilder,
    ContextOverflow,
    LimitExceeded,
    Limits,
    Message,
    ProviderError,
    Refused,
    StoreError,
    ToolCall,
    forget,
    remember,
)
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import add, assert_valid, scripted, sent, texts


def echo(store, **keywords):
    return Agent(
        provider=ScriptedProvider(lambda request: "re " + request.messages[-1].text[:9]),
        store=store,
        **keywords,
    )


def test_a_session_continues_in_another_process(store_url, store):
    source = (
        "import sys; from tests.stores import open_store; from tests.agents import scripted;"
        "scripted('Hello, Ada.', store=open_store(sys.argv[1])).run('I am Ada.', session_id='s')"
    )
    subprocess.run([sys.executable, "-c", source, store_url], check=True)
    agent = scripted("Ada.", store=store)
    result = agent.run("Who am I?", session_id="s")
    assert texts(sent(agent)) == ["I am Ada.", "Hello, Ada.", "Who am I?"]
    assert store.session("s").messages == result.messages


def test_sessions_can_be_listed_popped_and_cleared(store):
    agent = echo(store)
    for text in "ab":
        agent.run(text, session_id="s", run_id=text)
    agent.run("c", session_id="other")
    session = store.session("s")
    assert [each.id for each in store.sessions()] == ["other", "s"]
    assert texts([session.pop(), session.pop(), session.pop()]) == ["re b", "b", "re a"]
    agent.run("d", session_id="s")
    assert texts(sent(agent)) == ["a", "d"] and texts(session.messages) == ["a", "d", "re d"]
    session.clear()
    assert (session.messages, session.pop(), [each.id for each in store.sessions()]) == ([], None, ["other"])
    assert [run.input for run in store.runs()] == ["c"]
    assert agent.run("new", session_id="s", run_id="a").text == "re new"


def test_clearing_a_session_erases_its_delegates(store):
    heard = []
    helper = scripted("secret", name="helper")
    scripted(call("helper", task="x"), "ok", tools=[helper.as_tool()], store=store).run(
        "x", session_id="s", hooks=[heard.append]
    )
    runs = {event.run_id for event in heard}
    assert len(runs) == 2 and all(map(store.result, runs))
    store.session("s").clear()
    assert not any(map(store.result, runs))


def test_popping_into_a_reply_never_leaves_a_call_without_its_result(store):
    for count in range(1, 7):
        agent = scripted([call("add", a=n, b=1) for n in range(3)], "ok", "next", tools=[add], store=store)
        agent.run("x", session_id=count)
        for _ in range(count):
            store.session(count).pop()
        agent.run("y", session_id=count)
        assert_valid(sent(agent))


def test_one_user_never_sees_anothers_sessions_runs_or_memory(store):
    agent = echo(store)
    store.memory("alice")["pin"] = "1234"
    private = agent.run("my secret", session_id="chat", user_id="alice")
    assert texts(store.session("chat").messages) == ["my secret", "re my secret"]
    for user_id in ("bob", None):
        agent.run("hello", session_id="chat", user_id=user_id)
        assert texts(sent(agent)) == ["hello"]
    assert [each.user_id for each in store.sessions(user_id="bob")] == ["bob"]
    assert [run.input for run in store.runs(user_id="bob")] == ["hello"]
    assert len(store.runs(user_id=None)) == len(store.sessions(user_id=None)) == 1
    assert store.result(private.run_id, user_id=None) is None
    assert store.result(private.run_id, user_id="bob") is None and dict(store.memory("bob")) == {}
    assert texts(store.session("chat", user_id=None).messages) == ["hello", "re hello"]
    with pytest.raises(ConfigError, match="user_id="):
        store.session("chat")


def test_runs_at_once_in_one_session_leave_a_valid_history(store):
    together = threading.Barrier(6)

    def model(request):
        together.wait(30)
        return ToolCall("call_0", "add", {"a": 1, "b": 1}) if request.messages[-1].role == "user" else "ok"

    agent = Agent(provider=ScriptedProvider(model), tools=[add], store=store)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda text: agent.run(text, session_id="s"), "abcdef"))
    for request in agent.provider.requests:
        assert_valid(request.messages)
    last = scripted("ok", store=store)
    last.run("z", session_id="s")
    assert_valid(sent(last))
    assert [m.role for m in sent(last)[:-1]] == ["user", "assistant", "tool", "assistant"] * 6


def test_a_vendors_state_is_stored_with_its_message(store):
    signed = Message(
        "assistant", tool_calls=[ToolCall("c", "add", {"a": 1, "b": 1})], state={"signature": "xyz"}
    )
    agent = scripted(signed, "2", "ok", tools=[add], store=store)
    agent.run("x", session_id="s")
    agent.run("y", session_id="s")
    assert sent(agent)[1] == signed


def test_loading_a_session_reads_back_to_its_last_summary_only(store, monkeypatch):
    agent = echo(store, context=ContextBuilder(compaction=Compaction(at_tokens=100, keep_messages=2)))
    for n in range(80):
        agent.run(f"{n} " + "word " * (100 if n == 76 else 1), session_id="s")
    read, records = store.read, []
    monkeypatch.setattr(store, "read", lambda *args: records.extend(lines := read(*args)) or lines)
    agent.run("last", session_id="s")
    assert sent(agent)[0].summary and len(records) < 100
    assert len(store.session("s").messages) == 162


def test_history_and_a_stored_session_do_not_mix(store):
    with pytest.raises(ConfigError, match="not both"):
        echo(store).run("x", session_id="s", history=[])


def test_a_session_without_a_store_is_not_forgotten_silently(caplog):
    assert echo(None).run("x", session_id="s").session_id == "s" and "no store" in caplog.text


@pytest.mark.parametrize(
    ("record", "words"), [({"type": "start", "version": 99}, "format 99"), ({}, "damaged")]
)
def test_a_newer_or_damaged_run_is_a_store_error(store, record, words):
    store.append("run:r", 0, [json.dumps(record)])
    with pytest.raises(StoreError, match=words):
        store.result("r")


def test_user_memory_is_a_mapping_of_json(store):
    memory = store.memory(7)
    memory.update({"name": "Ada", "name2": [1, None]})
    del memory["name2"]
    assert (dict(store.memory("7")), len(memory), "nam" in memory) == ({"name": "Ada"}, 1, False)
    with pytest.raises(KeyError):
        del memory["name2"]
    with pytest.raises(ConfigError, match="JSON"):
        memory["when"] = object()


def test_the_model_remembers_and_forgets_for_later_runs(store):
    store.memory("u")["old"] = "stale"
    calls = [call("remember", key="city", value="Lagos"), call("forget", key="old")]
    agent = scripted(
        calls, "ok", "ok", call("remember", key="a", value="b"), "ok", tools=[remember, forget], store=store
    )
    agent.run("x", user_id="u")
    assert sent(agent, 0)[0] == sent(agent, 1)[0]  # the prompt holds still within a run
    agent.run("y", user_id="u")
    assert "Lagos" in sent(agent)[0].text and "stale" not in sent(agent)[0].text
    assert "user_id" in agent.run("z").calls[0].error


def test_the_model_cannot_fill_memory_without_bound(store):
    store.memory("u").update({str(n): n for n in range(200)})
    calls = [
        call("remember", key=key, value=value)
        for key, value in [("new", "x"), ("1", "x" * 3_000), ("1", "x")]
    ]
    result = scripted(calls, "ok", tools=[remember], store=store).run("x", user_id="u")
    assert [bool(each.error) for each in result.calls] == [True, True, False]


def test_the_longest_ids_fit(store):
    longest = "🌦" * 256
    echo(store).run("x", session_id=longest, user_id=longest, run_id=longest)
    assert store.session(longest).user_id == store.result(longest).session_id == longest


LEFT_OUT = "[A message was left out here, because the model's server refused it.]"


@pytest.mark.parametrize(
    ("error", "resent"),
    [
        (ContextOverflow("too long", status=400), [LEFT_OUT]),
        (ProviderError("bad image", status=400), [LEFT_OUT]),
        (Refused("filtered"), [LEFT_OUT]),
        (ProviderError("down", status=503), ["b"]),
        (AuthError("wrong key", status=401), ["b"]),
    ],
)
def test_an_input_that_was_turned_down_is_kept_but_does_not_spoil_the_session(store, error, resent):
    agent = scripted("1", error, "3", "4", store=store)
    agent.run("a", session_id="s")
    with pytest.raises(type(error)):
        agent.run("b", session_id="s")
    agent.run("c", session_id="s")
    agent.run("d", session_id="s")
    assert texts(sent(agent)) == ["a", "1", *resent, "c", "3", "d"]
    assert "b" in texts(store.session("s").messages)


def test_an_input_too_dear_for_the_budget_does_not_spoil_the_session_unless_resumed(store):
    agent = scripted("1", "2", "3", store=store, limits=Limits(max_total_tokens=2_000))
    for session in "st":
        with pytest.raises(LimitExceeded):
            agent.run("x" * 5_000, session_id=session, run_id=session)
    assert texts(agent.run("b", session_id="s").messages) == ["b", "1"]
    agent.resume("t", limits=Limits(max_total_tokens=20_000))
    later = agent.run("b", session_id="t", limits=Limits(max_total_tokens=20_000))
    assert texts(later.messages)[1:] == ["2", "b", "3"]


def test_a_summary_bought_for_an_input_that_still_overflowed_is_used_without_it(store):
    overflow = ContextOverflow("too long", status=400)
    context = ContextBuilder(compaction=Compaction(at_tokens=10_000))
    agent = scripted("1", overflow, "Summary.", overflow, "3", store=store, context=context)
    agent.run("a", session_id="s")
    with pytest.raises(ContextOverflow):
        agent.run("huge", session_id="s")
    agent.run("c", session_id="s")
    summary, *rest = texts(sent(agent))
    assert summary.endswith("Summary.") and rest == [LEFT_OUT, "c"]
