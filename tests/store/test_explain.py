"""`store.request` gives back what a turn was sent, and `agent.fork` asks it again."""

import json

import pytest

from ezai_lite import (
    Agent,
    Compaction,
    ConfigError,
    ContextBuilder,
    File,
    Handoff,
    LimitExceeded,
    Limits,
    Message,
    ProviderError,
    Refused,
    Retry,
    RunContext,
    Settings,
    remember,
    tool,
)
from ezai_lite.testing import ScriptedProvider, call
from ezai_lite.tools import ToolSearch
from tests.agents import add, assert_valid, ids, reply, scripted, sent, texts
from tests.runtime.bank import ANSWER, Ledger, settle, team
from tests.store.history import Killed, Through, desk
from tests.stores import EVERY_KIND, only_on

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
def heard(monkeypatch):
    """A hook. Its `requests` has the last Request that a provider got for each run and turn."""
    complete, turns, requests = ScriptedProvider.complete, {}, {}

    def hook(event):
        if event.kind == "llm_start":
            turns[id(event.messages[-1])] = event.run_id, event.turn

    def listening(self, request):
        if turn := turns.pop(id(request.messages[-1]), None):  # a summary's request is no turn
            requests[turn] = request
        return complete(self, request)

    monkeypatch.setattr(ScriptedProvider, "complete", listening)
    hook.requests = requests
    return hook


def assert_explained(store, heard, turns):
    assert len(heard.requests) == turns
    for (run_id, turn), received in heard.requests.items():
        given = store.request(run_id, turn=turn)
        assert (given.missing, given.messages, given.settings) == ((), received.messages, received.settings)
        assert given == received and received == given


@only_on(*EVERY_KIND)
def test_every_turn_of_a_team_with_a_handoff_delegates_and_compaction_is_given_back(store, heard, tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    store.memory("ada")["city"] = "Lagos"
    desk(store).run("Earlier.", session_id="r")
    assert settle(team(store, ledger), ledger, "r", hooks=[heard]).text == ANSWER
    assert_explained(store, heard, 10)
    assert any(message.summary for message in store.request("r").messages)


def test_each_turn_has_the_memory_instructions_and_tools_of_its_own_time(memory, heard):
    pay = tool(lambda amount: "paid", name="pay", needs_approval=True)
    steps = [call("remember", key="city", value="Oslo"), call("pay", amount=9), "Paid.", "Later."]
    agent = scripted(*steps, instructions="One.", tools=[pay, remember], store=memory, hooks=[heard])
    memory.memory("ada")["city"] = "Lagos"
    paused = agent.run(["Pay.", File(data=PNG)], user_id="ada", session_id="s")
    changed = agent.replace(instructions="Two.", tools=[pay], settings=Settings(temperature=0.5))
    changed.resume(paused, approve={ids(paused)[0]: {"amount": 5}})
    agent.run("More.", user_id="ada", session_id="s")
    memory.memory("ada").clear()
    assert_explained(memory, heard, 4)
    assert "Lagos" in memory.request(paused, 2).messages[0].text
    assert "Oslo" in memory.request(paused, 3).messages[0].text


def test_forced_found_and_typed_tools_and_corrections_are_given_back(memory, heard):
    steps = [call("find_tools", query="add"), call("add", a=1, b=2), reply(""), "three", '{"sum": 3}']
    settings = Settings(tool_choice="required", extra={"stop": ["x"]})
    agent = scripted(
        *steps, tools=[ToolSearch([add])], settings=settings, output_type=dict[str, int], store=memory
    )
    assert agent.run("1 + 2", hooks=[heard], run_id="r").output == {"sum": 3}
    assert_explained(memory, heard, 4)
    assert len(memory.request("r", 2).tools) == len(memory.request("r", 1).tools) + 1


def test_a_turn_that_failed_is_given_back_and_so_is_its_next_try(memory, heard):
    steps = [call("add", a=1, b=2), ProviderError("down"), "3"]
    agent = scripted(*steps, tools=[add], store=memory, hooks=[heard], limits=Limits(max_total_tokens=9_000))
    with pytest.raises(ProviderError):
        agent.run("x", run_id="r")
    assert_explained(memory, heard, 2)
    agent.replace(instructions="New.").resume("r")
    assert_explained(memory, heard, 2)


def test_a_turn_whose_process_died_is_given_back(memory, heard):
    handle = Through(memory)

    def die(request):
        handle.dies_at = 1
        raise Killed

    desk(memory).run("Earlier.", session_id="s")
    second = Agent(name="second", instructions="Second.")
    helper = Handoff(Agent(name="helper"), "forked")
    for steps in ([die], [call("handoff_second"), die], [call("handoff_helper", task="y"), die]):
        handle.dies_at = None
        with pytest.raises(Killed):
            scripted(*steps, instructions="First.", handoffs=[second, helper], store=handle).run(
                "x", session_id="s", hooks=[heard]
            )
    assert_explained(memory, heard, 5)

    handle.dies_at = None
    paused = desk(memory).run("pay")
    with pytest.raises(Killed):
        scripted(die, name="desk", instructions="New.", store=handle).resume(paused, deny=ids(paused))
    assert "resumed" in memory.request(paused).missing[0]


def test_a_request_that_was_never_sent_is_no_turn(memory):
    limited = scripted(call("add", a=1, b=2), tools=[add], limits=Limits(max_turns=1), store=memory)
    refusing = scripted(reply("No.", finish="refusal"), store=memory)
    for agent, error in [(limited, LimitExceeded), (refusing, Refused)]:
        with pytest.raises(error) as failure:
            agent.run("x")
        assert memory.request(failure.value.result) == agent.provider.requests[0]
    with pytest.raises(LimitExceeded):
        limited.run("x", run_id="r", limits=Limits(max_total_tokens=1))
    with pytest.raises(ConfigError, match="has sent nothing"):
        memory.request("r")


def test_history_is_as_it_was_when_runs_overlapped_or_some_was_left_out(memory, heard):
    def meanwhile():
        agent.run("inner", session_id="s")
        return "ok"

    steps = [call("meanwhile"), "inner done", "outer done", ProviderError("no images", status=400), "short"]
    agent = scripted(*steps, tools=[meanwhile], store=memory, hooks=[heard])
    agent.run(["outer", File(data=PNG)], session_id="s")
    agent.run("next", session_id="s")
    memory.session("s").pop()
    assert_explained(memory, heard, 4)


def test_given_history_a_steer_and_a_compacted_session_are_given_back(memory, heard):
    def nudge(ctx: RunContext):
        steered.steer(ctx.run_id, "Only March.")

    steered = scripted(call("nudge"), "ok", tools=[nudge], store=memory, hooks=[heard])
    steered.run("x", history=[Message.user("a"), Message.assistant("b")])
    context = ContextBuilder(compaction=Compaction(at_tokens=60, keep_messages=2))
    chat = Agent(provider=ScriptedProvider(lambda _: "ok"), context=context, store=memory, hooks=[heard])
    for number in range(5):
        chat.run("word " * (80 if number % 2 else 1), session_id="s")
    assert_explained(memory, heard, 7)
    assert any(message.summary for message in sent(chat))


def test_what_cannot_be_given_back_is_named(memory):
    def cites(text):
        if text == "secret":
            raise Retry("Cite.")

    agent = scripted("1", "2", "secret", "fine", output_guardrails=[cites], store=memory)
    first, second = (agent.run(text, session_id="s") for text in "ab")
    memory.delete_run(first)
    assert "history" in memory.request(second).missing[0] and texts(memory.request(second).messages) == ["b"]
    checked = agent.run("c")
    assert memory.request(checked, 1).missing == () and "guardrails" in memory.request(checked, 2).missing[0]


def test_a_prompt_is_stored_once_without_its_keys_and_stays_out_of_to_dict(memory):
    settings = Settings(extra={"mcp_servers": [{"authorization_token": "sk-secret"}]})
    steps = [call("add", a=1, b=2), "3"] * 2
    agent = scripted(*steps, instructions="Be exact.", tools=[add], settings=settings, store=memory)
    results = [agent.run("x"), agent.run("y")]
    stored = "".join(memory._db.iterdump())
    assert stored.count(b"Be exact.".hex().upper()) == 1
    assert memory.request(results[0]).settings.extra == {"mcp_servers": [{"authorization_token": "***"}]}
    assert "Be exact." not in json.dumps(results[0].to_dict())
    assert "credential" in memory.request(results[0]).missing[0]


@pytest.mark.parametrize(
    ("wrong", "words"),
    [({"turn": 0}, "turns 1 to 1"), ({"turn": 2}, "turns 1 to 1"), ({"user_id": "bob"}, "no run")],
)
def test_an_unknown_turn_or_another_users_run_is_refused(memory, wrong, words):
    result = desk(memory).run("hi", user_id="ada")
    for verb in (memory.request, desk(memory).fork):
        with pytest.raises(ConfigError, match=words):
            verb(result.run_id, **wrong)


def test_a_fork_asks_the_turn_again_of_todays_agent_and_repeats_no_call(store):
    keys = []

    def pay(amount: int, ctx: RunContext):
        keys.append((amount, ctx.idempotency_key))
        return "paid"

    steps = ["Hello.", call("pay", amount=1), call("pay", amount=2), "Done."]
    then = scripted(*steps, instructions="Old.", tools=[pay], store=store)
    then.run("Hi.", session_id="s", user_id="ada")
    original = then.run("Pay.", session_id="s", user_id="ada")
    guarded = tool(pay, needs_approval=True)
    today = scripted(call("pay", amount=2), "Again.", instructions="New.", tools=[guarded], store=store)

    fork = today.fork(original.run_id, turn=2)
    assert sent(today) == [Message.system("New."), *sent(then, 2)[1:]] and len(keys) == 2
    assert (fork.status, fork.user_id, fork.session_id, fork.usage.total) == ("paused", "ada", None, 15)
    assert today.resume(fork.run_id, approve=ids(fork)).text == "Again."
    assert [amount for amount, _ in keys] == [1, 2, 2] and len(set(keys)) == 3
    assert [store.request(fork, turn) for turn in (1, 2)] == today.provider.requests
    assert store.session("s").messages == original.messages
    store.delete_run(original)
    assert_valid(store.result(fork.run_id).messages)


def test_a_fork_of_any_turn_of_a_team_sends_what_that_turn_was_sent(memory, heard, tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    agent = team(memory, ledger)
    settle(agent, ledger, "r", hooks=[heard])
    for turn in (1, 2, 3, 4):
        fork = agent.fork("r", turn, hooks=[heard])
        for again in (fork, agent.fork(fork, 1, hooks=[heard])):
            asked, original = heard.requests[again.run_id, 1], heard.requests["r", turn]
            was_cut = turn == 4  # then the fork asks for the whole answer
            assert texts(asked.messages) == texts(original.messages[: -2 if was_cut else None])
            assert asked.tools == original.tools
            assert memory.request(again, 1) == asked
        if turn == 1:
            paid = ledger.amounts()
    assert ledger.amounts() == paid and fork.text == ANSWER


def test_a_delegates_turn_is_forked_with_the_delegate(memory, heard):
    helper = scripted(call("add", a=1, b=2), "3", "three", name="helper", tools=[add], store=memory)
    boss = scripted(
        call("handoff_helper", task="sum"), "ok", handoffs=[Handoff(helper, "forked")], store=memory
    )
    boss.run("Go.", run_id="r", user_id="ada", hooks=[heard])
    [delegate] = {run_id for run_id, _ in heard.requests} - {"r"}
    fork = helper.fork(delegate)
    assert (fork.text, fork.user_id, fork.calls) == ("three", "ada", []) and sent(helper) == sent(helper, 1)


def test_a_fork_needs_a_store():
    with pytest.raises(ConfigError, match="needs a store"):
        scripted().fork("r")
